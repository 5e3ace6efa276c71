package consumers

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/peeklock/peeklock/broker"
)

// Config is a pool's settings. The zero value handles one message at a time.
// Durations are on the queue's clock unless a field says otherwise.
type Config struct {
	// Concurrency is how many handlers may run at once. In a session pool each
	// has a session of its own. Zero means one. At most 10,000.
	Concurrency int

	// MaxConcurrency is the quota up to which the pool grows from Concurrency as
	// its queue gets deeper. Zero means that it does not grow. At most 10,000.
	MaxConcurrency int

	// BacklogPerWorker is how many messages, ready or locked, call for one
	// handler. It needs MaxConcurrency. Zero means five.
	BacklogPerWorker int

	// Prefetch is how many messages may be locked ahead of the handlers: in all
	// for a pool, and for each session in a session pool. Their locks are renewed
	// while they wait. Zero means none. At most 10,000.
	Prefetch int

	// MaxLockRenewal is how long a handler may run before its lock is no longer
	// renewed. The lock then expires within the queue's LockDuration, which ends
	// the handler's context. Zero means five minutes.
	MaxLockRenewal time.Duration

	// Backoff is how long a message waits after its first failed delivery, its
	// second, and so on. The last interval repeats, until the queue's
	// MaxDeliveryCount dead-letters the message. Empty means 1, 2, 4, 8, 16, 32
	// and 60 seconds.
	Backoff []time.Duration

	// MaxRetryAfter is the longest wait that [RetryAfter] is granted. Zero means an hour.
	MaxRetryAfter time.Duration

	// RetryAfterPerMessage makes [RetryAfter] delay only its own message and
	// session, for handlers that do not share a limit, as with one for each tenant.
	RetryAfterPerMessage bool

	// RatePerSecond is how many handlers may start in a second, retries included.
	// Zero means no limit.
	RatePerSecond float64

	// RateBurst is how many may start together after a lull. It needs
	// RatePerSecond. Zero means one.
	RateBurst int

	// MessagesPerTurn is how many messages of one session a session pool handles
	// before it moves to a session that is waiting. Zero means 16.
	MessagesPerTurn int

	// DrainTimeout is how long running handlers have to finish once Run's context
	// has ended. Their own contexts then end with [ErrDrainTimeout]. It is real
	// time, so that a clock that stands still cannot hold up a shutdown. Zero
	// means no limit.
	DrainTimeout time.Duration

	// OnError hears of each error that the pool survives: a handler's failure, a
	// lost lock, a broker that is unavailable. Many goroutines may call it at
	// once, and it should return quickly. Nil logs a warning to slog.Default().
	OnError func(error)
}

const (
	maxConcurrency = 10_000
	maxPrefetch    = 10_000

	defaultMaxRetryAfter = time.Hour
)

var defaultBackoff = []time.Duration{
	time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second, 16 * time.Second, 32 * time.Second, time.Minute,
}

func (c Config) validate() error {
	switch {
	case c.Concurrency < 0 || c.Concurrency > maxConcurrency:
		return invalid("Concurrency", "%d is out of range: use at most %d, or zero for one", c.Concurrency, maxConcurrency)
	case c.MaxConcurrency != 0 && (c.MaxConcurrency < max(c.Concurrency, 1) || c.MaxConcurrency > maxConcurrency):
		return invalid("MaxConcurrency", "%d is out of range: use from Concurrency to %d, or zero for no growth", c.MaxConcurrency, maxConcurrency)
	case c.BacklogPerWorker < 0:
		return invalid("BacklogPerWorker", "%d is negative: use zero for five", c.BacklogPerWorker)
	case c.BacklogPerWorker > 0 && c.MaxConcurrency == 0:
		return invalid("BacklogPerWorker", "it changes nothing alone: set MaxConcurrency too")
	case c.MaxRetryAfter < 0:
		return invalid("MaxRetryAfter", "%v is negative: use zero for an hour", c.MaxRetryAfter)
	case c.Prefetch < 0 || c.Prefetch > maxPrefetch:
		return invalid("Prefetch", "%d is out of range: use at most %d, or zero for none", c.Prefetch, maxPrefetch)
	case c.MaxLockRenewal < 0:
		return invalid("MaxLockRenewal", "%v is negative: use zero for five minutes", c.MaxLockRenewal)
	case c.RatePerSecond < 0 || math.IsNaN(c.RatePerSecond) || math.IsInf(c.RatePerSecond, 0):
		return invalid("RatePerSecond", "%v is not a rate: use a positive number, or zero for no limit", c.RatePerSecond)
	case c.RateBurst < 0:
		return invalid("RateBurst", "%d is negative: use zero for one", c.RateBurst)
	case c.RateBurst > 0 && c.RatePerSecond == 0:
		return invalid("RateBurst", "it limits nothing alone: set RatePerSecond too")
	case c.MessagesPerTurn < 0:
		return invalid("MessagesPerTurn", "%d is negative: use zero for 16", c.MessagesPerTurn)
	case c.DrainTimeout < 0:
		return invalid("DrainTimeout", "%v is negative: use zero for no limit", c.DrainTimeout)
	}
	return checkIntervals("Backoff", c.Backoff)
}

func (c Config) withDefaults() Config {
	c.Concurrency = cmp.Or(c.Concurrency, 1)
	c.MaxConcurrency = cmp.Or(c.MaxConcurrency, c.Concurrency)
	c.BacklogPerWorker = cmp.Or(c.BacklogPerWorker, 5)
	c.MaxRetryAfter = cmp.Or(c.MaxRetryAfter, defaultMaxRetryAfter)
	c.MaxLockRenewal = cmp.Or(c.MaxLockRenewal, 5*time.Minute)
	c.RateBurst = cmp.Or(c.RateBurst, 1)
	c.MessagesPerTurn = cmp.Or(c.MessagesPerTurn, 16)
	if c.Backoff = slices.Clone(c.Backoff); len(c.Backoff) == 0 {
		c.Backoff = defaultBackoff
	}
	if c.OnError == nil {
		c.OnError = logError
	}
	return c
}

func checkIntervals(field string, intervals []time.Duration) error {
	for i, d := range intervals {
		if d < 0 {
			return invalid(field, "interval %d is %v, which is negative: use zero for no wait", i, d)
		}
	}
	return nil
}

// interval returns intervals[i], where the last one repeats.
func interval(intervals []time.Duration, i int) time.Duration {
	return intervals[min(i, len(intervals)-1)]
}

func invalid(field, format string, args ...any) error {
	return &broker.FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}
