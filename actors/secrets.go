package actors

import (
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
)

// KeepAuthority returns the certificate authority that the store holds. If it
// holds none, it stores fresh and returns that.
func (p Plumbing) KeepAuthority(fresh []byte) ([]byte, error) {
	n := p.Namespace
	// The turn keeps two callers from both storing one, and the store from closing.
	if n.topology.turn.Acquire(n.life, 1) != nil {
		return nil, broker.ErrClosed
	}
	defer n.topology.turn.Release(1)
	kept, err := journal.ReadAuthority(n.store)
	if err != nil || kept != nil {
		return kept, err
	}
	if err := n.committer.Commit(journal.AuthorityOp(fresh)); err != nil {
		return nil, err
	}
	return fresh, nil
}
