// Package peertest is a cluster's network in memory. All its waits are on channels,
// so it works under testing/synctest.
package peertest

import (
	"context"
	"crypto/sha256"
	"errors"
	"net"
	"slices"
	"sync"
)

// Network joins meshes, and stands in for membership.
type Network struct {
	mu      sync.Mutex
	meshes  map[string]*Mesh
	members []string
}

// Mesh is a peer.Mesh.
type Mesh struct {
	network   *Network
	self      string
	changed   chan struct{}
	listeners map[string]*listener
	conns     []net.Conn
	cut       bool
	lastKnown []string // not nil while it cannot reach membership
}

// Join adds a member, in place of any earlier one at its address.
func (n *Network) Join(address string) *Mesh {
	m := &Mesh{network: n, self: address, changed: make(chan struct{}, 1), listeners: map[string]*listener{}}
	defer n.lock()()
	if n.meshes == nil {
		n.meshes = map[string]*Mesh{}
	}
	n.meshes[address] = m
	n.setMember(address, true)
	return m
}

func (n *Network) lock() (unlock func()) {
	n.mu.Lock()
	return n.mu.Unlock
}

func (n *Network) setMember(address string, is bool) {
	n.members = slices.DeleteFunc(slices.Clone(n.members), func(other string) bool { return other == address })
	if is {
		n.members = append(n.members, address)
		slices.Sort(n.members)
	}
	for _, m := range n.meshes {
		select {
		case m.changed <- struct{}{}:
		default:
		}
	}
}

// Freeze takes membership down, and leaves each mesh with its last view.
func (n *Network) Freeze() {
	defer n.lock()()
	for _, m := range n.meshes {
		m.lastKnown = n.members
	}
}

// CutFromPeers breaks its streams and refuses new ones, or heals that.
func (m *Mesh) CutFromPeers(cut bool) {
	defer m.network.lock()()
	for _, conn := range m.conns {
		_ = conn.Close()
	}
	m.cut, m.conns = cut, nil
}

// CutFromMembership freezes its view and takes it from the others', or heals that.
func (m *Mesh) CutFromMembership(cut bool) {
	defer m.network.lock()()
	if m.lastKnown = nil; cut {
		m.lastKnown = m.network.members
	}
	m.network.setMember(m.self, !cut)
}

// Self implements peer.Mesh, as do the methods below.
func (m *Mesh) Self() string { return m.self }

// Members returns its view.
func (m *Mesh) Members() []string {
	defer m.network.lock()()
	if m.lastKnown != nil {
		return m.lastKnown
	}
	return m.network.members
}

// Connected reports whether that is current.
func (m *Mesh) Connected() bool {
	defer m.network.lock()()
	return m.lastKnown == nil
}

// Changed tells of changes.
func (m *Mesh) Changed() <-chan struct{} { return m.changed }

// Place is a rendezvous hash.
func (m *Mesh) Place(key string, among []string) string {
	return slices.MaxFunc(among, func(a, b string) int {
		x, y := sha256.Sum256([]byte(key+a)), sha256.Sum256([]byte(key+b))
		return slices.Compare(x[:], y[:])
	})
}

// Leave ends its membership.
func (m *Mesh) Leave() {
	defer m.network.lock()()
	m.network.setMember(m.self, false)
}

// Dial opens a pipe.
func (m *Mesh) Dial(ctx context.Context, address, purpose string) (net.Conn, error) {
	near, far := net.Pipe()
	unlock := m.network.lock()
	other := m.network.meshes[address]
	if other == nil || other.cut || m.cut || other.listeners[purpose] == nil {
		unlock()
		return nil, errors.New("no route")
	}
	l := other.listeners[purpose]
	m.conns, other.conns = append(m.conns, near), append(other.conns, far)
	unlock()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, errors.New("connection refused")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Listen takes pipes.
func (m *Mesh) Listen(purpose string) net.Listener {
	defer m.network.lock()()
	m.listeners[purpose] = &listener{conns: make(chan net.Conn), closed: make(chan struct{})}
	return m.listeners[purpose]
}

type listener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{} }

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}
