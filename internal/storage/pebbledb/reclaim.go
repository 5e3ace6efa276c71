package pebbledb

import (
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

	// A compaction may rewrite every table (but not the bodies), so deletes must
	// pay for it. Each earns more than a table entry's size, so a drain always does.
	freeRewriteBytes      = 1 << 20
	rewritePerDelete      = 1 << 10
	rewritePerRangeDelete = 64 << 20
)

// workload counts operations.
type workload struct{ ops, deletes, rangeDeletes uint64 }

func (w *workload) count(kind storage.OpKind) {
	w.ops++
	switch kind {
	case storage.OpDelete:
		w.deletes++
	case storage.OpDeleteRange:
		w.rangeDeletes++
	}
}

func (w workload) deleted() bool { return w.deletes+w.rangeDeletes > 0 }

// reclaimer gives disk space back after deletes. Under load Pebble's own
// compactions do that, but only new writes start them, so the end of a drain
// would stay on disk for good. With no deletes to see to, it sets no timer.
type reclaimer struct {
	engine *engine
	clock  clockx.Clock
	wake   chan struct{}

	mu      sync.Mutex
	pending workload // since the last compaction
}

func newReclaimer(e *engine, clock clockx.Clock) *reclaimer {
	return &reclaimer{engine: e, clock: clock, wake: make(chan struct{}, 1)}
}

func (r *reclaimer) note(w workload) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending.ops += w.ops
	r.pending.deletes += w.deletes
	r.pending.rangeDeletes += w.rangeDeletes
	if w.deleted() {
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
		if err := r.awaitQuiet(ctx); err != nil {
			return err
		}
		if err := r.reclaim(ctx); err != nil {
			return err
		}
	}
}

// noteStoredDeletes takes up where the last process left off.
func (r *reclaimer) noteStoredDeletes() error {
	levels, err := r.engine.db.SSTables(pebble.WithProperties())
	if err != nil {
		return err
	}
	for _, table := range slices.Concat(levels...) {
		r.note(workload{deletes: table.Properties.NumPointDeletions(), rangeDeletes: table.Properties.NumRangeDeletions})
	}
	return nil
}

func (r *reclaimer) awaitQuiet(ctx context.Context) error {
	for {
		before := r.takeStock().ops
		if err := clockx.SleepUntil(ctx, r.clock, r.clock.Now().Add(quietPeriod)); err != nil {
			return err
		}
		if r.takeStock().ops-before <= quietOps {
			return nil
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

func (r *reclaimer) reclaim(ctx context.Context) error {
	db := r.engine.db
	metrics := db.Metrics()
	if metrics.DiskSpaceUsage() < smallFolderBytes {
		return nil
	}
	r.mu.Lock()
	earned := freeRewriteBytes + r.pending.deletes*rewritePerDelete + r.pending.rangeDeletes*rewritePerRangeDelete
	affordable := metrics.Table.Local.LiveSize <= earned
	rangeDeleted := r.pending.rangeDeletes > 0
	if affordable {
		r.pending = workload{}
	}
	r.mu.Unlock()

	switch {
	case affordable:
		if err := r.shedLogs(); err != nil {
			return err
		}
		return db.Compact(ctx, []byte{dataPrefix}, []byte{dataEnd}, false)
	case rangeDeleted:
		return db.Flush() // Pebble then drops the tables that the range covers
	}
	return nil
}

// shedLogs flushes the memtable and empties the logs. Pebble keeps old logs at
// full size for reuse, and each flush takes the oldest of them.
func (r *reclaimer) shedLogs() error {
	const keptLogs = maxMemTables + 1
	r.engine.fs.shedLogs.Store(true)
	defer r.engine.fs.shedLogs.Store(false)
	for range 1 + keptLogs {
		if err := r.engine.db.Flush(); err != nil {
			return err
		}
	}
	return nil
}
