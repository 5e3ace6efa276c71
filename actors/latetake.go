package actors

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/storage"
)

// A Take that got no answer may still reach the store, even after the Release that was
// to undo it. The node would then keep from all others something that it knows nothing
// of. So for the rest of that lease, it looks now and then at what the store says it has.

// auditEvery spaces those looks, since each lists all owners.
const auditEvery = 5 * peer.Beat

// wary is a store that notes the leases under which a Take got no answer.
type wary struct {
	storage.Shared
	doubted sync.Map
}

func (w *wary) Take(ctx context.Context, lease storage.LeaseID, subject storage.Subject) (storage.Tenure, error) {
	tenure, err := w.Shared.Take(ctx, lease, subject)
	if err != nil && !errors.Is(err, storage.ErrHeld) && !errors.Is(err, storage.ErrRevoked) {
		w.doubted.Store(lease, true)
	}
	return tenure, err
}

// audit lets go of what the store has as this node's, and the node does not want.
func (n *node) audit(ctx context.Context) {
	lease := n.lease.ID()
	if _, doubted := n.store.doubted.Load(lease); !doubted {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	owners, _ := n.store.Owners(ctx) // the next audit tries again
	for _, e := range n.ns.all() {
		if owners[storage.Subject(e.id)] == lease && n.homeOf(e) != n.mesh.Self() {
			e.tell(released{undone: lease})
		}
	}
	if owners[storage.Services] == lease && n.serving.TryLock() {
		_ = n.store.Release(ctx, lease, storage.Services)
		n.serving.Unlock()
	}
	if owners[storage.Editing] == lease {
		n.editing.mu.Lock()
		n.editing.taken = cmp.Or(n.editing.taken, lease) // which endEdits lets go of
		n.editing.mu.Unlock()
	}
}
