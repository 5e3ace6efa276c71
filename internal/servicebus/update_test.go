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

func TestUpdateDetachesAnIdleReceiver(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		c.Credit(c.attach(from("q")), 0, 10, false)
		w.update(w.s)
		c.quiet()

		w.update(w.q)
		w.wantError(c.detached(), amqp.DetachForced, "updated")
		w.fill(w.q, "a")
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
		c, deleting := w.login(), from("q")
		deleting.SenderSettleMode = amqp.SendSettled
		c.attach(deleting)
		c.attach(to("q"))
		c.attach(fromSession("A"))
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

		w.update(a.Queue)
		w.wantError(own.detached(), amqp.DetachForced, "updated")
		others.quiet()
	})
}
