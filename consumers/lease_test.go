package consumers_test

import (
	"context"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

var thirtySecondLock = broker.QueueConfig{LockDuration: 30 * time.Second}

func TestEachHandlerHasTheWholeRenewalLimit(t *testing.T) {
	setup{queue: thirtySecondLock}.runBoth(t, func(w *world) {
		w.send("a1", "a2", "a3")
		w.start(consumers.Config{Prefetch: 2}, work(4*time.Minute))
		pass(12 * time.Minute)
		w.wantCounts(broker.Counts{}, 0)
		if got := w.seen(); len(got) != 3 {
			w.Errorf("want each message once, got %v", got)
		}
		wantError(w, w.reported(), nil)
	})
}

func TestLockRunsOutAfterTheRenewalLimit(t *testing.T) {
	setup{queue: thirtySecondLock}.runBoth(t, func(w *world) {
		w.send("a")
		w.start(consumers.Config{MaxLockRenewal: 25 * time.Second}, w.hang(w.errLockLost()))
		pass(time.Minute)
		w.wantEvents("a#1@0s a#2@50s") // last renewed at 20 s
		wantError(w, w.reported(), w.errLockLost())
	})
}

func TestPrefetchedMessageArrivesWithARenewedLock(t *testing.T) {
	setup{queue: thirtySecondLock}.run(t, func(w *world) {
		w.send("a", "b")
		w.start(consumers.Config{Prefetch: 1}, work(25*time.Second))
		pass(time.Minute)
		w.wantEvents("a#1@0s b#1@25s")
		wantError(w, w.reported(), nil)
	})
}

func TestBusyPoolLetsItsPrefetchedMessagesGo(t *testing.T) {
	setup{queue: thirtySecondLock}.run(t, func(w *world) {
		w.send("a", "b")
		w.start(consumers.Config{Prefetch: 1}, work(time.Minute))
		w.start(consumers.Config{}, succeed)
		pass(time.Minute)
		w.wantEvents("a#1@0s b#1@30s")
		wantError(w, w.reported(), nil)
	})
}

func TestClockJumpPastALockStopsTheHandlerAndDropsThePrefetched(t *testing.T) {
	setup{queue: thirtySecondLock, mockClock: true}.runBoth(t, func(w *world) {
		w.send("a1", "a2", "a3")
		// Past its limit the running lock is not renewed, however the jump is scheduled.
		w.start(consumers.Config{Prefetch: 2, MaxLockRenewal: 1}, when("a2", w.hang(w.errLockLost())))
		hold := w.store.HoldCommits() // so no renewal of a3's is confirmed either
		go w.send("b")
		pass(0)
		w.mock.Advance(time.Hour)
		hold.Release()
		pass(0)

		w.wantCounts(broker.Counts{}, 0)
		if got := w.seen(); len(got) != 5 { // a2 twice, and a3 only under a new lock
			w.Errorf("want five deliveries, got %v", got)
		}
		wantError(w, w.reported(), w.errLockLost())
	})
}

func TestSuccessAfterALostLockCompletesNothing(t *testing.T) {
	setup{queue: thirtySecondLock}.runBoth(t, func(w *world) {
		w.send("a")
		stop := w.start(consumers.Config{MaxLockRenewal: 1}, func(ctx context.Context, _ *message) error {
			<-ctx.Done()
			return nil
		})
		wantError(w, stop(), nil)
		w.wantCounts(broker.Counts{Active: 1}, 0)
		wantError(w, w.reported(), w.errLockLost())
	})
}
