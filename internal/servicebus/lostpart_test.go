package servicebus

import (
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
)

func TestSendThatCrossesADetachDoomsItsTransaction(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "in")
		c := w.login()
		co, sender := c.beside().coordinator(), c.attach(to("q"))
		c.Credit(c.attach(from("q")), 0, 1, false)
		m, id := c.next(), co.declare()
		c.settleIn(id, m, accepted)
		w.check(w.ns.UpdateQueue(w.ctx, "q", broker.QueueConfig{MaxMessageSizeInKilobytes: 1024}))
		w.wantError(c.detached(), amqp.DetachForced, "updated")
		c.DeliverAs(amqp.Transfer{Handle: sender, State: amqp.State{TxnID: id}}, data("out"))
		w.wantError(co.commit(id, 0).Error, amqp.TransactionRollback, "after its link had ended")
		w.equal(w.stats(w.q).Counts, broker.Counts{Locked: 1})
	})
}

func TestOutcomeThatCrossesADetachDoomsItsTransaction(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.s, "in")
		c := w.login()
		co, sender := c.beside().coordinator(), c.attach(to("q"))
		c.Credit(c.attach(fromSession("A")), 0, 1, false)
		m, id := c.next(), co.declare()
		w.equal(c.sendIn(id, sender, data("out")), within(id, accepted))
		w.clock.Advance(61 * time.Second)
		w.wantError(c.detached(), sessionLockLost, "")
		c.Send(&amqp.Disposition{Role: amqp.Receiver, First: m.id, Settled: true, State: within(id, accepted)})
		w.wantError(co.commit(id, 0).Error, amqp.TransactionRollback, "after its link had ended")
		w.equal(w.stats(w.q), broker.Stats{})
	})
}

func TestOutcomeRepeatedAfterADetachIsHarmless(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "in")
		c := w.login()
		co, receiver := c.beside().coordinator(), c.attach(from("q"))
		c.Credit(receiver, 0, 1, false)
		m, id := c.next(), co.declare()
		c.settleIn(id, m, accepted)
		c.detach(receiver)
		c.Send(&amqp.Disposition{Role: amqp.Receiver, First: m.id, Settled: true, State: within(id, accepted)})
		w.equal(co.commit(id, 0), accepted)
		w.equal(w.stats(w.q), broker.Stats{})
	})
}
