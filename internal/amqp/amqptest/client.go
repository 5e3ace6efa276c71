// Package amqptest is an AMQP 1.0 client for tests that need to choose each
// frame, or to see exactly which frames come back.
package amqptest

import (
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// Client is one connection. It reads only when asked to, and fails the test on
// anything unexpected, so use it from the test's goroutine alone.
type Client struct {
	Conn net.Conn

	// Timeout is how long one read or write may take. It starts at 30 seconds.
	Timeout time.Duration

	// Raw is the last frame read, as it came.
	Raw []byte

	t        testing.TB
	sessions map[uint16]*Session
}

// New wraps a connection on which nothing has been said. The test's end closes it.
func New(t testing.TB, conn net.Conn) *Client {
	t.Cleanup(func() { _ = conn.Close() })
	return &Client{Conn: conn, Timeout: 30 * time.Second, t: t, sessions: map[uint16]*Session{}}
}

// Dial is New over TCP.
func Dial(t testing.TB, addr string) *Client {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	return New(t, conn)
}

func (c *Client) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Write sends bytes as they are.
func (c *Client) Write(b []byte) {
	c.t.Helper()
	_ = c.Conn.SetWriteDeadline(clockx.Real().Now().Add(c.Timeout))
	_, err := c.Conn.Write(b)
	c.check(err)
}

// Send sends frames in one write.
func (c *Client) Send(frames ...amqp.Frame) {
	c.t.Helper()
	var b []byte
	for _, f := range frames {
		var err error
		b, err = amqp.AppendFrame(b, f)
		c.check(err)
	}
	c.Write(b)
}

func (c *Client) readFull(b []byte) error {
	_ = c.Conn.SetReadDeadline(clockx.Real().Now().Add(c.Timeout))
	_, err := io.ReadFull(c.Conn, b)
	return err
}

// Read returns the next frame, which may be a heartbeat, or why there is none.
func (c *Client) Read() (amqp.Frame, error) {
	var size [4]byte
	if err := c.readFull(size[:]); err != nil {
		return amqp.Frame{}, err
	}
	c.Raw = make([]byte, max(binary.BigEndian.Uint32(size[:]), 4))
	if err := c.readFull(c.Raw[copy(c.Raw, size[:]):]); err != nil {
		return amqp.Frame{}, err
	}
	f, err := amqp.DecodeFrame(c.Raw)
	if _, ok := f.Body.(*amqp.Transfer); ok && c.sessions[f.Channel] != nil {
		c.sessions[f.Channel].nextIncoming++
	}
	return f, err
}

// Next returns the next frame that is not a heartbeat.
func (c *Client) Next() amqp.Frame {
	c.t.Helper()
	for {
		f, err := c.Read()
		if c.check(err); f.Body != nil {
			return f
		}
	}
}

// Expect returns the body of the next frame, which must be a P.
func Expect[P amqp.Performative](c *Client) P {
	c.t.Helper()
	return bodyOf[P](c, c.Next())
}

func bodyOf[P amqp.Performative](c *Client, f amqp.Frame) P {
	c.t.Helper()
	p, ok := f.Body.(P)
	if !ok {
		c.t.Fatalf("got %T %+v, want %T", f.Body, f.Body, p)
	}
	return p
}

// Header sends a protocol header and returns the server's.
func (c *Client) Header(header string) string {
	c.t.Helper()
	c.Write([]byte(header))
	answer := make([]byte, len(amqp.HeaderAMQP))
	c.check(c.readFull(answer))
	return string(answer)
}

func (c *Client) agree(header string) {
	c.t.Helper()
	if got := c.Header(header); got != header {
		c.t.Fatalf("the server answered the header %q with %q", header, got)
	}
}

// SASL runs the SASL layer and returns the outcome's code.
func (c *Client) SASL(mechanism codec.Symbol, response []byte) uint8 {
	c.t.Helper()
	c.agree(amqp.HeaderSASL)
	Expect[*amqp.SASLMechanisms](c)
	c.Send(amqp.Frame{Body: &amqp.SASLInit{Mechanism: mechanism, Response: response}})
	return Expect[*amqp.SASLOutcome](c).Code
}

// Open exchanges AMQP headers and opens. A zero MaxFrameSize is sent as 64 KiB
// and a zero ChannelMax as 65,535.
func (c *Client) Open(open amqp.Open) *amqp.Open {
	c.t.Helper()
	if open.MaxFrameSize == 0 {
		open.MaxFrameSize = 64 << 10
	}
	if open.ChannelMax == 0 {
		open.ChannelMax = 1<<16 - 1
	}
	c.agree(amqp.HeaderAMQP)
	c.Send(amqp.Frame{Body: &open})
	return Expect[*amqp.Open](c)
}

// ExpectClose passes over frames until a close, and returns its error. That must
// have the given condition; "" stands for no error.
func (c *Client) ExpectClose(condition codec.Symbol) *amqp.Error {
	c.t.Helper()
	for {
		if p, ok := c.Next().Body.(*amqp.Close); ok {
			if (p.Error == nil) != (condition == "") || (p.Error != nil && p.Error.Condition != condition) {
				c.t.Fatalf("closed with %v, want %q", p.Error, condition)
			}
			return p.Error
		}
	}
}
