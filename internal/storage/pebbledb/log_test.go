package pebbledb

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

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

func TestWhileAFlushIsHeldOneFileFillsAndThenOnlyCommitsWait(t *testing.T) {
	t.Run("a backlog", func(t *testing.T) { fillBehindAFlush(t, math.MaxInt) })
	t.Run("little that lasts", func(t *testing.T) { fillBehindAFlush(t, 2) })
}

func fillBehindAFlush(t *testing.T, keys int) {
	synctest.Test(t, func(t *testing.T) {
		const perFile = 64
		fs, model := faultfs.New(), storagetest.Model{}
		slow := slowTables{fs, make(chan struct{})}
		s := mustOpen(t, testDir, Options{FS: slow, MemTableBytes: perFile << 14})
		var confirmed atomic.Int32
		put := func(i int) []storage.Op {
			return []storage.Op{storagetest.Put(fmt.Sprint(i%keys), fmt.Sprintf("%16384d", i))}
		}
		go func() {
			for i := 0; i < 3*perFile && s.Commit(put(i)) == nil; i++ {
				confirmed.Add(1)
			}
		}()
		defer synctest.Wait()
		defer close(slow.release)
		if synctest.Wait(); confirmed.Load() != 2*perFile {
			t.Fatalf("%d commits were confirmed, and both files hold %d", confirmed.Load(), 2*perFile)
		}
		for i := range 2 * perFile {
			model.Apply(put(i))
		}
		wantContents(t, s, model)
		wantContents(t, mustOpen(t, testDir, Options{FS: fs.Reboot(0, nil)}), model)
	})
}

func TestGetDoesNotWaitForASpillThatWaitsForTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which would hang
		slow := slowTables{vfs.NewMem(), make(chan struct{})}
		s := mustOpen(t, testDir, small(slow))
		large := strings.Repeat("x", 1<<20)
		for _, key := range []string{"a", "b"} {
			must(t, s.recent.add(1, [][]storage.Op{{storagetest.Put(key, large)}}))
			go s.engine.must(s.recent.spill)
			synctest.Wait()
		}
		got, err := s.Get([]byte("a"), []byte("b"))
		if waits := s.recent.changes != nil; err != nil || !waits || string(got[0]) != large || string(got[1]) != large {
			t.Errorf("the spill waits: %v; the read gave %v", waits, err)
		}
		close(slow.release)
		synctest.Wait()
	})
}

func TestAStartSyncsWhatAKilledProcessHadFlushed(t *testing.T) {
	fs, h, rng, killed := faultfs.New(), newHistory(), seeded(1), errors.New("killed")
	s := mustOpen(t, testDir, Options{FS: fs})
	fill(t, s, h.confirmed, rng, 5)
	fs.FailAt(1, func(op faultfs.Op, path string) error {
		if op == faultfs.Sync && strings.Contains(path, "MANIFEST") {
			return killed
		}
		return nil
	})
	wantErr(t, errors.Join(s.emptyLog(), s.Close()), killed)
	fs.Heal()
	must(t, fs.Remove(fs.PathJoin(testDir, "000002.log"))) // or Pebble would flush that, though it is empty
	must(t, h.live(fs, rng, 0))
	must(t, h.live(fs.Reboot(0, nil), rng, 0))
}

func TestAPowerCutAtEveryCallOfAnUpgradeLosesNothing(t *testing.T) {
	old := readFiles(t, vfs.Default, "../../../store/pebblestore/testdata/v1-topics/data")
	onlyRead := old.mount(t)
	s := mustOpen(t, testDir, Options{FS: onlyRead})
	want, err := storagetest.Dump(s)
	if must(t, errors.Join(err, s.Close())); !bytes.Equal(readFiles(t, onlyRead, testDir)[identityName], old[identityName]) {
		t.Error("a start that committed nothing has upgraded the folder")
	}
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
