package actors_test

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/storage"
)

// sendVia commits a message for one queue on another.
func (m *member) sendVia(via, to, body string) {
	must(m.queue(via).Send(ctx, text("spent")))
	var tx actors.Transaction
	tx.Complete(m.queue(via), must(m.queue(via).Receive(ctx)))
	tx.Send(m.queue(to), text(body))
	check(tx.Commit(ctx))
}

func TestADeletionThatMeetsAMoveLosesNoTransfer(t *testing.T) {
	inCluster(t, func(c *cluster) {
		target, source := c.queueAt(c.c, broker.QueueConfig{}), c.queueAt(c.b, broker.QueueConfig{})
		c.c.mesh.CutFromPeers(true)
		c.b.sendVia(source, target, "confirmed")
		deleting := begin(func() (any, error) { return nil, c.b.DeleteQueue(ctx, source) })
		c.want(deleting.waiting(), true)
		c.b.mesh.Leave()
		c.wantError(second(deleting.result()), broker.ErrUnavailable)

		c.c.mesh.CutFromPeers(false)
		wait(peer.Beat)
		c.want(c.a.bodies(target), "[confirmed]")
		c.want(c.a.DeleteQueue(ctx, source), nil)
	})
}

func TestAnEntityIsStillThereAfterADeletionThatFailed(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := nameAt(c.b, 0)
		topic := must(c.a.CreateTopic(ctx, name, broker.TopicConfig{}))
		must(topic.CreateSubscription(ctx, "audit", broker.SubscriptionConfig{}))
		must(topic.Send(ctx, text("kept")))
		c.b.line.cut.Store(true)
		for range 2 {
			c.wantError(c.a.DeleteTopic(ctx, name), broker.ErrOutcomeUnknown)
			wait(time.Second / 2)
		}
		audit := must(must(c.b.Topic(name)).Subscription("audit"))
		c.b.line.cut.Store(false)
		wait(peer.Beat)
		c.want(string(must(audit.Receive(ctx)).Body), "kept")
		c.want(c.a.DeleteTopic(ctx, name), nil)
	})
}

func TestAForwardIsNotRefusedByADeletionThatFails(t *testing.T) {
	inCluster(t, func(c *cluster) {
		target := c.queueAt(c.b, broker.QueueConfig{})
		source := c.queueAt(c.a, broker.QueueConfig{ForwardTo: target})
		held := make(chan struct{})
		c.b.line.held.Store(&held)
		deleting := begin(func() (any, error) { return nil, c.b.DeleteQueue(ctx, target) })
		must(c.a.queue(source).Send(ctx, text("one")))
		synctest.Wait()
		c.b.isolate(true)
		wait(2 * peer.Term)
		close(held)
		c.wantError(second(deleting.result()), broker.ErrUnavailable)
		c.want(c.a.bodies(target), "[one]")
	})
}

func TestAForwardFindsATargetThatWasMadeAgain(t *testing.T) {
	inCluster(t, func(c *cluster) {
		target := c.queueAt(c.b, broker.QueueConfig{})
		source := c.queueAt(c.a, broker.QueueConfig{ForwardTo: target})
		wait(peer.Beat / 10)
		c.a.mesh.CutFromPeers(true)
		check(c.b.DeleteQueue(ctx, target))
		must(c.b.CreateQueue(ctx, target, broker.QueueConfig{}))
		c.a.mesh.CutFromPeers(false)
		must(c.a.queue(source).Send(ctx, text("one")))
		wait(2 * peer.Beat)
		c.want(c.b.bodies(target), "[one]")
	})
}

func TestEntitiesThatSendToEachOtherCanBeDeletedAtOnce(t *testing.T) {
	inCluster(t, func(c *cluster) {
		one, other := c.queueAt(c.a, broker.QueueConfig{}), c.queueAt(c.b, broker.QueueConfig{})
		c.a.mesh.CutFromPeers(true)
		c.a.sendVia(one, other, "there")
		c.b.sendVia(other, one, "back")
		first := begin(func() (any, error) { return nil, c.a.DeleteQueue(ctx, one) })
		next := begin(func() (any, error) { return nil, c.b.DeleteQueue(ctx, other) })
		c.a.mesh.CutFromPeers(false)
		wait(peer.Beat)
		c.want([]bool{first.waiting(), next.waiting()}, "[false false]")
		c.want([]error{second(first.result()), second(next.result())}, "[<nil> <nil>]")
	})
}

// slowScan is a store in which a scan can be kept waiting.
type slowScan struct {
	storage.Shared
	until atomic.Pointer[chan struct{}]
}

func (s *slowScan) Scan(from, to []byte, visit func(key, value []byte) error) error {
	if until := s.until.Load(); until != nil {
		<-*until
	}
	return s.Shared.Scan(from, to, visit)
}

func TestALoadThatOutlastsItsLeaseBringsBackNoOldSettings(t *testing.T) {
	inCluster(t, func(c *cluster) {
		store, scans := &slowScan{Shared: c.store}, make(chan struct{})
		d := &member{mesh: c.network.Join("d"), line: &storeLine{Shared: store}}
		d.Namespace = must(actors.Join(ctx, actors.Options{Store: storage.NewHandle(d.line), Logger: slog.New(slog.DiscardHandler)}, d.mesh))
		c.nodes = append(c.nodes, d)
		name := "q"
		for d.mesh.Place(name, []string{"a", "b", "c", "d"}) != "d" {
			name += "q"
		}
		store.until.Store(&scans)
		must(c.a.CreateQueue(ctx, name, broker.QueueConfig{MaxDeliveryCount: 1}))
		synctest.Wait()
		d.mesh.Leave()
		wait(2 * peer.Term)
		check(c.a.UpdateQueue(ctx, name, broker.QueueConfig{MaxDeliveryCount: 2}))
		wait(peer.Beat)
		close(scans)
		wait(peer.Beat)
		c.want(d.queue(name).Config().MaxDeliveryCount, 2)
	})
}
