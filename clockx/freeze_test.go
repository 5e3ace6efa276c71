package clockx_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

func TestFrozenClockMovesOnlyByAdvanceAndDoesNotCatchUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clockx.NewShiftable(clockx.Real())
		start := c.Now()
		var fired atomic.Int32
		for _, after := range []time.Duration{time.Minute, time.Hour} {
			c.At(start.Add(after), func() { fired.Add(1) })
		}
		after := func(d, passed, offset time.Duration, timers int32, frozen bool) {
			t.Helper()
			_ = clockx.SleepUntil(t.Context(), clockx.Real(), clockx.Real().Now().Add(d))
			synctest.Wait()
			if c.Now().Sub(start) != passed || clockx.Offset(c) != offset || fired.Load() != timers || c.Frozen() != frozen {
				t.Fatalf("%v passed at an offset of %v, with %d timers run; frozen: %v", c.Now().Sub(start), clockx.Offset(c), fired.Load(), c.Frozen())
			}
		}
		c.Resume() // nothing to resume
		c.Freeze()
		after(72*time.Hour, 0, -72*time.Hour, 0, true)
		c.Freeze()
		c.Advance(time.Minute)
		after(time.Hour, time.Minute, time.Minute-73*time.Hour, 1, true)
		c.Resume()
		after(58*time.Minute, 59*time.Minute, time.Minute-73*time.Hour, 1, false)
		after(time.Minute, time.Hour, time.Minute-73*time.Hour, 2, false)
	})
}
