// Package demo tells the broker's rules as stories. They run on real actors and
// a mock clock, and every fact in them is the broker's own answer.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

// Run tells all the stories.
func Run(ctx context.Context, out io.Writer) error {
	for i, story := range stories {
		fmt.Fprintf(out, "%d. %s\n", i+1, story.title)
		if err := story.tell(ctx, out); err != nil {
			return fmt.Errorf("%s: %w", story.title, err)
		}
		fmt.Fprintf(out, "   %s\n\n", story.moral)
	}
	return nil
}

type story struct {
	title  string
	config broker.QueueConfig
	plot   func(*stage)
	moral  string
}

func (story *story) tell(ctx context.Context, out io.Writer) error {
	s := &stage{ctx: ctx, out: out, clock: clockx.NewMock()}
	s.start = s.clock.Now()
	ns, err := actors.Open(ctx, actors.Options{Clock: s.clock})
	if err != nil {
		return err
	}
	if s.queue, s.err = ns.CreateQueue(ctx, "orders", story.config); s.err == nil {
		story.plot(s)
	}
	return errors.Join(s.err, ns.Close(context.WithoutCancel(ctx)))
}

// stage does what a plot asks and says what came of it. After an error that is
// no part of any story, it says no more.
type stage struct {
	ctx   context.Context
	out   io.Writer
	clock *clockx.Mock
	start time.Time
	queue *actors.Queue
	err   error
}

func (s *stage) say(format string, args ...any) { s.sayAt(s.clock.Now(), format, args...) }

func (s *stage) sayAt(t time.Time, format string, args ...any) {
	if s.err == nil {
		fmt.Fprintf(s.out, "   t=%-10v %s\n", t.Sub(s.start), fmt.Sprintf(format, args...))
	}
}

func (s *stage) ok(err error) bool {
	if s.err == nil {
		s.err = err
	}
	return s.err == nil
}

func (s *stage) at(t time.Duration) { s.clock.Advance(s.start.Add(t).Sub(s.clock.Now())) }

func (s *stage) send(body string, m broker.Message) {
	m.Body = []byte(body)
	receipt, err := s.queue.Send(s.ctx, m)
	switch {
	case !s.ok(err):
	case receipt.Duplicate:
		s.say("%q is sent again, and dropped as a duplicate of #%d", body, receipt.SequenceNumber)
	case !m.ScheduledEnqueueTime.IsZero():
		s.say("%q is scheduled for t=%v", body, m.ScheduledEnqueueTime.Sub(s.start))
	case m.SessionID != "":
		s.say("%q is sent to session %s, as #%d", body, m.SessionID, receipt.SequenceNumber)
	default:
		s.say("%q is sent, as #%d", body, receipt.SequenceNumber)
	}
}

func (s *stage) receive(who string, from *actors.Queue) *broker.ReceivedMessage {
	m, err := from.TryReceive(s.ctx)
	switch {
	case errors.Is(err, broker.ErrNoMessage):
		s.say("%s asks, and gets nothing", who)
	case !s.ok(err):
	case m.DeadLetterReason != "":
		s.say("%s finds %q in %s, at delivery %d: %s", who, m.Body, from.Name(), m.DeliveryCount, m.DeadLetterReason)
	default:
		s.say("%s gets %q: delivery %d, locked until t=%v", who, m.Body, m.DeliveryCount, m.LockedUntil.Sub(s.start))
	}
	return m
}

func (s *stage) settle(who string, outcome broker.Outcome, m *broker.ReceivedMessage) {
	switch err := s.queue.Settle(s.ctx, broker.Settlement{Outcome: outcome}, m); {
	case errors.Is(err, broker.ErrMessageLockLost):
		s.say("%s tries to %v it: %v", who, outcome, broker.ErrMessageLockLost)
	case s.ok(err):
		s.say("%s %vs %q", who, outcome, m.Body)
	}
}
