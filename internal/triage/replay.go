package triage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/wire"
)

// The application properties in which a message records its last replay.
const (
	replayedBy   = "PeeklockReplayedBy"
	replayedAt   = "PeeklockReplayedAt"
	replayCount  = "PeeklockReplayCount"
	formerReason = "PeeklockFormerReason"
)

var stampNames = []string{replayedBy, replayedAt, replayCount, formerReason}

// Discard deletes dead letters.
func (q Queue) Discard(ctx context.Context, t wire.Triage) (wire.Triaged, error) {
	if t.Edit != nil {
		return wire.Triaged{}, wire.Invalid("edit: it goes with a replay, not with a discard")
	}
	return q.triage(ctx, t, func(found []item, out *wire.Triaged) error {
		cmd := &command.Discard{}
		for _, m := range found {
			cmd.Numbers, out.SequenceNumbers = append(cmd.Numbers, m.SequenceNumber), append(out.SequenceNumbers, int64(m.SequenceNumber))
		}
		if t.DryRun || len(found) == 0 {
			return nil
		}
		_, err := q.plumbing.Change(ctx, q.Queue, "discard", cmd)
		return err
	})
}

// Replay puts dead letters back in the queue or subscription that they died in.
func (q Queue) Replay(ctx context.Context, t wire.Triage, who string) (wire.Triaged, error) {
	if q.isTransfer() {
		return wire.Triaged{}, wire.Invalid("a message in the transfer dead-letter queue was meant for another entity: send it there, and discard it here")
	}
	revision, err := revisionOf(t)
	if err != nil {
		return wire.Triaged{}, err
	}
	return q.triage(ctx, t, func(found []item, out *wire.Triaged) error {
		cmd := &command.Replay{Who: who}
		for _, m := range found {
			e, err := q.revise(m, revision, who)
			if err != nil && !t.All {
				return fmt.Errorf("message %d: %w", m.SequenceNumber, err)
			} else if err != nil {
				out.Skipped = append(out.Skipped, wire.Skip{SequenceNumber: int64(m.SequenceNumber), Why: err.Error()})
				continue
			}
			cmd.Numbers, cmd.Envelopes = append(cmd.Numbers, m.SequenceNumber), append(cmd.Envelopes, e)
			out.SequenceNumbers = append(out.SequenceNumbers, int64(m.SequenceNumber))
		}
		if t.DryRun || len(cmd.Numbers) == 0 {
			return nil
		}
		reply, err := q.plumbing.Change(ctx, q.Queue, "replay", cmd)
		for i := 0; err == nil && i < len(reply.Receipts); i++ {
			out.ReplayedAs = append(out.ReplayedAs, int64(reply.Receipts[i].SequenceNumber))
		}
		return err
	})
}

// triage finds the messages that t names, and has act deal with them all or none.
func (q Queue) triage(ctx context.Context, t wire.Triage, act func([]item, *wire.Triaged) error) (wire.Triaged, error) {
	const maxTries = 5
	if err := check(t); err != nil {
		return wire.Triaged{}, err
	}
	for try := 1; ; try++ {
		out := wire.Triaged{SequenceNumbers: []int64{}}
		found, err := q.choose(ctx, t, &out)
		if err == nil {
			err = act(found, &out)
		}
		if !t.All || !errors.Is(err, broker.ErrMessageNotFound) {
			return out, err
		} else if try == maxTries { // someone took one between the look and the change
			return out, &wire.Refusal{Status: http.StatusConflict, Why: "someone else keeps taking these dead letters, and this call changed nothing: stop that receiver, or try again"}
		}
	}
}

func check(t wire.Triage) error {
	switch named := len(t.SequenceNumbers); {
	case t.All == (named > 0):
		return wire.Invalid("say which dead letters: give either sequenceNumbers or all")
	case !t.All && (t.Filter != wire.Filter{} || t.From != 0 || t.Through != 0):
		return wire.Invalid("filter, from and through go with all, not with sequenceNumbers")
	case named > MaxMessages:
		return wire.Invalid("sequenceNumbers: %d are over the limit of %d: name fewer at a time, or use all with a filter", named, MaxMessages)
	case t.From < 0 || t.Through < 0:
		return wire.Invalid("from and through cannot be negative: take them from the last answer")
	case t.From > 0 && t.Through == 0:
		return wire.Invalid("from needs through, or a replay might never end: take both from the last answer")
	}
	return nil
}

func (q Queue) choose(ctx context.Context, t wire.Triage, out *wire.Triaged) ([]item, error) {
	isLocked := func(m item) bool { return m.State == insight.Locked }
	if !t.All {
		found, err := q.get(ctx, slices.Compact(slices.Sorted(slices.Values(t.SequenceNumbers))))
		if i := slices.IndexFunc(found, isLocked); i >= 0 {
			return nil, &wire.Refusal{Status: http.StatusConflict, Why: fmt.Sprintf(
				"message %d is locked by %s, and nothing was changed: try again when it is settled, or after %s", found[i].SequenceNumber, holder(found[i].Holder), moment(found[i].Until))}
		}
		return found, err
	}
	s := Search{Filter: t.Filter, From: t.From, Through: t.Through, Limit: MaxMessages}
	found, err := q.search(ctx, &s)
	all := len(found)
	found = slices.DeleteFunc(found, isLocked)
	out.Locked, out.Next, out.Through = all-len(found), s.From, s.Through
	return found, err
}

func revisionOf(t wire.Triage) (payload.Revision, error) {
	r := payload.Revision{Drop: append([]string{payload.DeadLetterReason, payload.DeadLetterDescription}, stampNames...)}
	if t.Edit == nil {
		return r, nil
	}
	m, err := t.Edit.Parse()
	if err != nil {
		return r, fmt.Errorf("edit: %w", err)
	}
	r.NewBody, r.Remove = t.Edit.HasBody(), t.Edit.RemoveProperties
	switch {
	case r.NewBody && len(t.SequenceNumbers) != 1:
		return r, wire.Invalid("edit: a new body is for one message: name it alone in sequenceNumbers")
	case !m.ScheduledEnqueueTime.IsZero():
		return r, wire.Invalid("edit: a replay cannot be scheduled: leave out scheduledAt")
	}
	for _, name := range slices.Sorted(maps.Keys(m.ApplicationProperties)) {
		if slices.Contains(stampNames, name) {
			return r, wire.Invalid("edit: the replay itself sets %s: leave it out", name)
		} else if slices.Contains(r.Remove, name) {
			return r, wire.Invalid("edit: %.64q is both set and removed: do one", name)
		}
	}
	r.Edit = payload.Fields{
		Body: m.Body, Value: m.Value, MessageID: m.MessageID, SessionID: string(m.SessionID),
		CorrelationID: m.CorrelationID, Subject: m.Subject, ContentType: m.ContentType, To: m.To, ReplyTo: m.ReplyTo,
		ReplyToSessionID: m.ReplyToSessionID, PartitionKey: m.PartitionKey, TimeToLive: m.TimeToLive, Properties: m.ApplicationProperties,
	}
	if _, fault := payload.Encode(&r.Edit); fault != nil {
		return r, wire.Invalid("edit: %v", fault)
	}
	return r, nil
}

// revise makes the message that takes a dead letter's place.
func (q Queue) revise(m item, r payload.Revision, who string) (payload.Envelope, error) {
	content := broker.ContentOf(m.Delivery)
	f, err := content.Decode()
	if err != nil {
		return payload.Envelope{}, wire.Invalid("it cannot be decoded (%v): discard it", err)
	}
	count, _ := f.Properties[replayCount].(int64)
	reason, _ := q.explanation(m.Delivery)
	r.Stamps = codec.Map{{Key: replayedBy, Value: who}, {Key: replayedAt, Value: q.Clock().Now()}, {Key: replayCount, Value: count + 1}}
	if reason != "" {
		r.Stamps = append(r.Stamps, codec.Entry{Key: formerReason, Value: label(reason)})
	}
	// A life that a rule's action gave is in no byte of the message.
	if r.Edit.TimeToLive == 0 && !m.ExpiresAt.IsZero() && payload.Has(content.Changes, "RuleName") {
		r.Edit.TimeToLive = m.ExpiresAt.Sub(m.EnqueuedTime)
	}
	e, err := content.Revise(m.Size, r)
	if err != nil {
		return e, wire.Invalid("it cannot be encoded again (%v): discard it", err)
	}
	return e, broker.CheckEnvelopes(q.Entity.Handle.Config(), []payload.Envelope{e})
}
