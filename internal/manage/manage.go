// Package manage is the one model of a namespace's topology behind every way to
// manage it: the Atom API, the ARM routes, config files and the JSON API.
package manage

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
)

// Kind is what an entity is.
type Kind string

// The kinds of entity.
const (
	Queue        Kind = "queue"
	Topic        Kind = "topic"
	Subscription Kind = "subscription"
)

// Entity is a queue, topic or subscription as it stood when it was looked up.
type Entity struct {
	Kind  Kind
	Name  string // of a subscription, without its topic's
	Topic string // only of a subscription
	Spec
	Created, Updated time.Time // zero if the store does not say

	// Handle reaches its messages. A topic's takes sends and peeks.
	Handle *actors.Queue
}

// Path is the entity's address, such as "orders" or "events/Subscriptions/audit".
func (e Entity) Path() string { return e.Handle.Name() }

// Manager reads and changes a namespace's topology. It is safe for concurrent use.
type Manager struct {
	plumbing actors.Plumbing
	log      *slog.Logger
	editing  sync.Map // by lower-case path, a channel that closes when that edit ends
}

// New returns the manager of a namespace.
func New(namespace *actors.Namespace) *Manager {
	return &Manager{plumbing: actors.Plumbing{Namespace: namespace}, log: slog.New(slog.DiscardHandler)}
}

// Namespace returns the namespace that it manages.
func (m *Manager) Namespace() *actors.Namespace { return m.plumbing.Namespace }

const subscriptionsInfix = "/subscriptions/"

// SplitPath parts a subscription's path into its topic and its name.
func SplitPath(path string) (topic, subscription string, ok bool) {
	for i := len(path) - len(subscriptionsInfix); i >= 0; i-- {
		if strings.EqualFold(path[i:i+len(subscriptionsInfix)], subscriptionsInfix) {
			return path[:i], path[i+len(subscriptionsInfix):], true
		}
	}
	return "", "", false
}

// Find returns the entity at a path, in any letter case. It does not wait for an actor.
func (m *Manager) Find(path string) (Entity, error) {
	if _, _, ok := SplitPath(path); ok {
		s, err := m.Subscription(path)
		if err != nil {
			return Entity{}, err
		}
		return m.describe(Subscription, s.Queue), nil
	}
	if topic, err := m.Namespace().Topic(path); err == nil {
		return m.describe(Topic, actors.QueueOf(topic)), nil
	}
	q, err := m.Namespace().Queue(path)
	if err != nil {
		return Entity{}, err
	}
	return m.describe(Queue, q), nil
}

// Subscription returns the handle of the subscription at a path, which has its rules.
func (m *Manager) Subscription(path string) (*actors.Subscription, error) {
	topic, name, err := m.topicOf(path)
	if err != nil {
		return nil, err
	}
	return topic.Subscription(name)
}

func (m *Manager) topicOf(path string) (topic *actors.Topic, subscription string, err error) {
	name, subscription, ok := SplitPath(path)
	if !ok {
		return nil, "", fmt.Errorf("%w: %.300q is no subscription's path: write TOPIC/Subscriptions/NAME", broker.ErrEntityNotFound, path)
	}
	topic, err = m.Namespace().Topic(name)
	return topic, subscription, err
}

// Queues returns all queues, in name order.
func (m *Manager) Queues() []Entity { return m.page(Queue, m.Namespace().Queues(), 0, math.MaxInt) }

// Topics returns all topics, in name order.
func (m *Manager) Topics() []Entity { return m.page(Topic, m.topics(), 0, math.MaxInt) }

// Subscriptions returns all of a topic's subscriptions, in name order.
func (m *Manager) Subscriptions(topic string) ([]Entity, error) {
	return m.List(Subscription, topic, 0, math.MaxInt)
}

// List returns up to limit entities of a kind in name order, after the first
// skip. Only subscriptions have a topic.
func (m *Manager) List(kind Kind, topic string, skip, limit int) ([]Entity, error) {
	switch kind {
	case Queue:
		return m.page(kind, m.Namespace().Queues(), skip, limit), nil
	case Topic:
		return m.page(kind, m.topics(), skip, limit), nil
	}
	t, err := m.Namespace().Topic(topic)
	if err != nil {
		return nil, err
	}
	var handles []*actors.Queue
	for _, s := range t.Subscriptions() {
		handles = append(handles, s.Queue)
	}
	return m.page(kind, handles, skip, limit), nil
}

func (m *Manager) topics() (handles []*actors.Queue) {
	for _, t := range m.Namespace().Topics() {
		handles = append(handles, actors.QueueOf(t))
	}
	return handles
}

func (m *Manager) page(kind Kind, handles []*actors.Queue, skip, limit int) (page []Entity) {
	handles = handles[min(skip, len(handles)):]
	handles = handles[:min(limit, len(handles))]
	page = slices.Grow(page, len(handles))
	for _, q := range handles {
		page = append(page, m.describe(kind, q))
	}
	return page
}

func (m *Manager) describe(kind Kind, q *actors.Queue) Entity {
	record := m.plumbing.Record(q)
	e := Entity{
		Kind: kind, Name: record.Name, Spec: specOf(kind, record), Handle: q,
		Created: timeOf(record.Profile.Created), Updated: timeOf(record.Profile.Updated),
	}
	if kind == Subscription {
		e.Topic, _, _ = SplitPath(q.Name())
	}
	return e
}

func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}

// Create adds an entity, and returns once it is stored. Only a subscription
// takes rules; with none it gets "$Default".
func (m *Manager) Create(ctx context.Context, kind Kind, path string, spec Spec, rules ...broker.Rule) (Entity, error) {
	record, err := m.record(kind, spec, nil)
	if err != nil {
		return Entity{}, err
	}
	if kind != Subscription {
		q, err := m.plumbing.Create(ctx, journal.Entity{Kind: string(kind), Name: path, Settings: record.Settings, Profile: record.Profile})
		if err != nil {
			return Entity{}, err
		}
		return m.describe(kind, q), m.logged(ctx, "created", kind, q.Name(), nil)
	}
	topic, name, err := m.topicOf(path)
	if err != nil {
		return Entity{}, err
	}
	record.Name = name
	s, err := m.plumbing.CreateSubscription(ctx, topic, record, rules)
	if err != nil {
		return Entity{}, err
	}
	return m.describe(kind, s.Queue), m.logged(ctx, "created", kind, s.Name(), nil)
}

// Update replaces all of an entity's spec, and returns once that is stored. For a
// spec that is made from the present one, use [Manager.Edit].
func (m *Manager) Update(ctx context.Context, e Entity, spec Spec) (Entity, error) {
	record, err := m.record(e.Kind, spec, e.Keys)
	if err == nil {
		err = m.plumbing.Update(ctx, e.Handle, &command.Update{
			Settings: record.Settings, IgnoreFilterErrors: record.IgnoreFilterErrors, Profile: &record.Profile,
		})
	}
	if err != nil {
		return Entity{}, err
	}
	return m.describe(e.Kind, e.Handle), m.logged(ctx, "updated", e.Kind, e.Path(), nil)
}

// Delete removes an entity with all its messages.
func (m *Manager) Delete(ctx context.Context, e Entity) error {
	return m.logged(ctx, "deleted", e.Kind, e.Path(), m.delete(ctx, e))
}

func (m *Manager) delete(ctx context.Context, e Entity) error {
	switch e.Kind {
	case Queue:
		return m.Namespace().DeleteQueue(ctx, e.Name)
	case Topic:
		return m.Namespace().DeleteTopic(ctx, e.Name)
	}
	topic, err := m.Namespace().Topic(e.Topic)
	if err != nil {
		return err
	}
	return topic.DeleteSubscription(ctx, e.Name)
}

// Runtime is an entity's counts at one moment.
type Runtime struct {
	broker.Stats
	journal.Usage
}

// Runtime asks the entity's actor for its counts.
func (m *Manager) Runtime(ctx context.Context, e Entity) (Runtime, error) {
	reply, err := m.plumbing.Ask(ctx, e.Handle, "count", &command.Survey{})
	if err != nil {
		return Runtime{}, err
	}
	return Runtime{*reply.Stats, *reply.Usage}, nil
}
