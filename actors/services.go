package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/realtime"
	"github.com/peeklock/peeklock/internal/storage"
)

// This file is what the server needs to know of a cluster. Its methods are for a namespace from [Join].

// HostServices calls run whenever this node is the one to run the services, with a
// context that ends when it no longer is. All depots are then here. run must stop
// the services before it returns. HostServices returns once ctx has ended and run has returned.
func (p Plumbing) HostServices(ctx context.Context, run func(context.Context)) {
	n := p.Namespace.node
	for ctx.Err() == nil {
		moved := n.moved.current()
		if n.place(servicesKey) != n.mesh.Self() {
			select {
			case <-moved.Done():
			case <-ctx.Done():
			}
			continue
		}
		n.hostOnce(ctx, run)
		_ = realtime.Sleep(ctx, reloadPause) // the loop heeds ctx
	}
}

func (n *node) hostOnce(ctx context.Context, run func(context.Context)) {
	n.serving.Lock()
	defer n.serving.Unlock()
	lease := n.lease.ID()
	taking, cancel := context.WithTimeout(ctx, patience)
	_, err := n.store.Take(taking, lease, storage.Services)
	if cancel(); errors.Is(err, storage.ErrHeld) || errors.Is(err, storage.ErrRevoked) {
		return
	}
	defer func() { // a shutdown frees it anyway
		for n.store.Release(ctx, lease, storage.Services) != nil && realtime.Sleep(ctx, reloadPause) == nil {
			continue
		}
	}()
	if err != nil || n.sync(ctx) != nil {
		return
	}
	n.hosting.Store(true)
	n.replace()
	defer n.replace()
	defer n.hosting.Store(false)

	term, end := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer end()
		run(term)
	}()
	for moved := n.moved.current(); term.Err() == nil && n.place(servicesKey) == n.mesh.Self() && n.lease.ID() == lease; moved = n.moved.current() {
		select {
		case <-moved.Done():
		case <-term.Done():
		}
	}
	end()
	<-done
}

// ServicesHome returns the address of the node that runs the services or is about
// to, or "" while no node has a lease. It does not wait.
func (p Plumbing) ServicesHome() string { return p.Namespace.node.place(servicesKey) }

// IsHome reports whether this node owns q or is about to. It does not wait, and is true outside a cluster.
func (Plumbing) IsHome(q *Queue) bool {
	n := q.port.ns.node
	return n == nil || n.homeOf(q.port.entity) == n.mesh.Self()
}

// Owners asks the store which nodes have leases, which of them runs the services,
// and which has each queue, topic and hub. One that is moving has "".
func (p Plumbing) Owners(ctx context.Context) (nodes []string, services string, entities map[string]string, err error) {
	n := p.Namespace.node
	owners, err := n.store.Owners(ctx)
	var leases []storage.Lease
	if err == nil {
		leases, err = n.store.Leases(ctx)
	}
	if err != nil {
		return nil, "", nil, fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	addresses, entities := map[storage.LeaseID]string{}, map[string]string{}
	for _, l := range leases {
		addresses[l.ID], nodes = l.Address, append(nodes, l.Address)
	}
	for _, e := range p.Namespace.all() {
		if e.kind != journal.KindDepot {
			entities[e.name] = addresses[owners[storage.Subject(e.id)]]
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes))), addresses[owners[storage.Services]], entities, nil
}
