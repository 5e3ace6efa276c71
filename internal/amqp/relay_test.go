package amqp_test

import (
	"bytes"
	"encoding/binary"
	"net"
	"sync"
	"testing"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// relay is the smallest useful server: one queue, "q", for all its connections.
type relay struct {
	mu        sync.Mutex
	ready     [][]byte
	receivers map[*amqp.Link]*receiver
	outcomes  chan amqp.State // gets the outcomes other than accepted
}

type receiver struct{ count, limit uint64 }

func newRelay() *relay {
	return &relay{receivers: map[*amqp.Link]*receiver{}, outcomes: make(chan amqp.State, 8)}
}

func (*relay) Authenticate(mechanism codec.Symbol, response []byte) bool {
	return mechanism != "PLAIN" || string(response) == "\x00user\x00key"
}

func (*relay) Attach(l *amqp.Link) {
	if l.Address() != "q" {
		l.Refuse(amqp.Errorf(amqp.NotFound, "no such node"))
	} else if l.Accept(amqp.Reply{MaxMessageSize: 1 << 20}) == nil && !l.Sending() {
		l.Grant(100)
	}
}

func (r *relay) Message(l *amqp.Link, m amqp.Message) {
	state := accepted
	if _, err := codec.SplitMessage(m.Payload); err != nil {
		state = amqp.State{Kind: amqp.Rejected, Error: amqp.Errorf(amqp.DecodeError, "%v", err)}
	} else {
		r.mu.Lock()
		r.ready = append(r.ready, bytes.Clone(m.Payload))
		r.mu.Unlock()
	}
	if !m.Settled {
		l.Settle(m.ID, state)
	}
	l.Grant(1)
}

func (r *relay) Credit(l *amqp.Link, c amqp.Credit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.receivers[l] == nil {
		r.receivers[l] = new(receiver)
	}
	to := r.receivers[l]
	if to.limit = c.Limit; c.Drain {
		r.handOut()
		l.FinishDrain(c.Limit)
		to.count = max(to.count, c.Limit)
	}
}

func (r *relay) handOut() {
	for l, to := range r.receivers {
		for len(r.ready) > 0 && to.count < to.limit {
			d := amqp.Delivery{Settled: l.Request.SenderSettleMode == amqp.SendSettled}
			binary.BigEndian.PutUint64(d.Tag[:], to.count)
			if l.Send(d, r.ready[0]) != nil {
				break
			}
			r.ready = r.ready[1:]
			to.count++
		}
	}
}

func (r *relay) Settlement(l *amqp.Link, s amqp.Settlement) {
	if s.State.Kind != amqp.Accepted {
		select {
		case r.outcomes <- s.State:
		default:
		}
	}
	if !s.Settled {
		l.Settle(s.ID, amqp.State{Kind: s.State.Kind})
	}
}

func (r *relay) Detached(l *amqp.Link, _ amqp.Ending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.receivers, l)
}

func (r *relay) Flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handOut()
}

func (*relay) Written(*amqp.Link, int) {}

// listen serves the relay on loopback until the test ends.
func (r *relay) listen(t *testing.T) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			c := amqp.NewConn(socket, amqp.Config{Mechanisms: []codec.Symbol{"PLAIN", "ANONYMOUS"}})
			c.Trust()
			running.Go(func() { _ = c.Serve(r) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}

func (*relay) PartLost([]byte) {}
