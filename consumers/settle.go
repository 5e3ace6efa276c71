package consumers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// A pool keeps no retry state. A retry is an abandon with a delay, so the queue
// counts it, stores it, holds the session back and dead-letters in the end.

const (
	maxReasonBytes      = 1 << 10
	maxDescriptionBytes = 4 << 10

	// A settlement outlives the run's contexts, so it has bounds of its own.
	settleTries   = 4
	settleTimeout = 30 * time.Second
)

// settle ends a delivery as the handler's result calls for, and reports whether
// the message has left the queue. It tries even if the lease was lost: only the
// queue knows for sure.
func (r *run) settle(from *actors.Receiver, m *broker.ReceivedMessage, failure error) bool {
	if failure != nil {
		r.holdOff(r.waitAfter(failure))
		r.config.OnError(fmt.Errorf("handle message %d on %q, delivery %d: %w", m.SequenceNumber, r.queue.Name(), m.DeliveryCount, failure))
	}
	s := r.settlementFor(m, failure)
	settled := r.conclude(func(ctx context.Context) error {
		err := from.Settle(ctx, s, m)
		// Properties set by earlier receivers may have left no room for an explanation.
		for _, text := range []*string{&s.Description, &s.Reason} {
			if errors.Is(err, broker.ErrMessageSizeExceeded) {
				*text = ""
				err = from.Settle(ctx, s, m)
			}
		}
		return err
	})
	return settled && s.Outcome != broker.Abandon
}

func (r *run) settlementFor(m *broker.ReceivedMessage, failure error) broker.Settlement {
	if failure == nil {
		return broker.Settlement{Outcome: broker.Complete}
	}
	backoff, wait := r.config.Backoff, r.waitAfter(failure)
	if r.queue.HoldsDeadLetters() {
		// No delivery limit ends these retries, so they must never spin.
		return broker.Settlement{Outcome: broker.Abandon, Delay: max(backoff[len(backoff)-1], time.Second, wait)}
	}
	if reason, ok := permanentReason(failure); ok {
		return broker.Settlement{
			Outcome: broker.DeadLetter, Reason: clip(reason, maxReasonBytes), Description: clip(failure.Error(), maxDescriptionBytes),
		}
	}
	return broker.Settlement{Outcome: broker.Abandon, Delay: max(interval(backoff, m.DeliveryCount-1), wait)}
}

// release gives back messages that no handler has seen, with no delivery counted.
func (r *run) release(from *actors.Receiver, messages ...*broker.ReceivedMessage) {
	if len(messages) > 0 {
		r.conclude(func(ctx context.Context) error {
			return from.Settle(ctx, broker.Settlement{Outcome: broker.Release}, messages...)
		})
	}
}

// conclude makes a call that gives up a lock, and reports whether it succeeded.
// If it did not, the lock's expiry does the same later.
func (r *run) conclude(call func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.working), settleTimeout)
	defer cancel()
	err := r.retry(ctx, settleTries, func() error { return call(ctx) })
	if err != nil {
		r.absorb(err)
	}
	return err == nil
}

// clip returns valid UTF-8 of at most limit bytes.
func clip(text string, limit int) string {
	const ellipsis = "…"
	if text = strings.ToValidUTF8(text, "\uFFFD"); len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
