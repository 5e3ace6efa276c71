package pebbledb

import (
	"bytes"
	"errors"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/peeklock/peeklock/internal/storage"
)

// Get implements storage.Reader.
func (s *Store) Get(keys ...[]byte) ([][]byte, error) { return s.get(s.recent.find, keys) }

// Scan implements storage.Reader.
func (s *Store) Scan(from, to []byte, visit func(key, value []byte) error) error {
	return s.scan(s.newIter, from, to, visit)
}

func (s *Store) newIter(bounds *pebble.IterOptions) (*pebble.Iterator, error) {
	s.engine.must(s.recent.spill)
	if err := s.Err(); err != nil {
		return nil, err
	}
	return s.engine.db.NewIter(bounds)
}

// finder fills in the values that it knows. It returns the indexes of the other keys, and where to look for them.
type finder func(keys, values [][]byte) ([]int, *pebble.Iterator, error)

func (s *Store) get(find finder, keys [][]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	err := s.call(func() error {
		others, iter, err := find(keys, values)
		if iter == nil {
			return err
		}
		return s.walk(iter, func() error {
			var buf []byte
			for _, i := range others {
				// Unlike SeekGE, this never walks on over deleted keys to find a live
				// one. When keys ascend it steps from the last position.
				if buf = storedKey(buf, keys[i]); !iter.SeekPrefixGE(buf) {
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
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

func (s *Store) scan(newIter func(*pebble.IterOptions) (*pebble.Iterator, error), from, to []byte, visit func(key, value []byte) error) error {
	bounds := &pebble.IterOptions{LowerBound: storedKey(nil, from), UpperBound: []byte{dataEnd}}
	if to != nil {
		if bytes.Compare(from, to) >= 0 {
			return s.usable()
		}
		bounds.UpperBound = storedKey(nil, to)
	}
	return s.call(func() error {
		iter, err := newIter(bounds)
		if err != nil {
			return err
		}
		return s.walk(iter, func() error {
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
	})
}

// walk closes iter after f, which stops at the iterator's first error and leaves it to be reported here.
func (s *Store) walk(iter *pebble.Iterator, f func() error) (err error) {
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
	return f()
}

// Snapshot implements storage.Store. It waits for a commit under way.
func (s *Store) Snapshot() (storage.Snapshot, error) {
	snap := &snapshot{store: s}
	err := s.call(func() error {
		s.commitMu.Lock()
		defer s.commitMu.Unlock()
		s.engine.must(s.recent.spill)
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

func (sn *snapshot) Get(keys ...[]byte) ([][]byte, error) { return sn.store.get(sn.find, keys) }

func (sn *snapshot) find(keys, _ [][]byte) ([]int, *pebble.Iterator, error) {
	all := make([]int, len(keys))
	for i := range all {
		all[i] = i
	}
	iter, err := sn.newIter(nil)
	return all, iter, err
}

func (sn *snapshot) Scan(from, to []byte, visit func(key, value []byte) error) error {
	return sn.store.scan(sn.newIter, from, to, visit)
}

func (sn *snapshot) newIter(bounds *pebble.IterOptions) (*pebble.Iterator, error) {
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
