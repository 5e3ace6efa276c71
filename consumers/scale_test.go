package consumers_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

func ExampleConfig_growth() {
	q, clock, closeBroker := exampleQueue(broker.QueueConfig{}, slices.Repeat([]broker.Message{text("page")}, 100)...)
	defer closeBroker()

	running, stop := context.WithCancel(ctx)
	started := make(chan int64, 100)
	pool := must(consumers.NewPool(q, func(context.Context, *broker.ReceivedMessage) error {
		started <- clock.Now().Unix()
		<-running.Done() // slow work
		return nil
	}, consumers.Config{Concurrency: 1, MaxConcurrency: 4}))

	go func() {
		defer stop()
		fmt.Println("handlers start at", <-started, "and", <-started, "s")
		skipTo(clock, 1)
		fmt.Println("and at", <-started, "and", <-started, "s")
	}()
	check(pool.Run(running))
	// Output:
	// handlers start at 0 and 0 s
	// and at 1 and 1 s
}

// crowd counts the handlers that are running.
type crowd struct{ atomic.Int64 }

func (c *crowd) of(handler consumers.Handler) consumers.Handler {
	return func(ctx context.Context, m *message) error {
		c.Add(1)
		defer c.Add(-1)
		return handler(ctx, m)
	}
}

// wantEachSecond counts now, and then once a second.
func (c *crowd) wantEachSecond(w *world, want ...int64) {
	w.Helper()
	var got []int64
	for range want {
		synctest.Wait()
		got = append(got, c.Load())
		pass(time.Second)
	}
	if !slices.Equal(got, want) {
		w.Errorf("handlers each second: got %v, want %v", got, want)
	}
}

// flood sends messages at once, spread over that many sessions.
func (w *world) flood(messages, sessions int) {
	var batch []broker.Message
	for i := range messages {
		batch = append(batch, inSession(broker.SessionID(fmt.Sprint(i%sessions)), "m"))
	}
	must(w.q.SendBatch(ctx, batch))
}

func TestAPoolGrowsToItsQuotaAndStartsSmallAgain(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		var c crowd
		w.start(consumers.Config{MaxConcurrency: 12}, c.of(work(10*time.Second)))
		for range 2 {
			w.flood(100, 100)
			pass(time.Millisecond)
			w.wantCounts(broker.Counts{Active: 98, Locked: 2}, 0)
			c.wantEachSecond(w, 2, 4, 8, 12, 12)
			pass(10 * time.Minute)
			w.wantCounts(broker.Counts{}, 0)
		}
		wantError(w, w.reported(), nil)
	})
}

func TestAPoolsSizeFollowsTheDepth(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		var c crowd
		var finish atomic.Pointer[chan struct{}]
		finish.Store(new(make(chan struct{})))
		finishAll := func() { close(*finish.Swap(new(make(chan struct{})))) }
		w.flood(20, 20)
		w.start(consumers.Config{MaxConcurrency: 100}, c.of(func(context.Context, *message) error {
			<-*finish.Load()
			return nil
		}))
		c.wantEachSecond(w, 2, 4, 4)
		for _, want := range []int64{4, 4, 3, 2, 1, 1, 1, 0} { // a fifth of what was left at the last look
			finishAll()
			c.wantEachSecond(w, want)
		}
	})
}

func TestAnExtraWorkerLeavesALongSessionWhenThePoolShrinks(t *testing.T) {
	setup{queue: broker.QueueConfig{RequiresSession: true}, newPool: consumers.NewSessionPool}.run(t, func(w *world) {
		var c crowd
		w.flood(12, 2)
		w.start(consumers.Config{MaxConcurrency: 2, BacklogPerWorker: 10, MessagesPerTurn: 1}, c.of(work(2300*time.Millisecond)))
		c.wantEachSecond(w, 2, 2, 2, 2, 2, 1, 1)
		pass(time.Minute)
		w.wantCounts(broker.Counts{}, 0)
	})
}

func TestAThrottledPoolGrowsAgainFromItsLeast(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		var c crowd
		var refuse atomic.Bool
		w.flood(200, 200)
		w.start(consumers.Config{MaxConcurrency: 8}, c.of(func(ctx context.Context, _ *message) error {
			if check(sleep(ctx, 700*time.Millisecond)); refuse.Load() {
				return consumers.RetryAfter(nil, time.Minute)
			}
			return nil
		}))
		c.wantEachSecond(w, 2, 4, 8)
		refuse.Store(true)
		pass(30 * time.Second)
		refuse.Store(false)
		for c.Load() == 0 {
			pass(100 * time.Millisecond)
		}
		c.wantEachSecond(w, 2, 4, 8)
	})
}

func TestAnIdlePoolSetsNoTimer(t *testing.T) {
	setup{mockClock: true}.runBoth(t, func(w *world) {
		w.flood(50, 50)
		w.start(consumers.Config{MaxConcurrency: 8}, succeed)
		for range 3 {
			w.mock.Advance(time.Hour)
			synctest.Wait()
		}
		w.wantCounts(broker.Counts{}, 0)
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if at, err := w.mock.NextTimer(brief); err == nil {
			w.Errorf("a timer is set for %v from now", at.Sub(w.mock.Now()))
		}
	})
}

func TestAPoolOnDeadLettersGrowsWithThem(t *testing.T) {
	setup{}.run(t, func(w *world) {
		w.flood(20, 1)
		wantError(w, w.start(consumers.Config{}, func(context.Context, *message) error { return consumers.Permanent("", nil) })(), nil)
		var c crowd
		w.q = w.q.DeadLetters()
		w.start(consumers.Config{MaxConcurrency: 8}, c.of(work(time.Minute)))
		c.wantEachSecond(w, 2, 4, 4)
	})
}

func TestBadGrowthAndWaitsAreRefused(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		for field, configs := range map[string][]consumers.Config{
			"MaxConcurrency":   {{MaxConcurrency: -1}, {Concurrency: 3, MaxConcurrency: 2}, {MaxConcurrency: 10_001}},
			"BacklogPerWorker": {{BacklogPerWorker: 1}, {MaxConcurrency: 2, BacklogPerWorker: -1}},
			"MaxRetryAfter":    {{MaxRetryAfter: -1}},
		} {
			for _, config := range configs {
				_, err := w.newPool(w.q, succeed, config)
				wantField(w, err, field)
			}
		}
	})
}
