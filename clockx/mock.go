package clockx

import (
	"context"
	"time"

	"github.com/benbjohnson/clock"
)

// Mock is a clock that moves only when told to.
//
// It shifts a benbjohnson mock that stands still, because moving that one
// sleeps a millisecond for each timer and does not wait for their functions.
// To use that mock itself, see [From].
type Mock struct{ shifted *Shiftable }

// NewMock returns a clock that stands at the start of 1970, UTC.
func NewMock() *Mock { return &Mock{NewShiftable(From(clock.NewMock()))} }

// Now implements [Clock].
func (m *Mock) Now() time.Time { return m.shifted.Now().UTC() }

// At implements [Clock].
func (m *Mock) At(t time.Time, f func()) Timer { return m.shifted.At(t, f) }

// Advance moves the clock forward by d, as [Shiftable.Advance] does.
func (m *Mock) Advance(d time.Duration) { m.shifted.Advance(d) }

// NextTimer waits until some timer is set, and returns the time of the
// earliest. A test uses it to know that another goroutine has gone to sleep.
func (m *Mock) NextTimer(ctx context.Context) (time.Time, error) {
	s := m.shifted
	for {
		s.mu.Lock()
		if s.timers.Len() > 0 {
			at := s.timers.Min().at
			s.mu.Unlock()
			return at.UTC(), nil
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()

		select {
		case <-changed:
		case <-ctx.Done():
			return time.Time{}, ctx.Err()
		}
	}
}
