package actors

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
)

// This file is what package internal/depot needs of a namespace. broker/depot.go says what a depot is.

// CreateDepot adds a depot, which is handled as a topic.
func (p Plumbing) CreateDepot(ctx context.Context, record journal.Entity) (*Topic, error) {
	record.Kind = journal.KindDepot
	e, err := p.Namespace.create(ctx, record)
	if err != nil {
		return nil, err
	}
	return newTopic(e), nil
}

// Depot returns the depot with that name, in any letter case.
func (p Plumbing) Depot(name string) (*Topic, error) {
	e, err := p.Namespace.findKind(name, journal.KindDepot)
	if err != nil {
		return nil, &opError{"look up", name, err}
	}
	return newTopic(e), nil
}

// Depots returns all depots, in name order.
func (p Plumbing) Depots() (all []*Topic) {
	for _, e := range p.Namespace.list(journal.KindDepot) {
		all = append(all, newTopic(e))
	}
	return all
}

// DeleteDepot is [Namespace.DeleteTopic] for a depot.
func (p Plumbing) DeleteDepot(ctx context.Context, name string) error {
	return p.Namespace.delete(ctx, name, journal.KindDepot)
}

// Records returns a depot's records, and a revision that they have reached. They
// may show later writes too, even some that are not synced yet, so trust what
// is read only once an edit from that revision has been accepted.
func (p Plumbing) Records(depot *Topic) (journal.Keyed, journal.Revision) {
	e := depot.port.entity
	return journal.Keyed{From: outsideReader{p.Namespace.store}, Entity: e.id}, *e.shelf.stored.Load()
}

// ViewRecords calls view with a depot's records as they are stored at one moment.
func (p Plumbing) ViewRecords(depot *Topic, view func(journal.Keyed) error) error {
	snapshot, err := p.Namespace.store.Snapshot()
	if err != nil {
		return unavailableIfAway(err)
	}
	defer snapshot.Close()
	if err := depot.port.whyClosed(); err != nil {
		return err
	}
	return view(journal.Keyed{From: outsideReader{snapshot}, Entity: depot.port.id})
}

// CommitOn is [Transaction.Commit] on a depot, with the parts that only a depot has.
func (Plumbing) CommitOn(ctx context.Context, depot *Topic, tx *Transaction, edit *journal.Edit, clears []command.Clear) error {
	tx.join(depot.port)
	tx.cmd.Edit, tx.cmd.Clears = edit, clears
	return tx.Commit(ctx)
}

// AwaitRecord calls done at once, and again whenever a write to the key has been
// stored, until it returns true or an error.
func (Plumbing) AwaitRecord(ctx context.Context, depot *Topic, key string, done func() (bool, error)) error {
	e, changed := depot.port.entity, make(chan struct{}, 1)
	defer e.shelf.watch(key, changed)()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-e.stopped:
			return e.whyClosed()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// shelf is what any goroutine may know of a depot's records.
type shelf struct {
	stored atomic.Pointer[journal.Revision]

	mu       sync.Mutex
	watchers map[string][]chan struct{}
}

func (s *shelf) watch(key string, changed chan struct{}) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers == nil {
		s.watchers = map[string][]chan struct{}{}
	}
	s.watchers[key] = append(s.watchers[key], changed)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.watchers[key] = slices.DeleteFunc(s.watchers[key], func(c chan struct{}) bool { return c == changed })
		if len(s.watchers[key]) == 0 {
			delete(s.watchers, key)
		}
	}
}

// publish says that the writes up to a revision are stored, the given ones among them.
func (s *shelf) publish(revision journal.Revision, written []journal.Span) {
	s.stored.Store(&revision)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, span := range written {
		if !span.Prefix {
			nudge(s.watchers[span.Key])
			continue
		}
		for key, watchers := range s.watchers {
			if span.Overlaps(journal.Span{Key: key}) {
				nudge(watchers)
			}
		}
	}
}

func nudge(watchers []chan struct{}) {
	for _, changed := range watchers {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

// Written hears the entity's notice.
func (s *state) Written(revision journal.Revision, spans []journal.Span) {
	s.onceStored(func() { s.entity.shelf.publish(revision, spans) })
}
