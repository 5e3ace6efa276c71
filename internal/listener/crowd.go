package listener

import (
	"errors"
	"net"
	"sync"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/workers"
)

// crowdSize is how many connections must be open for a new one to join the crowd. A few
// are served soonest by goroutines of their own. Among hundreds, every message arrives
// alone, and waking a thread and two goroutines for it costs more than the broker's work.
const crowdSize = 32

// crowd starts its poller for its first member.
type crowd struct {
	mu     sync.Mutex
	poller *poller
}

// joinCrowd returns nil if c stays by itself, as it does on systems other than Linux, or when files run out.
func (g *Group) joinCrowd(c *net.TCPConn) amqp.Polled {
	if g.open.Load() <= crowdSize {
		return nil
	}
	g.crowd.mu.Lock()
	defer g.crowd.mu.Unlock()
	var m amqp.Polled
	var err error
	if g.crowd.poller == nil {
		g.crowd.poller, err = newPoller(func() bool { return g.ctx.Err() == nil && g.Gathering() })
	}
	if err == nil {
		m, err = g.crowd.poller.adopt(c)
	}
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		g.Logger.Debug("a connection is served by itself, which costs more CPU", "cause", err)
	}
	return m
}

func (c *crowd) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.poller != nil {
		c.poller.close()
		c.poller = nil
	}
}

// inCrowd is a connection of the crowd from above, with whatever lies over its socket. It is an amqp.Polled too.
type inCrowd struct {
	net.Conn
	lowest amqp.Polled
}

func (c inCrowd) Workers() *workers.Pool { return c.lowest.Workers() }

func (c inCrowd) OnInput(job workers.Job) { c.lowest.OnInput(job) }

func (c inCrowd) CloseWrite() error { return closeWrite(c.Conn) }
