package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// Whoever has the turn carries out every creation that is waiting for one, so
// that ten thousand entities do not take ten thousand syncs.

type creation struct {
	record journal.Entity
	entity *entity
	err    error
}

type creations struct {
	mu      sync.Mutex
	waiting []*creation
}

func (all *creations) add(c *creation) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.waiting = append(all.waiting, c)
}

// withdraw reports false if someone has taken c.
func (all *creations) withdraw(c *creation) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	i := slices.Index(all.waiting, c)
	if i >= 0 {
		all.waiting = slices.Delete(all.waiting, i, i+1)
	}
	return i >= 0
}

// takeWith returns nothing if own has been taken. Otherwise it takes own and the
// first of each other name, since a second must learn how the first has ended.
func (all *creations) takeWith(own *creation) []*creation {
	if !all.withdraw(own) {
		return nil
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	taken, names := []*creation{own}, map[string]bool{strings.ToLower(own.record.Name): true}
	all.waiting = slices.DeleteFunc(all.waiting, func(c *creation) bool {
		name := strings.ToLower(c.record.Name)
		first := !names[name]
		if names[name] = true; first {
			taken = append(taken, c)
		}
		return first
	})
	return taken
}

// create adds an entity, and returns once it is stored.
func (n *Namespace) create(ctx context.Context, record journal.Entity) (*entity, error) {
	c, all := &creation{record: record}, &n.topology.creations
	err := ctx.Err()
	if err == nil {
		all.add(c)
		err = n.change(ctx, func() error {
			n.createAll(all.takeWith(c))
			return nil
		})
		if err == nil {
			err = c.err
		} else if !all.withdraw(c) && !errors.Is(err, broker.ErrOutcomeUnknown) {
			err = fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, err)
		}
	}
	if err != nil {
		return nil, &opError{"create", record.Name, err}
	}
	return c.entity, nil
}

// createAll runs in a turn.
func (n *Namespace) createAll(batch []*creation) {
	if n.node != nil {
		n.node.createAll(batch)
		return
	}
	ops, states := n.plan(batch)
	if len(states) == 0 {
		return
	}
	err := n.commitChange(ops, slices.Collect(maps.Keys(states))...)
	if err == nil {
		n.add(states)
	}
	for _, c := range batch {
		c.err = cmp.Or(c.err, err)
	}
}

// plan gives each creation its entity or its refusal, and stores nothing.
func (n *Namespace) plan(batch []*creation) (ops []storage.Op, states map[*entity]*state) {
	states = map[*entity]*state{}
	for _, c := range batch {
		if c.err = n.makeRoom(c.record, len(states)); c.err != nil {
			continue
		}
		n.topology.lastID++
		now := n.clock.Now().UnixMicro()
		c.record.ID, c.record.Profile.Created, c.record.Profile.Updated = n.topology.lastID, now, now
		var s *state
		if c.entity, s, c.err = n.newEntity(c.record, nil); c.err == nil {
			// With the defaults filled in, so that a later release's cannot change it.
			states[c.entity], ops = s, append(ops, journal.CreateOps(s.machine.record())...)
		}
	}
	return ops, states
}

// makeRoom checks that an entity can join those that exist, and some more that are about to.
func (n *Namespace) makeRoom(record journal.Entity, more int) error {
	name := record.Name
	if record.Kind == journal.KindDepot {
		name = strings.TrimPrefix(name, journal.DepotMark)
	}
	if err := cmp.Or(broker.ValidateName(name), n.checkForwarding(record.Name, record.Settings)); err != nil {
		return err
	}
	if old := n.entity(record.Name); old != nil && !old.isClosed() {
		if old.kind != record.Kind {
			return fmt.Errorf("%w: a %s has that name: choose another, or delete the %[2]s", broker.ErrEntityAlreadyExists, old.kind)
		}
		return broker.ErrEntityAlreadyExists
	} else if old != nil { // it was idle, and its deletion is waiting for a turn
		if err := n.remove(old); err != nil && !errors.Is(err, errDeleted) {
			return err
		}
	}
	if count := n.count() + more; count >= n.topology.limit {
		return fmt.Errorf("%w: the namespace has %d queues and topics: delete some, or raise the limit", broker.ErrQuotaExceeded, count)
	}
	return nil
}
