package actors

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/payload"
)

// Receiver is the receiving side of a [Queue] or a [Session].
type Receiver struct {
	port    port
	session *broker.SessionLock // nil for a queue
}

// ReceiveOptions says how to receive. The zero value waits for one message and locks it.
type ReceiveOptions struct {
	// Max is the most messages to take. Zero means one. A receive returns as soon
	// as it has any, and stops taking more at 4 MiB.
	Max int

	Mode broker.ReceiveMode

	// NoWait returns [broker.ErrNoMessage] if nothing is ready.
	NoWait bool
}

// Receive waits for a message and locks it. Waiting receivers are served in the
// order in which they came.
//
// Ending ctx loses nothing: Receive returns either the context's error, with
// the message still in the queue and no delivery counted, or the message.
func (r *Receiver) Receive(ctx context.Context) (*broker.ReceivedMessage, error) {
	return first(r.ReceiveBatch(ctx, ReceiveOptions{}))
}

// TryReceive is [Receiver.Receive], but returns [broker.ErrNoMessage] if nothing is ready.
func (r *Receiver) TryReceive(ctx context.Context) (*broker.ReceivedMessage, error) {
	return first(r.ReceiveBatch(ctx, ReceiveOptions{NoWait: true}))
}

// ReceiveBatch is [Receiver.Receive] with options. It returns at least one
// message, or an error. A receive-and-delete that has taken messages waits for
// their deletion to be stored even if ctx ends, since they would be lost otherwise.
func (r *Receiver) ReceiveBatch(ctx context.Context, options ReceiveOptions) ([]*broker.ReceivedMessage, error) {
	if options.Max < 0 {
		return nil, r.port.fault("receive", &broker.FieldError{Field: "Max", Problem: fmt.Sprintf("%d is negative: use zero for one message", options.Max)})
	}
	return r.fetch(ctx, "receive", takes, &command.Receive{Receiver: r.who(options.Mode), Max: max(options.Max, 1), Wait: !options.NoWait})
}

// ReceiveDeferred takes deferred messages by their sequence numbers, all or none.
func (r *Receiver) ReceiveDeferred(ctx context.Context, mode broker.ReceiveMode, numbers ...broker.SequenceNumber) ([]*broker.ReceivedMessage, error) {
	return r.fetch(ctx, "receive deferred", takes, &command.ReceiveDeferred{Receiver: r.who(mode), Numbers: slices.Clone(numbers)})
}

// Peek shows up to limit messages, in any state, whose sequence numbers are
// from or higher. It locks nothing and waits for nothing. It may show fewer
// than there are (250 and 4 MiB at most), but none only if there are none.
func (r *Receiver) Peek(ctx context.Context, from broker.SequenceNumber, limit int) ([]*broker.ReceivedMessage, error) {
	cmd := &command.Peek{From: from, Limit: limit}
	if r.session != nil {
		cmd.Session = &r.session.ID
	}
	return r.fetch(ctx, "peek", reads, cmd)
}

// DeleteMessages deletes up to limit (500 at most, or for zero) of the messages
// that could be received right now, oldest first, and returns how many. It spares
// those enqueued at or after the given time, unless that is zero.
func (r *Receiver) DeleteMessages(ctx context.Context, limit int, enqueuedBefore time.Time) (int, error) {
	query := broker.DeleteQuery{Max: limit, EnqueuedBefore: enqueuedBefore, Session: r.who(broker.PeekLock).Session}
	reply, err := r.port.call(ctx, "delete messages", writes, &command.DeleteMessages{Query: query})
	if err != nil {
		return 0, err
	}
	return reply.Count, nil
}

func (r *Receiver) who(mode broker.ReceiveMode) broker.Receiver {
	if r.session == nil {
		return broker.Receiver{Mode: mode}
	}
	return broker.Receiver{Mode: mode, Session: r.session.Token}
}

// fetch decodes on the caller's goroutine, which spares the actor that work.
func (r *Receiver) fetch(ctx context.Context, op string, kind callKind, cmd command.Command) ([]*broker.ReceivedMessage, error) {
	reply, err := r.port.call(ctx, op, kind, cmd)
	if err != nil {
		return nil, err
	}
	// A damaged message must not take its neighbours with it. Its own lock will
	// expire, so in time it is dead-lettered.
	messages := make([]*broker.ReceivedMessage, 0, len(reply.Deliveries))
	for i := range reply.Deliveries {
		var m *broker.ReceivedMessage
		if m, err = reply.Deliveries[i].Decode(); err != nil {
			r.port.ns.log.Error("a stored message cannot be decoded", "entity", r.port.path(), "cause", err)
		} else {
			messages = append(messages, m)
		}
	}
	if len(messages) == 0 && err != nil {
		return nil, r.port.fault(op, err)
	}
	return messages, nil
}

func first(messages []*broker.ReceivedMessage, err error) (*broker.ReceivedMessage, error) {
	if err != nil {
		return nil, err
	}
	return messages[0], nil
}

// Complete removes a locked message, and returns once that is stored.
func (r *Receiver) Complete(ctx context.Context, message *broker.ReceivedMessage) error {
	return r.Settle(ctx, broker.Settlement{Outcome: broker.Complete}, message)
}

// Abandon gives a locked message back, or dead-letters it on its last delivery.
// For a delay, use [Receiver.Settle].
func (r *Receiver) Abandon(ctx context.Context, message *broker.ReceivedMessage) error {
	return r.Settle(ctx, broker.Settlement{Outcome: broker.Abandon}, message)
}

// Defer sets a locked message aside for [Receiver.ReceiveDeferred].
func (r *Receiver) Defer(ctx context.Context, message *broker.ReceivedMessage) error {
	return r.Settle(ctx, broker.Settlement{Outcome: broker.Defer}, message)
}

// DeadLetter moves a locked message to the dead-letter queue.
func (r *Receiver) DeadLetter(ctx context.Context, message *broker.ReceivedMessage, reason, description string) error {
	return r.Settle(ctx, broker.Settlement{Outcome: broker.DeadLetter, Reason: reason, Description: description}, message)
}

// Settle ends the delivery of each message in the same way, in one commit, and
// with no other call in between. Each succeeds or fails alone; for several
// messages the error is a [*SettleError].
func (r *Receiver) Settle(ctx context.Context, settlement broker.Settlement, messages ...*broker.ReceivedMessage) error {
	op := settlement.Outcome.String()
	settlement.Properties = payload.CloneProperties(settlement.Properties)
	cmd := &command.Settle{Settlements: make([]command.Settlement, len(messages))}
	for i, m := range messages {
		cmd.Settlements[i] = command.Settlement{Token: tokenOf(m), Settlement: settlement}
	}
	reply, err := r.port.call(ctx, op, writes, cmd)
	switch {
	case err != nil || reply.Errs == nil:
		return err
	case len(messages) == 1:
		return r.port.fault(op, reply.Errs[0])
	}
	return r.port.fault(op, &SettleError{Errs: reply.Errs})
}

func tokenOf(message *broker.ReceivedMessage) broker.LockToken {
	if message == nil {
		return broker.LockToken{}
	}
	return message.LockToken
}

// SettleError says which of several messages were not settled. The others were.
type SettleError struct {
	Errs []error // one for each message; nil where it was settled
}

func (e *SettleError) Error() string {
	failed := e.Unwrap()
	return fmt.Sprintf("%d of %d messages were not settled: %v", len(failed), len(e.Errs), failed[:min(len(failed), 1)])
}

// Unwrap returns the errors that are not nil.
func (e *SettleError) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(e.Errs), func(err error) bool { return err == nil })
}
