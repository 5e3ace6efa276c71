// Package clockx is Peeklock's only door to time. Everything that has a
// deadline takes a [Clock], so a test can make three days pass in a microsecond.
//
// Timers are set for a moment, not for a duration. "Wake me in 10 s" is wrong
// if the clock jumps between reading it and setting the timer; "wake me at
// 12:00:10" cannot be.
package clockx

import (
	"context"
	"time"

	"github.com/benbjohnson/clock"
)

// Clock tells the time and sets timers. It is safe for concurrent use.
type Clock interface {
	Now() time.Time

	// At calls f once, when the clock reaches t, or soon if it already has. It
	// never calls f before returning on the caller's own goroutine, so the caller
	// may hold a lock that f takes. f must not block: it may be run by whoever
	// moves the clock.
	At(t time.Time, f func()) Timer
}

// Timer is a call that has been set for later.
type Timer interface {
	// Stop cancels the call, and reports whether it was in time to.
	Stop() bool
}

var system = From(clock.New())

// Real returns the system's clock.
func Real() Clock { return system }

// From adapts a benbjohnson clock, real or mock.
func From(c clock.Clock) Clock {
	_, jumps := c.(*clock.Mock)
	return adapter{base: c, jumps: jumps}
}

type adapter struct {
	base  clock.Clock
	jumps bool
}

func (a adapter) Now() time.Time { return a.base.Now() }

func (a adapter) At(t time.Time, f func()) Timer {
	for {
		now := a.base.Now()
		if !t.After(now) {
			go f()
			return fired{}
		}
		timer := a.base.AfterFunc(t.Sub(now), f)
		// A mock that moved while we set the timer would fire it late.
		if !a.jumps || a.base.Now().Equal(now) || !timer.Stop() {
			return timer
		}
	}
}

// Offset returns how far c is ahead of the system's clock. A server subtracts
// it from the times that it tells clients, who compare them with their own
// clocks. A clock that knows its offset exactly says so with an Offset method.
func Offset(c Clock) time.Duration {
	if c == system {
		return 0
	}
	if exact, ok := c.(interface{ Offset() time.Duration }); ok {
		return exact.Offset()
	}
	return c.Now().Sub(system.Now())
}

type fired struct{}

func (fired) Stop() bool { return false }

// SleepUntil returns nil once c has reached t, or ctx's error if that ends first.
func SleepUntil(ctx context.Context, c Clock, t time.Time) error {
	if err := ctx.Err(); err != nil || !t.After(c.Now()) {
		return err
	}
	if c == system && ctx.Done() == nil { // spare the timer's goroutine
		time.Sleep(time.Until(t))
		return nil
	}
	due := make(chan struct{})
	timer := c.At(t, func() { close(due) })
	defer timer.Stop()
	select {
	case <-due:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
