package consumers

import (
	"context"
	"sync"
)

// slots is a semaphore whose size can change. One goroutine takes, and any may free.
type slots struct {
	changed chan struct{} // wakes the taker

	mu         sync.Mutex
	size, used int
}

func newSlots(size int) *slots { return &slots{size: size, changed: make(chan struct{}, 1)} }

// spare is negative while more are in use than a smaller size allows.
func (s *slots) spare() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size - s.used
}

// await reports whether a slot came free before ctx ended. It takes none.
func (s *slots) await(ctx context.Context) bool {
	for ctx.Err() == nil && s.spare() <= 0 {
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// takeUpTo returns how many it took, without waiting.
func (s *slots) takeUpTo(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n = max(min(n, s.size-s.used), 0)
	s.used += n
	return n
}

func (s *slots) take(ctx context.Context) bool {
	for s.await(ctx) {
		if s.takeUpTo(1) == 1 {
			return true
		}
	}
	return false
}

func (s *slots) free() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used--
	nudge(s.changed)
}

// growBy shrinks if n is negative. Slots in use stay so until they are freed.
func (s *slots) growBy(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size += n
	nudge(s.changed)
}

// nudge leaves a signal in a channel with room for one.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
