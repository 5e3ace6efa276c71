package actors

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// DefaultMaxEntities is how many queues and topics a namespace may have unless told otherwise.
const DefaultMaxEntities = 100_000

// topology is the bookkeeping of creations and deletions, which take turns.
type topology struct {
	turn   *semaphore.Weighted
	lastID journal.EntityID
	limit  int

	// unsure deletes what a failed commit may have left in the store, though it is
	// not in memory. It goes ahead of the next change.
	unsure []storage.Op

	creations creations
}

// checkForwarding refuses a target that does not exist. Loops are allowed, and
// end at the hop limit.
func (n *Namespace) checkForwarding(source string, settings journal.Settings) error {
	for _, f := range [...]struct{ field, target string }{
		{"ForwardTo", settings.ForwardTo}, {"ForwardDeadLetteredMessagesTo", settings.ForwardDeadLetteredMessagesTo},
	} {
		switch target, err := n.find(f.target); {
		case f.target == "":
		case strings.EqualFold(f.target, source):
			return &broker.FieldError{Field: f.field, Problem: "an entity cannot forward to itself: name another"}
		case err != nil || !target.isServiceBus():
			return &broker.FieldError{Field: f.field, Problem: fmt.Sprintf("there is no queue or topic %.300q: create it first", f.target)}
		}
	}
	return nil
}

func (p port) update(ctx context.Context, cmd *command.Update) error {
	if err := p.ns.checkForwarding(p.path(), cmd.Settings); err != nil {
		return p.fault("update", err)
	}
	_, err := p.call(ctx, "update", writes, cmd)
	return err
}

// delete is for the entity's home to do, since its transfers must be delivered first.
func (n *Namespace) delete(ctx context.Context, name, kind string) (err error) {
	if e := n.entity(name); n.node == nil || e == nil {
		err = n.deleteHere(ctx, name, kind)
	} else if home := n.node.homeOf(e); home == "" || home == n.node.mesh.Self() {
		err = n.deleteHere(ctx, name, kind)
	} else if err = n.node.links.Call(ctx, home, verbDelete, kind+" "+name); err == nil {
		_ = n.node.sync(ctx) // it has been told to already, unless it was slow
	}
	if err != nil {
		return &opError{"delete", name, err}
	}
	return nil
}

var errDeleted = fmt.Errorf("%w: it was deleted", broker.ErrEntityNotFound)

func (n *Namespace) deleteHere(ctx context.Context, name, kind string) error {
	return n.change(ctx, func() error {
		e, err := n.findKind(name, kind)
		if err != nil && len(n.topology.unsure) > 0 {
			// This may be the retry of a failed delete, whose entity a restart would bring back.
			return cmp.Or(n.commitTopology(nil), err)
		} else if err != nil {
			return err
		}
		return n.remove(e)
	})
}

// remove runs in a turn.
func (n *Namespace) remove(e *entity) error {
	e.close(errDeleted)
	<-e.stopped
	if n.node != nil {
		return n.node.erase(e)
	}
	defer n.drop(e)
	return n.commitChange(journal.DeleteOps(e.id, e.name), e)
}

// drop takes an entity out of the namespace, unless another has its name by now.
func (n *Namespace) drop(e *entity) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if key := strings.ToLower(e.name); n.entities[key] == e {
		delete(n.entities, key)
	}
}

var errIdle = fmt.Errorf("%w: it was deleted after its AutoDeleteOnIdle", broker.ErrEntityNotFound)

// retireIfIdle closes the door at once, so that nothing is confirmed that the
// deletion would then take away.
func (a *queueActor) retireIfIdle() {
	if !a.state.host.Idle() || a.isClosed() {
		return
	}
	a.idleUnder.Store(new(a.state.tenure))
	a.close(errIdle)
	n, e := a.ns, a.entity
	n.errands.Schedule(func() {
		err := n.change(n.life, func() error {
			if n.entity(e.name) != e {
				return nil
			}
			return n.remove(e)
		})
		if err != nil && n.life.Err() == nil {
			n.log.Error("an idle entity could not be deleted", "entity", e.name, "cause", err)
		}
	})
}

// change runs f in its turn. Once begun, f runs to its end whether or not the caller stays.
func (n *Namespace) change(ctx context.Context, f func() error) error {
	if err := n.topology.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	if n.life.Err() != nil {
		n.topology.turn.Release(1)
		return broker.ErrClosed
	}
	result := make(chan error, 1)
	n.errands.Schedule(func() {
		defer n.topology.turn.Release(1)
		if err := n.store.Err(); err != nil {
			result <- fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
		} else {
			result <- f()
		}
	})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, ctx.Err())
	}
}

func (n *Namespace) commitChange(ops []storage.Op, of ...*entity) error {
	err := n.commitTopology(ops)
	for i := 0; err != nil && i < len(of); i++ {
		n.topology.unsure = append(n.topology.unsure, journal.DeleteOps(of[i].id, of[i].name)...)
	}
	return err
}

func (n *Namespace) commitTopology(ops []storage.Op) error {
	if err := n.committer.Commit(slices.Concat(n.topology.unsure, ops)...); err != nil {
		return fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, err)
	}
	n.topology.unsure = nil
	return nil
}

func (n *Namespace) newEntity(record journal.Entity, from storage.Reader) (*entity, *state, error) {
	e := n.outsideOf(record)
	s, err := e.load(record, from)
	return e, s, err
}

func (n *Namespace) outsideOf(record journal.Entity) *entity {
	e := &entity{
		ns: n, id: record.ID, name: record.Name, kind: record.Kind,
		room: *semaphore.NewWeighted(queueRoom), stopped: make(chan struct{}),
	}
	e.directory.mirrors = n.node != nil
	return e
}

// add starts actors. None can look for another before all are there, or it
// would dead-letter what it has to forward.
func (n *Namespace) add(states map[*entity]*state) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for e, s := range states {
		n.entities[strings.ToLower(e.name)] = e
		n.start(e, s)
	}
}

// entity returns nil if there is none of that name, open or closed.
func (n *Namespace) entity(name string) *entity {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.entities[strings.ToLower(name)]
}

func (n *Namespace) count() int {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return len(n.entities)
}

func (n *Namespace) find(name string) (*entity, error) {
	e := n.entity(name)
	if e == nil || e.isClosed() && n.life.Err() == nil {
		return nil, broker.ErrEntityNotFound
	}
	return e, nil
}

func (n *Namespace) findKind(name, kind string) (*entity, error) {
	switch e, err := n.find(name); {
	case err != nil || e.kind == kind:
		return e, err
	case e.kind == journal.KindDepot:
		return nil, broker.ErrEntityNotFound
	default:
		return nil, fmt.Errorf("%w: that is the name of a %s", broker.ErrEntityNotFound, e.kind)
	}
}

// list returns the entities of one kind, in name order.
func (n *Namespace) list(kind string) []*entity {
	entities := slices.DeleteFunc(n.all(), func(e *entity) bool { return e.kind != kind || e.isClosed() })
	slices.SortFunc(entities, func(a, b *entity) int { return strings.Compare(a.name, b.name) })
	return entities
}

func (n *Namespace) all() []*entity {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Collect(maps.Values(n.entities))
}
