package actors_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/peer"
)

func TestAnyNodeServesAnyEntity(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{RequiresSession: true})
		c.want(c.c.owners()[name], "b")
		must(c.a.queue(name).Send(ctx, broker.Message{Body: []byte("one"), SessionID: "s"}))
		c.wantError(second(c.a.queue(name).Send(ctx, text("no session"))), broker.ErrInvalidArgument)

		session := must(c.c.queue(name).AcceptNextSession(ctx))
		c.wantError(second(c.a.queue(name).AcceptSession(ctx, "s")), broker.ErrSessionCannotBeLocked)
		other := c.queueAt(c.a, broker.QueueConfig{})
		var tx actors.Transaction
		tx.Complete(session, must(session.Receive(ctx)))
		tx.Send(c.c.queue(other), text("two"))
		check(tx.Commit(ctx))
		c.want(string(must(c.b.queue(other).Receive(ctx)).Body), "two")

		c.wantError(second(session.Receive(ctx)), broker.ErrSessionLockLost) // after a minute with nothing on the link
	})
}

func TestAReceiveThatGivesUpThroughAnotherNodeTakesNothing(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{})
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		c.wantError(second(c.a.queue(name).Receive(short)), context.DeadlineExceeded)
		must(c.b.queue(name).Send(ctx, text("one")))
		c.want(must(c.c.queue(name).TryReceive(ctx)).DeliveryCount, 1)
	})
}

func TestAStreamCrossesByCreditAndEndsWithItsLink(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{})
		must(c.b.queue(name).SendBatch(ctx, []broker.Message{text("1"), text("2"), text("3")}))
		port, replies := actors.PortOf(c.a.queue(name)), make(chan *command.Reply, 9)
		id := must(port.Submit(ctx, &command.Attach{}, func(r *command.Reply) { replies <- r }))
		port.Post(&command.Credit{Stream: id, Messages: 2, Bytes: 1 << 20}, nil)
		c.want(len((<-replies).Deliveries), 2)

		c.a.mesh.CutFromPeers(true)
		c.wantError((<-replies).Err, broker.ErrUnavailable)
		c.wantError(second(c.a.queue(name).Send(ctx, text("4"))), broker.ErrUnavailable)
		synctest.Wait()
		c.want(must(actors.Plumbing{}.Examine(ctx, c.b.queue(name)))[0].Receivers, 0)
		c.a.mesh.CutFromPeers(false)
		c.want(string(must(c.a.queue(name).TryReceive(ctx)).Body), "3")
	})
}

func TestAChangeIsSeenOnEveryNodeOnceItIsConfirmed(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := nameAt(c.b, 0)
		topic := must(c.a.CreateTopic(ctx, name, broker.TopicConfig{}))
		must(topic.CreateSubscription(ctx, "audit", broker.SubscriptionConfig{}))
		seen := must(must(c.c.Topic(name)).Subscription("audit"))
		revision := actors.Plumbing{}.Revision(seen.Queue)
		wait(time.Millisecond)
		check(topic.UpdateSubscription(ctx, "audit", broker.SubscriptionConfig{MaxDeliveryCount: 3}))
		c.want([]any{seen.Config().MaxDeliveryCount, revision.Err()}, "[3 context canceled]")

		waiting := begin(func() (*broker.ReceivedMessage, error) { return seen.Receive(ctx) })
		check(c.a.DeleteTopic(ctx, name))
		c.wantError(second(c.c.Topic(name)), broker.ErrEntityNotFound)
		c.wantError(second(waiting.result()), broker.ErrEntityNotFound)
		c.wantError(c.c.DeleteTopic(ctx, name), broker.ErrEntityNotFound)
		must(must(c.c.CreateQueue(ctx, name, broker.QueueConfig{})).Send(ctx, text("anew")))

		// One that missed the word catches up by itself.
		c.c.mesh.CutFromPeers(true)
		late := c.queueAt(c.c, broker.QueueConfig{})
		wait(peer.Beat)
		must(c.c.queue(late).Send(ctx, text("late")))
	})
}

func TestNodesThatCreateAtOnceAgree(t *testing.T) {
	inCluster(t, func(c *cluster) {
		var all sync.WaitGroup
		created, secrets := make(chan string, 60), make(chan string, 3)
		for _, m := range c.nodes {
			all.Go(func() {
				secrets <- string(must(actors.Plumbing{Namespace: m.Namespace}.KeepSecret("s", []byte(m.mesh.Self()))))
				for i := range 20 {
					q, err := m.CreateQueue(ctx, fmt.Sprint("q", i), broker.QueueConfig{})
					if err == nil {
						created <- q.Name()
						must(q.Send(ctx, text(q.Name())))
					} else if !errors.Is(err, broker.ErrEntityAlreadyExists) {
						t.Error(err)
					}
				}
			})
		}
		all.Wait()
		c.want(len(created), 20)
		for _, q := range c.a.Queues() {
			c.want(c.b.bodies(q.Name()), []string{q.Name()})
		}
		first := <-secrets
		c.want(<-secrets+<-secrets, first+first)
	})
}

func TestNodesHandOverAndTakeTheirShare(t *testing.T) {
	inCluster(t, func(c *cluster) {
		for i := range 30 {
			must(must(c.a.CreateQueue(ctx, fmt.Sprint("q", i), broker.QueueConfig{})).Send(ctx, text("kept")))
		}
		owners := func() []string { return slices.Compact(slices.Sorted(maps.Values(c.a.owners()))) }
		c.want(owners(), "[a b c]")
		check(c.b.Close(ctx))
		wait(300 * time.Millisecond)
		c.want(owners(), "[a c]")
		d := c.join("d")
		wait(300 * time.Millisecond)
		c.want(owners(), "[a c d]")
		for _, q := range d.Queues() {
			c.want(d.bodies(q.Name()), "[kept]")
		}
		c.want(errors.Join(c.a.Health(), c.c.Health(), d.Health()), nil)
	})
}

func TestAnOwnerThatIsCutOffStopsBeforeItsSuccessorStarts(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{RequiresSession: true})
		old := must(c.b.queue(name).AcceptSession(ctx, "s"))
		c.b.isolate(true)
		synctest.Wait()
		began := clockx.Real().Now()
		next := begin(func() (*actors.Session, error) { return c.a.queue(name).AcceptSession(ctx, "s") })
		for second(old.RenewLock(ctx, 0)) == nil {
			c.want(c.a.owners()[name], "b")
			wait(100 * time.Millisecond)
		}
		c.want(c.a.owners()[name], "b")
		c.wantError(c.b.Health(), broker.ErrUnavailable)
		session := must(next.result())
		c.want(clockx.Real().Now().Sub(began) <= peer.Term+time.Second, true)

		c.b.isolate(false)
		check(session.SetState(ctx, []byte("new")))
		wait(3 * peer.Beat)
		c.want([]any{c.a.owners()[name], c.b.Health()}, "[b <nil>]")
		c.wantError(old.SetState(ctx, []byte("old")), broker.ErrSessionLockLost)
		c.want(string(must(must(c.b.queue(name).AcceptSession(ctx, "s")).State(ctx))), "new")
	})
}

func TestACommitThatArrivesAfterItsSuccessorsIsFenced(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{})
		held := make(chan struct{})
		c.b.line.held.Store(&held)
		stale := begin(func() (broker.Receipt, error) { return c.b.queue(name).Send(ctx, text("stale")) })
		c.b.isolate(true)
		synctest.Wait()
		must(c.a.queue(name).Send(ctx, text("confirmed"))) // under the same sequence number
		close(held)
		c.wantError(second(stale.result()), broker.ErrUnavailable)
		c.b.isolate(false)
		wait(3 * peer.Beat)
		c.want(c.b.bodies(name), "[confirmed]")
	})
}

func TestAnOldOwnerCannotDeleteAnEntityAsIdle(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{AutoDeleteOnIdle: 5 * time.Minute})
		held := make(chan struct{})
		c.b.line.held.Store(&held)
		wait(5 * time.Minute)
		c.b.isolate(true)
		synctest.Wait()
		must(c.a.queue(name).Send(ctx, text("in use")))
		close(held)
		synctest.Wait()
		c.b.isolate(false)
		wait(3 * peer.Beat)
		c.want(c.b.bodies(name), "[in use]")

		wait(5 * time.Minute)
		c.wantError(second(c.c.Queue(name)), broker.ErrEntityNotFound)
	})
}

func TestTimersAndTransfersGoOnAfterAFailoverWithNoClient(t *testing.T) {
	inCluster(t, func(c *cluster) {
		target := c.queueAt(c.a, broker.QueueConfig{})
		source := c.queueAt(c.b, broker.QueueConfig{ForwardTo: target})
		must(c.c.queue(source).Schedule(ctx, text("later"), clockx.Real().Now().Add(time.Minute)))
		c.b.isolate(true)
		wait(time.Minute)
		c.want(c.a.bodies(target), "[later]")
	})
}

func TestAnOvertakenOfferIsRefused(t *testing.T) {
	inCluster(t, func(c *cluster) {
		q := c.a.queue(c.queueAt(c.b, broker.QueueConfig{}))
		offer := func(epoch, count int64) error {
			return second(actors.Plumbing{}.Change(ctx, q, "offer", &command.Arrive{Source: 99, Offer: [2]int64{epoch, count}}))
		}
		check(offer(5, 2))
		c.wantError(offer(5, 1), broker.ErrUnavailable)
		c.wantError(offer(4, 9), broker.ErrUnavailable)
		check(offer(6, 1))
	})
}

func TestANodeThatLosesOneThingGivesUpItsEntities(t *testing.T) {
	for what, cut := range map[string]func(*member, bool){
		"membership": func(m *member, cut bool) { m.mesh.CutFromMembership(cut) },
		"the store":  func(m *member, cut bool) { m.line.cut.Store(cut) },
	} {
		t.Run(what, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				name := c.queueAt(c.b, broker.QueueConfig{})
				cut(c.b, true)
				wait(9 * time.Second)
				must(c.a.queue(name).Send(ctx, text("one")))
				c.wantError(c.b.Health(), broker.ErrUnavailable)
				cut(c.b, false)
				wait(3 * peer.Beat)
				c.want([]any{c.a.owners()[name], c.b.bodies(name), c.b.Health()}, "[b [one] <nil>]")
			})
		})
	}
}

func TestTheClusterOutlastsItsStoreAndItsMembership(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{})
		for _, cut := range []bool{true, false} {
			for _, m := range c.nodes {
				m.line.cut.Store(cut)
			}
			wait(time.Minute)
			c.want(second(c.a.queue(name).Send(ctx, text("one"))) != nil, cut)
			c.want(c.c.Health() != nil, cut)
		}
		c.network.Freeze()
		wait(time.Minute)
		c.want(c.a.bodies(name), "[one]")
		c.b.line.cut.Store(true) // the leases alone are enough to replace a node
		wait(7 * time.Second)
		c.want(c.a.bodies(name), "[one]")
	})
}

func TestOneNodeAtATimeHostsTheServices(t *testing.T) {
	inCluster(t, func(c *cluster) {
		events, stops := make(chan string, 9), map[string]func(){}
		for _, m := range c.nodes {
			hosting, cancel := context.WithCancel(ctx)
			var done sync.WaitGroup
			stops[m.mesh.Self()] = func() { cancel(); done.Wait() }
			defer stops[m.mesh.Self()]()
			done.Go(func() {
				actors.Plumbing{Namespace: m.Namespace}.HostServices(hosting, func(term context.Context) {
					events <- "+" + m.mesh.Self()
					<-term.Done()
					_ = clockx.SleepUntil(hosting, clockx.Real(), clockx.Real().Now().Add(2*time.Second)) // it is slow to stop
					events <- "-" + m.mesh.Self()
				})
			})
		}
		home := actors.Plumbing{Namespace: c.a.Namespace}.ServicesHome()
		c.want(<-events, "+"+home)
		first := c.nodes[home[0]-'a']

		heard := make(chan string, 1)
		actors.Plumbing{Namespace: first.Namespace}.OnUnheard(func(path string) { heard <- path })
		name := c.queueAt(c.nodes[(home[0]-'a'+1)%3], broker.QueueConfig{})
		must(first.queue(name).Send(ctx, text("one")))
		c.want(<-heard, name)
		actors.Plumbing{Namespace: first.Namespace}.OnUnheard(nil)

		first.mesh.Leave()
		c.want(<-events, "-"+home)
		next := <-events
		c.want(next[0] == '+' && next[1:] != home, true)
	})
}
