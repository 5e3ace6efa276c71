package actors

import (
	"testing"
	"time"
)

func TestLeadAfter(t *testing.T) {
	const h = time.Hour
	for name, tc := range map[string]struct{ lead, wall, monotonic, want time.Duration }{
		"time passes":                  {h, 5 * h, 5 * h, h},
		"the two clocks jitter":        {0, h - time.Millisecond, h, 0},
		"set back":                     {h, -2 * h, h, 4 * h},
		"set right again":              {4 * h, 4 * h, h, h},
		"set forward, or a long sleep": {h, 9 * h, 0, 0},
	} {
		if got := leadAfter(tc.lead, tc.wall, tc.monotonic); got != tc.want {
			t.Errorf("%s: lead %v, want %v", name, got, tc.want)
		}
	}
}
