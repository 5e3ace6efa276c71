package amqp_test

import (
	"bytes"
	"math"
	"testing"
	"testing/synctest"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
)

func TestFramesAreJoinedIntoOnePayload(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.receiving(0, 10, 0)
		r.receiving(1, 10, 0)
		big := bytes.Repeat([]byte("b"), 60_000)
		r.s.Transfer(amqp.Transfer{DeliveryID: amqp.Some[uint32](4), MessageFormat: 9, More: true, State: amqp.State{TxnID: []byte("t")}}, []byte("a"))
		r.s.Transfer(amqp.Transfer{Handle: 1, DeliveryID: amqp.Some[uint32](5)}, []byte("other"))
		r.s.Transfer(amqp.Transfer{More: true}, big)
		r.s.Transfer(amqp.Transfer{Settled: true}, []byte("c"))

		equal(r.t, next[amqp.Message](r), amqp.Message{ID: 5, Payload: []byte("other"), Size: 5})
		m, want := next[amqp.Message](r), []byte("a"+string(big)+"c")
		equal(r.t, m, amqp.Message{ID: 4, Format: 9, Settled: true, TxnID: []byte("t"), Payload: want, Size: 60_002})
	})
}

func TestAFrameMayBeLargerThanTheReadBuffers(t *testing.T) {
	inSession(t, amqp.Config{MaxFrameSize: 1 << 20}, func(r *rig) {
		r.receiving(0, 10, 0)
		for _, size := range []int{500_000, 3, 5000, 70_000, 0} {
			payload := bytes.Repeat([]byte{byte(size)}, size)
			r.s.Deliver(0, payload)
			equal(r.t, next[amqp.Message](r).Payload, payload)
		}
	})
}

func TestAnAbortedDeliveryIsDroppedAndItsCreditReturned(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.receiving(0, 1, 0)
		r.s.Transfer(amqp.Transfer{DeliveryID: amqp.Some[uint32](0), More: true}, []byte("lost"))
		r.s.Transfer(amqp.Transfer{Aborted: true, More: true}, nil)
		equal(r.t, amqptest.Expect[*amqp.Flow](r.Client).LinkCredit.Value, 1)
		r.s.Transfer(amqp.Transfer{DeliveryID: amqp.Some[uint32](1)}, []byte("kept"))
		equal(r.t, string(next[amqp.Message](r).Payload), "kept")
	})
}

func TestAnOversizedDeliveryIsDroppedAsItArrives(t *testing.T) {
	inSession(t, amqp.Config{Trusted: amqp.Limits{InputBytes: 2000}}, func(r *rig) {
		r.receiving(0, 10, 1000)
		for range 100 {
			r.s.Transfer(amqp.Transfer{DeliveryID: amqp.Some[uint32](9), More: true}, make([]byte, 600))
		}
		r.s.Transfer(amqp.Transfer{}, nil)
		equal(r.t, next[amqp.Message](r), amqp.Message{ID: 9, Oversized: true, Size: 60_000})
		r.s.Deliver(0, make([]byte, 1001))
		equal(r.t, next[amqp.Message](r).Oversized, true)
		r.s.Deliver(0, make([]byte, 1000))
		equal(r.t, len(next[amqp.Message](r).Payload), 1000)
	})
}

func TestSendingWithoutCreditEndsTheLink(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.receiving(0, 1, 0)
		r.s.Deliver(0, nil)
		r.s.Deliver(0, nil)
		equal(r.t, amqptest.Expect[*amqp.Detach](r.Client).Error.Condition, amqp.TransferLimitExceeded)
		next[amqp.Message](r)
		r.noEvent()
	})
}

func TestCreditIsAnnouncedInStepsFromThePeersOwnCount(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		a := amqptest.Sender(0, "q")
		a.InitialDeliveryCount.Value = math.MaxUint32 - 1
		l := r.accept(a, amqp.Reply{})
		l.Grant(10)
		equal(r.t, amqptest.Expect[*amqp.Flow](r.Client).DeliveryCount.Value, math.MaxUint32-1)
		for range 5 {
			r.s.Quiet()
			r.s.Deliver(0, nil)
			next[amqp.Message](r)
			l.Grant(1)
		}
		f := amqptest.Expect[*amqp.Flow](r.Client)
		equal(r.t, [2]uint32{f.DeliveryCount.Value, f.LinkCredit.Value}, [2]uint32{3, 10})
		equal(r.t, f.NextIncomingID, amqp.Some[uint32](5))
	})
}

func TestOurSessionWindowKeepsReopening(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.receiving(0, 1, 0)
		frames := make([]amqp.Frame, 8192)
		for i := range frames {
			frames[i] = amqp.Frame{Channel: 3, Body: &amqp.Transfer{DeliveryID: amqp.Some[uint32](0), More: true}}
		}
		for round := range uint32(3) {
			r.Send(frames...)
			f := amqptest.Expect[*amqp.Flow](r.Client)
			equal(r.t, [2]uint32{f.NextIncomingID.Value, f.IncomingWindow}, [2]uint32{8192 * (round + 1), 16384})
		}
	})
}

func TestFramesReadTogetherShareOneFlush(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.receiving(0, 100, 0)
		var frames []amqp.Frame
		for id := range uint32(20) {
			frames = append(frames, amqp.Frame{Channel: 3, Body: &amqp.Transfer{DeliveryID: amqp.Some(id)}})
		}
		before := r.flushes.Load()
		r.Send(frames...)
		synctest.Wait()
		equal(r.t, len(r.events), 20)
		equal(r.t, r.flushes.Load(), before+1)
	})
}

func TestSettlementsShareADispositionWhenTheyCan(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		l := r.receiving(0, 100, 0)
		r.s.Flow(amqp.Flow{Echo: true}) // its unread answer keeps the writer busy
		synctest.Wait()
		rejected := amqp.State{Kind: amqp.Rejected, Error: amqp.Errorf(amqp.NotAllowed, "no")}
		states := []amqp.State{accepted, accepted, accepted, rejected, rejected, {Kind: amqp.Released}, accepted}
		for id, state := range states {
			l.Settle(amqp.DeliveryID(id), state)
		}
		l.Settle(9, accepted)
		l.Detach(nil)

		amqptest.Expect[*amqp.Flow](r.Client)
		for _, ids := range [][2]uint32{{0, 2}, {3, 3}, {4, 4}, {5, 5}, {6, 6}, {9, 9}} {
			equal(r.t, amqptest.Expect[*amqp.Disposition](r.Client), &amqp.Disposition{
				Role: amqp.Receiver, First: ids[0], Last: amqp.Some(ids[1]), Settled: true, State: states[min(ids[0], 6)],
			})
		}
		amqptest.Expect[*amqp.Detach](r.Client)
	})
}
