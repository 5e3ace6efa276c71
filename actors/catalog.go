package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/storage"
)

// Each node keeps a copy of the catalog, so that a look-up waits for nobody. A commit
// that changes a description announces the entity's name in the store. Whoever made
// the change has all nodes catch up before it answers, and one that missed that
// catches up within a beat.

type catalog struct {
	mu     sync.Mutex // one catching up at a time
	mark   int64
	stale  map[string]bool // names that are yet to be read
	closed bool

	inherited sync.Map // an entity's id to the lease under which its last actor here may have left it taken
}

func (c *catalog) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
}

// doubt has a name read again at the next sync.
func (c *catalog) doubt(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stale[strings.ToLower(name)] = true
}

// readAll starts the copy. The mark comes first, so that no change falls between.
func (c *catalog) readAll(ctx context.Context, n *node, tenure storage.Tenure) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stale = map[string]bool{}
	if _, c.mark, err = n.store.Announced(ctx, 0); err != nil {
		return err
	}
	stored, err := journal.ReadCatalog(n.store)
	if err == nil && stored.Fresh {
		err = n.ns.committer.CommitGroup(storage.Group{Ops: []storage.Op{journal.FormatOp()}, Tenure: tenure})
	}
	for i := 0; i < len(stored.Entities) && err == nil; i++ {
		err = n.mirror(stored.Entities[i])
	}
	return err
}

// sync returns once the copy has every change that was confirmed before the call.
func (n *node) sync(ctx context.Context) error {
	c := &n.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return broker.ErrClosed
	}
	names, mark, err := n.store.Announced(ctx, c.mark)
	if err != nil {
		return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	c.mark = mark
	for _, name := range names {
		c.stale[name] = true
	}
	for _, name := range slices.Collect(maps.Keys(c.stale)) {
		record, err := journal.ReadEntity(n.store, name)
		if errors.Is(err, journal.ErrNoEntity) {
			n.forget(n.ns.entity(name))
		} else if err == nil {
			err = n.mirror(record)
		}
		if err != nil && !errors.Is(err, journal.ErrNoEntity) {
			return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
		}
		delete(c.stale, name)
	}
	return nil
}

// mirror gives a stored entity an actor here, if it has none, and its descriptions.
func (n *node) mirror(record journal.Entity) error {
	all, err := journal.ReadDescriptions(n.store, record)
	if err != nil {
		return err
	}
	e := n.ns.entity(record.Name)
	if e != nil && e.id == record.ID {
		e.directory.reset(all)
		return nil
	}
	n.forget(e)
	n.adopt(record, all)
	return nil
}

// adopt starts an actor that has no state yet.
func (n *node) adopt(record journal.Entity, all descriptions) {
	e := n.ns.outsideOf(record)
	e.directory.reset(all)
	e.shelf.publish(journal.Revision{}, nil)
	n.ns.add(map[*entity]*state{e: nil})
}

// revive replaces the actor of an entity whose deletion has failed. It needs no store,
// or callers would hear "not found" until that is back, and take the deletion for done.
func (n *node) revive(e *entity, lease storage.LeaseID) {
	c := &n.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	if n.ns.entity(e.name) != e {
		return
	}
	all := descriptions{*e.directory.root.Load()}
	for _, about := range e.directory.list() {
		all = append(all, *about.Load())
	}
	c.inherited.Store(e.id, lease)
	n.adopt(journal.Entity{ID: e.id, Name: e.name, Kind: e.kind}, all)
}

// forget ends the actor of an entity that is gone. It may be nil.
func (n *node) forget(e *entity) {
	if e != nil {
		e.close(errDeleted)
		n.ns.drop(e)
		n.running.Go(func() { <-e.stopped })
	}
}

// spread has every node catch up, and waits a little for those that are slow.
func (n *node) spread() {
	var all sync.WaitGroup
	all.Go(func() { n.tellOthers(verbSync, "") })
	_ = n.sync(n.ns.life) // the change is stored, and the next beat tries again
	all.Wait()
}

func (n *node) tellOthers(verb, argument string) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*peer.Beat)
	defer cancel()
	var all sync.WaitGroup
	for _, address := range *n.live.Load() {
		if address != n.mesh.Self() {
			all.Go(func() { _ = n.links.Call(ctx, address, verb, argument) }) // it catches up by itself
		}
	}
	all.Wait()
}

// createAll is [Namespace.createAll] among nodes that create at the same time.
func (n *node) createAll(batch []*creation) {
	if len(batch) == 0 {
		return
	}
	ns := n.ns
	err := storage.Exclusively(ns.life, n.store, func(tenure storage.Tenure) (err error) {
		if err = n.sync(ns.life); err == nil {
			ns.topology.lastID, err = journal.ReadLastID(n.store)
		}
		if err != nil {
			return err
		}
		ops, states := ns.plan(batch)
		group := storage.Group{Ops: ops, Tenure: tenure}
		for e := range states {
			group.Announce = append(group.Announce, strings.ToLower(e.name))
		}
		if len(states) == 0 {
			return nil
		}
		return n.commit(group)
	})
	if n.spread(); err != nil && !errors.Is(err, broker.ErrOutcomeUnknown) {
		err = fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	for _, c := range batch {
		if c.entity = ns.entity(c.record.Name); c.err == nil && err != nil {
			c.err = err
		} else if c.err == nil && (c.entity == nil || c.entity.id != c.record.ID) {
			c.err = fmt.Errorf("%w: it was stored, and could not be read back", broker.ErrOutcomeUnknown)
		}
	}
}

func (n *node) commit(group storage.Group) error {
	err := n.ns.committer.CommitGroup(group)
	if err != nil && !errors.Is(err, storage.ErrFenced) {
		return fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, err)
	}
	return err
}

// erase deletes an entity whose actor here has stopped. It takes the entity first,
// but for one that was idle: only the tenure that found it so may say that.
func (n *node) erase(e *entity) (err error) {
	lease, tenure := n.lease.ID(), e.idleUnder.Load()
	if tenure == nil {
		tenure = new(storage.Tenure)
		if *tenure, _, err = n.take(e, lease); err == nil {
			err = n.checkDelivered(e)
		}
	}
	if err == nil {
		err = n.commit(storage.Group{
			Ops: journal.DeleteOps(e.id, e.name), Tenure: *tenure, Announce: []string{strings.ToLower(e.name)}, Ends: []storage.Subject{tenure.Subject},
		})
	}
	if err == nil || errors.Is(err, journal.ErrNoEntity) {
		n.ns.drop(e)
	} else {
		n.revive(e, lease)
	}
	n.catalog.doubt(e.name)
	n.spread()
	switch {
	case errors.Is(err, journal.ErrNoEntity):
		return errDeleted
	case err != nil && !errors.Is(err, broker.ErrOutcomeUnknown):
		return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	return err
}

// checkDelivered guards the transfers of an actor that stopped with no state, as in a move.
func (n *node) checkDelivered(e *entity) error {
	waiting, err := journal.HasTransfers(n.store, e.id)
	if waiting {
		return errors.New("it still has messages to deliver to other entities: try again")
	}
	return err
}

// take makes an entity this node's, and reads its description as it is from then on.
func (n *node) take(e *entity, lease storage.LeaseID) (storage.Tenure, journal.Entity, error) {
	if !n.lease.Holds(lease) {
		return storage.Tenure{}, journal.Entity{}, storage.ErrRevoked
	}
	ctx, cancel := context.WithTimeout(n.ns.life, patience)
	defer cancel()
	tenure, err := n.store.Take(ctx, lease, storage.Subject(e.id))
	if err != nil {
		return tenure, journal.Entity{}, err
	}
	record, err := journal.ReadEntity(n.store, e.name)
	if errors.Is(err, journal.ErrNoEntity) || err == nil && record.ID != e.id {
		err = errors.Join(journal.ErrNoEntity, n.store.Release(ctx, lease, tenure.Subject))
	}
	return tenure, record, err
}

func (n *node) keepSecret(name string, fresh []byte) (kept []byte, err error) {
	err = storage.Exclusively(n.ns.life, n.store, func(tenure storage.Tenure) (err error) {
		kept, err = journal.KeepSecret(n.store, name, fresh, func(ops ...storage.Op) error {
			return n.commit(storage.Group{Ops: ops, Tenure: tenure})
		})
		return err
	})
	return kept, err
}
