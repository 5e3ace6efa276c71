package pebbledb

import (
	"bytes"
	"errors"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/peeklock/peeklock/internal/storage"
)

// iterSource is Pebble's database or one of its snapshots.
type iterSource interface {
	NewIter(*pebble.IterOptions) (*pebble.Iterator, error)
}

// Get implements storage.Reader.
func (s *Store) Get(keys ...[]byte) ([][]byte, error) { return s.get(s.engine.db, keys) }

// Scan implements storage.Reader.
func (s *Store) Scan(from, to []byte, visit func(key, value []byte) error) error {
	return s.scan(s.engine.db, from, to, visit)
}

func (s *Store) get(source iterSource, keys [][]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	err := s.iterate(source, nil, func(iter *pebble.Iterator) error {
		var buf []byte
		for i, key := range keys {
			// Unlike SeekGE, this never walks on over deleted keys to find a live
			// one. When keys ascend it steps from the last position.
			if buf = storedKey(buf, key); !iter.SeekPrefixGE(buf) {
				if iter.Error() != nil {
					break
				}
				continue
			}
			value, err := iter.ValueAndErr()
			if err != nil {
				break
			}
			values[i] = append([]byte{}, value...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

func (s *Store) scan(source iterSource, from, to []byte, visit func(key, value []byte) error) error {
	bounds := &pebble.IterOptions{LowerBound: storedKey(nil, from), UpperBound: []byte{dataEnd}}
	if to != nil {
		if bytes.Compare(from, to) >= 0 {
			return s.usable()
		}
		bounds.UpperBound = storedKey(nil, to)
	}
	return s.iterate(source, bounds, func(iter *pebble.Iterator) error {
		for ok := iter.First(); ok; ok = iter.Next() {
			value, err := iter.ValueAndErr()
			if err != nil {
				break
			}
			if err := s.usable(); err != nil { // a long scan must not hold up Close
				return err
			}
			if err := visit(iter.Key()[1:], value); err != nil {
				return err
			}
		}
		return nil
	})
}

// iterate lends an iterator to walk, which stops at the iterator's first error
// and leaves it to be reported here.
func (s *Store) iterate(source iterSource, bounds *pebble.IterOptions, walk func(*pebble.Iterator) error) error {
	return s.call(func() (err error) {
		iter, err := source.NewIter(bounds)
		if err != nil {
			return err
		}
		defer func() {
			readErr := iter.Close()
			if readErr == nil {
				return
			}
			err = readErr
			if !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) { // no fault of the folder
				s.engine.fuse.blow(err)
			}
		}()
		return walk(iter)
	})
}

// Snapshot implements storage.Store. It waits for a commit under way.
func (s *Store) Snapshot() (storage.Snapshot, error) {
	snap := &snapshot{store: s}
	err := s.call(func() error {
		s.commitMu.Lock() // Pebble shows a commit before it has synced it
		defer s.commitMu.Unlock()
		s.mu.Lock()
		defer s.mu.Unlock()
		if err := s.usable(); err != nil {
			return err
		}
		snap.view = s.engine.db.NewSnapshot()
		s.snapshots[snap] = struct{}{}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return snap, nil
}

type snapshot struct {
	store *Store
	mu    sync.Mutex
	view  *pebble.Snapshot // nil once closed
}

func (sn *snapshot) Get(keys ...[]byte) ([][]byte, error) { return sn.store.get(sn, keys) }

func (sn *snapshot) Scan(from, to []byte, visit func(key, value []byte) error) error {
	return sn.store.scan(sn, from, to, visit)
}

func (sn *snapshot) NewIter(bounds *pebble.IterOptions) (*pebble.Iterator, error) {
	sn.mu.Lock()
	defer sn.mu.Unlock()
	if sn.view == nil {
		return nil, storage.ErrClosed
	}
	return sn.view.NewIter(bounds)
}

func (sn *snapshot) Close() error {
	sn.release()
	sn.store.mu.Lock()
	defer sn.store.mu.Unlock()
	delete(sn.store.snapshots, sn)
	return nil
}

func (sn *snapshot) release() {
	sn.mu.Lock()
	defer sn.mu.Unlock()
	if sn.view != nil {
		_ = sn.view.Close() // Pebble's never fails
		sn.view = nil
	}
}
