package interop

import (
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/server/servertest"
)

func TestAdvanceReturnsOnceForwardsHaveArrived(t *testing.T) {
	f := setUp(t, broker.QueueConfig{DefaultTimeToLive: 2 * time.Hour, DeadLetterOnExpiration: true})
	source := f.beside("source", broker.QueueConfig{ForwardTo: f.queue})
	source.schedule(70*time.Hour, message("expired there"))
	source.schedule(72*time.Hour, message("waiting"))
	r := f.receiver()
	f.peek(r)

	f.server.Advance(73 * time.Hour)
	f.wantCounts(broker.Counts{Active: 1})
	f.peek(f.deadLetterReceiver(), "expired there")
	f.next(r, "waiting", 1)
}

// An SDK renews when a lock's end comes near on its own clock. If a renewal left
// it near, the SDK would renew without pause.
func TestFrozenClockGivesLocksTheirWholeTime(t *testing.T) {
	const shortLock = 5 * time.Second
	f := setUp(t, broker.QueueConfig{LockDuration: shortLock})
	sessions := f.beside(carts, broker.QueueConfig{RequiresSession: true, LockDuration: shortLock})
	f.server.Freeze()
	frozenAt, start := f.server.Clock.Now(), now()
	f.send("a")
	r, s := f.receiver(), sessions.accept("A")
	m := f.next(r, "a", 1)
	wantTime(t, "lock's end", m.LockedUntil, start, shortLock)

	f.server.Advance(shortLock - time.Millisecond)
	equal(t, "time passed", f.server.Clock.Now().Sub(frozenAt), shortLock-time.Millisecond)
	start = now()
	check(t, r.RenewMessageLock(f.ctx, m, nil))
	check(t, s.RenewSessionLock(f.ctx, nil))
	wantTime(t, "renewed lock's end", m.LockedUntil, start, shortLock)
	wantTime(t, "renewed session's end", new(s.LockedUntil()), start, shortLock)

	f.server.Advance(shortLock)
	wantCode(t, r.CompleteMessage(f.ctx, m, nil), sb.CodeLockLost)
	f.server.Resume()
	start = now()
	wantTime(t, "lock's end after the freeze", f.next(r, "a", 2).LockedUntil, start, shortLock)
}

func TestResetKeepsAnOpenReceiver(t *testing.T) {
	f := setUp(t, broker.QueueConfig{RequiresDuplicateDetection: true})
	f.send("locked", "deferred", "dead", "active")
	f.schedule(time.Hour, message("scheduled"))
	r := f.receiver()
	got := f.receive(r, "locked", "deferred", "dead")
	check(t, r.DeferMessage(f.ctx, got[1], nil))
	check(t, r.DeadLetterMessage(f.ctx, got[2], nil))
	f.server.AddFault(servertest.Fault{Kind: "server-busy", Rate: 1})

	f.server.Reset()
	f.wantCounts(broker.Counts{})
	f.peek(f.deadLetterReceiver())
	wantCode(t, r.CompleteMessage(f.ctx, got[0], nil), sb.CodeLockLost)
	f.send("active") // no longer a duplicate
	check(t, r.CompleteMessage(f.ctx, f.next(r, "active", 1), nil))
}

func TestResetLeavesASessionWithItsHolder(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("A", "a1", "a2")
	s := f.accept("A")
	f.next(s, "a1", 1)
	check(t, s.SetSessionState(f.ctx, []byte("half done"), nil))

	f.server.Reset()
	f.wantState(s, "")
	f.another().wantHeld("A")
	f.sendToSession("A", "a3")
	check(t, s.CompleteMessage(f.ctx, f.next(s, "a3", 1), nil))
	f.wantCounts(broker.Counts{})
}
