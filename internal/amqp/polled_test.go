package amqp_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/workers"
)

// polledConn makes an amqp.Polled of any connection. It has no input until it is asked to wait for some.
type polledConn struct {
	net.Conn
	pool           *workers.Pool
	buffer, unread []byte
	err            error
}

// poll lets up to size bytes arrive at a time.
func poll(t *testing.T, c net.Conn, size int) amqp.Polled {
	p := &polledConn{Conn: c, pool: workers.New(2), buffer: make([]byte, size)}
	t.Cleanup(p.pool.Close)
	return p
}

func (c *polledConn) Workers() *workers.Pool { return c.pool }

func (c *polledConn) OnInput(job workers.Job) {
	c.pool.Schedule(workers.Func(func() {
		n, err := c.Conn.Read(c.buffer)
		c.unread, c.err = c.buffer[:n], err
		job.Run()
	}))
}

func (c *polledConn) Read(b []byte) (int, error) {
	n := copy(b, c.unread)
	if c.unread = c.unread[n:]; n > 0 {
		return n, nil
	} else if c.err != nil {
		return 0, c.err
	}
	return 0, syscall.EAGAIN
}

func TestAPolledReaderGoesOnWhereverItsInputBreaksOff(t *testing.T) {
	var bodies [][]byte
	script := appendFrames(t, []byte(amqp.HeaderSASL), nil, &amqp.SASLInit{Mechanism: "ANONYMOUS"})
	script = append(script, start(t, 0)...)
	for i, size := range []int{1, 3000, 5000, 20, 70_000, 9} { // for each kind of buffer, and back
		bodies = append(bodies, bytes.Repeat([]byte{byte('a' + i)}, size))
		script = appendFrames(t, script, bodies[i], &amqp.Transfer{DeliveryID: amqp.Some(uint32(i))})
	}
	script = appendFrames(t, script, nil, &amqp.Close{})
	for _, size := range []int{1, 7, 1000, 4096, 9000, len(script)} {
		var got [][]byte
		r := &recorder{events: make(chan any, 100), hook: func(event any) {
			switch e := event.(type) {
			case *amqp.Link:
				if check(t, e.Accept(amqp.Reply{})); !e.Sending() {
					e.Grant(10)
				}
			case amqp.Message:
				got = append(got, e.Payload)
			}
		}}
		socket := poll(t, scriptedConn{script: bytes.NewReader(script), answer: io.Discard}, size)
		err := amqp.NewConn(socket, amqp.Config{MaxFrameSize: 1 << 17}).Serve(r)
		if err != nil || !bytes.Equal(bytes.Join(got, []byte{0}), bytes.Join(bodies, []byte{0})) {
			t.Errorf("%d bytes at a time: %d of %d messages, or altered ones: %v", size, len(got), len(bodies), err)
		}
	}
	cut := poll(t, scriptedConn{script: bytes.NewReader(script[:len(script)/2]), answer: io.Discard}, 1000)
	if err := amqp.NewConn(cut, amqp.Config{MaxFrameSize: 1 << 17}).Serve(newRelay()); !errors.Is(err, io.EOF) {
		t.Errorf("a connection that was lost within a frame ended with %v", err)
	}
}
