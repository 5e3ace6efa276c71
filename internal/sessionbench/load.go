// Package sessionbench measures what order costs: throughput against the number
// of sessions. It serves both BenchmarkSessions and "peeklock bench sessions".
package sessionbench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/realtime"
)

// The grid that is measured unless the user asks for another.
var (
	Sessions  = []int{1, 10, 100, 1_000, 10_000, 100_000}
	Consumers = []int{1, 4, 16, 64}
	Works     = []time.Duration{0, time.Millisecond}
)

// Load is a session queue in memory whose backlog never changes size: a
// consumer receives a message, works, sends its successor to the same session,
// and completes it. Loads that are compared have backlogs of the same size, so
// that only the number of sessions differs.
type Load struct {
	ns       *actors.Namespace
	queue    *actors.Queue
	sessions []session
}

// session has no lock. The queue gives it to one consumer at a time, and under
// the race detector this is one more proof of that.
type session struct {
	id             broker.SessionID
	sent, received uint64
}

// NewLoad spreads a backlog evenly over sessions. Close it afterwards.
func NewLoad(ctx context.Context, sessions, backlog int) (*Load, error) {
	ns, err := actors.Open(ctx, actors.Options{})
	if err != nil {
		return nil, err
	}
	l := &Load{ns: ns, sessions: make([]session, sessions)}
	for i := range l.sessions {
		l.sessions[i].id = broker.SessionID(strconv.Itoa(i))
	}
	l.queue, err = ns.CreateQueue(ctx, "bench", broker.QueueConfig{RequiresSession: true})
	for sent := 0; sent < backlog && err == nil; {
		batch := make([]broker.Message, min(1000, backlog-sent))
		for i := range batch {
			batch[i] = l.nextMessage(sent % sessions)
			sent++
		}
		_, err = l.queue.SendBatch(ctx, batch)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Close stops the load's broker.
func (l *Load) Close() error { return l.ns.Close(context.Background()) }

func (l *Load) nextMessage(index int) broker.Message {
	s := &l.sessions[index]
	body := make([]byte, 64)
	binary.BigEndian.PutUint64(body, uint64(index))
	binary.BigEndian.PutUint64(body[8:], s.sent)
	s.sent++
	return broker.Message{SessionID: s.id, Body: body}
}

// Run has consumers handle one message for each time that more returns true.
// The work is a wait, as for a database, so it needs no core. Run fails if a
// message comes out of order.
func (l *Load) Run(ctx context.Context, consumers int, work time.Duration, more func() bool) error {
	group, ctx := errgroup.WithContext(ctx)
	for range consumers {
		group.Go(func() (err error) {
			for err == nil && more() {
				err = l.handleOne(ctx, work)
			}
			return err
		})
	}
	return group.Wait()
}

func (l *Load) handleOne(ctx context.Context, work time.Duration) error {
	m, err := l.queue.Receive(ctx)
	if err != nil {
		return err
	}
	index, place := int(binary.BigEndian.Uint64(m.Body)), binary.BigEndian.Uint64(m.Body[8:])
	s := &l.sessions[index]
	if place != s.received {
		return fmt.Errorf("session %s delivered message %d in place of %d", s.id, place, s.received)
	}
	s.received++
	if work > 0 {
		if err := realtime.Sleep(ctx, work); err != nil {
			return err
		}
	}
	if _, err := l.queue.Send(ctx, l.nextMessage(index)); err != nil {
		return err
	}
	return l.queue.Complete(ctx, m)
}
