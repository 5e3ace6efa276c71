package consumers

import (
	"errors"
	"fmt"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// RetryAfter marks a failure that must not be tried again for a while, as when a
// service answers 429 with a Retry-After header. Returned by a handler, even
// wrapped, it makes the message wait at least that long, up to
// [Config.MaxRetryAfter], and the whole pool too, since the limit downstream is
// shared. The delivery counts like any other that fails, and one that is also
// [Permanent] is dead-lettered. A negative wait means zero. err may be nil.
func RetryAfter(err error, wait time.Duration) error {
	return &retryAfterError{max(wait, 0), err}
}

type retryAfterError struct {
	wait time.Duration
	err  error
}

func (e *retryAfterError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("retry after %v", e.wait)
	}
	return fmt.Sprintf("%v (retry after %v)", e.err, e.wait)
}

func (e *retryAfterError) Unwrap() error { return e.err }

// requestedWait returns the wait of a failure that is marked by [RetryAfter].
func requestedWait(err error) (time.Duration, bool) {
	if marked, ok := errors.AsType[*retryAfterError](err); ok {
		return marked.wait, true
	}
	return 0, false
}

// waitAfter returns how much of a failure's requested wait the pool grants.
func (p *Pool) waitAfter(failure error) time.Duration {
	wait, _ := requestedWait(failure)
	return min(wait, p.config.MaxRetryAfter)
}

// holdOff keeps the pool from starting handlers for a while, and takes the run
// back to its least size. It never shortens a hold.
func (r *run) holdOff(wait time.Duration) {
	if wait == 0 || r.config.RetryAfterPerMessage {
		return
	}
	until := r.clock.Now().Add(wait)
	for {
		old := r.heldUntil.Load()
		if old != nil && old.After(until) || r.heldUntil.CompareAndSwap(old, &until) {
			break
		}
	}
	r.scaler.approach(0)
}

func (p *Pool) holdsOff() bool {
	until := p.heldUntil.Load()
	return until != nil && p.clock.Now().Before(*until)
}

// sitOutHold waits while the pool holds off, and reports whether the run still takes messages.
func (r *run) sitOutHold() bool {
	for r.holdsOff() {
		if clockx.SleepUntil(r.taking, r.clock, *r.heldUntil.Load()) != nil {
			return false
		}
	}
	return r.taking.Err() == nil
}
