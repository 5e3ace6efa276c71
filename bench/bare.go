package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"math"
	"net"
	"slices"
	"sync"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// bareBroker is the least that can serve the AMQP client: one list of messages, with
// no locks, no rules, no keys and no recovery. A connection has one goroutine, which
// does all that a frame leads to. What it costs is the client's and the system's.
type bareBroker struct {
	log *ring // nil if it stores nothing

	mu       sync.Mutex
	messages [][]byte
	hungry   []*bareConn // receivers with credit, next to be served first
}

// bareConn has one session with one link.
type bareConn struct {
	net.Conn
	out         []byte
	sent, limit uint32
}

const bareWindow = math.MaxInt32

func serveBare(ctx context.Context, args []string) (err error) {
	flags := flag.NewFlagSet("bare", flag.ExitOnError)
	listen, syncs := flags.String("listen", "", ""), flags.Bool("sync", false, "")
	_ = flags.Parse(args) // it exits on an error

	b := &bareBroker{}
	if *syncs {
		if b.log, err = newRing("bare"); err != nil {
			return err
		}
		defer b.log.Close()
	}
	port, err := new(net.ListenConfig).Listen(ctx, "tcp", *listen)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { port.Close() })
	for {
		conn, err := port.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_ = b.serve(&bareConn{Conn: conn}) // the client reports a connection that ends early
		}()
	}
}

func (b *bareBroker) serve(c *bareConn) error {
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.hungry = slices.DeleteFunc(b.hungry, func(other *bareConn) bool { return other == c })
	}()
	in := bufio.NewReaderSize(c, 8<<10)
	for {
		head, err := in.Peek(len(amqp.HeaderAMQP))
		if err != nil {
			return err
		}
		unit := head
		if !bytes.HasPrefix(head, []byte("AMQP")) {
			unit, err = in.Peek(int(binary.BigEndian.Uint32(head)))
		}
		if err == nil {
			err = b.take(c, unit)
		}
		if err != nil {
			return err
		}
		_, _ = in.Discard(len(unit)) // it is buffered
	}
}

// take answers a protocol header or a frame, and delivers what that has made ready.
func (b *bareBroker) take(c *bareConn, unit []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch string(unit) {
	case amqp.HeaderSASL:
		c.out = append(c.out, unit...)
		return c.send(amqp.Frame{Body: &amqp.SASLMechanisms{Mechanisms: []codec.Symbol{"PLAIN"}}})
	case amqp.HeaderAMQP:
		c.out = append(c.out, unit...)
		return c.send(amqp.Frame{Body: &amqp.Open{ContainerID: "bare", MaxFrameSize: 8 << 10}})
	}
	f, err := amqp.DecodeFrame(unit)
	if err == nil {
		err = b.answer(c, f)
	}
	for err == nil && len(b.messages) > 0 && len(b.hungry) > 0 {
		to, message := b.hungry[0], b.messages[0]
		b.hungry, b.messages = b.hungry[1:], b.messages[1:]
		transfer := &amqp.Transfer{DeliveryID: amqp.Some(to.sent), DeliveryTag: binary.BigEndian.AppendUint32(nil, to.sent)}
		if to.sent++; to.sent < to.limit {
			b.hungry = append(b.hungry, to)
		}
		err = to.send(amqp.Frame{Body: transfer, Payload: message})
	}
	return err
}

func (b *bareBroker) answer(c *bareConn, f amqp.Frame) error {
	switch p := f.Body.(type) {
	case *amqp.SASLInit:
		return c.send(amqp.Frame{Body: &amqp.SASLOutcome{Code: amqp.SASLOK}})
	case *amqp.Begin:
		return c.send(amqp.Frame{Body: &amqp.Begin{RemoteChannel: amqp.Some(f.Channel), IncomingWindow: bareWindow, OutgoingWindow: bareWindow}})
	case *amqp.Attach:
		if p.Role = !p.Role; p.Role == amqp.Sender {
			p.InitialDeliveryCount = amqp.Some[uint32](0)
			return c.send(f)
		}
		zero := amqp.Some[uint32](0)
		credit := &amqp.Flow{NextIncomingID: zero, IncomingWindow: bareWindow, Handle: zero, DeliveryCount: zero, LinkCredit: amqp.Some[uint32](bareWindow)}
		return errors.Join(c.send(f), c.send(amqp.Frame{Body: credit}))
	case *amqp.Flow:
		if limit := p.DeliveryCount.Value + p.LinkCredit.Value; p.Handle.Set && limit > c.limit {
			if c.sent == c.limit {
				b.hungry = append(b.hungry, c)
			}
			c.limit = limit
		}
	case *amqp.Transfer:
		if b.log != nil {
			if err := b.log.store(); err != nil {
				return err
			}
		}
		b.messages = append(b.messages, bytes.Clone(f.Payload))
		return c.send(amqp.Frame{Body: &amqp.Disposition{Role: amqp.Receiver, First: p.DeliveryID.Value, Settled: true, State: amqp.State{Kind: amqp.Accepted}}})
	case *amqp.Close:
		return errors.Join(c.send(amqp.Frame{Body: &amqp.Close{}}), io.EOF)
	}
	return nil
}

func (c *bareConn) send(f amqp.Frame) (err error) {
	if c.out, err = amqp.AppendFrame(c.out, f); err == nil {
		_, err = c.Write(c.out)
	}
	c.out = c.out[:0]
	return err
}
