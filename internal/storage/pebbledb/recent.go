package pebbledb

import (
	"errors"
	"slices"
	"strings"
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
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally = tally{count: r.tally.count + 1, last: commit}
	if slices.ContainsFunc(groups, deletesRange) {
		return r.spillWith(groups)
	}
	if r.changes == nil {
		r.changes = map[string]change{}
	}
	for _, group := range groups {
		for i := range group {
			r.note(&group[i])
		}
	}
	if len(r.changes) > maxChanges {
		return r.spillWith(nil)
	}
	return nil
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
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tally.count == 0 {
		return nil
	}
	return r.spillWith(nil)
}

// spillWith writes the changes, then the groups, and their tally, as one batch.
func (r *recent) spillWith(groups [][]storage.Op) error {
	type entry struct {
		key   string
		value []byte
	}
	const perBatch, perOp = 64, 16 // upper bounds, so that the batch never regrows
	entries, size := make([]entry, 0, len(r.changes)), perBatch+int(encodedSize(groups))
	for key, last := range r.changes {
		entries, size = append(entries, entry{key, last.value}), size+perOp+len(key)+len(last.value)
	}
	for _, group := range groups {
		size += perOp * len(group)
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) }) // a memtable takes neighbours fastest

	batch := r.db.NewBatchWithSize(size)
	err := batch.Merge([]byte(tallyKey), r.tally.encode(), nil)
	for i := 0; err == nil && i < len(entries); i++ {
		op := storage.Op{Kind: storage.OpPut, Key: []byte(entries[i].key), Value: entries[i].value}
		if op.Value == nil {
			op.Kind = storage.OpDelete
		}
		err = addToBatch(batch, op)
	}
	for _, group := range groups {
		for i := 0; err == nil && i < len(group); i++ {
			err = addToBatch(batch, group[i])
		}
	}
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	// A map that is only cleared stays as large as it has been, and as slow to walk.
	r.changes, r.tally = nil, tally{}
	return errors.Join(err, batch.Close())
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
