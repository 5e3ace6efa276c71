package consumers_test

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

// reload makes the queue forget its locks, by failing a commit that is not the pool's.
func (w *world) reload() {
	w.store.RefuseCommit(errBoom)
	_, err := w.q.Send(ctx, inSession("z", "refused"))
	wantError(w, err, broker.ErrOutcomeUnknown)
}

func TestPoolOutlastsAnUnavailableStore(t *testing.T) {
	setup{mockClock: true}.runBoth(t, func(w *world) {
		stop := w.start(consumers.Config{}, succeed)
		w.store.FailReads(errBoom)
		w.reload()
		pass(time.Minute)
		wantError(w, w.reported(), broker.ErrUnavailable)
		if tries := len(w.reported().(interface{ Unwrap() []error }).Unwrap()); tries > 20 {
			w.Errorf("%d tries in a minute is no back-off", tries)
		}

		w.store.FailReads(nil)
		pass(10 * time.Second)
		w.send("a")
		pass(0)
		w.wantEvents("a#1@0s")
		wantError(w, stop(), nil)
	})
}

func TestCompleteWithUnknownOutcome(t *testing.T) {
	for want, fail := range map[string]func(*world){
		"a#1@0s a#1@0s": func(w *world) { w.store.RefuseCommit(errBoom) },
		"a#1@0s":        func(w *world) { w.store.FailAfterCommit(errBoom) },
	} {
		setup{mockClock: true}.runBoth(t, func(w *world) {
			w.send("a")
			fail(w)
			stop := w.start(consumers.Config{}, succeed)
			pass(time.Minute)
			w.wantEvents(want)
			w.wantCounts(broker.Counts{}, 0)
			wantError(w, w.reported(), broker.ErrOutcomeUnknown)
			wantError(w, stop(), nil)
		})
	}
}

func TestMessagesWhoseLocksAReloadForgotAreNotHandled(t *testing.T) {
	for name, c := range map[string]struct {
		config  consumers.Config
		handler consumers.Handler
		want    string
	}{
		"behind a handler":      {consumers.Config{Prefetch: 5}, when("a2", work(2*time.Second)), "a1#1@0s a2#1@0s"},
		"behind the rate limit": {consumers.Config{RatePerSecond: 0.5}, succeed, "a1#1@0s"},
	} {
		t.Run(name, func(t *testing.T) {
			setup{}.runBoth(t, func(w *world) {
				w.send("a1", "a2", "a3")
				w.start(c.config, c.handler)
				hold := w.store.HoldReads()
				w.reload()
				hold.Release()
				for range 2 { // someone else takes what the pool believes it has
					if _, err := w.q.TryReceive(ctx); err != nil {
						wantError(w, err, broker.ErrNoMessage)
					}
				}
				pass(30 * time.Second)
				w.wantEvents(c.want)
				wantError(w, w.reported(), w.errLockLost())
			})
		})
	}
}

func TestRenewalOutlastsAnOutageAndThenFindsTheLockLost(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		w.send("a")
		causes := make(chan error, 1)
		w.start(consumers.Config{}, func(ctx context.Context, _ *message) error {
			if len(w.seen()) == 1 {
				<-ctx.Done()
				causes <- context.Cause(ctx)
			}
			return nil
		})
		w.store.FailReads(errBoom)
		w.reload()
		pass(25 * time.Second)
		wantError(w, w.reported(), broker.ErrUnavailable)
		w.store.FailReads(nil)
		pass(10 * time.Second) // well before the lock would have expired
		if len(causes) == 0 {
			w.Error("the handler still runs")
		}
		wantError(w, <-causes, w.errLockLost())
	})
}

func TestDrainEndsThoughTheStoreHasFailedForGood(t *testing.T) {
	setup{mockClock: true}.runBoth(t, func(w *world) {
		w.send("a1", "a2")
		stop := w.start(consumers.Config{Prefetch: 1}, work(time.Second))
		w.store.Fail(errBoom)
		wantError(w, stop(), nil)
		wantError(w, w.reported(), broker.ErrUnavailable)
	})
}

func TestRunEndsWithItsQueue(t *testing.T) {
	for want, end := range map[error]func(*world) error{
		broker.ErrClosed:         func(w *world) error { return w.ns.Close(ctx) },
		broker.ErrEntityNotFound: func(w *world) error { return w.ns.DeleteQueue(ctx, "orders") },
	} {
		// With no worker to spare nothing is waiting on the queue, and a renewal finds out.
		for _, concurrency := range []int{1, 2} {
			setup{}.runBoth(t, func(w *world) {
				w.send("a")
				pool := must(w.newPool(w.q, w.hang(want), consumers.Config{Concurrency: concurrency, OnError: quiet}))
				result := make(chan error)
				go func() { result <- pool.Run(ctx) }()
				pass(0)
				check(end(w))
				wantError(w, <-result, want)
			})
		}
	}
}

func TestDamagedMessageIsDeadLetteredAndStopsNoOther(t *testing.T) {
	setup{queue: broker.QueueConfig{MaxDeliveryCount: 2}}.runBoth(t, func(w *world) {
		w.send("a-damaged", "b")
		var damage storage.Op
		check(w.store.Scan([]byte{0}, []byte{0xff}, func(key, value []byte) error {
			if bytes.Contains(value, []byte("a-damaged")) {
				damage = storagetest.Put(string(key), strings.Repeat("\xff", len(value)))
			}
			return nil
		}))
		check(w.store.Commit([]storage.Op{damage}))
		w.reload()

		w.start(consumers.Config{}, succeed)
		pass(time.Second)
		if len(w.seen()) != 1 || w.reported() == nil {
			w.Errorf("handled %v and reported %v, want b and the damage", w.seen(), w.reported())
		}
		pass(time.Hour)
		w.wantCounts(broker.Counts{}, 1)
	})
}
