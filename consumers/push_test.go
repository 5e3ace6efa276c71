package consumers_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/consumers"
)

// push delivers on a mock clock that jumps to each timer, and returns the report as text.
func push(policy consumers.RetryPolicy, deliver func(attempt int, clock *clockx.Mock) error) string {
	clock := clockx.NewMock()
	running, stop := context.WithCancel(ctx)
	var text strings.Builder
	go func() {
		defer stop()
		attempt := 0
		report := must(consumers.DeliverWithRetry(ctx, clock, policy, func(context.Context) error {
			attempt++
			return deliver(attempt, clock)
		}))
		for _, a := range report.Attempts {
			fmt.Fprintf(&text, "%d %v, ", a.At.Unix(), a.Err)
		}
		text.WriteString(string(report.Outcome))
	}()
	for {
		next, err := clock.NextTimer(running)
		if err != nil {
			return text.String()
		}
		clock.Advance(next.Sub(clock.Now()))
	}
}

func TestDeliverWithRetry(t *testing.T) {
	for name, c := range map[string]struct {
		schedule          []time.Duration
		retries, failures int
		want              string
	}{
		"succeeds at once":          {seconds(0, 10, 30), 5, 0, "0 <nil>, delivered"},
		"fails twice":               {seconds(0, 10, 30), 5, 2, "0 boom, 10 boom, 40 <nil>, delivered"},
		"succeeds on its last try":  {seconds(0, 10, 30), 1, 1, "0 boom, 10 <nil>, delivered"},
		"the last interval repeats": {seconds(0, 10, 30), 4, 9, "0 boom, 10 boom, 40 boom, 70 boom, 100 boom, dead-lettered"},
		"the first try may wait":    {seconds(5), 1, 9, "5 boom, 10 boom, dead-lettered"},
		"the zero policy":           {nil, 0, 9, "0 boom, dead-lettered"},
		"the default schedule":      {nil, 3, 9, "0 boom, 1 boom, 3 boom, 7 boom, dead-lettered"},
	} {
		got := push(consumers.RetryPolicy{Schedule: c.schedule, MaxRetries: c.retries}, func(attempt int, _ *clockx.Mock) error {
			if attempt <= c.failures {
				return errBoom
			}
			return nil
		})
		if got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestDeliverWithRetryWaitsFromTheEndOfEachKindOfFailure(t *testing.T) {
	for name, fail := range failures {
		got := push(consumers.RetryPolicy{Schedule: seconds(0, 10), MaxRetries: 1}, func(_ int, clock *clockx.Mock) error {
			clock.Advance(3 * time.Second)
			return fail()
		})
		if want := fmt.Sprintf("0 %s, 13 %[1]s, dead-lettered", name); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDeliverWithRetryStopsAtAPermanentError(t *testing.T) {
	got := push(consumers.RetryPolicy{MaxRetries: 5}, func(int, *clockx.Mock) error { return consumers.Permanent("Gone", nil) })
	if want := "0 Gone, dead-lettered"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDeliverWithRetryIsInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		short, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		policy := consumers.RetryPolicy{Schedule: seconds(0, 10), MaxRetries: 5}
		for _, attempts := range []int{2, 0} {
			report, err := consumers.DeliverWithRetry(short, nil, policy, func(context.Context) error { return errBoom })
			wantError(t, err, context.DeadlineExceeded)
			if report.Outcome != consumers.Interrupted || len(report.Attempts) != attempts {
				t.Errorf("got %+v, want an interruption after %d attempts", report, attempts)
			}
		}
	})
}

func TestDeliverWithRetryRefusesByField(t *testing.T) {
	for field, policies := range map[string][]consumers.RetryPolicy{
		"MaxRetries": {{MaxRetries: -1}, {MaxRetries: 100_001}},
		"Schedule":   {{Schedule: seconds(0, -1)}},
	} {
		for _, policy := range policies {
			_, err := consumers.DeliverWithRetry(ctx, nil, policy, context.Cause)
			wantField(t, err, field)
		}
	}
	_, err := consumers.DeliverWithRetry(ctx, nil, consumers.RetryPolicy{}, nil)
	wantField(t, err, "deliver")
}
