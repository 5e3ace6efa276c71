package listener

import (
	"errors"
	"net"
	"sync"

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
func (g *Group) joinCrowd(c *net.TCPConn) member {
	if g.open.Load() <= crowdSize {
		return nil
	}
	g.crowd.mu.Lock()
	defer g.crowd.mu.Unlock()
	var m member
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

// member is the lowest layer of a connection in the crowd.
type member interface {
	net.Conn
	Workers() *workers.Pool
	OnInput(workers.Job)
}

// inCrowd is such a connection from above, with whatever lies between. It is an amqp.Polled.
type inCrowd struct {
	net.Conn
	lowest member
}

func (c inCrowd) Workers() *workers.Pool { return c.lowest.Workers() }

func (c inCrowd) OnInput(job workers.Job) { c.lowest.OnInput(job) }

func (c inCrowd) CloseWrite() error { return closeWrite(c.Conn) }
