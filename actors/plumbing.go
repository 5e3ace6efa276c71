package actors

import (
	"context"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
)

// Plumbing is the way into a namespace for Peeklock's own management and HTTP
// fronts. It deals in internal types, and is outside the compatibility promise.
type Plumbing struct{ Namespace *Namespace }

// Create adds a queue, a topic or an event hub.
func (p Plumbing) Create(ctx context.Context, record journal.Entity) (*Queue, error) {
	e, err := p.Namespace.create(ctx, record)
	if err != nil {
		return nil, err
	}
	return newQueue(e.rootPort()), nil
}

// Hub returns the event hub with that name, in any letter case. Its handle can be
// the [Target] of a transaction.
func (p Plumbing) Hub(name string) (*Queue, error) {
	e, err := p.Namespace.findKind(name, journal.KindHub)
	if err != nil {
		return nil, &opError{"look up", name, err}
	}
	return newQueue(e.rootPort()), nil
}

// CreateSubscription is [Topic.CreateSubscription] for a whole record.
func (Plumbing) CreateSubscription(ctx context.Context, t *Topic, record journal.Subscription, rules []broker.Rule) (*Subscription, error) {
	return t.createSubscription(ctx, record, rules)
}

// Update gives a queue, topic or subscription new settings, and ends its [Plumbing.Revision].
func (Plumbing) Update(ctx context.Context, q *Queue, cmd *command.Update) error {
	err := q.port.update(ctx, cmd)
	if err == nil {
		q.port.about.revision.end()
	}
	return err
}

// Record returns the stored description of a queue, topic or subscription, without waiting.
func (Plumbing) Record(q *Queue) journal.Subscription { return *q.port.about.Load() }

// Gathering reports that the load is such that a front had better take in its
// clients' requests a few at a time, a moment late.
func (p Plumbing) Gathering() bool { return p.Namespace.committer.Gathering() }

// Ask carries out a command that changes nothing.
func (Plumbing) Ask(ctx context.Context, q *Queue, op string, cmd command.Command) (*command.Reply, error) {
	return q.port.call(ctx, op, reads, cmd)
}

// Change carries out a command that may change the queue.
func (Plumbing) Change(ctx context.Context, q *Queue, op string, cmd command.Command) (*command.Reply, error) {
	return q.port.call(ctx, op, writes, cmd)
}

// Take carries out a receive or an accept, and withdraws it if ctx ends first.
func (Plumbing) Take(ctx context.Context, q *Queue, op string, cmd command.Command) (*command.Reply, error) {
	return q.port.call(ctx, op, takes, cmd)
}
