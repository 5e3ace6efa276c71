package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/storage"
)

// In a cluster, every node has an actor for every entity. The one on the entity's
// home node takes it from the store and owns it. The others hold no state, and pass
// their requests there (relay.go), so no handle or front knows of nodes.
//
// Homes are only a wish: nodes may disagree for a while. What keeps two from
// acting for one entity is the store. See [storage.Shared].

// node is a namespace's part in a cluster.
type node struct {
	ns     *Namespace
	store  *wary
	mesh   peer.Mesh
	lease  peer.Lease
	links  *peer.Links
	server *peer.Server

	live    atomic.Pointer[[]string] // the members that have leases, and so can be homes
	trouble atomic.Pointer[error]    // why the lease was last not renewed
	lapsed  atomic.Bool              // its lease has run out, so what it knows of homes and keys may be stale
	leaving atomic.Bool
	hosting atomic.Bool // it runs the services, and so must keep the depots
	moved   period      // ends when homes or the lease may have changed
	catalog catalog
	editing editing
	serving sync.Mutex // held while it wants the services

	looking sync.Mutex
	absent  map[storage.LeaseID]time.Time // since when each lease has had no member
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Join is [Open] for a node of a cluster, whose store is a [storage.Shared]. Like
// [Plumbing], it is outside the compatibility promise. The caller closes the mesh, after the namespace.
func Join(ctx context.Context, options Options, mesh peer.Mesh) (*Namespace, error) {
	return open(ctx, options, mesh)
}

func newNode(ns *Namespace, store storage.Shared, mesh peer.Mesh) *node {
	n := &node{ns: ns, store: &wary{Shared: store}, mesh: mesh, links: peer.NewLinks(mesh), absent: map[storage.LeaseID]time.Time{}}
	n.lease.Store, n.lease.Address = store, mesh.Self()
	n.live.Store(new([]string))
	return n
}

// start takes a lease last, since that is what makes others send here.
func (n *node) start(ctx context.Context) error {
	err := storage.Exclusively(ctx, n.store, func(tenure storage.Tenure) error {
		return n.catalog.readAll(ctx, n, tenure)
	})
	if err == nil {
		err = n.refuseRivals(ctx)
	}
	if err != nil {
		return err
	}
	n.server = peer.Serve(n.mesh, host{n})
	if err := n.keepLease(ctx); err != nil && !errors.Is(err, peer.ErrNoMember) {
		return err
	}
	n.look(ctx)
	n.spread()
	ctx, n.stop = context.WithCancel(context.Background())
	n.running.Go(func() { every(ctx, peer.Beat, nil, func() { _ = n.keepLease(ctx) }) }) // Health has the error
	n.running.Go(func() { every(ctx, peer.Beat, n.mesh.Changed(), func() { n.look(ctx) }) })
	n.running.Go(func() { every(ctx, peer.Beat, nil, func() { _ = n.sync(ctx) }) }) // the next tries again
	n.running.Go(func() { every(ctx, peer.Beat, nil, func() { n.endEdits(0) }) })
	n.running.Go(func() { n.watchNewcomers(ctx) })
	n.running.Go(func() { every(ctx, auditEvery, nil, func() { n.audit(ctx) }) })
	return nil
}

// every calls f after each pause, and whenever soon has a value, until ctx ends.
func every(ctx context.Context, pause time.Duration, soon <-chan struct{}, f func()) {
	for ctx.Err() == nil {
		beat, cancel := context.WithTimeout(ctx, pause)
		select {
		case <-beat.Done():
		case <-soon:
		}
		if cancel(); ctx.Err() == nil {
			f()
		}
	}
}

func (n *node) keepLease(ctx context.Context) error {
	before := n.lease.ID()
	err := n.lease.Keep(ctx, n.isMember())
	if ctx.Err() != nil {
		return err
	}
	if old := n.trouble.Swap(&err); err != nil && (old == nil || *old == nil) {
		n.ns.log.Warn("this node cannot renew its lease, and stops serving when that runs out", "cause", err)
	} else if err == nil && old != nil && *old != nil {
		n.ns.log.Info("this node has a lease again")
	}
	lapsed := !n.lease.Holds(n.lease.ID())
	changed := n.lapsed.Swap(lapsed) != lapsed
	if changed || n.lease.ID() != before {
		n.replace()
	}
	if changed && lapsed {
		n.links.Drop() // its clients can no longer close their sessions, so the owners must
	}
	return err
}

// look works out which nodes can be homes.
func (n *node) look(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*peer.Beat)
	defer cancel()
	n.looking.Lock()
	defer n.looking.Unlock()
	leases, err := n.store.Leases(ctx)
	if err != nil || n.leaving.Load() {
		return // nothing can move without the store, and a node that leaves hands over all at once
	}
	members := n.mesh.Members()
	n.evictStrays(ctx, leases, members)
	live := slices.DeleteFunc(slices.Clone(members), func(address string) bool {
		return !slices.ContainsFunc(leases, func(l storage.Lease) bool { return l.Address == address })
	})
	if old := n.live.Swap(&live); !slices.Equal(*old, live) {
		n.ns.log.Info("the cluster's nodes have changed", "nodes", strings.Join(live, " "))
		n.replace()
		n.links.StopDialing(live)
	}
}

// replace has every actor look at its home and its lease again.
func (n *node) replace() {
	n.moved.end()
	for _, e := range n.ns.all() {
		e.tell(placed{})
	}
}

// servicesKey places all depots together, so that the services have their records at hand.
const servicesKey = journal.DepotMark + "services"

// homeOf returns "" while this node has no lease, or knows of none.
func (n *node) homeOf(e *entity) string {
	switch {
	case e.kind != journal.KindDepot:
		return n.place(strings.ToLower(e.name))
	case n.hosting.Load():
		return n.mesh.Self()
	}
	return n.place(servicesKey)
}

func (n *node) place(key string) string {
	if live := *n.live.Load(); len(live) > 0 && !n.lapsed.Load() {
		return n.mesh.Place(key, live)
	}
	return ""
}

func (n *node) health() error {
	if n.lease.Holds(n.lease.ID()) {
		return nil
	}
	if trouble := n.trouble.Load(); trouble != nil && *trouble != nil {
		return fmt.Errorf("%w: this node has no lease: %w", broker.ErrUnavailable, *trouble)
	}
	return fmt.Errorf("%w: %w", broker.ErrUnavailable, storage.ErrRevoked)
}

// leave comes before the actors stop, and close after.
func (n *node) leave() {
	n.leaving.Store(true)
	n.mesh.Leave()
	n.catalog.close()
}

func (n *node) close() {
	if n.stop != nil {
		n.stop()
	}
	n.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), 2*peer.Beat)
	defer cancel()
	if err := n.lease.Resign(ctx); err != nil {
		n.ns.log.Warn("this node could not hand over its entities, so others wait for its lease to run out", "cause", err)
	} else {
		n.tellOthers(verbSync, "")
	}
	if n.server != nil {
		n.server.Close()
	}
	n.links.Close()
}
