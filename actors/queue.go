package actors

import (
	"context"
	"slices"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
)

// Queue is a handle to a queue or a dead-letter queue. It holds no state, and
// any number of goroutines may share it. It receives and settles with the
// methods of [Receiver].
//
// On a queue with sessions, a receive through this handle borrows the session
// of the message that it gets, so the next message of that session comes only
// once this one is settled. To keep a session longer, accept it.
type Queue struct{ Receiver }

func newQueue(e *entity, deadLetters bool) *Queue {
	return &Queue{Receiver{port: port{e, deadLetters}}}
}

// Name returns the queue's name, with "/$DeadLetterQueue" for a dead-letter queue.
func (q *Queue) Name() string { return q.port.path() }

// Config returns the queue's settings with the defaults filled in. A
// dead-letter queue has those of its queue, but for RequiresSession.
func (q *Queue) Config() broker.QueueConfig {
	config := q.port.config
	config.RequiresSession = config.RequiresSession && !q.port.deadLetters
	return config
}

// Clock returns [Namespace.Clock].
func (q *Queue) Clock() clockx.Clock { return q.port.ns.clock }

// DeadLetters returns a handle to the dead-letter queue.
func (q *Queue) DeadLetters() *Queue { return newQueue(q.port.entity, true) }

// Send adds a message, and returns once it is stored.
func (q *Queue) Send(ctx context.Context, message broker.Message) (broker.Receipt, error) {
	receipts, err := q.SendBatch(ctx, []broker.Message{message})
	if err != nil {
		return broker.Receipt{}, err
	}
	return receipts[0], nil
}

// SendBatch adds messages, all or none, as [broker.Queue.Send] does.
func (q *Queue) SendBatch(ctx context.Context, messages []broker.Message) ([]broker.Receipt, error) {
	envelopes, err := broker.Envelopes(messages)
	if err != nil {
		return nil, q.port.fault("send", err)
	}
	reply, err := q.port.call(ctx, "send", writes, &command.Send{Envelopes: envelopes})
	if err != nil {
		return nil, err
	}
	return reply.Receipts, nil
}

// Schedule sends a message that joins the queue at the given time. Until then
// the receipt's sequence number can cancel it.
func (q *Queue) Schedule(ctx context.Context, message broker.Message, at time.Time) (broker.Receipt, error) {
	message.ScheduledEnqueueTime = at
	return q.Send(ctx, message)
}

// CancelScheduled deletes scheduled messages, all or none.
func (q *Queue) CancelScheduled(ctx context.Context, numbers ...broker.SequenceNumber) error {
	_, err := q.port.call(ctx, "cancel", writes, &command.CancelScheduled{Numbers: slices.Clone(numbers)})
	return err
}

// RenewLock makes a message's lock last until d from now, and returns that
// time. Zero means the queue's LockDuration; at most five minutes. It does not
// change the message, so it may run beside the code that handles it.
func (q *Queue) RenewLock(ctx context.Context, message *broker.ReceivedMessage, d time.Duration) (time.Time, error) {
	reply, err := q.port.call(ctx, "renew lock", writes, &command.RenewLock{Tokens: []broker.LockToken{tokenOf(message)}, Duration: d})
	if err != nil {
		return time.Time{}, err
	}
	return reply.LockedUntil[0], nil
}

// Stats counts the messages of the queue and of its dead-letter queue.
func (q *Queue) Stats(ctx context.Context) (broker.Stats, error) {
	reply, err := q.port.call(ctx, "stats", reads, &command.Stats{})
	if err != nil {
		return broker.Stats{}, err
	}
	return *reply.Stats, nil
}

// PortOf returns the way to a queue for Peeklock's own protocol fronts. It
// deals in internal types, and is outside the compatibility promise.
func PortOf(q *Queue) command.Port { return q.port }
