package servicebus

import (
	"testing"
	"testing/synctest"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/command"
)

// update does what the management API does, and changes no setting.
func (w *world) update(q *actors.Queue) {
	w.Helper()
	plumbing := actors.Plumbing{Namespace: w.ns}
	synctest.Wait()
	w.check(plumbing.Update(w.ctx, q, &command.Update{Settings: plumbing.Record(q).Settings}))
}

func TestUpdateDetachesASenderAndAnIdleReceiver(t *testing.T) {
	inWorld(t, func(w *world) {
		sending, receiving := w.login(), w.login()
		sending.attach(to("q"))
		receiving.Credit(receiving.attach(from("q")), 0, 10, false)
		w.update(w.s)
		sending.quiet()
		receiving.quiet()

		w.update(w.q)
		w.wantError(sending.detached(), amqp.DetachForced, "updated")
		w.wantError(receiving.detached(), amqp.DetachForced, "updated")
		w.equal(sending.send(sending.attach(to("q")), data("a")), accepted)
		w.take(w.q, "a", 1)
	})
}

func TestUpdateSparesAReceiverUntilItHoldsNoLock(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a")
		c := w.login()
		c.Credit(c.attach(from("q")), 0, 10, false)
		m := c.receive("a", 0)
		w.update(w.q)
		c.quiet()
		w.equal(c.settle(m, accepted), accepted)

		w.update(w.q)
		w.wantError(c.detached(), amqp.DetachForced, "updated")
	})
}

func TestUpdateSparesLinksWhoseEndCouldCostAMessageOrASession(t *testing.T) {
	inWorld(t, func(w *world) {
		c, deleting, settled := w.login(), from("q"), to("q")
		deleting.SenderSettleMode, settled.SenderSettleMode = amqp.SendSettled, amqp.SendSettled
		c.attach(deleting)
		c.attach(settled)
		c.attach(fromSession("A"))
		c.DeliverAs(amqp.Transfer{Handle: c.attach(to("q")), Settled: true}, data("a"))
		w.update(w.q)
		w.update(w.s)
		c.quiet()
	})
}

func TestUpdateOfASubscriptionDetachesOnlyItsOwnReceivers(t *testing.T) {
	inWorld(t, func(w *world) {
		topic, err := w.ns.CreateTopic(w.ctx, "t", broker.TopicConfig{})
		w.check(err)
		a, err := topic.CreateSubscription(w.ctx, "a", broker.SubscriptionConfig{})
		w.check(err)
		_, err = topic.CreateSubscription(w.ctx, "b", broker.SubscriptionConfig{})
		w.check(err)
		own, others := w.login(), w.login()
		own.attach(from("t/Subscriptions/a"))
		others.attach(from("t/Subscriptions/b"))
		others.attach(to("t"))

		w.update(a.Queue)
		w.wantError(own.detached(), amqp.DetachForced, "updated")
		others.quiet()
	})
}
