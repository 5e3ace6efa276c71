package actors

import (
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
)

// KeepAuthority returns the certificate authority that the store holds. If it
// holds none, it stores fresh and returns that.
func (p Plumbing) KeepAuthority(fresh []byte) ([]byte, error) {
	return p.KeepSecret(journal.AuthoritySecret, fresh)
}

// KeepSecret is [Plumbing.KeepAuthority] for any secret that the server makes
// for itself. The name is part of the format.
func (p Plumbing) KeepSecret(name string, fresh []byte) ([]byte, error) {
	n := p.Namespace
	// The turn keeps two callers from both storing one, and the store from closing.
	if n.topology.turn.Acquire(n.life, 1) != nil {
		return nil, broker.ErrClosed
	}
	defer n.topology.turn.Release(1)
	if n.node != nil {
		return n.node.keepSecret(name, fresh)
	}
	return journal.KeepSecret(n.store, name, fresh, n.committer.Commit)
}
