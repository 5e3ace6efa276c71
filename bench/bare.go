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
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb"
	"github.com/peeklock/peeklock/internal/tuning"
)

// bareBroker is the least that can serve the AMQP client: one list of messages, with
// no locks, no rules, no keys and no recovery. A connection has one goroutine, which
// does all that a frame leads to. What it costs is mostly the client's and the system's.
// It confirms each send by itself, so it is a floor only where a connection has one at a time.
type bareBroker struct {
	store func(message []byte) error

	mu       sync.Mutex
	messages [][]byte
	hungry   []*bareConn // receivers with credit, next to be served first
	waiting  bool        // a timer will hand out what is short of a run
}

// bareConn has one session with one link.
type bareConn struct {
	net.Conn
	served, limit uint32 // under the broker's lock

	mu   sync.Mutex
	out  []byte
	sent uint32
}

const (
	bareWindow = math.MaxInt32
	bareFrame  = 4 << 10

	// A receiver gets a run of messages in one write, with no regard for fairness.
	bareRun      = 16
	barePatience = 5 * time.Millisecond
)

// Where a bare broker may sync each message. Either takes one sender at a time.
const (
	inRing   = "ring"
	inPebble = "pebble"
)

func serveBare(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("bare", flag.ExitOnError)
	listen, store := flags.String("listen", "", ""), flags.String("store", "", "")
	_ = flags.Parse(args) // it exits on an error

	tuning.Apply() // as Peeklock does, or the floor would pay for what Peeklock is spared
	b := &bareBroker{store: func([]byte) error { return nil }}
	switch *store {
	case inRing:
		r, err := newRing("ring")
		if err != nil {
			return err
		}
		defer r.Close()
		b.store = func([]byte) error { return r.store() }
	case inPebble:
		s, err := pebbledb.Open("pebble", pebbledb.Options{})
		if err != nil {
			return err
		}
		defer s.Close()
		var count uint64
		b.store = func(message []byte) error {
			count++
			return s.Commit([]storage.Op{{Key: binary.BigEndian.AppendUint64(nil, count), Value: message}})
		}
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
	in := bufio.NewReaderSize(c, bareFrame)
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

// take answers a protocol header or a frame.
func (b *bareBroker) take(c *bareConn, unit []byte) error {
	switch string(unit) {
	case amqp.HeaderSASL:
		_, err := c.Write(unit)
		return errors.Join(err, c.send(&amqp.SASLMechanisms{Mechanisms: []codec.Symbol{"PLAIN"}}))
	case amqp.HeaderAMQP:
		_, err := c.Write(unit)
		return errors.Join(err, c.send(&amqp.Open{ContainerID: "bare", MaxFrameSize: bareFrame}))
	}
	f, err := amqp.DecodeFrame(unit)
	zero := amqp.Some[uint32](0)
	switch p := f.Body.(type) {
	case *amqp.SASLInit:
		return c.send(&amqp.SASLOutcome{Code: amqp.SASLOK})
	case *amqp.Begin:
		return c.send(&amqp.Begin{RemoteChannel: amqp.Some(f.Channel), IncomingWindow: bareWindow, OutgoingWindow: bareWindow})
	case *amqp.Attach:
		p.Role, p.InitialDeliveryCount = !p.Role, zero
		if err := c.send(p); err != nil || p.Role == amqp.Sender {
			return err
		}
		return c.send(&amqp.Flow{NextIncomingID: zero, IncomingWindow: bareWindow, Handle: zero, DeliveryCount: zero, LinkCredit: amqp.Some[uint32](bareWindow)})
	case *amqp.Flow:
		return b.deliverAfter(func() {
			if limit := p.DeliveryCount.Value + p.LinkCredit.Value; p.Handle.Set && limit > c.limit {
				if c.served == c.limit {
					b.hungry = append(b.hungry, c)
				}
				c.limit = limit
			}
		})
	case *amqp.Transfer:
		if err := b.store(f.Payload); err != nil {
			return err
		}
		err := c.send(&amqp.Disposition{Role: amqp.Receiver, First: p.DeliveryID.Value, Settled: true, State: amqp.State{Kind: amqp.Accepted}})
		return errors.Join(err, b.deliverAfter(func() { b.messages = append(b.messages, bytes.Clone(f.Payload)) }))
	case *amqp.Close:
		return errors.Join(c.send(&amqp.Close{}), io.EOF)
	}
	return err
}

// deliverAfter makes a change under the lock, and hands out the whole runs that there are after it.
func (b *bareBroker) deliverAfter(change func()) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	err := b.deliver(bareRun)
	if !b.waiting && b.canDeliver(1) {
		b.waiting = true
		clockx.Real().At(now().Add(barePatience), func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.waiting = false
			_ = b.deliver(1) // the client reports a message that never came
		})
	}
	return err
}

func (b *bareBroker) canDeliver(least int) bool { return len(b.messages) >= least && len(b.hungry) > 0 }

// deliver needs the lock, and lets go of it for each write.
func (b *bareBroker) deliver(least int) (err error) {
	for ; err == nil && b.canDeliver(least); b.mu.Lock() {
		to := b.hungry[0]
		run := b.messages[:min(len(b.messages), bareRun, int(to.limit-to.served))]
		b.hungry, b.messages = b.hungry[1:], b.messages[len(run):]
		if to.served += uint32(len(run)); to.served < to.limit {
			b.hungry = append(b.hungry, to)
		}
		b.mu.Unlock()
		err = to.transfer(run)
	}
	return err
}

func (c *bareConn) send(body amqp.Performative) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out, err = amqp.AppendFrame(c.out[:0], amqp.Frame{Body: body}); err == nil {
		_, err = c.Write(c.out)
	}
	return err
}

// transfer sends messages in one write.
func (c *bareConn) transfer(messages [][]byte) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = c.out[:0]
	for _, message := range messages {
		body := &amqp.Transfer{DeliveryID: amqp.Some(c.sent), DeliveryTag: binary.BigEndian.AppendUint32(nil, c.sent)}
		c.sent++
		if c.out, err = amqp.AppendFrame(c.out, amqp.Frame{Body: body, Payload: message}); err != nil {
			return err
		}
	}
	_, err = c.Write(c.out)
	return err
}
