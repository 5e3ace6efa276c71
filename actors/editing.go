package actors

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/realtime"
	"github.com/peeklock/peeklock/internal/storage"
)

// editing is a node's hold on [storage.Editing], which its edits share.
type editing struct {
	mu    sync.Mutex
	edits int
	taken storage.LeaseID // the lease under which the store may have it as ours
}

// AwaitEditing keeps the other nodes of a cluster from reading, changing and writing
// back a description until done is called, and brings this node's copies up to date.
// Outside a cluster it does nothing.
func (p Plumbing) AwaitEditing(ctx context.Context) (done func(), err error) {
	n := p.Namespace.node
	if n == nil {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err = n.beginEdit(ctx)
		if !errors.Is(err, storage.ErrHeld) || realtime.Sleep(ctx, 10*time.Millisecond) != nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: waiting for the turn to edit: %w", broker.ErrUnavailable, err)
	}
	done = func() { n.endEdits(1) }
	if err := n.sync(ctx); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

func (n *node) beginEdit(ctx context.Context) error {
	e := &n.editing
	e.mu.Lock()
	defer e.mu.Unlock()
	e.taken = n.lease.ID()
	_, err := n.store.Take(ctx, e.taken, storage.Editing)
	if err == nil {
		e.edits++
	}
	return err
}

// endEdits lets other nodes edit once none is under way here. If that fails, the next beat tries again.
func (n *node) endEdits(count int) {
	e := &n.editing
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.edits -= count; e.edits > 0 || e.taken == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(n.ns.life, 2*peer.Beat)
	defer cancel()
	if n.store.Release(ctx, e.taken, storage.Editing) == nil {
		e.taken = 0
	}
}
