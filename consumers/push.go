package consumers

import (
	"context"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// RetryPolicy says when [DeliverWithRetry] tries. The zero value tries once, at once.
type RetryPolicy struct {
	// Schedule is the wait before each attempt, the first included, counted from
	// the end of the attempt before. The last interval repeats. Empty means 0, 1,
	// 2, 4, 8, 16, 32 and 60 seconds.
	Schedule []time.Duration

	// MaxRetries is how many attempts may follow the first. Zero means none. At most 100,000.
	MaxRetries int
}

const maxRetries = 100_000

var defaultSchedule = append([]time.Duration{0}, defaultBackoff...)

// Outcome is how a push delivery ended.
type Outcome string

// The outcomes of [DeliverWithRetry].
const (
	Delivered    Outcome = "delivered"
	DeadLettered Outcome = "dead-lettered"
	Interrupted  Outcome = "interrupted" // the context ended with attempts left
)

// Attempt is one call of a push handler.
type Attempt struct {
	At  time.Time // when it began
	Err error     // nil if it succeeded
}

// DeliveryReport is the history of one pushed event.
type DeliveryReport struct {
	Attempts []Attempt
	Outcome  Outcome
}

// DeliverWithRetry pushes one event by calling deliver until it returns nil. A
// panic is a failure like any other. After MaxRetries+1 failures, or one that is
// [Permanent], the outcome is [DeadLettered], and the caller keeps the event
// wherever its dead letters go.
//
// It waits on clock; nil means the system's. The error is nil unless an argument
// is invalid, or the outcome is [Interrupted], when it is ctx's.
func DeliverWithRetry(ctx context.Context, clock clockx.Clock, policy RetryPolicy, deliver func(context.Context) error) (DeliveryReport, error) {
	var report DeliveryReport
	if deliver == nil {
		return report, invalid("deliver", "it is nil: pass the function that pushes the event")
	}
	if err := policy.validate(); err != nil {
		return report, err
	}
	if len(policy.Schedule) == 0 {
		policy.Schedule = defaultSchedule
	}
	clock = orSystem(clock)

	for retries := 0; report.Outcome == ""; retries++ {
		if err := sleep(ctx, clock, interval(policy.Schedule, retries)); err != nil {
			report.Outcome = Interrupted
			return report, err
		}
		began := clock.Now()
		failure := <-attempt(ctx, deliver)
		report.Attempts = append(report.Attempts, Attempt{At: began, Err: failure})
		if failure == nil {
			report.Outcome = Delivered
		} else if _, permanent := permanentReason(failure); permanent || retries == policy.MaxRetries {
			report.Outcome = DeadLettered
		}
	}
	return report, nil
}

func (p RetryPolicy) validate() error {
	if p.MaxRetries < 0 || p.MaxRetries > maxRetries {
		return invalid("MaxRetries", "%d is out of range: use at most %d, or zero for none", p.MaxRetries, maxRetries)
	}
	return checkIntervals("Schedule", p.Schedule)
}
