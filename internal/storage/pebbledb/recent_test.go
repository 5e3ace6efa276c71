package pebbledb

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestMessagesThatAreSoonCompletedNeverReachATable(t *testing.T) {
	s := mustOpen(t, testDir, Options{FS: vfs.NewMem(), Clock: clockx.NewMock()})
	send(t, s, 1000)
	drain(t, s, 1, 1000)
	must(t, s.emptyLog())
	levels, err := s.engine.db.SSTables(pebble.WithProperties())
	must(t, err)
	var entries uint64
	for _, table := range slices.Concat(levels...) {
		entries += table.Properties.NumEntries
	}
	if entries != 3 {
		t.Fatalf("the tables have %d entries, not the tally and one message's two", entries)
	}
}

// Every order of five steps on one key, with the promise of a new key wherever it is true.
func TestNoOrderOfChangesAndSpillsBringsAValueBack(t *testing.T) {
	s := mustOpen(t, testDir, Options{FS: vfs.NewMem(), Clock: clockx.NewMock()})
	all := storagetest.Model{}
	for order := range 3 * 3 * 3 * 3 * 3 {
		key, model := fmt.Sprint(order), storagetest.Model{}
		for step, rest := 0, order; step < 5; step, rest = step+1, rest/3 {
			ops := model.MarkNew([][]storage.Op{{storagetest.Put(key, fmt.Sprint(step))}, {storagetest.Delete(key)}, nil}[rest%3])
			if must(t, s.Commit(ops)); ops == nil {
				must(t, s.recent.spill())
			}
			model.Apply(ops)
			all.Apply(ops)
			got, err := s.Get([]byte(key))
			if must(t, err); string(got[0]) != model[key] {
				t.Fatalf("order %d, step %d: got %q, want %q", order, step, got[0], model[key])
			}
		}
	}
	wantContents(t, s, all)
}

func TestManySmallRecordsAreSpilledBeforeTheLogTurns(t *testing.T) {
	s := mustOpen(t, testDir, Options{FS: vfs.NewMem()})
	ops := make([]storage.Op, maxChanges+1)
	for i := range ops {
		ops[i] = storagetest.Put(fmt.Sprint(i), "")
	}
	if must(t, s.Commit(ops)); len(s.recent.changes) > 0 {
		t.Fatalf("%d changes are kept", len(s.recent.changes))
	}
}
