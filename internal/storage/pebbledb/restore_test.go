package pebbledb

import (
	"bytes"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/backup"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func someBackup(t *testing.T) ([]byte, storagetest.Model) {
	s, model := mustOpen(t, testDir, small(faultfs.New())), storagetest.Model{}
	fill(t, s, model, seeded(1), 20)
	snap, err := s.Snapshot()
	must(t, err)
	must(t, s.Commit([]storage.Op{storagetest.Put("after the snapshot", "")}))
	var stream bytes.Buffer
	must(t, backup.Write(&stream, snap))
	return stream.Bytes(), model
}

func TestARefusedRestoreCanOnlyBeRunAgain(t *testing.T) {
	stream, model := someBackup(t)
	dir := t.TempDir()
	wantErr(t, Restore(dir, bytes.NewReader(stream[:len(stream)-1]), Options{}), storage.ErrCorrupt)
	_, err := Open(dir, Options{})
	wantMention(t, err, dir, "run the restore again")
	must(t, Restore(dir, bytes.NewReader(stream), Options{}))
	wantContents(t, mustOpen(t, dir, Options{}), model)
}

func TestRestoreNeverOverwrites(t *testing.T) {
	stream, _ := someBackup(t)
	fs := faultfs.New()
	s := mustOpen(t, testDir, small(fs))
	wantMention(t, Restore(testDir, bytes.NewReader(stream), small(fs)), "in use")
	must(t, s.Close())
	before := readFiles(t, fs, testDir)
	wantMention(t, Restore(testDir, bytes.NewReader(stream), small(fs)), "already holds a store")
	if !readFiles(t, fs, testDir).equal(before) {
		t.Fatal("the folder was changed")
	}
}

func TestPowerCutAtEveryCallOfARestore(t *testing.T) {
	stream, model := someBackup(t)
	for n, done := 1, false; !done; n++ {
		fs := faultfs.New()
		fs.CutPowerAt(n)
		done = Restore(testDir, bytes.NewReader(stream), small(fs)) == nil
		fs = fs.Reboot(50*(n%2), seeded(n))

		if _, err := fs.Stat(fs.PathJoin(testDir, identityName)); err != nil && !done {
			continue // cut before the folder was claimed
		}
		s, err := Open(testDir, small(fs))
		if err != nil && !done && strings.Contains(err.Error(), "did not finish") {
			must(t, Restore(testDir, bytes.NewReader(stream), small(fs)))
			s, err = Open(testDir, small(fs))
		}
		must(t, err)
		wantContents(t, s, model)
		must(t, s.Close())
	}
}
