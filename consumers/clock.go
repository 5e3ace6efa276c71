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

func sleep(ctx context.Context, clock clockx.Clock, d time.Duration) error {
	return clockx.SleepUntil(ctx, clock, clock.Now().Add(d))
}
