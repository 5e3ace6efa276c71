package servicebus

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func TestEachOutcomeIsAnsweredInKind(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "complete", "defer", "dead", "plain reject", "abandon")
		c := w.login()
		c.Credit(c.attach(from("q")), 0, 6, false)
		var m [5]*message
		for i := range m {
			m[i] = c.next()
		}
		w.equal(c.settle(m[0], accepted), accepted)
		deferral := amqp.State{Kind: amqp.Modified, UndeliverableHere: true}
		w.equal(c.settle(m[1], deferral), deferral)
		w.equal(c.settle(m[2], amqp.State{Kind: amqp.Rejected, Error: &amqp.Error{
			Condition: "com.microsoft:dead-letter",
			Info:      pairs("DeadLetterReason", "bad", symbol("DeadLetterErrorDescription"), nil, symbol("tries"), int32(1)),
		}}), amqp.State{Kind: amqp.Rejected})
		w.equal(c.settle(m[3], amqp.State{Kind: amqp.Rejected, Error: amqp.Errorf("app:oops", "no good")}), amqp.State{Kind: amqp.Rejected})
		w.equal(c.settle(m[4], amqp.State{Kind: amqp.Modified, DeliveryFailed: true, Annotations: pairs(symbol("seen"), true)}), modified)
		again := c.receive("abandon", 1)
		w.equal(again.properties, pairs("seen", true))
		w.equal(c.settle(again, released), released)

		w.take(w.q, "abandon", 2)
		w.equal(w.stats(w.q).Deferred, 1)
		w.equal(w.take(w.q.DeadLetters(), "dead", 1).ApplicationProperties, map[string]any{"DeadLetterReason": "bad", "tries": int32(1)})
		plain := w.take(w.q.DeadLetters(), "plain reject", 1)
		w.equal(plain.DeadLetterReason+": "+plain.DeadLetterDescription, "app:oops: no good")
	})
}

func TestSettlementsThatFail(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a", "b", "c")
		c := w.login()
		c.Credit(c.attach(from("q")), 0, 3, false)
		a, b, late := c.next(), c.next(), c.next()
		w.wantError(c.settle(a, amqp.State{Kind: amqp.Accepted, TxnID: []byte{1}}).Error, amqp.UnknownTransaction, "not declared")
		w.wantError(c.settle(b, amqp.State{Kind: amqp.Modified, Annotations: pairs("DeadLetterReason", int32(1))}).Error, argumentError, "must be a string")
		w.equal(w.stats(w.q).Locked, 3)
		w.clock.Advance(time.Minute)
		w.wantError(c.settle(late, accepted).Error, messageLockLost,
			"The lock supplied is invalid. Either the lock expired, or the message has already been removed from the queue")
	})
}

func TestRangeIsSettledInOneCommitAndPresettledGetsNoAnswer(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, slices.Repeat([]string{"a"}, 20)...)
		c := w.login()
		c.Credit(c.attach(from("q")), 0, 20, false)
		for range 20 {
			c.next()
		}
		before := w.store.Commits()
		c.Dispose(0, 9, accepted)
		for next := uint32(0); next < 10; {
			d := amqptest.Expect[*amqp.Disposition](c.Client)
			w.equal([]any{d.First, d.State}, []any{next, accepted})
			next = d.Last.Value + 1
		}
		w.equal(w.store.Commits(), before+1)

		c.Send(&amqp.Disposition{Role: amqp.Receiver, First: 10, Last: amqp.Some[uint32](18), Settled: true, State: accepted})
		c.quiet()
		c.Send(&amqp.Disposition{Role: amqp.Receiver, First: 19, Settled: true})
		w.check(c.Client.Conn.Close())
		w.take(w.q, "a", 2) // no outcome is an abandon
		w.equal(w.stats(w.q).Locked, 1)
	})
}

func TestAbandonIsAppliedBeforeTheFlowThatFollowsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a", "b")
		c := w.login()
		handle := c.attach(from("q"))
		c.Credit(handle, 0, 1, false)
		m := c.receive("a", 0)
		c.Client.Send(
			amqp.Frame{Body: &amqp.Disposition{Role: amqp.Receiver, First: m.id, Settled: true, State: modified}},
			amqp.Frame{Body: &amqp.Flow{
				NextIncomingID: amqp.Some[uint32](1), IncomingWindow: 100,
				Handle: amqp.Some(handle), DeliveryCount: amqp.Some[uint32](1), LinkCredit: amqp.Some[uint32](1),
			}})
		c.receive("a", 1)
	})
}

func TestCreditIsAbsoluteAndDrainUsesItUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a", "b")
		start, c := now(), w.login()
		handle := c.attach(from("q"))
		c.Credit(handle, 0, 1, false)
		c.Credit(handle, 0, 1, false)
		c.receive("a", 0)
		c.quiet()

		drained := func(count uint32) {
			w.Helper()
			f := amqptest.Expect[*amqp.Flow](c.Client)
			w.equal([]any{f.Drain, f.DeliveryCount.Value, f.LinkCredit}, []any{true, count, amqp.Some[uint32](0)})
		}
		c.Credit(handle, 1, 5, true)
		c.receive("b", 0)
		drained(6)
		c.Credit(handle, 6, 0, true)
		drained(6)
		w.fill(w.q, "c", "d")
		c.quiet()
		c.Credit(handle, 6, 1, false)
		c.receive("c", 0)
		c.quiet()
		w.equal(now(), start)
	})
}

func TestCreditGivenDuringADrainIsKept(t *testing.T) {
	inWorld(t, func(w *world) {
		c := w.login()
		handle := c.attach(from("q"))
		hold := w.store.HoldCommits()
		w.served.Go(func() { w.fill(w.q, "a") })
		<-hold.Entered()
		c.Credit(handle, 0, 3, true)
		c.Credit(handle, 0, 3, true)
		c.Credit(handle, 0, 4, false)
		c.quiet()
		hold.Release()
		c.receive("a", 0)
		w.equal(amqptest.Expect[*amqp.Flow](c.Client).DeliveryCount.Value, uint32(3))
		w.fill(w.q, "b", "c")
		c.receive("b", 0)
		c.quiet()
	})
}

func TestDeliveriesThatNeverLeftGoBackUncounted(t *testing.T) {
	ways := map[string]func(c *client, handle uint32){
		"credit withdrawn": func(c *client, handle uint32) { c.Credit(handle, 0, 0, false) },
		"detached":         func(c *client, handle uint32) { c.detach(handle) },
		"vanished":         func(c *client, _ uint32) { c.check(c.Client.Conn.Close()) },
	}
	for name, giveUp := range ways {
		t.Run(name+" behind a shut window", func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.fill(w.q, "a", "b")
				c := w.login()
				handle := c.attach(from("q"))
				c.Window = 0
				c.Credit(handle, 0, 2, false)
				w.equal(w.stats(w.q).Locked, 2)
				giveUp(c, handle)
				synctest.Wait()
				w.take(w.q, "a", 1)
				w.take(w.q, "b", 1)
			})
		})
		t.Run(name+" during a commit", func(t *testing.T) {
			inWorld(t, func(w *world) {
				c := w.login()
				handle := c.attach(from("q"))
				c.Credit(handle, 0, 2, false)
				c.quiet()
				hold := w.store.HoldCommits()
				w.served.Go(func() { w.fill(w.q, "a") })
				<-hold.Entered()
				giveUp(c, handle)
				synctest.Wait()
				hold.Release()
				w.take(w.q, "a", 1)
			})
		})
	}
}

func TestLockOutlivesItsConnection(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a")
		c := w.login()
		c.Credit(c.attach(from("q")), 0, 1, false)
		m := c.next()
		w.check(c.Client.Conn.Close())
		w.equal(w.stats(w.q).Locked, 1)
		w.login().rpc("q/$management").ok("update-disposition", "lock-tokens", tokenOf(m), "disposition-status", "completed")
		w.equal(w.stats(w.q), broker.Stats{})
	})
}

func TestClientThatNeverReadsHoldsLittleAndGetsTheRestLater(t *testing.T) {
	for _, c := range []struct{ links, count, size, mostHeld int }{
		{1, 400, 32 << 10, 40},
		{20, 400, 32 << 10, 160},
		{1, 20_000, 1, 8000},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			inWorld(t, func(w *world) {
				_, err := w.q.SendBatch(w.ctx, slices.Repeat([]broker.Message{{Body: []byte(strings.Repeat("x", c.size))}}, c.count))
				w.check(err)
				deaf := w.login()
				var handles []uint32
				for range c.links {
					handles = append(handles, deaf.attach(from("q")))
				}
				for _, handle := range handles {
					deaf.Credit(handle, 0, 1<<30, false)
				}
				if held := w.stats(w.q).Locked; held == 0 || held > c.mostHeld {
					w.Fatalf("it holds %d messages, want 1 to %d", held, c.mostHeld)
				}
				for range c.count {
					deaf.Receive()
				}
				deaf.quiet()
			})
		})
	}
}

func TestReleasingLinkRestsLongerEachTime(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a")
		c := w.login()
		handle := c.attach(from("q"))
		c.Credit(handle, 0, 100, false)
		m := c.receive("a", 0)
		for _, rest := range []time.Duration{10, 20, 40, 80, 160, 250, 250} {
			start := now()
			w.equal(c.settle(m, released), released)
			c.Credit(handle, 0, 100, false) // the same credit again is not new
			m = c.receive("a", 0)
			w.equal(now().Sub(start), rest*time.Millisecond)
		}

		start := now()
		c.settle(m, released)
		c.Credit(handle, 8, 100, false)
		c.receive("a", 0)
		w.equal(now(), start)
	})
}

func TestReleasedMessageGoesToAnotherReceiverAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a")
		start, idle, busy := now(), w.login(), w.login()
		idle.Credit(idle.attach(from("q")), 0, 100, false)
		m := idle.next()
		busy.Credit(busy.attach(from("q")), 0, 1, false)
		synctest.Wait()
		idle.settle(m, released)
		busy.receive("a", 0)
		w.equal(now(), start)
	})
}

func TestDeletedMessageWaitsForCreditThatWasWithdrawn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a", "b")
		c, deleting := w.login(), from("q")
		deleting.SenderSettleMode = amqp.SendSettled
		handle := c.attach(deleting)
		c.Window = 0
		c.Credit(handle, 0, 1, false)
		w.equal(w.stats(w.q).Active, 1)
		c.Window = 100
		c.Credit(handle, 0, 0, false)
		c.quiet()
		c.Credit(handle, 0, 1, false)
		w.equal(c.receive("a", 0).delivery, codec.Map(nil))
		w.equal(w.stats(w.q).Active, 1)
	})
}
