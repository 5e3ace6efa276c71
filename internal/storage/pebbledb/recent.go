package pebbledb

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/peeklock/peeklock/internal/storage"
)

// recent is what the log holds and Pebble has not been given: the last change to each
// key. A message that is completed soon after it was sent leaves nothing here, and so is
// never sorted, flushed or compacted. The rest is spilled into Pebble, in whole commits,
// when the log turns or somebody needs the keys in order.
type recent struct {
	db *pebble.DB

	// Changing anything needs writeMu, and changing the map mu too. So a spill that waits for the disk holds up no Get.
	writeMu sync.Mutex
	mu      sync.RWMutex
	changes map[string]change
	tally   tally // of the commits that they come from
}

type change struct {
	value  []byte // nil for a delete
	covers bool   // Pebble may hold an older value
}

// maxChanges bounds how long a spill holds up the commits, and the memory that small records take.
const maxChanges = 16 << 10

// add takes in a commit that is in the log.
func (r *recent) add(commit uint64, groups [][]storage.Op) error {
	r.writeMu.Lock()
	defer r.writeMu.Unlock()
	if slices.ContainsFunc(groups, deletesRange) { // which a map cannot hold
		if err := r.spillChanges(); err != nil {
			return err
		}
		return r.write(groups, tally{count: 1, last: commit})
	}
	r.noteAll(groups)
	if r.tally = (tally{count: r.tally.count + 1, last: commit}); len(r.changes) > maxChanges {
		return r.spillChanges()
	}
	return nil
}

func (r *recent) noteAll(groups [][]storage.Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changes == nil {
		r.changes = map[string]change{}
	}
	for _, group := range groups {
		for i := range group {
			r.note(&group[i])
		}
	}
}

func deletesRange(ops []storage.Op) bool {
	for i := range ops {
		if ops[i].Kind == storage.OpDeleteRange {
			return true
		}
	}
	return false
}

func (r *recent) note(op *storage.Op) {
	last, known := r.changes[string(op.Key)]
	covers := last.covers || (!known && !op.New)
	switch {
	case op.Kind == storage.OpPut && op.Value == nil:
		r.changes[string(op.Key)] = change{[]byte{}, covers}
	case op.Kind == storage.OpPut:
		r.changes[string(op.Key)] = change{op.Value, covers}
	case covers:
		r.changes[string(op.Key)] = change{nil, true}
	default:
		delete(r.changes, string(op.Key))
	}
}

// find fills in the values of the keys that have changed, and returns the indexes of
// the others. If there are any, it also returns an iterator that is of the same moment.
func (r *recent) find(keys, values [][]byte) (others []int, _ *pebble.Iterator, _ error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for i, key := range keys {
		if last, known := r.changes[string(key)]; known {
			values[i] = last.value
		} else {
			others = append(others, i)
		}
	}
	if others == nil {
		return nil, nil, nil
	}
	iter, err := r.db.NewIter(nil)
	return others, iter, err
}

// spill gives Pebble all commits that have been added.
func (r *recent) spill() error {
	r.writeMu.Lock()
	defer r.writeMu.Unlock()
	return r.spillChanges()
}

func (r *recent) spillChanges() error {
	if r.tally.count == 0 {
		return nil
	}
	ops := make([]storage.Op, 0, len(r.changes))
	for key, last := range r.changes {
		op := storage.Op{Kind: storage.OpPut, Key: []byte(key), Value: last.value}
		if last.value == nil {
			op.Kind = storage.OpDelete
		}
		ops = append(ops, op)
	}
	slices.SortFunc(ops, func(a, b storage.Op) int { return bytes.Compare(a.Key, b.Key) }) // a memtable takes neighbours fastest
	if err := r.write([][]storage.Op{ops}, r.tally); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.changes, r.tally = nil, tally{} // a map that is only cleared stays as slow to walk as it ever was
	return nil
}

// write gives Pebble whole commits and their tally, as one batch.
func (r *recent) write(groups [][]storage.Op, commits tally) error {
	const perBatch, perOp = 64, 8 // upper bounds, so that the batch never regrows
	size := perBatch + int(encodedSize(groups))
	for _, group := range groups {
		size += perOp * len(group)
	}
	batch := r.db.NewBatchWithSize(size)
	for _, group := range groups {
		for _, op := range group {
			if err := addToBatch(batch, op); err != nil {
				return err
			}
		}
	}
	if err := batch.Merge([]byte(tallyKey), commits.encode(), nil); err != nil {
		return err
	}
	return errors.Join(batch.Commit(pebble.NoSync), batch.Close())
}

// addToBatch writes op straight into the batch's buffer.
func addToBatch(batch *pebble.Batch, op storage.Op) error {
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
	}
	storedKey(slot.Key, op.Key)
	return slot.Finish()
}
