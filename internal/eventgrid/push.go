package eventgrid

import (
	"context"
	"errors"
	"slices"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	webhookCalls = 32  // at once, for one subscription without batching
	relayBatch   = 256 // events that go to an entity in one commit
)

// parcel is a locked event on its way.
type parcel struct {
	message *broker.ReceivedMessage
	event   event.Event
	trail   trail
	result  wire.GridAttempt // of the attempt just made; zero if there was none
}

// takes is how many events one handler deals with. Several such handlers would
// split what could have gone together, so there is then only one.
func (s *Subscription) takes() int {
	if s.Destination.Type != toWebhook {
		return relayBatch
	}
	events, _ := s.Destination.batchLimits()
	return events
}

func (s *Subscription) concurrency() int {
	if s.takes() > 1 {
		return 1
	}
	return webhookCalls
}

// push is the pool's handler. It adds what else is ready to the event that it is given, and never waits for more.
func (s *Subscription) push(ctx context.Context, first *broker.ReceivedMessage) error {
	messages := []*broker.ReceivedMessage{first}
	if room := s.takes() - 1; room > 0 {
		more, _ := s.lane.ReceiveBatch(ctx, actors.ReceiveOptions{Max: room, NoWait: true}) // the pool meets any fault too
		messages = append(messages, more...)
	}
	err := s.tryAll(ctx, messages)
	if err != nil {
		// These locks never expire. Those that were settled are just refused.
		_ = s.lane.Settle(context.WithoutCancel(ctx), broker.Settlement{Outcome: broker.Release}, messages[1:]...)
	}
	return err
}

func (s *Subscription) tryAll(ctx context.Context, messages []*broker.ReceivedMessage) error {
	var due, others []*parcel
	now := s.topic.service.now()
	for _, m := range messages {
		p := &parcel{message: m, trail: trailOf(m)}
		var err error
		if at, reason := s.retry.next(p.trail, now); reason != "" || at.After(now) {
			others = append(others, p)
		} else if p.event, err = event.Read(m.Body); err != nil {
			p.result, others = failure(badRequest, "the stored event cannot be read: "+err.Error()), append(others, p)
		} else {
			due = append(due, p)
		}
	}
	if err := s.settle(ctx, others, nil); err != nil || len(due) == 0 {
		return err
	}
	if s.Destination.Type != toWebhook {
		return s.settle(ctx, due, s.relay(due))
	}
	return s.callInTurn(ctx, due)
}

// callInTurn settles each call before the next, which may thus come much later.
func (s *Subscription) callInTurn(ctx context.Context, due []*parcel) error {
	w := s.topic.webhook(s.Name(), s.terms)
	if _, err := w.token(); err != nil { // our own trouble must not use up an event's attempts
		return err
	}
	calls := w.pack(due)
	for i, call := range calls {
		now := s.topic.service.now()
		alive := slices.DeleteFunc(slices.Clone(call), func(p *parcel) bool {
			_, reason := s.retry.next(p.trail, now)
			return reason != ""
		})
		if len(alive) > 0 {
			// A call that a shutdown or a change cuts short is no attempt.
			if result := w.deliver(ctx, alive); ctx.Err() == nil || result.Status != 0 {
				for _, p := range alive {
					p.result = result
				}
			}
		}
		if ctx.Err() != nil {
			return s.settle(ctx, slices.Concat(calls[i:]...), nil)
		} else if err := s.settle(ctx, call, nil); err != nil {
			return err
		}
	}
	return nil
}

// settle completes, delays or dead-letters each parcel, in one commit with whatever also plans.
func (s *Subscription) settle(ctx context.Context, parcels []*parcel, also func(*depot.Tx)) error {
	if len(parcels) == 0 {
		return nil
	}
	now := s.topic.service.now()
	settlements := make([]broker.Settlement, len(parcels))
	for i, p := range parcels {
		if p.result.Outcome == delivered || p.result.Outcome == forwarded {
			settlements[i].Outcome = broker.Complete
			continue
		}
		if p.result.Outcome != "" {
			p.result.At = now
			p.trail.Attempts = append(p.trail.Attempts, p.result)
		}
		if due, reason := s.retry.next(p.trail, now); reason != "" {
			settlements[i] = broker.Settlement{Outcome: broker.DeadLetter, Reason: reason}
		} else {
			settlements[i] = broker.Settlement{Outcome: broker.Abandon, Delay: max(due.Sub(now), 0)}
		}
		settlements[i].Properties = p.trail.properties()
	}
	err := s.topic.depot.Update(context.WithoutCancel(ctx), func(tx *depot.Tx) error {
		for i, p := range parcels {
			tx.Settle(s.lane.Queue, settlements[i], p.message)
		}
		if also != nil {
			also(tx)
		}
		return nil
	})
	if err == nil || errors.Is(err, broker.ErrOutcomeUnknown) {
		for _, p := range parcels {
			s.tally.add(p.result.Outcome, 1)
		}
	}
	return err
}
