// Package pebbledb is the durable store: a folder on local disk, kept by Pebble.
//
// It adds three things to Pebble. A failing disk fails the store and never the
// process (fuse.go). A folder that has lost confirmed commits is refused before
// anything in it is changed (verify.go, tally.go). And the space of deleted
// records comes back without further writes (reclaim.go).
package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/peeklock/peeklock/internal/storage"
)

// Callers' keys are stored behind one byte, which leaves room for the tally.
const (
	dataPrefix = 'd'
	dataEnd    = dataPrefix + 1
)

// maxCommitBytes keeps a batch within what Pebble can address on any platform.
const maxCommitBytes = 1 << 30

// Store is a storage.Store in a folder. Get and Scan may see a commit whose
// sync is still under way; a Snapshot never does.
type Store struct {
	folder    *folder
	engine    *engine
	floor     *floorFile
	reclaimer *reclaimer

	commitMu sync.Mutex // held until a commit is synced
	commits  uint64     // how many there have been in the folder's life

	mu        sync.Mutex
	closed    atomic.Bool
	calls     sync.WaitGroup
	snapshots map[*snapshot]struct{}

	stop      context.CancelFunc
	stopped   chan struct{}
	closeOnce sync.Once
}

// run is the store's one goroutine. It closes Pebble as soon as the store has
// failed, because Pebble would retry the failed work for ever.
func (s *Store) run(ctx context.Context) {
	defer close(s.stopped)
	if err := s.engine.protect(func() error { return s.reclaimer.run(ctx) }); ctx.Err() == nil {
		s.engine.fuse.blow(err)
	}
	s.mu.Lock() // whoever was admitted before the end has now been counted
	snapshots := s.snapshots
	s.snapshots = nil
	s.mu.Unlock()
	s.calls.Wait()
	for snap := range snapshots {
		snap.release()
	}
	s.floor.close()
	s.engine.close()
}

// call runs f while Pebble is sure to stay open. What f read or wrote counts
// only if the store is still healthy afterwards.
func (s *Store) call(f func() error) error {
	s.mu.Lock()
	if err := s.usable(); err != nil {
		s.mu.Unlock()
		return err
	}
	s.calls.Add(1)
	s.mu.Unlock()
	defer s.calls.Done()

	err := f()
	if failure := s.Err(); failure != nil {
		return failure
	}
	return err
}

func (s *Store) usable() error {
	if s.closed.Load() {
		return storage.ErrClosed
	}
	return s.Err()
}

// Commit implements storage.Store. It costs one sync.
func (s *Store) Commit(groups ...[]storage.Op) error {
	return s.call(func() error {
		size := batchSize(groups)
		if size > maxCommitBytes {
			return fmt.Errorf("a commit of %d bytes is over the limit of %d: split it", size, maxCommitBytes)
		}
		s.commitMu.Lock()
		defer s.commitMu.Unlock()
		if err := s.engine.protect(func() error { return s.apply(groups, int(size)) }); err != nil {
			s.engine.fuse.blow(err)
		}
		return nil
	})
}

func (s *Store) apply(groups [][]storage.Op, size int) error {
	s.engine.awaitCompactions()
	batch := s.engine.db.NewBatchWithSize(size)
	var work workload
	for _, group := range groups {
		for _, op := range group {
			if err := add(batch, op); err != nil {
				return err
			}
			work.count(op)
			s.engine.splitter.note(op.Key)
		}
	}
	if err := batch.Merge([]byte(tallyKey), tally{count: 1, last: s.commits + 1}.encode(), nil); err != nil {
		return err
	}
	if err := batch.Commit(pebble.Sync); err != nil {
		return err
	}
	// Open files go on taking writes after their folder has been deleted.
	if _, err := s.folder.fs.Stat(s.folder.fs.PathJoin(s.folder.dir, identityName)); err != nil {
		return fmt.Errorf("the data folder was deleted or moved while it was in use: %w", err)
	}
	s.commits++
	s.reclaimer.note(work)
	fl := floor{commits: s.commits, wal: s.engine.wal.Load(), olderWAL: s.engine.olderWAL.Load()}
	return errors.Join(batch.Close(), s.floor.raise(fl))
}

// batchSize is an upper bound on the bytes of a batch, so that it never regrows.
func batchSize(groups [][]storage.Op) int64 {
	const perBatch, perOp = 64, 16
	size := int64(perBatch)
	for _, group := range groups {
		for _, op := range group {
			size += int64(perOp + len(op.Key) + len(op.Value))
		}
	}
	return size
}

// add writes op straight into the batch's buffer.
func add(batch *pebble.Batch, op storage.Op) error {
	var slot *pebble.DeferredBatchOp
	switch op.Kind {
	case storage.OpPut:
		slot = batch.SetDeferred(1+len(op.Key), len(op.Value))
		copy(slot.Value, op.Value)
	case storage.OpDelete:
		slot = batch.DeleteDeferred(1 + len(op.Key))
	case storage.OpDeleteRange:
		if string(op.Key) >= string(op.Value) {
			return nil
		}
		slot = batch.DeleteRangeDeferred(1+len(op.Key), 1+len(op.Value))
		storedKey(slot.Value, op.Value)
	default:
		return fmt.Errorf("unknown kind of operation %d", op.Kind)
	}
	storedKey(slot.Key, op.Key)
	return slot.Finish()
}

// storedKey returns key as Pebble holds it, in buf if that has room.
func storedKey(buf, key []byte) []byte {
	return append(append(buf[:0], dataPrefix), key...)
}

// CommitGap implements storage.Spaced.
func (s *Store) CommitGap() time.Duration { return 2 * time.Millisecond }

// Failed implements storage.Store.
func (s *Store) Failed() <-chan struct{} { return s.engine.fuse.whole.Done() }

// Err implements storage.Store.
func (s *Store) Err() error { return s.engine.fuse.err() }

// Close implements storage.Store. It waits for calls under way, closes open
// snapshots and unlocks the folder. If the store has failed, the first call
// returns Err.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		s.shutDown()
		err = errors.Join(s.Err(), s.folder.unlock())
	})
	return err
}

func (s *Store) shutDown() {
	s.closed.Store(true)
	s.stop()
	select {
	case <-s.stopped:
	case <-s.engine.wedged.whole.Done():
	}
}
