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
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

const maxEntities = 100_000

// topology is the bookkeeping of creations and deletions, which take turns.
type topology struct {
	turn   *semaphore.Weighted
	lastID journal.EntityID

	// unsure deletes what a failed commit may have left in the store, though it is
	// not in memory. It goes ahead of the next change.
	unsure []storage.Op
}

// CreateQueue adds a queue, and returns once it is stored. If the name is
// taken, in any letter case, it returns [broker.ErrEntityAlreadyExists].
func (n *Namespace) CreateQueue(ctx context.Context, name string, config broker.QueueConfig) (*Queue, error) {
	var created *entity
	err := n.change(ctx, func() error {
		if err := broker.ValidateName(name); err != nil {
			return err
		}
		if _, err := n.find(name); err == nil {
			return broker.ErrEntityAlreadyExists
		}
		if len(n.entities) >= maxEntities {
			return fmt.Errorf("%w: the namespace has %d queues: delete some", broker.ErrQuotaExceeded, maxEntities)
		}
		n.topology.lastID++
		record := journal.Entity{ID: n.topology.lastID, Kind: journal.KindQueue, Name: name, Settings: journal.Settings(config)}
		e, s, err := n.newEntity(record)
		if err != nil {
			return err
		}
		record.Settings = journal.Settings(e.config) // a later release's defaults must not change this queue
		ops, err := journal.CreateOps(record)
		if err != nil {
			return err
		}
		if err := n.commitChange(e, ops); err != nil {
			return err
		}
		created = e
		n.add(e, s)
		return nil
	})
	if err != nil {
		return nil, &opError{"create", name, err}
	}
	return newQueue(created, false), nil
}

// DeleteQueue removes a queue with all its messages. Its waiting receivers, and
// later calls on its handles, get [broker.ErrEntityNotFound].
func (n *Namespace) DeleteQueue(ctx context.Context, name string) error {
	err := n.change(ctx, func() error {
		e, err := n.find(name)
		if err != nil && len(n.topology.unsure) > 0 {
			// This may be the retry of a failed delete, whose queue a restart would bring back.
			return cmp.Or(n.commitTopology(nil), err)
		} else if err != nil {
			return err
		}
		e.close(fmt.Errorf("%w: it was deleted", broker.ErrEntityNotFound))
		<-e.stopped
		err = n.commitChange(e, journal.DeleteOps(e.id, e.name))
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.entities, strings.ToLower(name))
		return err
	})
	if err != nil {
		return &opError{"delete", name, err}
	}
	return nil
}

// Queue returns a handle to the queue with that name, in any letter case.
func (n *Namespace) Queue(name string) (*Queue, error) {
	e, err := n.find(name)
	if err != nil {
		return nil, &opError{"look up", name, err}
	}
	return newQueue(e, false), nil
}

// Queues returns a handle to each queue, in name order.
func (n *Namespace) Queues() []*Queue {
	var queues []*Queue
	for _, e := range n.all() {
		queues = append(queues, newQueue(e, false))
	}
	slices.SortFunc(queues, func(a, b *Queue) int { return strings.Compare(a.Name(), b.Name()) })
	return queues
}

// change runs f in its turn. Once begun, f runs to its end whether or not the caller stays.
func (n *Namespace) change(ctx context.Context, f func() error) error {
	if err := n.topology.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	n.mu.RLock()
	closing := n.closing
	n.mu.RUnlock()
	if closing {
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

func (n *Namespace) commitChange(e *entity, ops []storage.Op) error {
	err := n.commitTopology(ops)
	if err != nil {
		n.topology.unsure = append(n.topology.unsure, journal.DeleteOps(e.id, e.name)...)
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

func (n *Namespace) newEntity(record journal.Entity) (*entity, *state, error) {
	e := &entity{
		ns: n, id: record.ID, name: record.Name, config: broker.QueueConfig(record.Settings),
		room: semaphore.NewWeighted(queueRoom), stopped: make(chan struct{}),
	}
	s, err := e.load()
	if err != nil {
		return nil, nil, err
	}
	e.config = s.main.host.Queue().Config()
	return e, s, nil
}

func (n *Namespace) add(e *entity, s *state) {
	e.start(s)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.entities[strings.ToLower(e.name)] = e
}

func (n *Namespace) find(name string) (*entity, error) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if e, ok := n.entities[strings.ToLower(name)]; ok {
		return e, nil
	}
	return nil, broker.ErrEntityNotFound
}

func (n *Namespace) all() []*entity {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Collect(maps.Values(n.entities))
}
