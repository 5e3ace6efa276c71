package interop

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/broker"
)

func TestPeekLockHidesAMessageUntilItIsSettled(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a", "b")
	r, other := f.receiver(), f.another()
	a := f.next(r, "a", 1)
	other.next(other.receiver(), "b", 1)
	check(t, r.CompleteMessage(f.ctx, a, nil))
	f.peek(r, "b")
}

func TestReceiveAndDelete(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a", "b", "c")
	r := f.deletingReceiver()
	f.receive(r, "a", "b")
	f.advance(2 * lockDuration)
	f.peek(r, "c")
}

func TestWaitingReceiverGetsALaterSend(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	r := f.receiver()
	f.peek(r)
	sent := make(chan error, 1)
	go func() { sent <- f.sender.SendMessage(f.ctx, message("a"), nil) }()
	f.next(r, "a", 1)
	check(t, <-sent)
}

// The SDK keeps the credit that a receive did not use, and releases whatever
// that credit brings until its next receive.
func TestIdleReceiverWithLeftoverCreditStarvesNobody(t *testing.T) {
	f := setUp(t, broker.QueueConfig{MaxDeliveryCount: 1})
	idle := f.another()
	sleeper := idle.receiver()
	f.send("first")
	got, err := sleeper.ReceiveMessages(f.ctx, 5000, nil)
	check(t, err)
	equal(t, "received", idsOf(got), []string{"first"})
	check(t, sleeper.CompleteMessage(f.ctx, got[0], nil))

	r := f.receiver()
	for i := range 30 {
		id := fmt.Sprint("m", i)
		f.send(id)
		check(t, r.CompleteMessage(f.ctx, f.next(r, id, 1), nil))
	}

	// Nor is the idle one starved when it asks again, with the credit that it has.
	f.send("last")
	idle.next(sleeper, "last", 1)
}

func TestReceiveThatTimesOutLosesNothing(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	r := f.receiver()
	f.peek(r)
	ctx, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
	defer cancel()
	if got, err := r.ReceiveMessages(ctx, 1, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("an empty queue gave %q, %v", idsOf(got), err)
	}
	f.send("a")
	other := f.another()
	other.next(other.receiver(), "a", 1)
}

func TestPeekShowsEveryStateAndLocksNothing(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	r := f.receiver()
	f.peek(r)
	f.send("deferred", "dead", "locked", "active")
	f.schedule(day, message("scheduled"))
	got := f.receive(r, "deferred", "dead", "locked")
	check(t, r.DeferMessage(f.ctx, got[0], nil))
	check(t, r.DeadLetterMessage(f.ctx, got[1], nil))

	var states []sb.MessageState
	for _, m := range f.peek(r, "deferred", "locked", "active", "scheduled") {
		states = append(states, m.State)
		equal(t, "lock token of "+m.MessageID, m.LockToken, [16]byte{})
	}
	equal(t, "states", states, []sb.MessageState{
		sb.MessageStateDeferred, sb.MessageStateActive, sb.MessageStateActive, sb.MessageStateScheduled,
	})
	f.next(r, "active", 1)
}

func TestPeekPages(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a", "b", "c")
	r := f.receiver()
	for _, want := range [][]string{{"a", "b"}, {"c"}, nil} {
		page, err := r.PeekMessages(f.ctx, 2, nil)
		check(t, err)
		equal(t, "page", idsOf(page), want)
	}
	page, err := r.PeekMessages(f.ctx, 1, &sb.PeekMessagesOptions{FromSequenceNumber: new(int64(2))})
	check(t, err)
	equal(t, "page from 2", idsOf(page), []string{"b"})
}

func TestDeferral(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a", "b")
	r := f.receiver()
	a := f.next(r, "a", 1)
	check(t, r.DeferMessage(f.ctx, a, nil))
	check(t, r.CompleteMessage(f.ctx, f.next(r, "b", 1), nil))

	m := f.fetch(r, a)
	equal(t, "state", m.State, sb.MessageStateDeferred)
	equal(t, "delivery count", m.DeliveryCount, 2)
	check(t, r.RenewMessageLock(f.ctx, m, nil))

	// However its delivery ends short of removal, it stays deferred.
	check(t, r.AbandonMessage(f.ctx, m, nil))
	check(t, r.DeferMessage(f.ctx, f.fetch(r, a), nil))
	f.fetch(r, a)
	f.advance(lockDuration)
	f.wantCounts(broker.Counts{Deferred: 1})

	check(t, r.CompleteMessage(f.ctx, f.fetch(r, a), nil))
	f.peek(r)
}

func TestDeferredMessagesAreFetchedAllOrNone(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a", "b", "active")
	r := f.receiver()
	for _, m := range f.receive(r, "a", "b") {
		check(t, r.DeferMessage(f.ctx, m, nil))
	}
	deleter := f.deletingReceiver()
	_, err := deleter.ReceiveDeferredMessages(f.ctx, []int64{1, 3}, nil)
	wantCode(t, err, sb.CodeNotFound)

	got, err := deleter.ReceiveDeferredMessages(f.ctx, []int64{1, 2}, nil)
	check(t, err)
	equal(t, "fetched", idsOf(got), []string{"a", "b"})
	f.peek(r, "active")
}
