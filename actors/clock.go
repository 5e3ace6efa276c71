package actors

import (
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// steadyClock is the broker's time, which never goes back and never stands
// still. If the system's clock is set back, during a run or between two, the
// broker's runs on ahead of it by that much. A later step forward first uses up
// that lead, so a clock that was wrong for a while expires nothing when it is fixed.
type steadyClock struct {
	base clockx.Clock

	mu      sync.Mutex
	lead    time.Duration
	reading time.Time // the base's last, with its monotonic part if it has one
	last    time.Time
}

// minStep is the least jump that counts as someone setting the clock. A smaller
// one back is waited out.
const minStep = time.Second

func newSteadyClock(base clockx.Clock, notBefore time.Time) *steadyClock {
	c := &steadyClock{base: base, reading: base.Now()}
	if wall := c.reading.Round(0); notBefore.After(wall) {
		c.lead = notBefore.Sub(wall)
	}
	return c
}

func (c *steadyClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	reading := c.base.Now()
	wall := reading.Round(0)
	c.lead = leadAfter(c.lead, wall.Sub(c.reading.Round(0)), reading.Sub(c.reading))
	c.reading = reading
	if now := wall.Add(c.lead); now.After(c.last) {
		c.last = now
	}
	return c.last
}

// leadAfter returns the lead once the wall clock has moved by one duration while
// the monotonic clock, which nobody can set, has moved by another.
func leadAfter(lead, wall, monotonic time.Duration) time.Duration {
	if step := wall - max(monotonic, 0); step.Abs() >= minStep {
		return max(lead-step, 0)
	}
	return lead
}

func (c *steadyClock) At(t time.Time, f func()) clockx.Timer {
	return c.base.At(t.Add(-c.currentLead()), f)
}

// Offset is for clockx.Offset.
func (c *steadyClock) Offset() time.Duration { return clockx.Offset(c.base) + c.currentLead() }

func (c *steadyClock) currentLead() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lead
}
