package consumers_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

func TestConfigIsRefusedByField(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		for field, configs := range map[string][]consumers.Config{
			"Concurrency":     {{Concurrency: -1}, {Concurrency: 10_001}},
			"Prefetch":        {{Prefetch: -1}, {Prefetch: 10_001}},
			"MaxLockRenewal":  {{MaxLockRenewal: -1}},
			"Backoff":         {{Backoff: seconds(1, -1)}},
			"RatePerSecond":   {{RatePerSecond: -1}, {RatePerSecond: math.NaN()}, {RatePerSecond: math.Inf(1)}},
			"RateBurst":       {{RatePerSecond: 1, RateBurst: -1}, {RateBurst: 1}},
			"MessagesPerTurn": {{MessagesPerTurn: -1}},
			"DrainTimeout":    {{DrainTimeout: -1}},
		} {
			for _, config := range configs {
				_, err := w.newPool(w.q, succeed, config)
				wantField(w, err, field)
			}
		}
		_, err := w.newPool(nil, succeed, consumers.Config{})
		wantField(w, err, "queue")
		_, err = w.newPool(w.q, nil, consumers.Config{})
		wantField(w, err, "handler")
		_, err = consumers.NewPool(w.q, succeed, consumers.Config{MessagesPerTurn: 1})
		wantField(w, err, "MessagesPerTurn")
		_, err = consumers.NewSessionPool(w.q.DeadLetters(), succeed, consumers.Config{})
		wantField(w, err, "queue")
	})
}

func TestConcurrencyBoundsHandlers(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		w.send("a", "b", "c", "d", "e", "f", "g")
		w.start(consumers.Config{Concurrency: 3}, work(time.Second))
		w.wantCounts(broker.Counts{Locked: 3, Active: 4}, 0)
		pass(time.Second)
		w.wantCounts(broker.Counts{Locked: 3, Active: 1}, 0)
		pass(2 * time.Second)
		w.wantCounts(broker.Counts{}, 0)
		wantError(w, w.reported(), nil)
	})
}

func TestPrefetchLocksAheadOfTheHandlers(t *testing.T) {
	setup{}.run(t, func(w *world) {
		w.send("a", "b", "c", "d", "e")
		w.start(consumers.Config{Prefetch: 2}, work(time.Second))
		w.wantCounts(broker.Counts{Locked: 3, Active: 2}, 0)
		pass(time.Minute)
		w.wantEvents("a#1@0s b#1@1s c#1@2s d#1@3s e#1@4s")
	})
}

func TestPlainPoolKeepsSessionsInOrder(t *testing.T) {
	setup{queue: broker.QueueConfig{RequiresSession: true}}.run(t, func(w *world) {
		w.send("a1", "a2", "a3")
		w.start(consumers.Config{Concurrency: 4, Prefetch: 4}, func(ctx context.Context, m *message) error {
			_, err := consumers.SessionOf(ctx).State(ctx)
			wantField(w, err, "Session")
			wantField(w, consumers.SessionOf(ctx).SetState(ctx, nil), "Session")
			if check(sleep(ctx, time.Second)); string(m.Body) == "a1" && m.DeliveryCount == 1 {
				return errBoom
			}
			return nil
		})
		pass(time.Minute)
		w.wantEvents("a1#1@0s a1#2@2s a2#1@3s a3#1@4s")
	})
}

func TestDrainFinishesRunningAndReleasesPrefetched(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		w.send("a1", "a2", "a3", "a4")
		// The handler outlasts its first lock, so renewal must go on during the drain.
		stop := w.start(consumers.Config{Prefetch: 5}, when("a2", work(2*time.Minute)))
		w.wantCounts(broker.Counts{Locked: 3}, 0)
		go func() { wantError(w, stop(), nil) }()
		pass(0)
		w.wantCounts(broker.Counts{Locked: 1, Active: 2}, 0)
		pass(2 * time.Minute)
		w.wantCounts(broker.Counts{Active: 2}, 0)

		w.start(consumers.Config{}, succeed)
		w.wantEvents("a1#1@0s a2#1@0s a3#1@2m0s a4#1@2m0s")
		wantError(w, w.reported(), nil)
	})
}

func TestDrainTimeoutInterruptsHandlersThoughTheClockStandsStill(t *testing.T) {
	setup{mockClock: true}.runBoth(t, func(w *world) {
		w.send("a")
		stop := w.start(consumers.Config{DrainTimeout: 10 * time.Second}, w.hang(consumers.ErrDrainTimeout))
		go func() { wantError(w, stop(), consumers.ErrDrainTimeout) }()
		pass(10*time.Second - 1)
		w.wantCounts(broker.Counts{Locked: 1}, 0)
		pass(1)
		w.wantCounts(broker.Counts{Delayed: 1}, 0)
	})
}

func TestRunPassesValuesOnAndMayBeRepeated(t *testing.T) {
	type key struct{}
	setup{}.runBoth(t, func(w *world) {
		pool := must(w.newPool(w.q, func(ctx context.Context, m *message) error {
			w.note("%s", m.Body)
			ctx.Value(key{}).(context.CancelFunc)()
			return nil
		}, consumers.Config{}))
		w.send("a1", "a2", "a3")
		for range 2 {
			running, stop := context.WithCancel(ctx)
			wantError(w, pool.Run(context.WithValue(running, key{}, stop)), nil)
			wantError(w, pool.Run(running), nil) // ended already, so it takes nothing
		}
		w.wantEvents("a1@0s a2@0s")
		w.wantCounts(broker.Counts{Active: 1}, 0)
	})
}

func TestRateLimitCountsRetriesAndSavesOnlyTheBurst(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		w.start(consumers.Config{Concurrency: 8, RatePerSecond: 2, RateBurst: 2, Backoff: seconds(0)}, when("a", func(_ context.Context, m *message) error {
			if m.DeliveryCount == 1 {
				return errBoom
			}
			return nil
		}))
		pass(10 * time.Second)
		w.send("a", "b", "c", "d")
		pass(time.Minute)
		var times []string
		for _, event := range w.seen() {
			times = append(times, event[strings.Index(event, "@")+1:])
		}
		if got, want := fmt.Sprint(times), "[10s 10s 10.5s 11s 11.5s]"; got != want {
			w.Errorf("handlers started at %s, want %s", got, want)
		}
	})
}

func TestWaitingForTheRateLimitKeepsTheLockAndYieldsToADrain(t *testing.T) {
	setup{queue: broker.QueueConfig{LockDuration: 10 * time.Second}}.runBoth(t, func(w *world) {
		w.send("a1", "a2", "a3")
		stop := w.start(consumers.Config{RatePerSecond: 1.0 / 32, MaxLockRenewal: time.Second}, succeed)
		pass(40 * time.Second)
		wantError(w, stop(), nil)
		w.start(consumers.Config{}, succeed)
		w.wantEvents("a1#1@0s a2#1@32s a3#1@40s")
		wantError(w, w.reported(), nil)
	})
}

func TestErrorsAreLoggedByDefaultWithoutTheBody(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	setup{}.run(t, func(w *world) {
		w.send("secret")
		running, stop := context.WithCancel(ctx)
		defer stop()
		check(must(consumers.NewPool(w.q, func(context.Context, *message) error {
			stop()
			panic("line one\nline two")
		}, consumers.Config{})).Run(running))
	})
	got := logged.String()
	if !strings.Contains(got, `panicked: line one\nline two`) || !strings.Contains(got, "pool_test.go") || strings.Contains(got, "secret") {
		t.Errorf("want the quoted panic, its stack and no body, but the log has: %s", got)
	}
}
