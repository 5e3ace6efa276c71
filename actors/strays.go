package actors

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/realtime"
	"github.com/peeklock/peeklock/internal/storage"
)

// A stray is a node that has a lease in the store, and is none of this node's
// members. It has died, or lost etcd, or meets other nodes somewhere else.

func (n *node) isStray(l storage.Lease, members []string) bool {
	return n.mesh.Connected() && l.Address != n.mesh.Self() && !slices.Contains(members, l.Address)
}

func (n *node) isMember() bool {
	return n.mesh.Connected() && slices.Contains(n.mesh.Members(), n.mesh.Self())
}

// evictStrays ends the leases of nodes that reach the store but not etcd. Such a
// node cannot tell that from etcd being down, and would keep its entities for ever.
func (n *node) evictStrays(ctx context.Context, leases []storage.Lease, members []string) {
	now, absent := clockx.Real().Now(), map[storage.LeaseID]time.Time{}
	for _, l := range leases {
		if !n.isStray(l, members) {
			continue
		}
		since, known := n.absent[l.ID]
		if !known {
			since = now
			n.ns.log.Info("a node with a lease is not in etcd: it has stopped, lost etcd, or has another --cluster", "node", l.Address)
		}
		if absent[l.ID] = since; now.Sub(since) >= peer.Beat {
			_ = n.store.Evict(ctx, l.ID) // the next look tries again
		}
	}
	n.absent = absent
}

// refuseRivals keeps a node out of a store whose nodes meet elsewhere, since the two
// sides would evict each other for ever. It lets two beats pass before it believes
// that, as its list may only be behind.
func (n *node) refuseRivals(ctx context.Context) error {
	system := clockx.Real()
	for since := system.Now(); ; {
		leases, err := n.store.Leases(ctx)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(leases, func(l storage.Lease) bool { return n.isStray(l, n.mesh.Members()) && n.meetsElsewhere(ctx, l.Address) })
		switch {
		case i < 0:
			return nil
		case system.Now().Sub(since) >= 2*peer.Beat:
			return fmt.Errorf("the node %s serves this database from another cluster: give all nodes the same --cluster, with the same name", leases[i].Address)
		}
		if err := realtime.Sleep(ctx, reloadPause); err != nil {
			return err
		}
	}
}

func (n *node) meetsElsewhere(ctx context.Context, stray string) bool {
	return n.probe(ctx, stray) == nil || n.links.HasOtherName(ctx, stray)
}

// probe returns nil if a node answers, and is a member where it looks for members.
func (n *node) probe(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, peer.Beat)
	defer cancel()
	return n.links.Call(ctx, address, verbProbe, "")
}

// watchNewcomers calls each node once, and warns of one that advertises an address at which it is not reached.
func (n *node) watchNewcomers(ctx context.Context) {
	known := []string{}
	every(ctx, peer.Beat, nil, func() {
		live := *n.live.Load()
		for _, address := range live {
			if address == n.mesh.Self() || slices.Contains(known, address) {
				continue
			}
			if err := n.probe(ctx, address); err != nil && ctx.Err() == nil {
				n.ns.log.Warn("a node does not answer: if it is running, check its --node-listen and --node-advertise", "node", address, "cause", err)
			}
		}
		known = live
	})
}
