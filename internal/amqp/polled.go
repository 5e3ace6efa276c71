package amqp

import (
	"errors"
	"net"
	"syscall"

	"github.com/peeklock/peeklock/internal/workers"
)

// Polled is a socket whose Read never waits, and returns syscall.EAGAIN instead. Its
// connection's reader and writer are jobs on workers that it shares with others.
type Polled interface {
	net.Conn
	Workers() *workers.Pool

	// OnInput schedules job, once, as soon as a Read may find more or fail.
	OnInput(job workers.Job)
}

// errNoInput takes the reader out of its job, between two frames or within one.
var errNoInput = errors.New("amqp: no input yet")

// readerJob goes on with a polled connection's frames.
type readerJob Conn

func (j *readerJob) Run() { (*Conn)(j).read() }

// readSocket runs on the reader.
func (c *Conn) readSocket(p []byte) (int, error) {
	for {
		n, err := c.socket.Read(p)
		switch {
		case c.polled == nil || !errors.Is(err, syscall.EAGAIN):
			return n, err
		case n > 0:
			return n, nil
		case c.in.mayLeave:
			return 0, errNoInput
		}
		arrived := make(chan struct{})
		c.polled.OnInput(workers.Func(func() { close(arrived) }))
		<-arrived
	}
}
