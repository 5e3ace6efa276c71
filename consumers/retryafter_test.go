package consumers_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

func ExampleRetryAfter() {
	q, clock, closeBroker := exampleQueue(broker.QueueConfig{}, text("first"), text("second"))
	defer closeBroker()

	running, stop := context.WithCancel(ctx)
	pool := must(consumers.NewPool(q, func(_ context.Context, m *broker.ReceivedMessage) error {
		fmt.Printf("%s at %d s\n", m.Body, clock.Now().Unix())
		if clock.Now().Unix() < 15 {
			return consumers.RetryAfter(errors.New("429 Too Many Requests"), 15*time.Second)
		}
		if string(m.Body) == "second" {
			stop()
		}
		return nil
	}, consumers.Config{OnError: quiet}))

	go skipTo(clock, 15)
	check(pool.Run(running))
	// Output:
	// first at 0 s
	// first at 15 s
	// second at 15 s
}

// throttled fails a first delivery with a wait, after working for a while.
func throttled(after, wait time.Duration) consumers.Handler {
	return func(ctx context.Context, m *message) error {
		if m.DeliveryCount > 1 {
			return nil
		}
		check(sleep(ctx, after))
		return fmt.Errorf("call the model: %w", consumers.RetryAfter(errBoom, wait))
	}
}

func (w *world) wantEventsInAnyOrder(want string) {
	w.Helper()
	if got := strings.Join(slices.Sorted(slices.Values(w.seen())), " "); got != want {
		w.Errorf("events:\n got %s\nwant %s", got, want)
	}
}

func TestRetryAfterHoldsTheMessageAndThePool(t *testing.T) {
	for name, test := range map[string]struct {
		config consumers.Config
		wait   time.Duration
		want   string
	}{
		"past the lock":   {consumers.Config{Prefetch: 5}, 10 * time.Minute, "a#1@0s a#2@10m0s b#1@10m0s"},
		"rate limited":    {consumers.Config{Prefetch: 5, RatePerSecond: 1, RateBurst: 2}, time.Minute, "a#1@0s a#2@1m0s b#1@1m0s"},
		"longer back-off": {consumers.Config{Backoff: seconds(30)}, 5 * time.Second, "a#1@0s a#2@30s b#1@5s"},
		"default bound":   {consumers.Config{}, math.MaxInt64, "a#1@0s a#2@1h0m0s b#1@1h0m0s"},
		"own bound":       {consumers.Config{MaxRetryAfter: time.Minute}, time.Hour, "a#1@0s a#2@1m0s b#1@1m0s"},
		"per message":     {consumers.Config{RetryAfterPerMessage: true}, time.Minute, "a#1@0s a#2@1m0s b#1@0s"},
		"negative":        {consumers.Config{}, -time.Hour, "a#1@0s a#2@1s b#1@0s"},
	} {
		t.Run(name, func(t *testing.T) {
			setup{}.runBoth(t, func(w *world) {
				w.send("a", "b")
				w.start(test.config, when("a", throttled(0, test.wait)))
				pass(2 * time.Hour)
				w.wantEventsInAnyOrder(test.want)
				w.wantCounts(broker.Counts{}, 0)
				wantError(w, w.reported(), errBoom)
			})
		})
	}
}

func TestAPoolThatHoldsOffKeepsNoLocksAndCanStop(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		w.send("a")
		stop := w.start(consumers.Config{Concurrency: 4, Prefetch: 4}, throttled(0, time.Hour))
		w.send("b", "c")
		pass(time.Second)
		w.wantCounts(broker.Counts{Active: 2, Delayed: 1}, 0)
		wantError(w, stop(), nil)
		w.note("stopped")
		w.wantEvents("a#1@0s stopped@1s")
	})
}

func TestTheLatestEndOfAHoldCounts(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		handlers := map[string]consumers.Handler{
			"a": throttled(time.Second, 10*time.Second), "b": throttled(2*time.Second, 30*time.Second), "c": throttled(3*time.Second, time.Second),
		}
		w.send("a", "b", "c")
		w.start(consumers.Config{Concurrency: 3}, func(ctx context.Context, m *message) error { return handlers[string(m.Body)](ctx, m) })
		pass(time.Minute)
		w.wantEventsInAnyOrder("a#1@0s a#2@32s b#1@0s b#2@32s c#1@0s c#2@32s")
	})
}

func TestAThrottledTrySpendsADelivery(t *testing.T) {
	setup{queue: broker.QueueConfig{MaxDeliveryCount: 2}}.runBoth(t, func(w *world) {
		w.send("a")
		w.start(consumers.Config{}, func(context.Context, *message) error { return consumers.RetryAfter(nil, time.Minute) })
		pass(time.Hour)
		w.wantEvents("a#1@0s a#2@1m0s")
		w.wantCounts(broker.Counts{}, 1)
	})
}
