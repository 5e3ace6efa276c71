package amqp

import (
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// A watchdog keeps all of a connection's deadlines with one timer. Reads and
// writes only note the time, and the timer looks at the notes when one could be
// due, so a busy connection never resets a timer.
type watchdog struct {
	timer clockx.Timer // nil unless the connection is being served
	due   time.Time

	heartbeat time.Duration // the longest we may be silent; 0 for no limit
	started   time.Time
	lastSent  time.Time

	// Each is zero while that is not happening. In particular a reader that is
	// held back is not reading, so the peer is not blamed for the silence.
	readingSince, writingSince, lingeringSince time.Time
}

func (c *Conn) startWatching() {
	c.locked(func() {
		w := &c.watch
		w.started = c.clock.Now()
		w.lastSent = w.started
		c.arm(c.checkDeadlines(w.started))
	})
}

func (c *Conn) stopWatching() {
	c.locked(func() {
		c.watch.timer.Stop()
		c.watch.timer = nil
	})
}

// startLinger gives the connection a last moment before its socket is closed.
func (c *Conn) startLinger() {
	if c.watch.lingeringSince.IsZero() {
		c.watch.lingeringSince = c.clock.Now()
		c.wakeAt(c.watch.lingeringSince.Add(linger))
	}
}

// wakeAt makes sure that the timer fires by t.
func (c *Conn) wakeAt(t time.Time) {
	if c.watch.timer != nil && t.Before(c.watch.due) {
		c.arm(t)
	}
}

func (c *Conn) arm(t time.Time) {
	if c.watch.timer != nil {
		c.watch.timer.Stop()
	}
	c.watch.due, c.watch.timer = t, c.clock.At(t, c.wake)
}

func (c *Conn) wake() {
	var hangUp bool
	c.locked(func() {
		w, now := &c.watch, c.clock.Now()
		if w.timer == nil {
			return
		}
		if hangUp = !w.lingeringSince.IsZero() && now.Sub(w.lingeringSince) >= linger; hangUp {
			c.fail(Errorf(ConnectionForced, "the connection can no longer be written to"))
			return
		}
		c.arm(c.checkDeadlines(now))
	})
	if hangUp {
		_ = c.socket.Close() // which ends any read or write
	}
}

// checkDeadlines acts on what is due, and returns when to look again.
func (c *Conn) checkDeadlines(now time.Time) (next time.Time) {
	w, config := &c.watch, &c.config
	next = now.Add(config.IdleTimeout)
	// passed reports whether limit has gone by since a moment, or else makes sure
	// of another look by when it could have. A zero moment is still to come.
	passed := func(since time.Time, limit time.Duration) bool {
		if since.IsZero() {
			since = now
		}
		due := since.Add(limit)
		if due.After(now) && due.Before(next) {
			next = due
		}
		return !due.After(now)
	}
	switch {
	case c.limits == &config.Untrusted && passed(w.started, config.TrustTimeout):
		c.fail(Errorf(UnauthorizedAccess, "the connection did not authenticate within %v", config.TrustTimeout))
	case passed(w.readingSince, config.IdleTimeout):
		c.fail(Errorf(ConnectionForced, "nothing arrived for %v, not even a heartbeat", config.IdleTimeout))
	case passed(w.writingSince, config.WriteTimeout):
		c.fail(Errorf(ConnectionForced, "the client has not read its frames for %v", config.WriteTimeout))
	case w.heartbeat > 0 && passed(w.lastSent, w.heartbeat):
		c.send(0, nil)
		w.lastSent = now
		passed(now, w.heartbeat)
	}
	if !w.lingeringSince.IsZero() {
		return w.lingeringSince.Add(linger)
	}
	return next
}
