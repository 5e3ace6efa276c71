package consumers

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

// A broker's error is one of three kinds. A transient one is tried again, a
// fatal one ends the run, and any other, such as a lost lock, is reported and
// costs at most a redelivery.

func transient(err error) bool {
	return !fatal(err) &&
		(errors.Is(err, broker.ErrUnavailable) || errors.Is(err, broker.ErrOutcomeUnknown) || errors.Is(err, broker.ErrServerBusy))
}

func fatal(err error) bool {
	return errors.Is(err, broker.ErrClosed) || errors.Is(err, broker.ErrEntityNotFound)
}

// faultBackoff is real time: a store does not heal sooner for a clock that
// jumps, nor later for one that stands still.
var faultBackoff = []time.Duration{10 * time.Millisecond, 50 * time.Millisecond, 250 * time.Millisecond, time.Second, 5 * time.Second}

const untilCanceled = math.MaxInt

// pause waits after a run of failures, and reports whether ctx outlasted it.
func pause(ctx context.Context, earlierFailures int) bool {
	return sleep(ctx, clockx.Real(), interval(faultBackoff, earlierFailures)) == nil
}

// retry repeats a call while it fails transiently. It returns the last error,
// which the caller has yet to absorb.
func (r *run) retry(ctx context.Context, tries int, call func() error) error {
	for failures := 0; ; failures++ {
		err := call()
		if err == nil || !transient(err) || failures+1 == tries || ctx.Err() != nil {
			return err
		}
		r.absorb(err)
		if !pause(ctx, failures) {
			return err
		}
	}
}

// persist repeats a receive or an accept until it succeeds or the run stops
// taking. Even an error of no known kind, such as a damaged message's, must not
// stop the messages behind it.
func (r *run) persist(call func() error) {
	for failures := 0; ; failures++ {
		err := call()
		if err == nil {
			return
		}
		r.absorbUnlessStopped(err)
		if !pause(r.taking, failures) {
			return
		}
	}
}

// absorb deals with a failed call to the broker.
func (r *run) absorb(err error) {
	r.faults.Add(1)
	if fatal(err) {
		r.interrupt(err) // the locks are gone, so no handler can settle
		r.stopTaking()
		return
	}
	r.config.OnError(err)
}

// absorbUnlessStopped is absorb for a call that a drain cancels, which is no fault.
func (r *run) absorbUnlessStopped(err error) {
	if !errors.Is(err, r.taking.Err()) {
		r.absorb(err)
	}
}

func logError(err error) { warn("consumer pool met an error", err) }

func warn(message string, err error) {
	attributes := []any{"error", err}
	if panicked, ok := errors.AsType[*PanicError](err); ok {
		attributes = append(attributes, "stack", string(panicked.Stack))
	}
	slog.Warn(message, attributes...)
}
