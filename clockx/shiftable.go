package clockx

import (
	"sync"
	"time"

	"github.com/peeklock/peeklock/internal/minheap"
)

// Shiftable is a clock that runs like its base and can also be pushed forward,
// or frozen. A server under test uses one: its timestamps look real to clients,
// and the test need not wait for a lock to expire.
type Shiftable struct {
	base Clock

	advancing sync.Mutex // one Advance at a time

	mu      sync.Mutex
	shift   time.Duration
	stopped *time.Time // the base's time at the freeze; nil while running
	timers  minheap.Heap[*shiftTimer]
	serial  uint64
	alarm   Timer         // on base, for the earliest timer
	changed chan struct{} // if not nil, closed when a timer is set
}

// NewShiftable returns a clock that agrees with base until it is advanced.
func NewShiftable(base Clock) *Shiftable { return &Shiftable{base: base} }

// Now returns the base's time plus all advances, less the time spent frozen.
func (s *Shiftable) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now()
}

func (s *Shiftable) now() time.Time {
	if s.stopped != nil {
		return s.stopped.Add(s.shift)
	}
	return s.base.Now().Add(s.shift)
}

// Offset returns how far the clock is ahead of the system's.
func (s *Shiftable) Offset() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Offset(s.base) + s.shift - s.missed()
}

// missed returns how far the base has run since the freeze.
func (s *Shiftable) missed() time.Duration {
	if s.stopped == nil {
		return 0
	}
	return s.base.Now().Sub(*s.stopped)
}

// Freeze stops the clock, so that only [Shiftable.Advance] moves it. It does
// nothing to one that is frozen.
func (s *Shiftable) Freeze() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped == nil {
		s.stopped = new(s.base.Now())
		s.setAlarm()
	}
}

// Resume lets a frozen clock run on from where it stands. It does not catch up.
func (s *Shiftable) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shift -= s.missed()
	s.stopped = nil
	s.setAlarm()
}

// Frozen reports whether the clock is frozen.
func (s *Shiftable) Frozen() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopped != nil
}

// At implements [Clock].
func (s *Shiftable) At(t time.Time, f func()) Timer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !t.After(s.now()) {
		go f()
		return fired{}
	}
	s.serial++
	timer := &shiftTimer{clock: s, at: t, serial: s.serial, call: f}
	s.timers.Push(timer)
	if s.timers.Min() == timer {
		s.setAlarm()
	}
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
	return timer
}

// Advance moves the clock forward by d. It stops at each timer on the way, in
// order, and returns when their functions have. Time never goes back, so a
// negative d panics.
func (s *Shiftable) Advance(d time.Duration) {
	if d < 0 {
		panic("clockx: Advance by a negative duration: time never goes back")
	}
	s.advancing.Lock()
	defer s.advancing.Unlock()
	s.runTimers(d)
}

// runTimers shifts the clock by d in steps, and calls each timer as it comes due.
func (s *Shiftable) runTimers(d time.Duration) {
	s.mu.Lock()
	for s.timers.Len() > 0 {
		next := s.timers.Min()
		step := max(next.at.Sub(s.now()), 0)
		if step > d {
			break
		}
		s.shift += step
		d -= step
		s.timers.Remove(next)
		s.mu.Unlock()
		next.call()
		s.mu.Lock()
	}
	s.shift += d
	s.setAlarm()
	s.mu.Unlock()
}

func (s *Shiftable) setAlarm() {
	if s.alarm != nil {
		s.alarm.Stop()
		s.alarm = nil
	}
	if s.timers.Len() == 0 {
		return
	}
	// A timer that came due just before a freeze must still run.
	if next := s.timers.Min().at; s.stopped == nil || !next.After(s.now()) {
		s.alarm = s.base.At(next.Add(-s.shift), func() { s.runTimers(0) })
	}
}

type shiftTimer struct {
	minheap.Slot
	clock  *Shiftable
	at     time.Time
	serial uint64
	call   func()
}

func (t *shiftTimer) Less(u *shiftTimer) bool {
	if !t.at.Equal(u.at) {
		return t.at.Before(u.at)
	}
	return t.serial < u.serial
}

func (t *shiftTimer) Stop() bool {
	s := t.clock
	s.mu.Lock()
	defer s.mu.Unlock()
	if !t.InHeap() {
		return false
	}
	first := s.timers.Min() == t
	s.timers.Remove(t)
	if first {
		s.setAlarm()
	}
	return true
}
