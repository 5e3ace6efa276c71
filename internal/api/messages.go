package api

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/triage"
	"github.com/peeklock/peeklock/internal/wire"
)

func (c *call) send(in wire.Sending) (wire.Sent, error) {
	q, err := c.queue()
	if err != nil {
		return wire.Sent{}, err
	} else if len(in.Messages) == 0 {
		return wire.Sent{}, wire.Invalid(`messages: there are none: write {"messages": [{"body": "..."}]}`)
	}
	messages := make([]broker.Message, len(in.Messages))
	for i := range messages {
		if messages[i], err = in.Messages[i].Parse(); err != nil {
			return wire.Sent{}, fmt.Errorf("message %d of %d: %w", i+1, len(messages), err)
		}
	}
	receipts, err := q.SendBatch(c.ctx, messages)
	sent := wire.Sent{Receipts: make([]wire.Receipt, len(receipts))}
	for i, r := range receipts {
		sent.Receipts[i] = wire.Receipt{SequenceNumber: int64(r.SequenceNumber), Duplicate: r.Duplicate}
	}
	return sent, err
}

func (c *call) browse() (wire.Page, error) {
	s := triage.Search{
		From: c.number("from", 0, 0, math.MaxInt64), Limit: int(c.number("limit", 50, 1, triage.MaxMessages)),
		Filter: wire.Filter{
			MessageID: c.query.Get("messageId"), CorrelationID: c.query.Get("correlationId"), ContractVersion: c.query.Get("contractVersion"),
			Since: c.moment("since"), Before: c.moment("before"), Where: c.query.Get("where"),
		},
	}
	if c.query.Has("reason") {
		s.Reason = new(c.query.Get("reason"))
	}
	for name := range strings.FieldsFuncSeq(c.query.Get("state"), func(r rune) bool { return r == ',' }) {
		state, known := triage.States[name]
		if s.States |= state; !known {
			return wire.Page{}, wire.Invalid("state: %.40q is unknown: use active, locked, delayed, deferred or scheduled; dead letters are at PATH/$DeadLetterQueue", name)
		}
	}
	bodyLimit := int(c.number("bodyLimit", math.MaxInt32, 0, math.MaxInt32))
	q, err := c.queue()
	if err != nil {
		return wire.Page{}, err
	}
	return q.Browse(c.ctx, s, bodyLimit)
}

func (c *call) inspect() (wire.Stored, error) {
	c.required("sequence")
	number := c.number("sequence", 0, 1, math.MaxInt64)
	q, err := c.queue()
	if err != nil {
		return wire.Stored{}, err
	}
	return q.Inspect(c.ctx, number)
}

// dead returns the dead-letter queue that the path parameter names or has.
func (c *call) dead() (triage.Queue, error) {
	q, err := c.queue()
	if err != nil {
		return q, err
	}
	return q.Dead()
}

func (c *call) reasons() (wire.Reasons, error) {
	from := c.number("from", 0, 0, math.MaxInt64)
	q, err := c.dead()
	if err != nil {
		return wire.Reasons{}, err
	}
	return q.Reasons(c.ctx, from)
}

func (c *call) setNote(in wire.Note) (wire.Note, error) {
	q, err := c.dead()
	who, whoErr := c.who(in.By)
	if err = cmp.Or(err, whoErr); err != nil {
		return in, err
	}
	return q.SetNote(c.ctx, in, who)
}

func (c *call) removeNote() (none, error) {
	reason := c.required("reason")
	q, err := c.dead()
	if err != nil {
		return none{}, err
	}
	return none{}, q.RemoveNote(c.ctx, reason)
}

func (c *call) replay(in wire.Triage) (wire.Triaged, error) {
	return c.triage(in, "an operator replayed dead letters", func(ctx context.Context, q triage.Queue, who string) (wire.Triaged, error) {
		return q.Replay(ctx, in, who)
	})
}

func (c *call) discard(in wire.Triage) (wire.Triaged, error) {
	return c.triage(in, "an operator discarded dead letters", func(ctx context.Context, q triage.Queue, _ string) (wire.Triaged, error) { return q.Discard(ctx, in) })
}

func (c *call) triage(in wire.Triage, what string, do func(context.Context, triage.Queue, string) (wire.Triaged, error)) (wire.Triaged, error) {
	q, err := c.dead()
	who, whoErr := c.who(in.By)
	if err = cmp.Or(err, whoErr); err != nil {
		return wire.Triaged{}, err
	}
	// The log must have it even if the caller leaves.
	out, err := do(context.WithoutCancel(c.ctx), q, who)
	if numbers := out.SequenceNumbers; err == nil && !in.DryRun && len(numbers) > 0 {
		c.Logger.Info(what, "entity", q.Entity.Path(), "messages", len(numbers), "first", numbers[0], "last", numbers[len(numbers)-1], "edited", in.Edit != nil, "by", who)
	}
	return out, err
}
