// Package realtime waits on the system's clock, as retries and polls must whatever the broker's clock does.
package realtime

import (
	"context"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// Sleep is [clockx.SleepUntil] for d from now.
func Sleep(ctx context.Context, d time.Duration) error {
	system := clockx.Real()
	return clockx.SleepUntil(ctx, system, system.Now().Add(d))
}
