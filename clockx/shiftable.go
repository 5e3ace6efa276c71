package clockx

import (
	"sync"
	"time"

	"github.com/peeklock/peeklock/internal/minheap"
)

// Shiftable is a clock that runs like its base and can also be pushed forward.
// A server under test uses one: its timestamps look real to clients, and the
// test need not wait for a lock to expire.
type Shiftable struct {
	base Clock

	advancing sync.Mutex // one Advance at a time

	mu      sync.Mutex
	shift   time.Duration
	timers  minheap.Heap[*shiftTimer]
	serial  uint64
	alarm   Timer         // on base, for the earliest timer
	changed chan struct{} // if not nil, closed when a timer is set
}

// NewShiftable returns a clock that agrees with base until it is advanced.
func NewShiftable(base Clock) *Shiftable { return &Shiftable{base: base} }

// Now returns the base's time plus all advances.
func (s *Shiftable) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now()
}

func (s *Shiftable) now() time.Time { return s.base.Now().Add(s.shift) }

// Offset returns how far the clock is ahead of the system's.
func (s *Shiftable) Offset() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Offset(s.base) + s.shift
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
	if s.timers.Len() > 0 {
		s.alarm = s.base.At(s.timers.Min().at.Add(-s.shift), func() { s.runTimers(0) })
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
