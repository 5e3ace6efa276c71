package stress

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
)

const idleTime = 10 * time.Minute

// The model of auto-delete is one number: when the queue was last used. Each use
// is a crowd of callers that race the actor's own alarm. They must agree.
func TestAQueueLastsExactlyAsLongAsItIsUsed(t *testing.T) {
	t.Parallel()
	seen := tally{}
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, func(t *rapid.T) { playIdleness(t, seen) }) })
	seen.require(t, []string{"kept", "deleted", "restart"})
}

func playIdleness(t *rapid.T, seen tally) {
	ctx, clock := context.Background(), clockx.NewMock()
	options := actors.Options{Store: storage.NewHandle(storage.NewMemory()), Clock: clock}
	ns, err := actors.Open(ctx, options)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { ns.Close(ctx) }()

	var q *actors.Queue
	var lastUsed time.Time
	sent := 0
	t.Repeat(map[string]func(*rapid.T){"step": func(t *rapid.T) {
		if q == nil {
			if q, err = ns.CreateQueue(ctx, "q", broker.QueueConfig{AutoDeleteOnIdle: idleTime}); err != nil {
				t.Fatal(err)
			}
			lastUsed, sent = clock.Now(), 0
		}
		clock.Advance(rapid.SampledFrom([]time.Duration{idleTime - time.Second, time.Second, idleTime / 2, idleTime}).Draw(t, "wait"))
		deleted := clock.Now().Sub(lastUsed) >= idleTime
		seen.count("deleted", deleted)
		seen.count("kept", !deleted)

		senders := rapid.IntRange(0, 4).Draw(t, "senders")
		for _, err := range sendTogether(q, senders) {
			if errors.Is(err, broker.ErrEntityNotFound) != deleted || err != nil && !deleted {
				t.Fatalf("a send gave %v, %v after the last use", err, clock.Now().Sub(lastUsed))
			}
		}
		if sent += senders; senders > 0 {
			lastUsed = clock.Now()
		}
		if stats, err := q.Stats(ctx); errors.Is(err, broker.ErrEntityNotFound) != deleted || !deleted && stats.Active != sent {
			t.Fatalf("%+v, %v after %d sends", stats, err, sent)
		}

		if drawDice(t).oneIn(60) {
			seen.count("restart", true)
			synctest.Wait() // for the deletion to be stored
			if err = ns.Close(ctx); err == nil {
				ns, err = actors.Open(ctx, options)
			}
			if err != nil {
				t.Fatal(err)
			}
			if q, err = ns.Queue("q"); (err != nil) != deleted {
				t.Fatalf("after a restart: %v, and deleted is %v", err, deleted)
			}
			lastUsed = clock.Now()
		}
		if deleted {
			q = nil
		}
	}})
}

func sendTogether(q *actors.Queue, senders int) []error {
	errs := make([]error, senders)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { _, errs[i] = q.Send(context.Background(), broker.Message{}) })
	}
	all.Wait()
	return errs
}
