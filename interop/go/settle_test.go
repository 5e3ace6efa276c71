package interop

import (
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/broker"
)

// A route takes the message "a" under lock, and returns who is to settle it.
type route func(*fixture) (*sb.Receiver, *sb.ReceivedMessage)

// The SDK settles on the receiving link while it can, and otherwise by lock token
// through the management node.
var routes = map[string]route{
	"on its link": func(f *fixture) (*sb.Receiver, *sb.ReceivedMessage) {
		r := f.receiver()
		return r, f.next(r, "a", 1)
	},
	"by token after its link closed": func(f *fixture) (*sb.Receiver, *sb.ReceivedMessage) {
		r := f.receiver()
		m := f.next(r, "a", 1)
		check(f.t, r.Close(f.ctx))
		return f.receiver(), m
	},
	"by token after its connection closed": func(f *fixture) (*sb.Receiver, *sb.ReceivedMessage) {
		gone := f.another()
		m := gone.next(gone.receiver(), "a", 1)
		gone.close()
		return f.receiver(), &sb.ReceivedMessage{LockToken: m.LockToken}
	},
}

func onEveryRoute(t *testing.T, test func(*testing.T, *fixture, *sb.Receiver, *sb.ReceivedMessage)) {
	for name, take := range routes {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, broker.QueueConfig{})
			sent := message("a")
			sent.ApplicationProperties = map[string]any{"kept": "old", "replaced": "old"}
			f.sendMessage(sent)
			r, m := take(f)
			f.wantCounts(broker.Counts{Locked: 1})
			test(t, f, r, m)
		})
	}
}

var changes = map[string]any{"replaced": "new", "added": int32(7)}

func changed() map[string]any {
	return map[string]any{"kept": "old", "replaced": "new", "added": int32(7)}
}

func TestComplete(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) {
		check(t, r.CompleteMessage(f.ctx, m, nil))
		f.peek(r)
		wantCode(t, r.CompleteMessage(f.ctx, &sb.ReceivedMessage{LockToken: m.LockToken}, nil), sb.CodeLockLost)
	})
}

func TestAbandon(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) {
		f.send("later")
		check(t, r.AbandonMessage(f.ctx, m, &sb.AbandonMessageOptions{PropertiesToModify: changes}))
		again := f.next(r, "a", 2)
		equal(t, "properties", again.ApplicationProperties, changed())
		equal(t, "sequence number", *again.SequenceNumber, 1)
		if again.LockToken == m.LockToken {
			t.Fatal("two deliveries have one lock token")
		}
	})
}

func TestDefer(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) {
		check(t, r.DeferMessage(f.ctx, m, &sb.DeferMessageOptions{PropertiesToModify: changes}))
		f.wantCounts(broker.Counts{Deferred: 1})
		equal(t, "properties", f.fetch(r, f.peek(r, "a")[0]).ApplicationProperties, changed())
	})
}

func TestDeadLetter(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) {
		check(t, r.DeadLetterMessage(f.ctx, m, &sb.DeadLetterOptions{
			Reason: new("Unpaid"), ErrorDescription: new("the card was declined"), PropertiesToModify: changes,
		}))
		f.peek(r)
		want := changed()
		want["DeadLetterReason"], want["DeadLetterErrorDescription"] = "Unpaid", "the card was declined"
		dead := f.next(f.deadLetterReceiver(), "a", 1)
		equal(t, "properties", dead.ApplicationProperties, want)
		equal(t, "body", dead.Body, message("a").Body)
	})
}

func TestExpiredLockSettlesAndRenewsNothing(t *testing.T) {
	calls := map[string]func(*fixture, *sb.Receiver, *sb.ReceivedMessage) error{
		"complete": func(f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) error { return r.CompleteMessage(f.ctx, m, nil) },
		"abandon":  func(f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) error { return r.AbandonMessage(f.ctx, m, nil) },
		"defer":    func(f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) error { return r.DeferMessage(f.ctx, m, nil) },
		"dead-letter": func(f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) error {
			return r.DeadLetterMessage(f.ctx, m, nil)
		},
		"renew": func(f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) error {
			return r.RenewMessageLock(f.ctx, m, nil)
		},
	}
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			onEveryRoute(t, func(t *testing.T, f *fixture, r *sb.Receiver, stale *sb.ReceivedMessage) {
				f.advance(lockDuration)
				current := f.next(r, "a", 2)
				wantCode(t, call(f, r, stale), sb.CodeLockLost)
				check(t, r.CompleteMessage(f.ctx, current, nil))
			})
		})
	}
}

func TestRenewalCountsFromNow(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) {
		for range 3 {
			f.advance(mostOfALock)
			start := now()
			check(t, r.RenewMessageLock(f.ctx, m, nil))
			// By the client's clock, or it would renew too late.
			wantTime(t, "lock's end", m.LockedUntil, start, lockDuration)
		}
		f.advance(lockDuration)
		f.next(r, "a", 2)
	})
}

func TestLocksThatExpireTogetherReturnInOrder(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a", "b", "c", "later")
	r := f.receiver()
	f.receive(r, "a", "b", "c")
	f.advance(mostOfALock)
	f.wantCounts(broker.Counts{Locked: 3, Active: 1})
	f.advance(lockDuration - mostOfALock)
	f.receive(r, "a", "b", "c", "later")
}

func TestDeliveryLimit(t *testing.T) {
	failures := map[string]func(*fixture, *sb.Receiver, *sb.ReceivedMessage){
		"abandon": func(f *fixture, r *sb.Receiver, m *sb.ReceivedMessage) { check(f.t, r.AbandonMessage(f.ctx, m, nil)) },
		"expiry":  func(f *fixture, _ *sb.Receiver, _ *sb.ReceivedMessage) { f.advance(lockDuration) },
	}
	for name, fail := range failures {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, broker.QueueConfig{})
			f.send("poison")
			r := f.receiver()
			for i := range uint32(10) {
				fail(f, r, f.next(r, "poison", i+1))
			}
			f.peek(r)
			dead := f.receive(f.deadLetterReceiver(), "poison")[0]
			equal(t, "reason", dead.DeadLetterReason, new("MaxDeliveryCountExceeded"))
			equal(t, "description", *dead.DeadLetterErrorDescription, "Message could not be consumed after 10 delivery attempts.")
		})
	}
}

func TestDeadLetterQueueIsReceivedFromLikeAnyOther(t *testing.T) {
	f := setUp(t, broker.QueueConfig{MaxDeliveryCount: 2, DefaultTimeToLive: day})
	f.send("a", "b")
	r, dead := f.receiver(), f.deadLetterReceiver()
	for _, m := range f.receive(r, "a", "b") {
		check(t, r.DeadLetterMessage(f.ctx, m, nil))
	}

	// It has no time to live and no delivery limit, and its counts stand still.
	f.advance(2 * day)
	f.peek(dead, "a", "b")
	for range 3 {
		check(t, dead.AbandonMessage(f.ctx, f.next(dead, "a", 1), nil))
	}

	a := f.next(dead, "a", 1)
	check(t, dead.RenewMessageLock(f.ctx, a, nil))
	check(t, dead.DeferMessage(f.ctx, a, nil))
	check(t, dead.CompleteMessage(f.ctx, f.fetch(dead, a), nil))
	f.receive(f.receiverWith(sb.ReceiverOptions{SubQueue: sb.SubQueueDeadLetter, ReceiveMode: sb.ReceiveModeReceiveAndDelete}), "b")
	f.peek(dead)
}
