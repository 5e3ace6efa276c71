// Package pebbledb is the durable store: a folder on local disk, kept by Pebble.
//
// It adds four things to Pebble. Commits go to a log of its own, and reach Pebble only
// if they are not soon undone (log.go, recent.go, flush.go). A failing disk fails
// the store and never the process (fuse.go). A folder that has lost confirmed commits
// is refused before anything in it is changed (verify.go, tally.go). And the space of
// deleted records comes back without further writes (reclaim.go).
package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/internal/storage"
)

// Callers' keys are stored behind one byte, which leaves room for the tally.
const (
	dataPrefix = 'd'
	dataEnd    = dataPrefix + 1
)

// maxCommitBytes keeps a batch within what Pebble can address on any platform.
const maxCommitBytes = 1 << 30

// Store is a storage.Store in a folder. No read sees a commit before it is synced.
type Store struct {
	folder    *folder
	engine    *engine
	floor     *floorFile
	reclaimer *reclaimer
	recent    recent

	commitMu sync.Mutex // held for the whole of a commit
	commits  uint64     // how many there have been in the folder's life
	log      commitLog
	flushed  <-chan struct{} // if not nil, it closes once the log's other file is free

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
	if s.Err() == nil && !s.log.isInPlace(s.folder.fs) {
		_ = s.engine.protect(s.rescueLog) // a fault of the disk blows the fuse, and a folder that is gone has nothing to save
	}
	s.closeFiles()
}

func (s *Store) closeFiles() {
	if s.log.close(); s.floor != nil {
		s.floor.close()
	}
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
		size := encodedSize(groups)
		if size > maxCommitBytes {
			return fmt.Errorf("a commit of %d bytes is over the limit of %d: split it", size, maxCommitBytes)
		}
		s.commitMu.Lock()
		defer s.commitMu.Unlock()
		s.engine.must(func() error { return s.commit(groups, size) })
		return nil
	})
}

func (s *Store) commit(groups [][]storage.Op, size int64) error {
	s.engine.awaitCompactions()
	var work workload
	for _, group := range groups {
		for i := range group {
			if group[i].Kind > storage.OpDeleteRange {
				return fmt.Errorf("unknown kind of operation %d", group[i].Kind)
			}
			work.count(&group[i])
			s.engine.splitter.note(group[i].Key)
		}
	}
	if err := s.logCommit(groups, size); err != nil {
		return err
	}
	s.commits++
	s.reclaimer.note(work)
	return errors.Join(s.floor.raise(s.commits), s.recent.add(s.commits, groups))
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
