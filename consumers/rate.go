package consumers

import (
	"context"
	"sync"

	"golang.org/x/time/rate"

	"github.com/peeklock/peeklock/clockx"
)

// limiter is a token bucket on the queue's clock. A token is taken when a
// message is there to use it, so idle workers cannot save up beyond the burst.
type limiter struct {
	clock clockx.Clock

	mu     sync.Mutex // the bucket gives too much if it is told times out of order
	bucket *rate.Limiter
}

func newLimiter(clock clockx.Clock, config Config) *limiter {
	if config.RatePerSecond == 0 {
		return nil
	}
	return &limiter{clock: clock, bucket: rate.NewLimiter(rate.Limit(config.RatePerSecond), config.RateBurst)}
}

// wait returns when it has a token or ctx has ended, and reports whether it had to wait.
func (l *limiter) wait(ctx context.Context) bool {
	l.mu.Lock()
	now := l.clock.Now()
	token := l.bucket.ReserveN(now, 1)
	l.mu.Unlock()

	delay := token.DelayFrom(now)
	if delay > 0 && clockx.SleepUntil(ctx, l.clock, now.Add(delay)) != nil {
		l.mu.Lock()
		token.CancelAt(l.clock.Now())
		l.mu.Unlock()
	}
	return delay > 0
}
