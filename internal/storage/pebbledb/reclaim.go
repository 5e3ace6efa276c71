package pebbledb

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
)

const (
	// The store is quiet when a period passes with no more than quietOps.
	quietPeriod = 2 * time.Second
	quietOps    = 200

	// A folder of this size has nothing worth taking back.
	smallFolderBytes = 2 << 20

	// Compacting a span may rewrite all that lives in it, so it waits until there
	// is a delete for this many of the span's entries.
	entriesPerDelete = 32
)

// workload counts operations, and spans the keys that they deleted.
type workload struct {
	ops, deletes uint64
	rangeDeleted bool
	first, last  []byte
}

func (w *workload) count(op *storage.Op) {
	w.ops++
	switch op.Kind {
	case storage.OpDelete:
		w.addDeletes(1, op.Key, op.Key)
	case storage.OpDeleteRange:
		if bytes.Compare(op.Key, op.Value) < 0 {
			w.addDeletes(1, op.Key, op.Value)
			w.rangeDeleted = true
		}
	}
}

// addDeletes keeps first and last, without copying them.
func (w *workload) addDeletes(n uint64, first, last []byte) {
	if w.deletes == 0 || bytes.Compare(first, w.first) < 0 {
		w.first = first
	}
	if w.deletes == 0 || bytes.Compare(last, w.last) > 0 {
		w.last = last
	}
	w.deletes += n
}

// reclaimer gives disk space back after deletes. Under load Pebble's own
// compactions do that, but only new writes start them, so the end of a drain
// would stay on disk for good. With no deletes to see to, it sets no timer.
type reclaimer struct {
	store *Store
	clock clockx.Clock
	wake  chan struct{}

	mu      sync.Mutex
	pending workload // since the last compaction
}

func newReclaimer(s *Store, clock clockx.Clock) *reclaimer {
	return &reclaimer{store: s, clock: clock, wake: make(chan struct{}, 1)}
}

func (r *reclaimer) note(w workload) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending.ops += w.ops
	if w.deletes > 0 {
		r.pending.addDeletes(w.deletes, bytes.Clone(w.first), bytes.Clone(w.last))
		r.pending.rangeDeleted = r.pending.rangeDeleted || w.rangeDeleted
		select {
		case r.wake <- struct{}{}:
		default:
		}
	}
}

// run returns only with an error, which is ctx's when that has ended.
func (r *reclaimer) run(ctx context.Context) error {
	if err := r.noteStoredDeletes(); err != nil {
		return err
	}
	for {
		select {
		case <-r.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
		work, err := r.awaitQuiet(ctx)
		if err != nil {
			return err
		}
		if err := r.reclaim(ctx, work); err != nil {
			return err
		}
	}
}

// noteStoredDeletes takes up where the last process left off.
func (r *reclaimer) noteStoredDeletes() error {
	levels, err := r.store.engine.db.SSTables(pebble.WithProperties())
	if err != nil {
		return err
	}
	for _, table := range slices.Concat(levels...) {
		props := table.Properties
		r.note(workload{
			deletes:      props.NumDeletions,
			rangeDeleted: props.NumRangeDeletions > 0,
			first:        table.Smallest.UserKey[1:],
			last:         table.Largest.UserKey[1:],
		})
	}
	return nil
}

// awaitQuiet returns the work that is pending once the store is quiet.
func (r *reclaimer) awaitQuiet(ctx context.Context) (workload, error) {
	for {
		before := r.takeStock()
		if err := clockx.SleepUntil(ctx, r.clock, r.clock.Now().Add(quietPeriod)); err != nil {
			return workload{}, err
		}
		if after := r.takeStock(); after.ops-before.ops <= quietOps {
			return after, nil
		}
	}
}

// takeStock returns the pending work. Only later deletes wake the reclaimer again.
func (r *reclaimer) takeStock() workload {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.wake:
	default:
	}
	return r.pending
}

func (r *reclaimer) reclaim(ctx context.Context, work workload) error {
	db := r.store.engine.db
	if r.store.diskBytes() < smallFolderBytes {
		return nil
	}
	start, end := storedKey(nil, work.first), append(storedKey(nil, work.last), 0)
	levels, err := db.SSTables(pebble.WithKeyRangeFilter(start, end))
	if err != nil {
		return err
	}
	var entries uint64
	for _, table := range slices.Concat(levels...) {
		entries += table.TableStats.NumEntries
	}
	if !work.rangeDeleted && work.deletes*entriesPerDelete < entries {
		return nil
	}
	r.mu.Lock()
	if r.pending.deletes -= work.deletes; r.pending.deletes == 0 { // or more have come meanwhile
		r.pending = workload{}
	}
	r.mu.Unlock()
	if err := r.store.emptyLog(); err != nil {
		return err
	}
	return db.Compact(ctx, start, end, false)
}
