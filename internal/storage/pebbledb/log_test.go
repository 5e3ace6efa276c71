package pebbledb

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestRecordsOfEverySizeComeBackFromTheLog(t *testing.T) {
	fs, model := faultfs.New(), storagetest.Model{}
	s := mustOpen(t, testDir, Options{FS: fs})
	var all []storage.Op
	for _, size := range []int{0, 1, 127, 128, 1<<14 - 1, 1 << 14, writeBytes/2 - 1, writeBytes/2 - 1, writeBytes/2 - 1, writeBytes / 2, writeBytes + 1} {
		all = append(all, storagetest.Put(fmt.Sprint(len(all), strings.Repeat("k", size%200)), strings.Repeat("v", size)))
	}
	for i := range all {
		must(t, s.Commit(all[i:i+1]))
	}
	must(t, s.Commit(all[:4], nil, all[4:]))
	must(t, s.Commit())
	model.Apply(all)
	again := mustOpen(t, testDir, Options{FS: fs.Reboot(0, nil)})
	if wantContents(t, again, model); again.commits != s.commits {
		t.Fatalf("%d of %d commits are there", again.commits, s.commits)
	}
}

func TestABodyThatLooksLikeTheNextRecordIsNotOne(t *testing.T) {
	// The forger copies the third record of another store, which is all that anyone can know.
	forgerFS := vfs.NewMem()
	forger := mustOpen(t, testDir, Options{FS: forgerFS})
	must(t, forger.Commit())
	must(t, forger.Commit())
	start := forger.log.length()
	must(t, forger.Commit([]storage.Op{storagetest.Put("forged", "1")}))
	forged := readFiles(t, forgerFS, testDir)[logNames[0]][start:forger.log.length()]

	fs := faultfs.New()
	s := mustOpen(t, testDir, Options{FS: fs})
	body := strings.Repeat("-", 100) + string(forged)
	must(t, s.Commit([]storage.Op{storagetest.Put("a", body)}))
	must(t, s.turnLog())
	must(t, s.turnLog())
	must(t, s.Commit([]storage.Op{storagetest.Put("b", strings.Repeat("-", 97))}))
	must(t, s.awaitFlush())
	if !bytes.HasPrefix(readFiles(t, fs, testDir)[logNames[0]][s.log.length():], forged) {
		t.Fatal("the forgery does not lie at the log's end")
	}
	wantContents(t, mustOpen(t, testDir, Options{FS: fs.Reboot(100, nil)}), storagetest.Model{"a": body, "b": strings.Repeat("-", 97)})
}

func TestDamageBeforeAWholeRecordIsNoticedWithoutTheFloor(t *testing.T) {
	fs := vfs.NewMem()
	s := mustOpen(t, testDir, Options{FS: fs})
	for _, value := range []string{"first", "second", "third"} {
		must(t, s.Commit([]storage.Op{storagetest.Put(value, "")}))
	}
	must(t, s.Close())
	all := readFiles(t, fs, testDir)
	delete(all, floorName)
	all[logNames[0]] = bytes.Replace(all[logNames[0]], []byte("second"), []byte("sec0nd"), 1)
	_, err := Open(testDir, Options{FS: all.mount(t)})
	wantErr(t, err, storage.ErrCorrupt)
	wantMention(t, err, "only 2 of 3 commits", logNames[0])
}

func TestAFileOfTheLogIsNotUsedAgainBeforeItsFlush(t *testing.T) {
	fs, model, rng := faultfs.New(), storagetest.Model{}, seeded(1)
	slow := slowTables{fs, make(chan struct{})}
	s := mustOpen(t, testDir, Options{FS: slow})
	fill(t, s, model, rng, 2)
	must(t, s.turnLog())
	fill(t, s, model, rng, 2)
	s.engine.fuse.blow(storage.ErrClosed) // the only other way out of the wait
	salt := s.log.salt
	wantErr(t, s.turnLog(), storage.ErrClosed)
	if close(slow.release); s.log.salt != salt {
		t.Error("the log turned")
	}
	wantContents(t, mustOpen(t, testDir, Options{FS: fs.Reboot(0, nil)}), model)
}

func TestAPowerCutAtEveryCallOfAnUpgradeLosesNothing(t *testing.T) {
	old := readFiles(t, vfs.Default, "../../../store/pebblestore/testdata/v1-topics/data")
	want, err := storagetest.Dump(mustOpen(t, testDir, Options{FS: old.mount(t)}))
	must(t, err)
	for n, cut := 1, true; cut; n++ {
		fs, h, rng := old.mount(t), &history{confirmed: maps.Clone(want)}, seeded(n)
		syncAll(t, fs)
		fs.CutPowerAt(n)
		h.liveThrough(t, faultfs.ErrPowerCut, fs, rng, 2)
		cut, fs = isCut(fs), fs.Reboot(50*(n%2), rng)
		if found := readFiles(t, fs, testDir); bytes.Equal(found[identityName], old[identityName]) && len(found[logNames[0]]) > 0 {
			t.Fatalf("after a cut at call %d, an older release would open the folder and miss its log", n)
		}
		must(t, h.live(fs, rng, 1))
	}
}

func syncAll(t *testing.T, fs vfs.FS) {
	for name := range readFiles(t, fs, testDir) {
		file, err := fs.OpenReadWrite(fs.PathJoin(testDir, name), vfs.WriteCategoryUnspecified)
		must(t, err)
		must(t, file.Sync())
		must(t, file.Close())
	}
	must(t, syncDir(fs, testDir))
	must(t, (&folder{fs: fs, dir: testDir}).syncParents())
}
