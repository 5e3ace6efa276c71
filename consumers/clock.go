package consumers

import (
	"context"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

func orSystem(clock clockx.Clock) clockx.Clock {
	if clock == nil {
		return clockx.Real()
	}
	return clock
}

// sleep returns ctx's error if it has ended, even when there is no time to wait.
func sleep(ctx context.Context, clock clockx.Clock, d time.Duration) error {
	if err := ctx.Err(); err != nil || d == 0 {
		return err
	}
	return clockx.SleepUntil(ctx, clock, clock.Now().Add(d))
}
