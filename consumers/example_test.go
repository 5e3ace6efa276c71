package consumers_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/consumers"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// exampleQueue starts a broker in memory, on a clock that stands still, and sends it messages.
func exampleQueue(config broker.QueueConfig, messages ...broker.Message) (q *actors.Queue, clock *clockx.Mock, closeBroker func()) {
	clock = clockx.NewMock()
	ns := must(actors.Open(ctx, actors.Options{Clock: clock}))
	q = must(ns.CreateQueue(ctx, "orders", config))
	must(q.SendBatch(ctx, messages))
	return q, clock, func() { check(ns.Close(ctx)) }
}

func text(body string) broker.Message { return broker.Message{Body: []byte(body)} }

func inSession(id broker.SessionID, body string) broker.Message {
	return broker.Message{SessionID: id, Body: []byte(body)}
}

// awaitTimer returns once something is asleep until the given second.
func awaitTimer(clock *clockx.Mock, second int64) {
	for must(clock.NextTimer(ctx)).Unix() != second {
		runtime.Gosched()
	}
}

// skipTo lets the clock jump to the given second, once something waits for it.
func skipTo(clock *clockx.Mock, second int64) {
	awaitTimer(clock, second)
	clock.Advance(time.Unix(second, 0).Sub(clock.Now()))
}

func quiet(error) {}

func ExampleNewPool() {
	q, _, closeBroker := exampleQueue(broker.QueueConfig{}, text("socks"), text("shoes"), text("hat"))
	defer closeBroker()

	shipped := make(chan string)
	pool := must(consumers.NewPool(q, func(_ context.Context, m *broker.ReceivedMessage) error {
		shipped <- string(m.Body)
		return nil
	}, consumers.Config{Concurrency: 2, Prefetch: 10}))

	running, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		for range 3 {
			fmt.Println("shipped", <-shipped)
		}
	}()
	check(pool.Run(running))
	fmt.Println(must(q.Stats(ctx)).Total(), "left")
	// Unordered output:
	// shipped socks
	// shipped shoes
	// shipped hat
	// 0 left
}

func ExampleNewSessionPool() {
	q, _, closeBroker := exampleQueue(broker.QueueConfig{RequiresSession: true},
		inSession("ann", "socks"), inSession("ann", "shoes"), inSession("ann", "hat"), inSession("bob", "scarf"))
	defer closeBroker()

	running, stop := context.WithCancel(ctx)
	defer stop()
	pool := must(consumers.NewSessionPool(q, func(ctx context.Context, m *broker.ReceivedMessage) error {
		session := consumers.SessionOf(ctx)
		cart, err := session.State(ctx)
		if err != nil {
			return err
		}
		cart = fmt.Appendf(cart, " %s", m.Body)
		fmt.Printf("%s:%s\n", m.SessionID, cart)
		if string(m.Body) == "hat" {
			stop()
		}
		return session.SetState(ctx, cart)
	}, consumers.Config{MessagesPerTurn: 2}))
	check(pool.Run(running))
	// Output:
	// ann: socks
	// ann: socks shoes
	// bob: scarf
	// ann: socks shoes hat
}

func ExampleConfig_backoff() {
	q, clock, closeBroker := exampleQueue(broker.QueueConfig{}, text("charge card"))
	defer closeBroker()

	running, stop := context.WithCancel(ctx)
	defer stop()
	pool := must(consumers.NewPool(q, func(_ context.Context, m *broker.ReceivedMessage) error {
		switch m.DeliveryCount {
		case 1:
			return errors.New("the bank is down")
		case 2:
			panic("nil map")
		}
		fmt.Println("charged at second", clock.Now().Unix())
		stop()
		return nil
	}, consumers.Config{
		Backoff: []time.Duration{time.Second, 5 * time.Second},
		OnError: func(err error) { fmt.Println(err) },
	}))
	go func() {
		skipTo(clock, 1)
		skipTo(clock, 6)
	}()
	check(pool.Run(running))
	// Output:
	// handle message 1 on "orders", delivery 1: the bank is down
	// handle message 1 on "orders", delivery 2: handler panicked: nil map
	// charged at second 6
}

func ExamplePermanent() {
	q, _, closeBroker := exampleQueue(broker.QueueConfig{}, text("<order>"))
	defer closeBroker()

	running, stop := context.WithCancel(ctx)
	defer stop()
	pool := must(consumers.NewPool(q, func(context.Context, *broker.ReceivedMessage) error {
		defer stop()
		return consumers.Permanent("BadJSON", errors.New("expected an object"))
	}, consumers.Config{OnError: quiet}))
	check(pool.Run(running))

	dead := must(q.DeadLetters().Receive(ctx))
	fmt.Printf("%s: %s, after %d delivery\n", dead.DeadLetterReason, dead.DeadLetterDescription, dead.DeliveryCount)
	// Output: BadJSON: expected an object, after 1 delivery
}

func ExampleConfig_lockRenewal() {
	q, clock, closeBroker := exampleQueue(broker.QueueConfig{LockDuration: time.Minute}, text("long job"))
	defer closeBroker()

	running, stop := context.WithCancel(ctx)
	defer stop()
	pool := must(consumers.NewPool(q, func(ctx context.Context, _ *broker.ReceivedMessage) error {
		stop()
		skipTo(clock, 20) // the lock is renewed, until second 80
		skipTo(clock, 40) // past the limit, so it is not renewed again
		for _, wait := range []time.Duration{39 * time.Second, time.Second} {
			clock.Advance(wait)
			fmt.Println("second", clock.Now().Unix(), "lock lost:", errors.Is(context.Cause(ctx), broker.ErrMessageLockLost))
		}
		return ctx.Err()
	}, consumers.Config{MaxLockRenewal: 30 * time.Second, OnError: quiet}))
	check(pool.Run(running))
	// Output:
	// second 79 lock lost: false
	// second 80 lock lost: true
}

func ExampleConfig_rateLimit() {
	q, clock, closeBroker := exampleQueue(broker.QueueConfig{}, text("a"), text("b"), text("c"))
	defer closeBroker()

	calls := make(chan string)
	pool := must(consumers.NewPool(q, func(_ context.Context, m *broker.ReceivedMessage) error {
		calls <- fmt.Sprintf("%s at second %d", m.Body, clock.Now().Unix())
		return nil
	}, consumers.Config{RatePerSecond: 0.5, RateBurst: 2}))

	running, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		fmt.Println(<-calls)
		fmt.Println(<-calls)
		skipTo(clock, 2)
		fmt.Println(<-calls)
	}()
	check(pool.Run(running))
	// Output:
	// a at second 0
	// b at second 0
	// c at second 2
}

func ExamplePool_Run() {
	q, _, closeBroker := exampleQueue(broker.QueueConfig{}, text("running"), text("prefetched"))
	defer closeBroker()

	running, stop := context.WithCancel(ctx) // in a program, signal.NotifyContext
	defer stop()
	pool := must(consumers.NewPool(q, func(ctx context.Context, m *broker.ReceivedMessage) error {
		stop()
		fmt.Println("finished:", string(m.Body))
		return ctx.Err()
	}, consumers.Config{Prefetch: 1, DrainTimeout: time.Minute}))
	check(pool.Run(running))

	next := must(q.Receive(ctx))
	fmt.Printf("given back: %s, delivery %d\n", next.Body, next.DeliveryCount)
	// Output:
	// finished: running
	// given back: prefetched, delivery 1
}

func ExampleIdempotent() {
	store := consumers.NewMemoryStore[int](consumers.MemoryStoreConfig{})
	deposit := consumers.Idempotent(store, consumers.ByOperationID("operation"),
		func(_ context.Context, tx *consumers.MemoryTx[int], _ *broker.ReceivedMessage) error {
			tx.Set("balance", tx.Get("balance")+100)
			return nil
		})

	for _, operation := range []string{"deposit-1", "deposit-1", "deposit-2"} {
		m := broker.Message{ApplicationProperties: map[string]any{"operation": operation}}
		check(deposit(ctx, &broker.ReceivedMessage{Message: m}))
		fmt.Println(operation, store.Get("balance"))
	}
	// Output:
	// deposit-1 100
	// deposit-1 100
	// deposit-2 200
}

func ExampleMemoryStore_Prune() {
	clock := clockx.NewMock()
	store := consumers.NewMemoryStore[int](consumers.MemoryStoreConfig{Clock: clock})
	for _, key := range []string{"monday", "tuesday", "wednesday"} {
		must(store.Once(ctx, key, func(context.Context, *consumers.MemoryTx[int]) error { return nil }))
		clock.Advance(24 * time.Hour)
	}
	fmt.Println(store.Prune(ctx, 36*time.Hour))
	// Output: 2 <nil>
}

func ExampleDeliverWithRetry() {
	clock := clockx.NewMock()
	go func() {
		skipTo(clock, 10)
		skipTo(clock, 40)
	}()

	failures := 2
	policy := consumers.RetryPolicy{Schedule: []time.Duration{0, 10 * time.Second, 30 * time.Second}, MaxRetries: 5}
	report := must(consumers.DeliverWithRetry(ctx, clock, policy, func(context.Context) error {
		if failures--; failures >= 0 {
			return errors.New("503")
		}
		return nil
	}))
	for _, attempt := range report.Attempts {
		fmt.Println("second", attempt.At.Unix(), attempt.Err)
	}
	fmt.Println(report.Outcome)
	// Output:
	// second 0 503
	// second 10 503
	// second 40 <nil>
	// delivered
}

func ExampleClassifyDelivery() {
	fmt.Println(consumers.ClassifyDelivery(false, false))
	fmt.Println(consumers.ClassifyDelivery(false, true))
	fmt.Println(consumers.ClassifyDelivery(true, false))
	fmt.Println(consumers.ClassifyDelivery(true, true))
	// Output:
	// at-most-once
	// at-most-once
	// at-least-once
	// exactly-once-effect
}
