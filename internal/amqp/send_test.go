package amqp_test

import (
	"bytes"
	"math"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
)

func TestCreditIsAbsolute(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		l := r.sending(0, 2)
		r.send(l, 1, 2, 3)
		r.expectDeliveries(1, 2)
		r.s.Credit(0, 0, 2, false) // the same flow again
		equal(r.t, next[amqp.Credit](r).Limit, 2)
		r.s.Quiet()
		r.s.Credit(0, 1, 3, false) // from a count that is behind ours
		equal(r.t, next[amqp.Credit](r).Limit, 4)
		r.expectDeliveries(3)
	})
}

func TestTheDeliveryCountWraps(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		l := r.sending(0, 0)
		r.s.Credit(0, 0, math.MaxUint32, true)
		l.FinishDrain(next[amqp.Credit](r).Limit)
		equal(r.t, amqptest.Expect[*amqp.Flow](r.Client).DeliveryCount.Value, math.MaxUint32)
		r.s.Credit(0, math.MaxUint32, 2, false)
		equal(r.t, next[amqp.Credit](r).Limit, math.MaxUint32+2)
		r.send(l, 1, 2, 3)
		r.expectDeliveries(1, 2)
		r.s.Quiet()
		r.s.Credit(0, 1, 1, false)
		r.expectDeliveries(3)
	})
}

func TestADrainIsAnsweredAfterItsDeliveries(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.s.Window = 1
		l := r.sending(0, 0)
		r.s.Credit(0, 0, 5, true)
		equal(r.t, next[amqp.Credit](r), amqp.Credit{Limit: 5, Drain: true})
		r.send(l, 1, 2)
		l.FinishDrain(5)
		r.expectDeliveries(1)
		r.s.Flow(amqp.Flow{})
		r.expectDeliveries(2)
		f := amqptest.Expect[*amqp.Flow](r.Client)
		equal(r.t, []any{f.DeliveryCount.Value, f.LinkCredit, f.Drain}, []any{uint32(5), amqp.Some[uint32](0), true})
	})
}

func TestWithdrawnCreditGivesDeliveriesBack(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.s.Window = 0
		l := r.sending(0, 3)
		r.send(l, 1, 2, 3)
		equal(r.t, l.TakeUnsent(), nil)
		r.s.Credit(0, 0, 1, false)
		next[amqp.Credit](r)
		equal(r.t, refsOf(l.TakeUnsent()), []uint64{2, 3})

		r.s.Window = 10
		r.s.Credit(0, 0, 2, false)
		equal(r.t, next[amqp.Credit](r).Limit, 4) // three were counted, and one more fits
		r.expectDeliveries(1)
		r.s.Quiet()
	})
}

// A handler that follows the rule in Credit's documentation ends up with exactly
// the credit that the peer gives, whatever happened before.
func TestTheHandlersCountStaysInStepWithTheWire(t *testing.T) {
	type step struct{ Kind, N uint32 }
	steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{rapid.Uint32Range(0, 4).Draw(t, "kind"), rapid.Uint32Range(0, 4).Draw(t, "n")}
	}), 30, 60)
	for seed := range 100 {
		script := steps.Example(seed)
		inSession(t, amqp.Config{MaxFrameSize: 512}, func(r *rig) {
			l := r.sending(0, 0)
			var count, limit uint64
			var peerCount uint32
			catchUp := func() { // the handler hears of credit late
				for synctest.Wait(); len(r.events) > 0; {
					c := next[amqp.Credit](r)
					for limit = c.Limit; count < limit && (!c.Drain || count%3 != 0); count++ {
						check(r.t, l.Send(amqp.Delivery{Settled: true}, make([]byte, 600)))
					}
					if c.Drain {
						l.FinishDrain(limit)
						count = max(count, limit)
					}
				}
			}
			read := func() (deliveries int) {
				for r.s.Flow(amqp.Flow{Echo: true}); ; {
					switch p := r.Next().Body.(type) {
					case *amqp.Transfer:
						if !p.More {
							peerCount++
							deliveries++
						}
					case *amqp.Flow:
						if !p.Handle.Set {
							return deliveries
						}
						peerCount = p.DeliveryCount.Value
					}
				}
			}
			for _, s := range script {
				switch s.Kind {
				case 0, 1:
					r.s.Credit(0, peerCount, s.N, s.Kind == 1)
				case 2:
					catchUp()
				case 3:
					r.s.Window = s.N
					read()
				case 4:
					l.TakeUnsent()
				}
			}
			catchUp()
			r.s.Window = 1000
			read()
			r.s.Credit(0, peerCount, 50, false)
			catchUp()
			if got := read(); got != 50 || len(l.TakeUnsent()) > 0 {
				r.t.Fatalf("seed %d: credit for 50 brought %d", seed, got)
			}
		})
	}
}

func TestADeliveryIsSplitToFitTheFrameSizeAndTheWindow(t *testing.T) {
	connected(t, amqp.Config{}, func(r *rig) {
		r.Open(amqp.Open{MaxFrameSize: 512})
		r.s = r.Begin(0, 1)
		first, second := r.sending(math.MaxUint32, 9), r.sending(1, 9)
		head, body := bytes.Repeat([]byte("h"), 500), bytes.Repeat([]byte("b"), 700)
		want := append(bytes.Clone(head), body...)
		check(r.t, first.Send(amqp.Delivery{}, head, nil, body))
		clear(head) // the caller's again
		r.send(second, 2)

		var got []byte
		for more := true; more; {
			f := r.Next()
			p := f.Body.(*amqp.Transfer)
			if len(r.Raw) > 512 || p.Handle != math.MaxUint32 {
				r.t.Fatalf("got %+v in %d bytes", p, len(r.Raw))
			}
			got, more = append(got, f.Payload...), p.More
			r.s.Window = 0
			r.s.Quiet()
			r.s.Window = 1
			r.s.Flow(amqp.Flow{})
		}
		equal(r.t, got, want)
		r.expectDeliveries(2)
	})
}

func TestLinksShareAReopenedWindowInTurn(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.s.Window = 0
		a, b := r.sending(0, 9), r.sending(1, 9)
		r.send(a, 1, 2, 3)
		r.send(b, 11, 12)
		r.s.Window = 9
		r.s.Flow(amqp.Flow{})
		r.expectDeliveries(1, 11, 2, 12, 3)
	})
}

func TestAHalfSentDeliveryComesBackWhenItsLinkEnds(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.s.Window = 1
		l := r.sending(0, 1)
		d := amqp.Delivery{Tag: [16]byte{1}}
		check(r.t, l.Send(d, make([]byte, 100_000)))
		sent := len(r.Next().Payload)
		equal(r.t, l.TakeUnsent(), nil)
		l.Detach(nil)
		equal(r.t, l.TakeUnsent(), []amqp.Unsent{{Delivery: d, Unwritten: 100_000 - sent}})
		amqptest.Expect[*amqp.Detach](r.Client)
		r.s.Quiet()
	})
}

func TestWrittenCountsWhatReachedTheSocket(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		a, b := r.sending(0, 9), r.sending(1, 9)
		r.send(a, 1)
		synctest.Wait()
		writes := r.socket.writes.Load()
		r.send(a, 2, 3)
		r.send(b, 4)
		r.send(a, 5)
		synctest.Wait()
		equal(r.t, r.written.Load(), 0)
		r.expectDeliveries(1, 2, 3, 4, 5)
		synctest.Wait()
		equal(r.t, r.written.Load(), 5)
		equal(r.t, r.socket.writes.Load(), writes+1)
	})
}

func TestEachDeliveryInARangeIsReportedOnce(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		a, b := r.sending(0, 9), r.sending(1, 9)
		r.send(a, 10, 11, 12)
		r.send(b, 13)
		check(r.t, b.Send(amqp.Delivery{Settled: true}, []byte{14}))
		r.send(b, 15)
		r.expectDeliveries(10, 11, 12, 13, 14, 15)
		expect := func(settled bool, state amqp.State, ids ...byte) {
			r.t.Helper()
			for _, id := range ids {
				equal(r.t, next[amqp.Settlement](r), amqp.Settlement{
					ID: amqp.DeliveryID(id), Tag: [16]byte{10 + id}, Settled: settled, State: state,
				})
			}
			r.noEvent()
		}

		r.s.Dispose(0, 5, amqp.State{Kind: amqp.Received})
		r.s.Send(&amqp.Disposition{Role: amqp.Sender, Settled: true})
		r.s.Send(&amqp.Disposition{Role: amqp.Receiver, First: 1, Settled: true})
		expect(true, amqp.State{}, 1)
		r.s.Dispose(1, 2, accepted)
		expect(false, accepted, 2)
		r.s.Dispose(math.MaxUint32-1<<29, 1<<29, accepted) // a billion ids, through zero
		expect(false, accepted, 0, 3, 5)

		a.Settle(2, accepted)
		equal(r.t, amqptest.Expect[*amqp.Disposition](r.Client), &amqp.Disposition{
			Role: amqp.Sender, First: 2, Last: amqp.Some[uint32](2), Settled: true, State: accepted,
		})
	})
}

func TestADetachedLinksDeliveriesAreForgotten(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		a, b := r.sending(0, 9), r.sending(1, 9)
		r.send(a, 1)
		r.send(b, 2)
		a.Detach(nil)
		r.s.Dispose(0, 1, accepted)
		equal(r.t, next[amqp.Settlement](r).Tag[0], 2)
		r.noEvent()
	})
}
