package consumers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// lease keeps a message's or a session's lock alive. It errs on the safe side:
// its context ends at the last expiry that the queue confirmed, even if a
// renewal is on its way.
type lease struct {
	run     *run
	renew   func(context.Context) (time.Time, error)
	errLost error
	faults  int64 // the run's count from before the lock was taken

	ctx    context.Context // ends when the lock is lost or the run is interrupted
	lose   context.CancelCauseFunc
	lapsed chan struct{} // closed when renewal stops at the limit; the lock holds a while yet
	done   chan struct{}

	mu     sync.Mutex
	until  time.Time
	expiry clockx.Timer
	limit  time.Time // zero while no handler runs
}

// keep starts renewing a lock. The caller must end the lease.
func (r *run) keep(until time.Time, faults int64, errLost error, renew func(context.Context) (time.Time, error)) *lease {
	l := &lease{run: r, renew: renew, errLost: errLost, faults: faults, lapsed: make(chan struct{}), done: make(chan struct{})}
	l.ctx, l.lose = context.WithCancelCause(r.working)
	l.extend(until)
	go l.renewUntilLimit(until)
	return l
}

// renewUntilLimit renews each time that a third of the lock is used up, which
// leaves the rest for a slow or failed renewal. The lock duration can be updated.
func (l *lease) renewUntilLimit(until time.Time) {
	defer close(l.done)
	for clockx.SleepUntil(l.ctx, l.run.clock, until.Add(-l.run.queue.Config().LockDuration*2/3)) == nil {
		if l.lapseAtLimit() {
			return
		}
		err := l.run.retry(l.ctx, untilCanceled, func() (err error) {
			until, err = l.renew(l.ctx)
			return err
		})
		if err != nil {
			l.fail(err)
			return
		}
		l.extend(until)
	}
}

// fail ends the lease because a renewal was refused. A lost lock is not
// reported here, since whoever settles the message will meet it too.
func (l *lease) fail(err error) {
	if fatal(err) {
		l.run.absorb(err)
	}
	l.lose(err)
}

func (l *lease) extend(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.expiry != nil {
		l.expiry.Stop()
	}
	l.until, l.expiry = until, l.run.clock.At(until, l.expire)
}

func (l *lease) expire() {
	l.lose(fmt.Errorf("%w: it expired, because MaxLockRenewal had passed or a renewal came too late", l.errLost))
}

// limitTo sets the time from which the lock is not renewed. Zero means never.
func (l *lease) limitTo(limit time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit = limit
}

// lapseAtLimit decides under the mutex, so that whoever lifts the limit can then
// tell whether that was in time.
func (l *lease) lapseAtLimit() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limit.IsZero() || l.run.clock.Now().Before(l.limit) {
		return false
	}
	close(l.lapsed)
	return true
}

func (l *lease) hasLapsed() bool {
	select {
	case <-l.lapsed:
		return true
	default:
		return false
	}
}

// holds reports whether the lock is still ours. It reads the clock, since timers
// run late, and if in doubt it asks the queue.
func (l *lease) holds(inDoubt bool) bool {
	l.mu.Lock()
	until := l.until
	l.mu.Unlock()
	if !l.run.clock.Now().Before(until) {
		l.expire()
	} else if inDoubt {
		l.faults = l.run.faults.Load()
		if _, err := l.renew(l.ctx); err != nil {
			l.fail(err)
		}
	}
	return l.ctx.Err() == nil
}

// end stops the renewals. It leaves the lock as it is.
func (l *lease) end() {
	l.lose(nil)
	<-l.done
	l.expiry.Stop()
}
