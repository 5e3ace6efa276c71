package consumers_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

var sessions = setup{
	queue:   broker.QueueConfig{RequiresSession: true, MaxDeliveryCount: 3, LockDuration: 30 * time.Second},
	newPool: consumers.NewSessionPool,
}

func TestRetryHoldsBackItsSessionAlone(t *testing.T) {
	sessions.run(t, func(w *world) {
		w.send("a1", "a2", "a3", "a4", "b1")
		w.start(consumers.Config{Prefetch: 10}, when("a2", func(context.Context, *message) error { return errBoom }))
		pass(time.Minute)
		w.wantEvents("a1#1@0s a2#1@0s b1#1@0s a2#2@1s a2#3@3s a3#1@3s a4#1@3s")
		w.wantCounts(broker.Counts{}, 1)
	})
}

func TestHangingMessageCostsThoseBehindItNoDelivery(t *testing.T) {
	sessions.run(t, func(w *world) {
		w.send("a1", "a2", "a3", "a4")
		w.start(consumers.Config{Prefetch: 10, MaxLockRenewal: time.Second}, when("a2", work(time.Hour)))
		pass(time.Hour)
		w.wantEvents("a1#1@0s a2#1@0s a2#2@30s a2#3@1m0s a3#1@1m30s a4#1@1m30s")
	})
}

func TestSessionPrefetchesOnlyAfterItsFirstMessage(t *testing.T) {
	sessions.run(t, func(w *world) {
		w.send("a1", "a2", "a3", "a4", "a5")
		w.start(consumers.Config{Prefetch: 2}, work(time.Second))
		w.wantCounts(broker.Counts{Locked: 1, Active: 4}, 0)
		pass(time.Second)
		w.wantCounts(broker.Counts{Locked: 3, Active: 1}, 0)
	})
}

func TestIdleSessionIsGivenUp(t *testing.T) {
	sessions.run(t, func(w *world) {
		w.send("a1")
		w.start(consumers.Config{}, func(ctx context.Context, m *message) error { return consumers.SessionOf(ctx).SetState(ctx, m.Body) })
		if state := must(must(w.q.AcceptSession(ctx, "a")).State(ctx)); string(state) != "a1" {
			w.Errorf("the state is %q", state)
		}
	})
}

// sendBacklogs sends each session's messages in a block, so that age alone would
// serve the first session to its end.
func (w *world) sendBacklogs(ids string, each int) {
	for _, id := range ids {
		for i := range each {
			w.send(fmt.Sprintf("%c%d", id, i))
		}
	}
}

func TestBusySessionsTakeTurns(t *testing.T) {
	sessions.run(t, func(w *world) {
		w.sendBacklogs("abcd", 6)
		w.start(consumers.Config{MessagesPerTurn: 2, Prefetch: 10}, succeed)
		var order strings.Builder
		for _, event := range w.seen() {
			order.WriteByte(event[0])
		}
		if want := strings.Repeat("aabbccdd", 3); order.String() != want {
			w.Errorf("served %s, want %s", &order, want)
		}
	})
}

func TestNoSessionStarvesAmongSeveralWorkers(t *testing.T) {
	sessions.run(t, func(w *world) {
		const ids = "abcdefgh"
		w.sendBacklogs(ids, 50)
		w.start(consumers.Config{Concurrency: 3, MessagesPerTurn: 2}, work(time.Second))
		pass(30 * time.Second)
		for _, id := range ids {
			if !strings.Contains(fmt.Sprint(w.seen()), string(id)+"3#") {
				w.Errorf("session %c has not had two turns: %v", id, w.seen())
			}
		}
	})
}

// Pools of both kinds compete, fail, lose locks and are replaced. Each session's
// messages must still succeed once each, in order, and never two at a time.
func TestSessionsStayInOrderWhileChangingHands(t *testing.T) {
	const sessionCount, each = 100, 8
	s := setup{queue: broker.QueueConfig{RequiresSession: true, MaxDeliveryCount: 1000, LockDuration: 3 * time.Second}}
	s.run(t, func(w *world) {
		for i := range sessionCount * each {
			must(w.q.Send(ctx, inSession(broker.SessionID(fmt.Sprint(i/each)), fmt.Sprint(i%each))))
		}
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 2))
		next := map[broker.SessionID]int{}
		running := map[broker.SessionID]bool{}
		handler := func(ctx context.Context, m *message) error {
			mu.Lock()
			defer mu.Unlock()
			if string(m.Body) != fmt.Sprint(next[m.SessionID]) || running[m.SessionID] {
				w.Errorf("session %s got %s, when %d was next (another running: %v)", m.SessionID, m.Body, next[m.SessionID], running[m.SessionID])
			}
			luck := random.IntN(20)
			running[m.SessionID] = true
			mu.Unlock()
			check(sleep(ctx, 100*time.Millisecond))
			mu.Lock()
			delete(running, m.SessionID)
			switch luck {
			case 0:
				mu.Unlock()
				<-ctx.Done()
				mu.Lock()
				return ctx.Err()
			case 1, 2:
				return errBoom
			case 3:
				panic(errBoom)
			}
			next[m.SessionID]++
			return nil
		}

		for must(w.q.Stats(ctx)).Total() > 0 {
			config := consumers.Config{Concurrency: 3, Prefetch: 4, MaxLockRenewal: time.Second, Backoff: seconds(0, 1)}
			w.newPool = consumers.NewPool
			stopPlain := w.start(config, handler)
			w.newPool, config.MessagesPerTurn = consumers.NewSessionPool, 2
			stopSessions := w.start(config, handler)
			pass(20 * time.Second)
			wantError(w, stopPlain(), nil)
			wantError(w, stopSessions(), nil)
		}
		for i := range sessionCount {
			if got := next[broker.SessionID(fmt.Sprint(i))]; got != each {
				w.Errorf("session %d had %d successes, want %d", i, got, each)
			}
		}
	})
}

func TestRoundCoversTheOldestSessionsAndThenTheRest(t *testing.T) {
	sessions.run(t, func(w *world) {
		const round, all = 1 + 64, 70
		for i := range all * 3 {
			must(w.q.Send(ctx, inSession(broker.SessionID(fmt.Sprint(i/3)), fmt.Sprint(i/3))))
		}
		w.start(consumers.Config{MessagesPerTurn: 1}, succeed)
		w.wantCounts(broker.Counts{}, 0)
		for i, event := range w.seen()[:round] {
			if want := fmt.Sprintf("%d#1@0s", i); event != want {
				w.Fatalf("turn %d went to %s", i, event)
			}
		}
	})
}
