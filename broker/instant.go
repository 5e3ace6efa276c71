package broker

import (
	"math"
	"time"
)

// instant is a time in microseconds since 1970. A backlog holds three for each
// message, and a time.Time is three times the size and has a pointer in it.
type instant int64

const never instant = math.MaxInt64

func instantOf(t time.Time) instant { return instant(t.UnixMicro()) }

// add rounds up, so that no positive duration is over at once.
func (t instant) add(d time.Duration) instant {
	micros := instant(d / time.Microsecond)
	if d%time.Microsecond > 0 {
		micros++
	}
	return t + micros
}

// time gives the zero time for never.
func (t instant) time() time.Time {
	if t == never {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}
