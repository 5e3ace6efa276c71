package tracing

import (
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
)

// A lock outlives its link and may be settled through any other, so open spans
// are kept by lock token. No reply tells of a lock that runs out: a sweep finds those.

const (
	// maxHeld bounds the open spans. Past it, a delivery's span ends at once with no outcome.
	maxHeld = 10_000

	sweepPause = time.Second
)

type delivery struct {
	span    trace.Span
	until   time.Time
	session broker.LockToken // renewing that renews this
}

var dispositions = map[broker.Outcome]string{
	broker.Complete: "complete", broker.Abandon: "abandon", broker.Defer: "defer", broker.DeadLetter: "dead_letter", broker.Release: "release",
}

func (t *Tracer) delivered(path string, d *broker.Delivery, session broker.LockToken) {
	message, err := broker.ContentOf(d).Sections()
	if err != nil {
		return
	}
	span := t.start(deliver, path, &message)
	if span == nil {
		return
	}
	span.SetAttributes(
		attribute.Int("messaging.servicebus.message.delivery_count", d.DeliveryCount),
		attribute.Int64("messaging.servicebus.message.enqueued_time", d.EnqueuedTime.Unix()),
		attribute.Int64("peeklock.sequence_number", int64(d.SequenceNumber)),
	)
	t.mu.Lock()
	defer t.mu.Unlock()
	if d.LockToken == (broker.LockToken{}) || len(t.held) >= maxHeld || t.closed {
		span.End()
		return
	}
	t.held[d.LockToken] = &delivery{span, d.LockedUntil, session}
	t.sweepSoon()
}

// settling leaves a span open if its settlement fails: the lock either stands or runs out.
func (t *Tracer) settling(settlements []command.Settlement) func(*command.Reply) {
	type pending struct {
		index   int
		token   broker.LockToken
		outcome broker.Outcome
	}
	var traced []pending
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, s := range settlements {
		if t.held[s.Token] != nil {
			traced = append(traced, pending{i, s.Token, s.Outcome})
		}
	}
	if traced == nil {
		return nil
	}
	return func(r *command.Reply) {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, p := range traced {
			if d := t.held[p.token]; d != nil && r.ErrOf(p.index) == nil {
				delete(t.held, p.token)
				d.span.SetAttributes(attribute.String("messaging.servicebus.disposition_status", dispositions[p.outcome]))
				d.span.End()
			}
		}
	}
}

func (t *Tracer) renewing(tokens []broker.LockToken) func(*command.Reply) {
	tokens = slices.Clone(tokens)
	return func(r *command.Reply) {
		t.mu.Lock()
		defer t.mu.Unlock()
		for i, until := range r.LockedUntil {
			if d := t.held[tokens[i]]; d != nil {
				d.until = until
			}
		}
	}
}

func (t *Tracer) renewingSession(token broker.LockToken) func(*command.Reply) {
	return func(r *command.Reply) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if r.Err == nil && len(t.held) > 0 {
			t.sessions[token] = r.LockedUntil[0]
		}
	}
}

// sweepSoon needs the lock.
func (t *Tracer) sweepSoon() {
	if t.sweeper == nil && !t.closed {
		t.sweeper = clockx.Real().At(clockx.Real().Now().Add(sweepPause), func() { go t.sweep() })
	}
}

func (t *Tracer) sweep() {
	now := t.clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.sessions, func(_ broker.LockToken, until time.Time) bool { return !now.Before(until) })
	for token, d := range t.held {
		if _, renewed := t.sessions[d.session]; !renewed && !now.Before(d.until) {
			t.lose(token, broker.ErrMessageLockLost)
		}
	}
	if t.sweeper = nil; len(t.held) > 0 {
		t.sweepSoon()
	}
}

// lose needs the lock.
func (t *Tracer) lose(token broker.LockToken, why error) {
	end(t.held[token].span, why)
	delete(t.held, token)
}
