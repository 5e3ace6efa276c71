package interop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/broker"
)

var withSessions = broker.QueueConfig{RequiresSession: true}

func (a *app) wantState(s *sb.SessionReceiver, want string) {
	a.t.Helper()
	state, err := s.GetSessionState(a.ctx, nil)
	check(a.t, err)
	equal(a.t, "session state", string(state), want)
}

func (a *app) wantHeld(session string) {
	a.t.Helper()
	_, err := a.client.AcceptSessionForQueue(a.ctx, a.queue, session, nil)
	wantCondition(a.t, err, "com.microsoft:session-cannot-be-locked")
}

func TestNamedSessionGivesItsOwnMessagesInOrder(t *testing.T) {
	f := setUp(t, withSessions)
	s := f.accept("A") // before it has any
	equal(t, "id", s.SessionID(), "A")
	f.sendToSession("B", "b1")
	f.sendToSession("A", "a1", "a2", "a3")
	f.peek(s, "a1", "a2", "a3")

	got := f.receive(s, "a1", "a2")
	equal(t, "session of the message", got[0].SessionID, new("A"))
	check(t, s.CompleteMessage(f.ctx, got[0], nil))
	check(t, s.AbandonMessage(f.ctx, got[1], nil))
	f.next(s, "a2", 2)
	f.next(s, "a3", 1)
}

// A receive that returns fewer messages than it asked for leaves credit open. The
// SDK releases what that credit brings before its next receive, and messages already
// on their way then overtake those. So order holds for a consumer that asks for one
// message, or waits for all that it asked for.
func TestSessionStaysInOrderWhileItIsBeingSentTo(t *testing.T) {
	for _, size := range []int{1, 20} {
		t.Run(fmt.Sprint(size, " at a time"), func(t *testing.T) {
			f := setUp(t, withSessions)
			var ids []string
			for i := range 200 {
				ids = append(ids, fmt.Sprint("a", i))
			}
			producer, sent := f.another(), make(chan error, 1)
			go func() {
				var err error
				for _, id := range ids {
					err = errors.Join(err, producer.sender.SendMessage(f.ctx, sessionMessage("A", id), nil))
				}
				sent <- err
			}()
			s := f.accept("A")
			for want := range slices.Chunk(ids, size) {
				for _, m := range f.receive(s, want...) {
					check(t, s.CompleteMessage(f.ctx, m, nil))
				}
			}
			check(t, <-sent)
		})
	}
}

func TestNextSessionIsTheFreeOneWithTheOldestMessage(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("held", "h1")
	f.sendToSession("B", "b1")
	f.sendToSession("A", "a1")
	f.accept("held")
	equal(t, "first", f.acceptNext().SessionID(), "B")
	s := f.acceptNext()
	equal(t, "second", s.SessionID(), "A")
	f.next(s, "a1", 1)
}

func TestWaitForTheNextSessionLeavesItsConnectionUsable(t *testing.T) {
	f := setUp(t, withSessions)
	f.accept("other") // connects
	sent := make(chan error, 1)
	go func() { sent <- f.sender.SendMessage(f.ctx, sessionMessage("A", "a1"), nil) }()
	f.next(f.acceptNext(), "a1", 1)
	check(t, <-sent)
}

// softDeadline announces a deadline and does not enforce it. The SDK asks the
// server to give up just before the deadline, and with a real one it is a race
// whose error comes first.
type softDeadline struct{ context.Context }

func (softDeadline) Deadline() (time.Time, bool) { return now().Add(time.Second), true }

func TestWaitForTheNextSessionTimesOut(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("held", "h1")
	f.accept("held")
	_, err := f.client.AcceptNextSessionForQueue(softDeadline{f.ctx}, f.queue, nil)
	wantCode(t, err, sb.CodeTimeout)

	f.sendToSession("A", "a1")
	f.next(f.accept("A"), "a1", 1) // the wait that ended has not taken it
}

func TestClosedSessionPassesOnWithNoDeliveryCounted(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("A", "a1", "a2")
	s, other := f.accept("A"), f.another()
	f.receive(s, "a1", "a2")
	other.wantHeld("A")

	check(t, s.Close(f.ctx))
	s = other.accept("A")
	other.next(s, "a1", 1)

	other.close()
	f.next(f.accept("A"), "a1", 1)
}

func TestEmptySessionIDIsAnID(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("", "nameless")
	f.sendToSession("A", "a1")
	s := f.acceptNext()
	equal(t, "id", s.SessionID(), "")
	check(t, s.SetSessionState(f.ctx, []byte("seen"), nil))
	check(t, s.RenewSessionLock(f.ctx, nil))
	check(t, s.Close(f.ctx))

	s = f.accept("")
	f.wantState(s, "seen")
	f.peek(s, "nameless")
	equal(t, "session of the message", f.next(s, "nameless", 1).SessionID, new(""))
}

func TestSessionStateOutlivesItsHolder(t *testing.T) {
	f := setUp(t, withSessions)
	s := f.accept("A")
	f.wantState(s, "")
	check(t, s.SetSessionState(f.ctx, []byte("step 1"), nil))
	check(t, s.Close(f.ctx))
	f.wantState(f.accept("B"), "")

	other := f.another()
	s = other.accept("A")
	other.wantState(s, "step 1")
	check(t, s.SetSessionState(f.ctx, nil, nil))
	other.wantState(s, "")
}

func TestSessionRenewalKeepsItsMessagesLocked(t *testing.T) {
	atEveryOffset(t, withSessions, func(t *testing.T, f *fixture) {
		f.sendToSession("A", "a1")
		start := now()
		s := f.accept("A")
		wantTime(t, "lock's end", new(s.LockedUntil()), start, lockDuration)
		m := f.next(s, "a1", 1)
		for range 3 {
			f.advance(mostOfALock)
			start = now()
			check(t, s.RenewSessionLock(f.ctx, nil))
			wantTime(t, "renewed lock's end", new(s.LockedUntil()), start, lockDuration)
		}
		f.another().wantHeld("A")
		check(t, s.CompleteMessage(f.ctx, m, nil))
	})
}

func TestExpiredSessionPassesOnAndItsOldHolderChangesNothing(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("A", "a1", "a2")
	stale := f.accept("A")
	m := f.next(stale, "a1", 1)
	f.advance(lockDuration)

	other := f.another()
	s := other.acceptNext()
	other.next(s, "a1", 2)
	other.next(s, "a2", 1)

	wantCode(t, stale.RenewSessionLock(f.ctx, nil), sb.CodeLockLost)
	wantCode(t, stale.SetSessionState(f.ctx, []byte("stale"), nil), sb.CodeLockLost)
	_, err := stale.GetSessionState(f.ctx, nil)
	wantCode(t, err, sb.CodeLockLost)
	// When a settlement finds the lock lost, the SDK tries to accept the session again.
	wantCondition(t, stale.CompleteMessage(f.ctx, m, nil), "com.microsoft:session-cannot-be-locked")

	other.wantState(s, "")
	other.peek(s, "a1", "a2")
}

func TestSessionHolderThatVanishesHasFailedADelivery(t *testing.T) {
	f := setUp(t, broker.QueueConfig{RequiresSession: true, MaxDeliveryCount: 2})
	f.sendToSession("A", "poison", "a2")
	network := startProxy(t, f.server.Addr)
	for i := range uint32(2) {
		victim := connect(t, through(network.addr(), f.server.ConnectionString), f.queue)
		victim.next(victim.acceptNext(), "poison", i+1)
		network.cut(f.server.Addr)
	}
	f.next(f.acceptNext(), "a2", 1)
	dead := f.receive(f.deadLetterReceiver(), "poison")[0]
	equal(t, "reason", dead.DeadLetterReason, new("MaxDeliveryCountExceeded"))
	equal(t, "session", dead.SessionID, new("A"))
}

func TestDeferralAndDeadLetteringInASession(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("A", "a1", "a2")
	s := f.accept("A")
	got := f.receive(s, "a1", "a2")
	check(t, s.DeferMessage(f.ctx, got[0], nil))
	check(t, s.DeadLetterMessage(f.ctx, got[1], nil))
	check(t, s.Close(f.ctx))

	_, err := f.accept("B").ReceiveDeferredMessages(f.ctx, []int64{*got[0].SequenceNumber}, nil)
	wantCode(t, err, sb.CodeNotFound)

	s = f.accept("A")
	check(t, s.CompleteMessage(f.ctx, f.fetch(s, got[0]), nil))
	f.peek(s)
	f.peek(f.deadLetterReceiver(), "a2")
}

func TestReceiveAndDeleteInASession(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("A", "a1", "a2")
	s, err := f.client.AcceptNextSessionForQueue(f.ctx, f.queue, &sb.SessionReceiverOptions{ReceiveMode: sb.ReceiveModeReceiveAndDelete})
	check(t, err)
	f.receive(s, "a1")
	check(t, s.Close(f.ctx))
	f.peek(f.accept("A"), "a2")
}

func TestScheduledMessageJoinsItsSession(t *testing.T) {
	f := setUp(t, withSessions)
	f.schedule(time.Hour, sessionMessage("A", "later"))
	f.sendToSession("A", "now")
	f.advance(time.Hour)
	f.receive(f.acceptNext(), "now", "later")
}
