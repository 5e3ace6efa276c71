package consumers_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

// failures are the ways in which a function can fail, with what each is reported as.
var failures = map[string]func() error{
	"boom":                          func() error { return errBoom },
	"handler panicked: boom":        func() error { panic("boom") },
	"handler called runtime.Goexit": func() error { runtime.Goexit(); return nil },
}

func TestFailuresBackOffUntilTheDeliveryLimit(t *testing.T) {
	for name, fail := range failures {
		t.Run(name, func(t *testing.T) {
			setup{queue: broker.QueueConfig{MaxDeliveryCount: 4}}.runBoth(t, func(w *world) {
				w.send("a")
				w.start(consumers.Config{Backoff: seconds(1, 10)}, func(context.Context, *message) error { return fail() })
				pass(time.Minute)
				w.wantEvents("a#1@0s a#2@1s a#3@11s a#4@21s")
				if dead := must(w.q.DeadLetters().TryReceive(ctx)); dead.DeadLetterReason != broker.ReasonMaxDeliveryCount {
					w.Errorf("the reason is %q", dead.DeadLetterReason)
				}
				if got := w.reported().Error(); strings.Count(got, name) != 4 {
					w.Errorf("want four failures reported, got %s", got)
				}
			})
		})
	}
}

func TestAHandlerMaySettleForItself(t *testing.T) {
	setup{}.run(t, func(w *world) {
		w.send("a")
		w.start(consumers.Config{}, func(ctx context.Context, m *message) error {
			return cmp.Or(w.q.Defer(ctx, m), consumers.Settled)
		})
		pass(time.Hour)
		w.wantEvents("a#1@0s")
		if stats := must(w.q.Stats(ctx)); stats.Deferred != 1 || w.reported() != nil {
			w.Errorf("got %+v, and %v was reported", stats, w.reported())
		}
	})
}

func TestDefaultBackoffIsBounded(t *testing.T) {
	setup{}.run(t, func(w *world) {
		w.send("a")
		w.start(consumers.Config{}, func(context.Context, *message) error { return errBoom })
		pass(time.Hour)
		w.wantEvents("a#1@0s a#2@1s a#3@3s a#4@7s a#5@15s a#6@31s a#7@1m3s a#8@2m3s a#9@3m3s a#10@4m3s")
	})
}

func TestPermanentErrorDeadLettersAtOnce(t *testing.T) {
	long := strings.Repeat("é", 100_000)
	for name, c := range map[string]struct {
		err                 error
		reason, description string
	}{
		"wrapped":   {fmt.Errorf("parse: %w", consumers.Permanent("BadJSON", errBoom)), "BadJSON", "parse: boom"},
		"bare":      {consumers.Permanent("", nil), "PermanentError", "PermanentError"},
		"not UTF-8": {consumers.Permanent("a\xff", errors.New("b\xff")), "a\uFFFD", "b\uFFFD"},
		"too long":  {consumers.Permanent(long, errors.New(long)), long[:1020] + "…", long[:4092] + "…"},
	} {
		t.Run(name, func(t *testing.T) {
			setup{}.runBoth(t, func(w *world) {
				w.send("a1", "a2")
				w.start(consumers.Config{}, when("a1", func(context.Context, *message) error { return c.err }))
				w.wantEvents("a1#1@0s a2#1@0s")
				if name == "wrapped" {
					wantError(w, w.reported(), errBoom)
				}
				dead := must(w.q.DeadLetters().TryReceive(ctx))
				if got := dead.DeadLetterDescription; dead.DeadLetterReason != c.reason || got != c.description || !utf8.ValidString(got) {
					w.Errorf("dead-lettered with %.40q, %.40q (%d bytes)", dead.DeadLetterReason, got, len(got))
				}
			})
		})
	}
}

func TestPermanentErrorDeadLettersAMessageWithNoRoomForADescription(t *testing.T) {
	setup{}.run(t, func(w *world) {
		w.send("a")
		notes := strings.Repeat("x", 32_000)
		check(w.q.Settle(ctx, broker.Settlement{Outcome: broker.Abandon, Properties: map[string]any{"a": notes, "b": notes}}, must(w.q.Receive(ctx))))
		w.start(consumers.Config{}, func(context.Context, *message) error { return consumers.Permanent("Full", errors.New(notes)) })
		if dead := must(w.q.DeadLetters().TryReceive(ctx)); dead.DeadLetterReason != "Full" || dead.DeadLetterDescription != "" {
			w.Errorf("dead-lettered with %q, %.40q", dead.DeadLetterReason, dead.DeadLetterDescription)
		}
	})
}

func TestPoolOnADeadLetterQueueKeepsWhatFailsAndNeverSpins(t *testing.T) {
	for want, backoff := range map[string][]time.Duration{
		"a#1@0s a#1@30s a#1@1m0s": seconds(1, 30),
		"a#1@0s a#1@1s a#1@2s":    seconds(0),
	} {
		setup{}.run(t, func(w *world) {
			w.send("a")
			check(w.q.DeadLetter(ctx, must(w.q.Receive(ctx)), "Bad", ""))
			w.q = w.q.DeadLetters()
			w.start(consumers.Config{Backoff: backoff}, func(context.Context, *message) error {
				return []error{errBoom, consumers.Permanent("StillBad", nil), nil}[len(w.seen())-1]
			})
			pass(time.Hour)
			w.wantEvents(want)
			w.wantCounts(broker.Counts{}, 0)
		})
	}
}

func TestHandlerMayChangeItsMessage(t *testing.T) {
	setup{}.runBoth(t, func(w *world) {
		w.send("a")
		w.start(consumers.Config{}, func(ctx context.Context, m *message) error {
			*m = message{}
			return sleep(ctx, 2*time.Minute)
		})
		pass(2 * time.Minute)
		w.wantCounts(broker.Counts{}, 0)
	})
}
