package actors_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/peer"
)

// attach starts a stream with credit, and returns its replies.
func attach(ctx context.Context, q *actors.Queue) (<-chan *command.Reply, error) {
	port, replies := actors.PortOf(q), make(chan *command.Reply, 2)
	id, err := port.Submit(ctx, &command.Attach{}, func(r *command.Reply) { replies <- r })
	port.Post(&command.Credit{Stream: id, Messages: 1, Bytes: 1}, nil)
	return replies, err
}

func (c *cluster) wantEnded(who string, stream <-chan *command.Reply) {
	c.Helper()
	select {
	case last := <-stream:
		c.wantError(last.Err, broker.ErrUnavailable)
	default:
		c.Errorf("%s still waits", who)
	}
}

func TestNobodyWaitsAtAnOwnerWhoseLeaseHasRunOut(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{})
		relayed, local := must(attach(ctx, c.a.queue(name))), must(attach(ctx, c.b.queue(name)))
		synctest.Wait()
		c.b.line.cut.Store(true)
		wait(10 * time.Second)
		must(c.c.queue(name).Send(ctx, text("one")))
		c.wantEnded("a receiver on a healthy node", relayed)
		c.wantEnded("a receiver on the old owner", local)
	})
}

func TestServicesStopWithTheirNodesLease(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := c.nodes[actors.Plumbing{Namespace: c.a.Namespace}.ServicesHome()[0]-'a']
		hosting, cancel := context.WithCancel(ctx)
		var done sync.WaitGroup
		defer done.Wait()
		defer cancel()
		terms := make(chan context.Context, 2)
		done.Go(func() {
			actors.Plumbing{Namespace: m.Namespace}.HostServices(hosting, func(term context.Context) {
				terms <- term
				<-term.Done()
			})
		})
		term := <-terms
		m.line.cut.Store(true)
		wait(peer.Term)
		c.wantError(term.Err(), context.Canceled)
		m.line.cut.Store(false)
		wait(3 * peer.Beat)
		c.want(len(terms), 1)
	})
}

// It could not hear that a key has been removed.
func TestANodeWithoutTheStorePassesNothingOn(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{})
		stream := must(attach(ctx, c.a.queue(name)))
		c.a.line.cut.Store(true)
		wait(peer.Term)
		c.wantEnded("its receiver", stream)
		c.wantError(second(c.a.queue(name).Send(ctx, text("one"))), broker.ErrUnavailable)
		c.a.line.cut.Store(false)
		wait(2 * peer.Beat)
		must(c.a.queue(name).Send(ctx, text("two")))
	})
}

func TestIdleReceiversThroughAnotherNodeKeepNoSenderOut(t *testing.T) {
	inCluster(t, func(c *cluster) {
		q := c.a.queue(c.queueAt(c.b, broker.QueueConfig{}))
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		for range 1024 { // half of a MiB of the queue's room
			must(actors.PortOf(q).Submit(short, &command.Attach{}, nil))
			must(actors.PortOf(q).Submit(short, &command.Receive{Max: 1, Wait: true}, nil))
		}
		batch := make([]broker.Message, 15<<10+1) // and over seven and a half
		_, err := actors.PortOf(q).Submit(short, &command.Send{Envelopes: must(broker.Envelopes(batch))}, nil)
		c.want(err, nil)
	})
}

func TestAHubKnowsHowFarAReaderOnAnotherNodeHasCome(t *testing.T) {
	inCluster(t, func(c *cluster) {
		p := actors.Plumbing{Namespace: c.a.Namespace}
		hub := must(p.Create(ctx, journal.Entity{Name: nameAt(c.b, 0), Kind: journal.KindHub}))
		reader := eventlog.Reader{Group: eventlog.DefaultGroup, Next: new(atomic.Int64)}
		must(actors.PortOf(hub).Submit(ctx, &command.Follow{Reader: reader}, nil))
		synctest.Wait()
		reader.Next.Store(7)
		wait(peer.Beat)
		c.want(must(p.Ask(ctx, hub, "survey", &command.SurveyHub{})).Hub.Partitions[0].Readers[0].Next.Load(), 7)
	})
}
