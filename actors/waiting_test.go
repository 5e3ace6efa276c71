package actors_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
)

var sessionQueue = broker.QueueConfig{RequiresSession: true}

func TestWaitingReceiversAreServedInTheOrderTheyCame(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		waiters := []*pending[*broker.ReceivedMessage]{r.beginReceive(), r.beginReceive(), r.beginReceive()}
		must(r.q.SendBatch(ctx, []broker.Message{text("0"), text("1")}))
		_, err := r.q.TryReceive(ctx)
		r.wantError(err, broker.ErrNoMessage)
		r.send("2")
		for i, w := range waiters {
			if body := string(must(w.result()).Body); body != fmt.Sprint(i) {
				r.Errorf("waiter %d got message %s", i, body)
			}
		}
	})
}

func TestDeadlinesWakeAWaiterWithNoOtherCall(t *testing.T) {
	run(t, broker.QueueConfig{LockDuration: 10 * time.Second}, func(r *rig) {
		must(r.q.Schedule(ctx, text("a"), r.clock.Now().Add(10*time.Second)))
		for count := 1; count <= 2; count++ { // its schedule, then its lock
			waiter := r.beginReceive()
			if r.clock.Advance(9 * time.Second); !waiter.waiting() {
				r.Fatal("the message came early")
			}
			r.clock.Advance(time.Second)
			if got := must(waiter.result()).DeliveryCount; got != count {
				r.Fatalf("delivery %d, want %d", got, count)
			}
		}
	})
}

func TestAnIdleQueueSetsNoTimer(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.beginReceive()
		if timer := begin(func() (time.Time, error) { return r.clock.NextTimer(r.Context()) }); !timer.waiting() {
			r.Fatalf("a timer is set for %v", timer.value)
		}
	})
}

func TestACanceledReceiveTakesNothing(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		short, cancel := context.WithCancel(ctx)
		waiter := begin(func() (*broker.ReceivedMessage, error) { return r.q.Receive(short) })

		// The message is the waiter's already, but cannot be told before it is stored.
		hold := r.disk.HoldCommits()
		sent := r.beginSend(text("a"))
		cancel()
		if err := waiter.failure(); !errors.Is(err, context.Canceled) || errors.Is(err, broker.ErrOutcomeUnknown) {
			r.Fatalf("got %v, want a plain cancellation that does not wait for the disk", err)
		}
		hold.Release()
		must(sent.result())
		if m := must(r.q.TryReceive(ctx)); m.DeliveryCount != 1 {
			r.Fatalf("the cancellation counted as a delivery: %d", m.DeliveryCount)
		}
	})
}

func TestACanceledReceiveAndDeleteStillGetsWhatItDeleted(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("a")
		hold := r.disk.HoldCommits()
		short, cancel := context.WithCancel(ctx)
		waiter := begin(func() ([]*broker.ReceivedMessage, error) {
			return r.q.ReceiveBatch(short, actors.ReceiveOptions{Mode: broker.ReceiveAndDelete})
		})
		if cancel(); !waiter.waiting() {
			r.Fatal("it returned before the deletion was stored")
		}
		hold.Release()
		if got := must(waiter.result()); string(got[0].Body) != "a" {
			r.Fatalf("got %q", got[0].Body)
		}
	})
}

func TestACanceledAcceptLeavesNoSessionLocked(t *testing.T) {
	run(t, sessionQueue, func(r *rig) {
		short, cancel := context.WithCancel(ctx)
		first := begin(func() (*actors.Session, error) { return r.q.AcceptNextSession(short) })
		second := begin(func() (*actors.Session, error) { return r.q.AcceptNextSession(ctx) })
		hold := r.disk.HoldCommits()
		r.beginSend(broker.Message{SessionID: "A"})
		cancel()
		r.wantError(first.failure(), context.Canceled)
		hold.Release()
		if id := must(second.result()).ID(); id != "A" {
			r.Fatalf("got session %q", id)
		}
	})
}

func TestASessionsWaiterHearsOfMessagesAndOfTheLostLock(t *testing.T) {
	run(t, sessionQueue, func(r *rig) {
		session := must(r.q.AcceptSession(ctx, "A"))
		receive := func() (*broker.ReceivedMessage, error) { return session.Receive(ctx) }
		first, second := begin(receive), begin(receive)
		must(r.q.SendBatch(ctx, []broker.Message{{SessionID: "B"}, {SessionID: "A"}}))
		if m := must(first.result()); m.SessionID != "A" || !second.waiting() {
			r.Fatalf("got a message of session %q", m.SessionID)
		}
		r.clock.Advance(time.Minute)
		r.wantError(second.failure(), broker.ErrSessionLockLost)
	})
}

func TestSettleReportsEachMessage(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("a", "b", "c")
		messages := must(r.q.ReceiveBatch(ctx, actors.ReceiveOptions{Max: 3}))
		check(r.q.Abandon(ctx, messages[1]))
		err := r.q.Settle(ctx, broker.Settlement{Outcome: broker.Complete}, messages...)
		r.wantError(err, broker.ErrMessageLockLost)
		if e, ok := errors.AsType[*actors.SettleError](err); !ok || e.Errs[0] != nil || e.Errs[1] == nil || e.Errs[2] != nil {
			r.Fatalf("got %v", err)
		}
		r.wantBodies("b")
	})
}

// stream is a link's view of a queue.
type stream struct {
	port   command.Port
	id     command.ID
	events []string
}

func (r *rig) attach() *stream {
	s := &stream{port: actors.PortOf(r.q)}
	s.id = must(s.port.Submit(ctx, &command.Attach{}, func(reply *command.Reply) {
		for _, d := range reply.Deliveries {
			s.events = append(s.events, fmt.Sprint(d.SequenceNumber))
		}
		if reply.Drained || reply.Err != nil {
			s.events = append(s.events, fmt.Sprintf("drained=%v err=%v", reply.Drained, reply.Err))
		}
	}))
	return s
}

func (s *stream) grant(credit command.Credit) {
	credit.Stream = s.id
	s.port.Post(&credit, nil)
}

func (s *stream) seen() string {
	synctest.Wait()
	return fmt.Sprint(s.events)
}

func TestStreamsTakeTurnsWithinTheirCredit(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		a, b, slow := r.attach(), r.attach(), r.attach()
		a.grant(command.Credit{Messages: 3, Bytes: 1 << 20})
		b.grant(command.Credit{Messages: 2, Bytes: 1 << 20})
		slow.grant(command.Credit{Messages: 100, Bytes: 1})
		must(r.q.SendBatch(ctx, make([]broker.Message, 8)))
		if got := a.seen() + b.seen() + slow.seen(); got != "[1 4 6][2 5][3]" {
			r.Fatal(got)
		}

		a.grant(command.Credit{Messages: 100, Bytes: 1 << 20, Drain: true})
		r.send("after the drain")
		a.port.Cancel(a.id)
		if got := a.seen(); got != "[1 4 6 7 8 drained=true err=<nil> drained=false err=canceled]" {
			r.Fatal(got)
		}
	})
}

func TestCloseAnswersEveryone(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		waiter := begin(func() (*broker.ReceivedMessage, error) { return r.q.DeadLetters().Receive(ctx) })
		hold := r.disk.HoldCommits()
		inFlight, behindIt := r.beginSend(text("a")), r.beginSend(text("b"))

		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		r.wantError(r.ns.Close(short), context.DeadlineExceeded)
		r.wantError(r.beginSend(text("late")).failure(), broker.ErrClosed)
		r.wantError(r.ns.Health(), broker.ErrClosed)

		hold.Release()
		must(inFlight.result())
		must(behindIt.result())
		r.wantError(waiter.failure(), broker.ErrClosed)
		_, err := r.ns.CreateQueue(ctx, "late", broker.QueueConfig{})
		r.wantError(err, broker.ErrClosed)
		r.restart(r.clock)
		r.wantBodies("a b")
	})
}
