package insight

import "time"

// Bounds are the upper bounds of a [Histogram]'s buckets.
var Bounds = [...]time.Duration{
	250 * time.Microsecond, time.Millisecond, 5 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond,
	500 * time.Millisecond, 2500 * time.Millisecond, 10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, 24 * time.Hour,
}

// Histogram counts durations.
type Histogram struct {
	Counts  [len(Bounds) + 1]uint64 // not cumulative; the last is beyond all bounds
	Seconds float64                 // their sum
}

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	i := 0
	for i < len(Bounds) && d > Bounds[i] {
		i++
	}
	h.Counts[i]++
	h.Seconds += d.Seconds()
}
