package interop

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/server/servertest"
)

// These tests back the table of the SDK's reactions in docs/testing.md.

const serverBusy = "com.microsoft:server-busy"

// retrying is another client, which retries three times with hardly a pause.
func (f *fixture) retrying() *app {
	return connectWith(f.t, f.server.ConnectionString, f.queue, sb.RetryOptions{MaxRetries: 3, RetryDelay: time.Millisecond, MaxRetryDelay: time.Millisecond})
}

// strike adds a fault on the fixture's queue, which must be spent when the test ends.
func (f *fixture) strike(kind, operation string, count int) {
	f.t.Helper()
	struck := f.server.AddFault(servertest.Fault{Kind: kind, Entity: f.queue, Operation: operation, Count: count})
	f.t.Cleanup(func() { equal(f.t, "strikes of "+kind, struck(), count) })
}

// hold adds a fault whose delay outlasts the test.
func (f *fixture) hold(kind, operation string) (struck func() int) {
	return f.server.AddFault(servertest.Fault{Kind: kind, Entity: f.queue, Operation: operation, Delay: 5 * time.Minute})
}

// await polls, since a call that the server holds gives no sign.
func (f *fixture) await(reached func() bool) {
	f.t.Helper()
	for !reached() {
		check(f.t, clockx.SleepUntil(f.ctx, clockx.Real(), now().Add(time.Millisecond)))
	}
}

// giveUp makes a call, and cancels it once the server has got as far as reached says.
func (f *fixture) giveUp(call func(context.Context) error, reached func() bool, meanwhile func()) {
	f.t.Helper()
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- call(ctx) }()
	f.await(reached)
	meanwhile()
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		f.t.Fatalf("got %v, want a call that was still waiting", err)
	}
}

func (f *fixture) hasCounts(want broker.Counts) func() bool {
	return func() bool {
		stats, err := f.api.Stats(f.ctx)
		check(f.t, err)
		return stats.Counts == want
	}
}

func TestBusySendIsRetriedAndStoredOnce(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.strike("server-busy", "send", 3)
	f.beside("other", broker.QueueConfig{}).send("spared")
	wantCondition(t, f.sender.SendMessage(f.ctx, message("refused"), nil), serverBusy)
	f.retrying().send("a")
	f.peek(f.receiver(), "a")
}

func TestBusyManagementRequestsAreRetried(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	a := f.retrying()
	r := a.receiver()
	for _, operation := range []string{"schedule", "cancel-scheduled", "peek", "renew-lock", "receive-deferred"} {
		f.strike("server-busy", operation, 2)
	}
	check(t, a.sender.CancelScheduledMessages(f.ctx, a.schedule(time.Hour, message("later")), nil))
	a.send("a")
	a.peek(r, "a")
	m := a.next(r, "a", 1)
	check(t, r.RenewMessageLock(f.ctx, m, nil))
	check(t, r.DeferMessage(f.ctx, m, nil))
	equal(t, "deferred message", a.fetch(r, m).MessageID, "a")
}

func TestBusySessionCallsAreRetriedButForTheAccept(t *testing.T) {
	f := setUp(t, withSessions)
	f.strike("server-busy", "accept-session", 1)
	a := f.retrying()
	_, err := a.client.AcceptSessionForQueue(f.ctx, f.queue, "A", nil)
	wantCondition(t, err, serverBusy)
	s := a.accept("A")
	for _, operation := range []string{"renew-session-lock", "set-session-state", "get-session-state"} {
		f.strike("server-busy", operation, 2)
	}
	check(t, s.RenewSessionLock(f.ctx, nil))
	check(t, s.SetSessionState(f.ctx, []byte("kept"), nil))
	f.wantState(s, "kept")
}

func TestBusyReceiveCountsNoDelivery(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a", "b")
	f.strike("server-busy", "receive", 2)
	_, err := f.receiver().ReceiveMessages(f.ctx, 1, nil)
	wantCondition(t, err, serverBusy)
	r := f.retrying().receiver()
	f.next(r, "a", 1)

	f.strike("server-busy", "receive", 1) // now on a link that is open
	f.wantLostLink(r)
	f.next(r, "b", 1)
}

// The SDK retries after a pause of its own, about four seconds. It takes the
// refused delivery for settled, and so sends nothing.
func TestBusyCompletionSeemsToSucceed(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a")
	r := f.receiver()
	m := f.next(r, "a", 1)
	f.strike("server-busy", "complete", 1)
	check(t, r.CompleteMessage(f.ctx, m, nil))
	f.wantCounts(broker.Counts{Locked: 1})
}

func TestSeededRateStrikesTheSameSends(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	run := func(seed uint64) (refused []int) {
		f.server.Reset()
		f.server.AddFault(servertest.Fault{Kind: "server-busy", Operation: "send", Rate: 0.3, Seed: seed})
		for i := range 20 {
			if err := f.sender.SendMessage(f.ctx, message(fmt.Sprint(i)), nil); err != nil {
				wantCondition(t, err, serverBusy)
				refused = append(refused, i)
			}
		}
		f.wantCounts(broker.Counts{Active: 20 - len(refused)})
		return refused
	}
	first := run(7)
	if other := run(8); fmt.Sprint(other) == fmt.Sprint(first) {
		t.Fatalf("two seeds both refused %v", first)
	}
	equal(t, "refused again", run(7), first)
}

func TestDelayedAnswerHoldsUpNothingElse(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.hold("delay", "send")
	r := f.receiver()
	f.giveUp(func(ctx context.Context) error { return f.sender.SendMessage(ctx, message("a"), nil) },
		f.hasCounts(broker.Counts{Active: 1}), func() { f.peek(r, "a") })

	f.hold("delay", "complete")
	m := f.next(r, "a", 1)
	f.giveUp(func(ctx context.Context) error { return r.CompleteMessage(ctx, m, nil) },
		f.hasCounts(broker.Counts{}), func() { f.send("b") })

	struck := f.hold("delay", "receive")
	f.giveUp(func(ctx context.Context) error { _, err := r.ReceiveMessages(ctx, 1, nil); return err },
		func() bool { return struck() == 1 }, func() { f.next(f.receiver(), "b", 1) })

	f.server.Reset() // ends the link's wait
	f.send("c")
	f.next(r, "c", 1)
}

func TestRemovingAFaultGivesTheAnswerThatItHeld(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	struck := f.hold("unconfirmed-send", "schedule")
	result := make(chan error, 1)
	go func() {
		_, err := f.sender.ScheduleMessages(f.ctx, []*sb.Message{message("a")}, now().Add(time.Hour), nil)
		result <- err
	}()
	f.await(func() bool { return struck() == 1 })
	f.server.ClearFaults()
	check(t, <-result)
	f.wantCounts(broker.Counts{Scheduled: 1})
}

func TestDelayedCallsSucceedLateOnAFrozenClock(t *testing.T) {
	const delay = 20 * time.Millisecond
	f := setUp(t, withSessions)
	f.server.Freeze()
	struck := f.server.AddFault(servertest.Fault{Kind: "delay", Rate: 1, Delay: delay})
	start := now()
	f.sendToSession("A", "a")
	s := f.accept("A")
	m := f.next(s, "a", 1)
	check(t, s.RenewSessionLock(f.ctx, nil))
	check(t, s.CompleteMessage(f.ctx, m, nil))
	equal(t, "strikes", struck(), 5)
	equal(t, "each waited", now().Sub(start) >= 5*delay, true)
	f.wantCounts(broker.Counts{})
}

func TestLostLockCountsTheDelivery(t *testing.T) {
	calls := map[string]func(context.Context, *sb.Receiver, *sb.ReceivedMessage) error{
		"complete": func(ctx context.Context, r *sb.Receiver, m *sb.ReceivedMessage) error {
			return r.CompleteMessage(ctx, m, nil)
		},
		"abandon": func(ctx context.Context, r *sb.Receiver, m *sb.ReceivedMessage) error {
			return r.AbandonMessage(ctx, m, nil)
		},
		"defer": func(ctx context.Context, r *sb.Receiver, m *sb.ReceivedMessage) error {
			return r.DeferMessage(ctx, m, nil)
		},
		"dead-letter": func(ctx context.Context, r *sb.Receiver, m *sb.ReceivedMessage) error {
			return r.DeadLetterMessage(ctx, m, nil)
		},
		"renew-lock": func(ctx context.Context, r *sb.Receiver, m *sb.ReceivedMessage) error {
			return r.RenewMessageLock(ctx, m, nil)
		},
	}
	for operation, call := range calls {
		t.Run(operation, func(t *testing.T) {
			onEveryRoute(t, func(t *testing.T, f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) {
				f.strike("lost-lock", operation, 1)
				wantCode(t, call(f.ctx, r, m), sb.CodeLockLost)
				check(t, r.CompleteMessage(f.ctx, f.next(r, "a", 2), nil))
			})
		})
	}
}

func TestLostSessionLockFreesTheSession(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("A", "a")
	s := f.accept("A")
	f.next(s, "a", 1)
	f.strike("lost-lock", "renew-session-lock", 1)
	wantCode(t, s.RenewSessionLock(f.ctx, nil), sb.CodeLockLost)

	s = f.another().accept("A")
	m := f.next(s, "a", 2)
	f.strike("lost-lock", "complete", 1)
	// The SDK keeps retrying a session's settlement, as it does after a real expiry.
	f.giveUp(func(ctx context.Context) error { return s.CompleteMessage(ctx, m, nil) }, f.hasCounts(broker.Counts{Active: 1}), func() {})
}

func TestDroppedSendIsRetriedAndStoredOnce(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.strike("drop-connection", "send", 2)
	wantCode(t, f.sender.SendMessage(f.ctx, message("refused"), nil), sb.CodeConnectionLost)
	a := f.retrying()
	a.send("a")
	f.strike("drop-connection", "schedule", 1)
	a.schedule(time.Hour, message("b"))
	a.peek(a.receiver(), "a", "b")
}

func TestDroppedReceiveLosesNoMessage(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a")
	f.strike("drop-connection", "receive", 1)
	r := f.retrying().deletingReceiver()
	f.wantLostLink(r)
	f.receive(r, "a")
}

func TestDroppedAcceptIsNotRetried(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("A", "a")
	f.strike("drop-connection", "accept-session", 1)
	_, err := f.retrying().client.AcceptSessionForQueue(f.ctx, f.queue, "A", nil)
	wantCode(t, err, sb.CodeConnectionLost)
	f.next(f.accept("A"), "a", 1)
}

// The SDK keeps retrying on the old link, with pauses of its own.
func TestDroppedCompletionLeavesTheMessageLocked(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a")
	r := f.retrying().receiver()
	m := f.next(r, "a", 1)
	struck := f.server.AddFault(servertest.Fault{Kind: "drop-connection", Operation: "complete"})
	f.giveUp(func(ctx context.Context) error { return r.CompleteMessage(ctx, m, nil) },
		func() bool { return struck() == 1 }, func() { f.wantCounts(broker.Counts{Locked: 1}) })
	check(t, f.receiver().CompleteMessage(f.ctx, &sb.ReceivedMessage{LockToken: m.LockToken}, nil))
	f.wantCounts(broker.Counts{})
}

func TestUnconfirmedSendIsStoredTwiceUnlessDuplicatesAreDetected(t *testing.T) {
	for detect, want := range map[bool][]string{false: {"a", "a", "b", "b"}, true: {"a", "b"}} {
		t.Run(fmt.Sprint(detect), func(t *testing.T) {
			f := setUp(t, broker.QueueConfig{RequiresDuplicateDetection: detect})
			a := f.retrying()
			f.strike("unconfirmed-send", "send", 1)
			f.strike("unconfirmed-send", "schedule", 1)
			a.send("a")
			a.schedule(time.Hour, message("b"))
			f.peek(f.receiver(), want...)
		})
	}
}

func TestUnconfirmedSendWithADelayLeavesTheCallWaiting(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.hold("unconfirmed-send", "")
	f.giveUp(func(ctx context.Context) error { return f.sender.SendMessage(ctx, message("a"), nil) },
		f.hasCounts(broker.Counts{Active: 1}), func() { f.peek(f.receiver(), "a") })
}

func TestUnconfirmedCompletionLooksLikeALostLock(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a")
	r := f.retrying().receiver()
	m := f.next(r, "a", 1)
	f.strike("unconfirmed-completion", "", 1)
	wantCode(t, r.CompleteMessage(f.ctx, m, nil), sb.CodeLockLost)
	f.wantCounts(broker.Counts{})
}

func TestLostCompletionBringsTheMessageBack(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) {
		f.strike("lost-completion", "", 1)
		check(t, r.CompleteMessage(f.ctx, m, nil))
		f.wantCounts(broker.Counts{Locked: 1})
		f.server.Advance(lockDuration)
		f.next(r, "a", 2)
	})
}
