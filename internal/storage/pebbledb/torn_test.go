package pebbledb

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
)

// A write over zeros does not lengthen the log, so its pages reach the disk in any order.
func TestACommitThatLostItsFirstPageIsDropped(t *testing.T) {
	const page = 4 << 10
	fs := faultfs.New()
	s := mustOpen(t, testDir, Options{FS: fs})
	defer s.Close()
	for i := range 24 {
		before := readFiles(t, fs, testDir)
		must(t, s.Commit([]storage.Op{{Kind: storage.OpPut, Key: fmt.Append(nil, i), Value: bytes.Repeat([]byte{1}, 3000)}}))
		torn := maps.Clone(before)
		for name, data := range readFiles(t, fs, testDir) {
			if name == logNames[0] {
				old, start := slices.Concat(before[name], make([]byte, len(data))), 0
				for start < len(data) && old[start] == data[start] {
					start++
				}
				torn[name] = bytes.Clone(data)
				copy(torn[name], old[:start/page*page+page])
			}
		}
		disk := torn.mount(t)
		for start := range 2 { // the second, after a kill, may find the torn log behind a newer one
			again, err := Open(testDir, Options{FS: disk})
			if err != nil {
				t.Errorf("commit %d, start %d: %v", i, start, err)
				break
			}
			if again.commits != s.commits-1 {
				t.Errorf("commit %d: %d of %d commits are there", i, again.commits, s.commits-1)
			}
			disk = killed(again, disk)
			_ = again.Close() // fails, with the power off
		}
	}
}
