package servicebus

import (
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
)

func TestSenderIsDetachedOnlyOnceItsSendsAreAnswered(t *testing.T) {
	for reason, end := range map[string]func(c *client, sender uint32){
		"token has expired": func(c *client, sender uint32) {
			pass(11 * time.Second)
			c.DeliverAs(amqp.Transfer{Handle: sender, Settled: true}, data("without the right"))
		},
		"unused": func(c *client, _ uint32) {
			for range 12 {
				pass(time.Minute)
				c.Send(&amqp.Flow{IncomingWindow: c.Window}) // not silent
			}
		},
		"cannot be decoded": func(c *client, sender uint32) {
			c.DeliverAs(amqp.Transfer{Handle: sender, Settled: true}, []byte{0xff})
		},
	} {
		t.Run(reason, func(t *testing.T) {
			inWorld(t, func(w *world) {
				c, life := w.stranger(), time.Hour
				if reason == "token has expired" {
					life = 10 * time.Second
				}
				c.rpc("$cbs").put("q", token(rootKey, "q", life))
				co, sender := c.beside().coordinator(), c.attach(to("q"))
				id, hold := co.declare(), w.store.HoldCommits()
				defer hold.Release()
				c.Deliver(sender, data("under way"))
				<-hold.Entered()
				end(c, sender)
				c.Deliver(sender, data("late"))
				c.DeliverAs(amqp.Transfer{Handle: sender, State: amqp.State{TxnID: id}}, data("late part"))
				c.quiet()

				hold.Release()
				w.equal(c.outcome(), accepted)
				why := c.detached()
				w.wantError(why, why.Condition, reason)
				w.wantError(co.commit(id, 0).Error, amqp.TransactionRollback, reason)
				w.equal(w.stats(w.q).Counts, broker.Counts{Active: 1})
			})
		})
	}
}

func TestSendBeforeABadFrameInTheSameReadIsKept(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		good := &amqp.Transfer{Handle: c.attach(to("q")), DeliveryID: amqp.Some[uint32](0), Settled: true}
		bytes, err := amqp.AppendFrame(nil, amqp.Frame{Channel: c.Channel, Body: good, Payload: data("kept")})
		w.check(err)
		c.Client.Write(append(bytes, 0, 0, 0, 1, 2, 0, 0, 0)) // a frame shorter than its header
		c.Client.ExpectClose(amqp.FramingError)
		w.take(w.q, "kept", 1)
	})
}
