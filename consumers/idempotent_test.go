package consumers_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/consumers"
)

type counterTx = consumers.MemoryTx[int]

func newCounter() *consumers.MemoryStore[int] {
	return consumers.NewMemoryStore[int](consumers.MemoryStoreConfig{})
}

func count(_ context.Context, tx *counterTx) error {
	n := tx.Get("count")
	runtime.Gosched() // invite a lost update
	tx.Set("count", n+1)
	return nil
}

func countMessage(ctx context.Context, tx *counterTx, _ *message) error { return count(ctx, tx) }

func wantCount(t testing.TB, store *consumers.MemoryStore[int], want int) {
	t.Helper()
	if got := store.Get("count"); got != want {
		t.Errorf("the effect happened %d times, want %d", got, want)
	}
}

func TestRedeliveryAfterALostCompleteHasNoSecondEffect(t *testing.T) {
	setup{mockClock: true}.runBoth(t, func(w *world) {
		store := newCounter()
		w.send("a1", "a2") // with no MessageID, so the broker's ids must be distinct and stable
		w.store.RefuseCommit(errBoom)
		w.start(consumers.Config{}, consumers.Idempotent(store, consumers.ByMessageID, countMessage))
		pass(time.Minute)
		w.wantEvents("a1#1@0s a1#1@0s a2#1@0s")
		wantCount(w, store, 2)
	})
}

func TestConcurrentDuplicatesAndDistinctKeysAllCountOnce(t *testing.T) {
	store := newCounter()
	var callers sync.WaitGroup
	for i := range 500 {
		callers.Go(func() { must(store.Once(ctx, fmt.Sprint(i%50), count)) })
	}
	callers.Wait()
	wantCount(t, store, 50)
}

func TestDuplicateWaitsForTheFirstAndRunsOnlyIfThatFails(t *testing.T) {
	endings := map[string]func() error{"success": func() error { return nil }}
	for name, fail := range failures {
		endings[name] = fail
	}
	for name, end := range endings {
		synctest.Test(t, func(t *testing.T) {
			store := newCounter()
			go func() {
				defer func() { _ = recover() }() // a pool does the same
				_, _ = store.Once(ctx, "key", func(ctx context.Context, tx *counterTx) error {
					tx.Set("count", 100)
					check(sleep(ctx, time.Second))
					return end()
				})
			}()
			synctest.Wait()
			second := make(chan bool, 1)
			go func() { second <- must(store.Once(ctx, "key", count)) }()
			synctest.Wait()
			wantCount(t, store, 0)
			if len(second) > 0 {
				t.Errorf("%s: the duplicate did not wait", name)
			}
			if ran := <-second; ran != (name != "success") {
				t.Errorf("%s: the duplicate ran: %v", name, ran)
			}
			wantCount(t, store, map[bool]int{true: 100, false: 1}[name == "success"])
		})
	}
}

func TestSlowEffectHoldsUpOnlyItsOwnKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newCounter()
		must(store.Once(ctx, "slow", func(context.Context, *counterTx) error {
			must(store.Once(ctx, "other", count))
			short, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_, err := store.Once(short, "slow", count)
			wantError(t, err, context.DeadlineExceeded)
			return nil
		}))
		wantCount(t, store, 1)
	})
}

func TestMemoryTxReadsItsOwnChangesAndEndsWithItsEffect(t *testing.T) {
	store := newCounter()
	var kept *counterTx
	must(store.Once(ctx, "twice", func(ctx context.Context, tx *counterTx) error {
		kept = tx
		check(count(ctx, tx))
		return count(ctx, tx)
	}))
	wantCount(t, store, 2)
	must(store.Once(ctx, "clear", func(_ context.Context, tx *counterTx) error {
		tx.Set("count", 0)
		return nil
	}))
	wantCount(t, store, 0)

	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "after its effect returned") {
			t.Errorf("got panic %s", got)
		}
	}()
	kept.Set("count", 7)
}

func TestMessageWithoutAUsableKeyIsDeadLettered(t *testing.T) {
	setup{}.run(t, func(w *world) {
		ids := []any{nil, "", []byte{}, 1.5, strings.Repeat("x", 513)}
		for _, id := range ids {
			must(w.q.Send(ctx, broker.Message{ApplicationProperties: map[string]any{"op": id}}))
		}
		store := newCounter()
		w.start(consumers.Config{}, consumers.Idempotent(store, consumers.ByOperationID("op"), countMessage))
		for range ids {
			if dead := must(w.q.DeadLetters().TryReceive(ctx)); dead.DeadLetterReason != "InvalidIdempotencyKey" {
				w.Errorf("the reason is %q", dead.DeadLetterReason)
			}
		}
		_, err := store.Once(ctx, "", count)
		wantField(w, err, "key")
		wantCount(w, store, 0)
	})
}

func TestOperationIDsOfEachType(t *testing.T) {
	for want, id := range map[string]any{
		"text": "text", "bytes": []byte("bytes"), "-7": int64(-7), "7": uint8(7),
		"01020000-0000-0000-0000-0000000000ff": [16]byte{1, 2, 15: 0xff},
	} {
		m := &message{Message: broker.Message{ApplicationProperties: map[string]any{"op": id}}}
		if got := must(consumers.ByOperationID("op")(m)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPruneForgetsOnlyOldMarks(t *testing.T) {
	clock := clockx.NewMock()
	store := consumers.NewMemoryStore[int](consumers.MemoryStoreConfig{Clock: clock})
	for _, key := range []string{"old", "new"} {
		must(store.Once(ctx, key, count))
		clock.Advance(time.Hour)
	}
	_, err := store.Prune(ctx, 0)
	wantField(t, err, "olderThan")
	if pruned := must(store.Prune(ctx, time.Hour)); pruned != 1 || !must(store.Once(ctx, "old", count)) || must(store.Once(ctx, "new", count)) {
		t.Errorf("pruned %d, want the old mark alone", pruned)
	}
}

func TestSQLStoreRefusesByField(t *testing.T) {
	for _, table := range []string{"1st", "Marks", "app.marks", `a"b`, "two words", "marks\n", strings.Repeat("a", 51)} {
		_, err := consumers.NewSQLStore(ctx, nil, consumers.SQLStoreConfig{Table: table})
		wantField(t, err, "Table")
	}
	_, err := consumers.NewSQLStore(ctx, nil, consumers.SQLStoreConfig{})
	wantField(t, err, "db")
}
