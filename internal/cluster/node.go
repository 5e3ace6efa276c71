// Package cluster is a [peer.Mesh] of real machines: etcd says who is there,
// Proto.Actor's cluster keeps the list and places the keys, and the nodes talk
// over mutual TLS on one port.
package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/peer"
)

// Node is this process's part in a cluster.
type Node struct {
	self     string
	port     *port
	roster   *roster
	provider *provider
	placer   placer
	closing  sync.Once
}

var _ peer.Mesh = (*Node)(nil)

// Join opens the node port and returns once the node is a member. It gives etcd
// 10 seconds to answer. From then on the node stays a member by itself, whatever
// becomes of ctx, until Leave or Close.
func Join(ctx context.Context, o Options) (*Node, error) {
	o.Name = cmp.Or(o.Name, defaultName)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if err := o.checkEtcd(); err != nil {
		return nil, err
	}
	id, err := newIdentity(o, clockx.Real())
	if err != nil {
		return nil, err
	}
	listener, self, err := o.listen()
	if err != nil {
		return nil, err
	}
	n := &Node{self: self, port: openPort(listener, id, o.Logger), roster: newRoster(o.Name, o.Logger)}
	n.provider = startProvider(o, self, id.fingerprint(), n.roster)
	if err := n.provider.awaitJoined(ctx); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Self implements [peer.Mesh].
func (n *Node) Self() string { return n.self }

// Members implements [peer.Mesh]. It holds Self until Leave has reached etcd.
func (n *Node) Members() []string { return n.roster.addresses() }

// Connected implements [peer.Mesh].
func (n *Node) Connected() bool { return n.provider.connected() }

// Changed implements [peer.Mesh].
func (n *Node) Changed() <-chan struct{} { return n.roster.changed }

// Place implements [peer.Mesh]. Among no addresses it chooses "".
func (n *Node) Place(key string, among []string) string { return n.placer.place(key, among) }

// Dial implements [peer.Mesh]. It fails if the other node does not yet listen for
// the purpose. As with any TLS, a stream whose Write has timed out can write no more.
func (n *Node) Dial(ctx context.Context, address, purpose string) (net.Conn, error) {
	return n.port.dial(ctx, address, purpose)
}

// Listen implements [peer.Mesh].
func (n *Node) Listen(purpose string) net.Listener { return n.port.listen(purpose) }

// Leave implements [peer.Mesh]. It does not wait, and Members goes on following the others.
func (n *Node) Leave() { n.provider.leave() }

// Close leaves the cluster, and closes every listener and stream. It waits at
// most a second for etcd. It may be called again.
func (n *Node) Close() {
	n.closing.Do(func() {
		n.provider.close()
		n.roster.close()
		n.port.close()
	})
}
