package peer

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
)

// The store keeps a lease for Term from when a renewal arrives. The node relies on
// it for less, counted from before it asked. So it stops before a successor can
// start, unless its clock runs over a fifth slower than the store's.
const (
	Term   = 5 * time.Second
	relied = 4 * time.Second

	// Beat is how often a node renews its lease, looks at the others, and shows life on a link.
	Beat = time.Second
)

// Lease is this node's right to act on what it has taken. Any goroutine may ask about it.
type Lease struct {
	Store   storage.Shared
	Address string

	grant atomic.Pointer[grant] // nil while it has none
}

type grant struct {
	id    storage.LeaseID
	until time.Time
}

// ID returns zero if there is no lease. One that has an id may have run out.
func (l *Lease) ID() storage.LeaseID {
	if g := l.grant.Load(); g != nil {
		return g.id
	}
	return 0
}

// Holds reports whether nobody can have taken anything from that lease. It asks both
// of the system's clocks: one can be set back, and the other stands still while a machine sleeps.
func (l *Lease) Holds(id storage.LeaseID) bool {
	g, now := l.grant.Load(), clockx.Real().Now()
	return g != nil && g.id == id && now.Before(g.until) && now.Round(0).Before(g.until.Round(0))
}

// Keep renews the lease. If there is none, or it has been revoked, it starts
// another, if it may. One goroutine calls it.
func (l *Lease) Keep(ctx context.Context, mayEnlist bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, relied/2)
	defer cancel()
	id, asked := l.ID(), clockx.Real().Now()
	if id != 0 {
		if err = l.Store.Renew(ctx, id, Term); errors.Is(err, storage.ErrRevoked) {
			l.grant.Store(nil)
			id = 0
		}
	}
	switch {
	case id == 0 && !mayEnlist:
		return ErrNoMember
	case id == 0:
		id, err = l.Store.Enlist(ctx, l.Address, Term)
	}
	if err == nil {
		l.grant.Store(&grant{id, asked.Add(relied)})
	}
	return err
}

// ErrNoMember is why a node does not start a lease.
var ErrNoMember = errors.New("this node is not a member: check that it can reach etcd")

// Resign lets others take at once what it had. Nothing may be using that any more.
func (l *Lease) Resign(ctx context.Context) error {
	if g := l.grant.Swap(nil); g != nil {
		return l.Store.Resign(ctx, g.id)
	}
	return nil
}
