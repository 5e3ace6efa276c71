package actors

import (
	"context"
	"slices"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
)

// Sender is the sending side of a [Queue] or a [Topic].
type Sender struct{ port port }

// Send adds a message, and returns once it is stored.
func (s *Sender) Send(ctx context.Context, message broker.Message) (broker.Receipt, error) {
	receipts, err := s.SendBatch(ctx, []broker.Message{message})
	if err != nil {
		return broker.Receipt{}, err
	}
	return receipts[0], nil
}

// SendBatch adds messages, all or none, as [broker.Queue.Send] does.
func (s *Sender) SendBatch(ctx context.Context, messages []broker.Message) ([]broker.Receipt, error) {
	envelopes, err := broker.Envelopes(messages)
	if err != nil {
		return nil, s.port.fault("send", err)
	}
	reply, err := s.port.call(ctx, "send", writes, &command.Send{Envelopes: envelopes})
	if err != nil {
		return nil, err
	}
	return reply.Receipts, nil
}

// Schedule sends a message that joins the queue at the given time. Until then
// the receipt's sequence number can cancel it.
func (s *Sender) Schedule(ctx context.Context, message broker.Message, at time.Time) (broker.Receipt, error) {
	message.ScheduledEnqueueTime = at
	return s.Send(ctx, message)
}

// CancelScheduled deletes scheduled messages, all or none.
func (s *Sender) CancelScheduled(ctx context.Context, numbers ...broker.SequenceNumber) error {
	_, err := s.port.call(ctx, "cancel", writes, &command.CancelScheduled{Numbers: slices.Clone(numbers)})
	return err
}
