package clockx_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/clockx"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ExampleMock() {
	c := clockx.NewMock()
	start := c.Now()
	for _, after := range []time.Duration{72 * time.Hour, time.Minute} {
		c.At(start.Add(after), func() { fmt.Println("woken after", c.Now().Sub(start)) })
	}
	c.Advance(100 * time.Hour)
	// Output:
	// woken after 1m0s
	// woken after 72h0m0s
}

func TestAdvanceRunsTimersThatTimersSet(t *testing.T) {
	c := clockx.NewMock()
	var ticks []int64
	var tick func()
	tick = func() {
		ticks = append(ticks, c.Now().Unix())
		c.At(c.Now().Add(10*time.Second), tick)
	}
	c.At(time.Unix(10, 0), tick)
	c.Advance(35 * time.Second)
	if !slices.Equal(ticks, []int64{10, 20, 30}) || c.Now().Unix() != 35 {
		t.Fatalf("ticks at %v, clock at %d", ticks, c.Now().Unix())
	}
}

func TestStop(t *testing.T) {
	c := clockx.NewMock()
	timer := c.At(time.Unix(1, 0), func() { t.Error("a stopped timer fired") })
	if !timer.Stop() || timer.Stop() {
		t.Error("only the first Stop is in time")
	}
	c.Advance(time.Hour)
}

func TestATimerSetDuringAJumpIsNotLate(t *testing.T) {
	own, theirs := clockx.NewMock(), clock.NewMock()
	for name, tc := range map[string]struct {
		clock   clockx.Clock
		advance func(time.Duration)
	}{"own": {own, own.Advance}, "benbjohnson": {clockx.From(theirs), theirs.Add}} {
		t.Run(name, func(t *testing.T) {
			for range 50 {
				due, woken := tc.clock.Now().Add(2*time.Second), make(chan error)
				go func() { woken <- clockx.SleepUntil(t.Context(), tc.clock, due) }()
				tc.advance(time.Second)
				tc.advance(time.Second)
				if err := <-woken; err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func TestShiftableAlsoRunsWithItsBase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clockx.NewShiftable(clockx.Real())
		start := time.Now()
		woken := make(chan time.Duration)
		c.At(start.Add(time.Hour), func() { woken <- time.Since(start) })
		c.Advance(59 * time.Minute)
		if waited := <-woken; waited != time.Minute {
			t.Fatalf("woken after %v of real time, want 1m", waited)
		}
	})
}

func TestNextTimerWaitsForASleeper(t *testing.T) {
	c := clockx.NewMock()
	ctx, cancel := context.WithCancel(t.Context())
	woken := make(chan error)
	go func() { woken <- clockx.SleepUntil(ctx, c, time.Unix(7, 0)) }()
	if at, err := c.NextTimer(ctx); err != nil || at.Unix() != 7 {
		t.Fatalf("NextTimer = %v, %v", at, err)
	}
	cancel()
	if err := <-woken; !errors.Is(err, context.Canceled) {
		t.Fatalf("SleepUntil = %v", err)
	}
	if _, err := c.NextTimer(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("the cancelled sleep left its timer: %v", err)
	}
}

func TestOffsetIsExact(t *testing.T) {
	c := clockx.NewShiftable(clockx.Real())
	c.Advance(73 * time.Hour)
	if system, shifted := clockx.Offset(clockx.Real()), clockx.Offset(c); system != 0 || shifted != 73*time.Hour {
		t.Fatalf("offsets are %v and %v, want 0 and 73h", system, shifted)
	}
}
