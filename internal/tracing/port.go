package tracing

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/payload"
)

// Watch returns a port whose messages are traced, as those of the entity at path.
func (t *Tracer) Watch(p command.Port, path string) command.Port {
	return &port{p, t, path}
}

type port struct {
	command.Port
	tracer *Tracer
	path   string
}

func (p *port) Submit(ctx context.Context, cmd command.Command, reply func(*command.Reply)) (command.ID, error) {
	observe := p.tracer.observe(cmd, p.path)
	id, err := p.Port.Submit(ctx, cmd, both(observe, reply))
	if err != nil && observe != nil {
		observe(&command.Reply{Err: err})
	}
	return id, err
}

func (p *port) Post(cmd command.Command, reply func(*command.Reply)) {
	p.Port.Post(cmd, both(p.tracer.observe(cmd, p.path), reply))
}

// both observes first, so that a delivery has its span before anyone can settle it.
func both(observe, reply func(*command.Reply)) func(*command.Reply) {
	switch {
	case observe == nil:
		return reply
	case reply == nil:
		return observe
	}
	return func(r *command.Reply) {
		observe(r)
		reply(r)
	}
}

// observe looks at a command before it is submitted and belongs to the actor. It
// returns what must see the replies, or nil. That never blocks.
func (t *Tracer) observe(cmd command.Command, path string) func(*command.Reply) {
	switch cmd := cmd.(type) {
	case *command.Send:
		return t.sending(cmp.Or(cmd.To, path), cmd.Envelopes, nil)
	case *command.SendEach:
		return t.sending(cmp.Or(cmd.To, path), cmd.Envelopes, cmd.Counts)
	case *command.Attach:
		return t.receiving(path, cmd.Receiver)
	case *command.Receive:
		return t.receiving(path, cmd.Receiver)
	case *command.ReceiveDeferred:
		return t.receiving(path, cmd.Receiver)
	case *command.Settle:
		return t.settling(cmd.Settlements)
	case *command.RenewLock:
		return t.renewing(cmd.Tokens)
	case *command.RenewSessionLock:
		return t.renewingSession(cmd.Token)
	case *command.Transact:
		return t.committing(path, cmd)
	}
	return nil
}

// sending takes counts as in [command.SendEach], or nil for one send.
func (t *Tracer) sending(path string, envelopes []payload.Envelope, counts []int) func(*command.Reply) {
	type pending struct {
		span trace.Span
		send int
	}
	if counts == nil {
		counts = []int{len(envelopes)}
	}
	var spans []pending
	for send, count := range counts {
		for i := range count {
			if message, err := codec.SplitMessage(envelopes[i].Data); err == nil {
				if span := t.start(enqueue, path, &message); span != nil {
					spans = append(spans, pending{span, send})
				}
			}
		}
		envelopes = envelopes[count:]
	}
	if spans == nil {
		return nil
	}
	return func(r *command.Reply) {
		for _, p := range spans {
			end(p.span, r.ErrOf(p.send))
		}
	}
}

func (t *Tracer) receiving(path string, who broker.Receiver) func(*command.Reply) {
	return func(r *command.Reply) {
		for i := range r.Deliveries {
			t.delivered(path, &r.Deliveries[i], who.Session)
		}
	}
}

func (t *Tracer) committing(path string, cmd *command.Transact) func(*command.Reply) {
	if cmd.DryRun {
		return nil
	}
	settlements := make([]command.Settlement, len(cmd.Settlements))
	for i, s := range cmd.Settlements {
		settlements[i] = s.Settlement
	}
	observe := t.settling(settlements)
	for _, send := range cmd.Sends {
		observe = both(observe, t.sending(cmp.Or(send.To, path), send.Envelopes, nil))
	}
	return observe
}
