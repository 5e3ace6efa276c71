package pebbledb

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

// usedFolder returns a folder with every kind of file, and what it holds.
func usedFolder(t *testing.T, end func(*Store, *faultfs.FS) *faultfs.FS) (files, storagetest.Model) {
	fs, model, rng := faultfs.New(), storagetest.Model{}, seeded(7)
	s := mustOpen(t, testDir, small(fs))
	fill(t, s, model, rng, 20)
	must(t, s.Close())
	s = mustOpen(t, testDir, small(fs))
	fill(t, s, model, rng, 40)
	must(t, s.emptyLog())
	fill(t, s, model, rng, 3)
	all := readFiles(t, end(s, fs), testDir)
	_ = s.Close() // fails if the power is off
	for _, kind := range []string{".wal", ".sst", "MANIFEST", "OPTIONS", "marker"} {
		if !strings.Contains(fmt.Sprint(slices.Collect(maps.Keys(all))), kind) {
			t.Fatalf("the folder has no %s file", kind)
		}
	}
	return all, model
}

func closed(s *Store, fs *faultfs.FS) *faultfs.FS {
	_ = s.Close() // the files are what is judged
	return fs
}

func killed(_ *Store, fs *faultfs.FS) *faultfs.FS { return fs.Reboot(100, nil) }

// damages returns versions of a file by description. Nil is a missing file.
func damages(data []byte, places int) map[string][]byte {
	versions := map[string][]byte{"missing": nil}
	for i := range min(places, len(data)) {
		for _, at := range []int{i * len(data) / places, max(0, len(data)-1-7*i)} { // all over, and near the end
			flipped := bytes.Clone(data)
			flipped[at] ^= 1 << (at % 8)
			versions[fmt.Sprint("flipped at ", at)] = flipped
			versions[fmt.Sprint("cut at ", at)] = data[:at]
		}
	}
	return versions
}

func TestEveryDamagedFileIsSurvivedOrNamed(t *testing.T) {
	for ending, end := range map[string]func(*Store, *faultfs.FS) *faultfs.FS{"closed": closed, "killed": killed} {
		sound, model := usedFolder(t, end)
		for name, data := range sound {
			for damage, version := range damages(data, *crashSeeds/8) {
				t.Run(fmt.Sprint(ending, " ", name, " ", damage), func(t *testing.T) {
					all := maps.Clone(sound)
					if all[name] = version; version == nil {
						delete(all, name)
					}
					checkDamaged(t, all, model, name, strings.HasPrefix(damage, "flipped"))
				})
			}
		}
	}
}

func checkDamaged(t *testing.T, all files, model storagetest.Model, name string, flipped bool) {
	inBlocks := flipped && strings.HasSuffix(name, ".sst")
	if strings.HasPrefix(name, "marker.") {
		name = strings.Join(strings.Split(name, ".")[:2], ".") // its number and value went with it
	}
	fs := all.mount(t)
	s, err := Open(testDir, small(fs))
	if err == nil {
		defer s.Close()
		var got storagetest.Model
		if got, err = storagetest.Dump(s); err == nil {
			if !maps.Equal(got, model) {
				t.Fatal("opened with other contents")
			}
			return
		}
		if !inBlocks {
			t.Fatalf("not noticed until a read: %v", err)
		}
		wantFailed(t, s, storage.ErrCorrupt)
	}
	wantErr(t, err, storage.ErrCorrupt)
	wantMention(t, err, name)
	after := readFiles(t, fs, testDir)
	if _, kept := after[name]; inBlocks && !kept {
		t.Fatal("the damaged file was deleted")
	}
	if !inBlocks && !after.equal(all) {
		t.Fatal("refused, but changed the folder")
	}
}

// With no floor to go by, the tally alone must notice that a flush is missing
// from under a newer log.
func TestCommitsLostFromTheMiddleAreNoticed(t *testing.T) {
	fs, model, rng := faultfs.New(), storagetest.Model{}, seeded(1)
	s := mustOpen(t, testDir, small(fs))
	early := readFiles(t, fs, testDir)
	fill(t, s, model, rng, 2)
	must(t, s.emptyLog())
	must(t, s.Commit([]storage.Op{storagetest.Put("a", "1")}))
	must(t, s.Close())

	all := readFiles(t, fs, testDir)
	delete(all, floorName)
	all["MANIFEST-000001"] = early["MANIFEST-000001"]
	_, err := Open(testDir, small(all.mount(t)))
	wantErr(t, err, storage.ErrCorrupt)
	wantMention(t, err, "only 1 of 3 commits", "MANIFEST-000001")
}

func TestALogLostWhileItsFlushWasUnderWayIsNamed(t *testing.T) {
	fs := faultfs.New()
	slow := slowTables{fs, make(chan struct{})}
	s := mustOpen(t, testDir, Options{FS: slow})
	defer close(slow.release)
	must(t, s.Commit([]storage.Op{storagetest.Put("a", "in the older log")}))
	must(t, s.turnLog())
	must(t, s.Commit([]storage.Op{storagetest.Put("b", "in the newer log")}))

	all := readFiles(t, fs, testDir)
	delete(all, "A.wal")
	_, err := Open(testDir, small(all.mount(t)))
	wantMention(t, err, "only 1 of 2 commits", "A.wal is missing")
}

// slowTables holds up every flush until release is closed.
type slowTables struct {
	vfs.FS
	release chan struct{}
}

func (s slowTables) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasSuffix(path, ".sst") {
		<-s.release
	}
	return s.FS.Create(path, category)
}

func TestDeletingTheFloorAcceptsALostTail(t *testing.T) {
	fs := faultfs.New()
	s := mustOpen(t, testDir, small(fs))
	must(t, s.Commit([]storage.Op{storagetest.Put("a", "1")}))
	must(t, s.Commit([]storage.Op{storagetest.Put("b", "the newest")}))
	must(t, s.Close())
	all := readFiles(t, fs, testDir)
	all["A.wal"], _, _ = bytes.Cut(all["A.wal"], []byte("the newest"))

	_, err := Open(testDir, small(all.mount(t)))
	wantMention(t, err, "only 1 of 2 commits", "delete the file "+floorName)
	delete(all, floorName)
	wantContents(t, mustOpen(t, testDir, small(all.mount(t))), storagetest.Model{"a": "1"})
}

func TestDamageUnderARunningStoreIsNamed(t *testing.T) {
	cut := func(path string) error { return os.Truncate(path, 10) }
	flip := func(path string) error {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		data[len(data)/2] ^= 1
		return os.WriteFile(path, data, 0o600)
	}
	for meeting, meet := range map[string]func(*Store){
		"Scan": func(s *Store) { _, _ = storagetest.Dump(s) },
		"Get":  func(s *Store) { _, _ = s.Get([]byte("b"), []byte("c")) },
		"a compaction": func(s *Store) {
			_ = s.Commit([]storage.Op{storagetest.Delete("b")})
			_ = s.recent.spill()
			_ = s.call(func() error { return s.engine.db.Compact(s.engine.fuse.whole, []byte("a"), []byte("z"), false) })
		},
	} {
		for harm, do := range map[string]func(string) error{"cut": cut, "flip": flip} {
			t.Run(fmt.Sprint(harm, " met by ", meeting), func(t *testing.T) {
				dir := t.TempDir()
				s := mustOpen(t, dir, Options{})
				must(t, s.Commit([]storage.Op{storagetest.Put("b", strings.Repeat("b", 9000))}))
				must(t, s.emptyLog())
				paths, err := filepath.Glob(filepath.Join(dir, "*.sst"))
				must(t, err)
				must(t, do(paths[0]))
				meet(s)
				wantFailed(t, s, storage.ErrCorrupt)
				wantMention(t, s.Err(), filepath.Base(paths[0]))
			})
		}
	}
}
