package listener

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// Clients write each frame by itself, and waking up for each costs more than
// handling it does. So while the broker is gathering work, a busy connection is
// read once a beat. All share one beat, and so one wake-up. The kernel is told
// not to report arrivals in between, which would wake the poller all the same.

const (
	beat      = 2 * time.Millisecond
	busyReads = 3        // within one beat
	quietMark = 64 << 10 // bytes that the kernel reports even so
)

func nextBeat() time.Time {
	now := clockx.Real().Now()
	return now.Add(beat - time.Duration(now.UnixNano())%beat)
}

// gatherer is the lowest layer of an AMQP connection that is not in the crowd. Its reader sets no deadlines.
type gatherer struct {
	*net.TCPConn
	wanted func() bool

	onBeat bool
	more   bool // the last read filled its buffer

	since time.Time
	reads int
}

func (c *gatherer) Read(p []byte) (n int, err error) {
	wanted := c.wanted()
	if wanted && !c.onBeat && c.busy() {
		c.onBeat = setLowWater(c.TCPConn, quietMark) == nil
	}
	if c.onBeat {
		if wanted {
			if n, err = c.readOnBeat(p); !errors.Is(err, os.ErrDeadlineExceeded) {
				return n, err
			}
		}
		c.onBeat = false
		if err := errors.Join(c.SetReadDeadline(time.Time{}), setLowWater(c.TCPConn, 1)); err != nil {
			return 0, err
		}
	}
	return c.TCPConn.Read(p)
}

func (c *gatherer) busy() bool {
	if now := clockx.Real().Now(); now.Sub(c.since) > beat {
		c.since, c.reads = now, 0
	}
	c.reads++
	return c.reads >= busyReads
}

// readOnBeat times out when two beats in a row have brought nothing.
func (c *gatherer) readOnBeat(p []byte) (n int, err error) {
	for range 2 {
		next := nextBeat()
		if !c.more {
			_ = clockx.SleepUntil(context.Background(), clockx.Real(), next) // fails only with its context
			next = clockx.Real().Now().Add(beat)
		}
		if err = c.SetReadDeadline(next); err == nil {
			n, err = c.TCPConn.Read(p)
		}
		// After a time-out a beat has passed already.
		if c.more = n == len(p) || err != nil; !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return n, err
}
