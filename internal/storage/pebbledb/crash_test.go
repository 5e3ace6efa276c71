package pebbledb

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

var crashSeeds = flag.Int("seeds", 40, "how many seeds each random crash test runs")

// history is what a client knows: the confirmed commits, and perhaps one whose
// outcome it never learnt.
type history struct {
	confirmed storagetest.Model
	unknown   []storage.Op
}

func newHistory() *history { return &history{confirmed: storagetest.Model{}} }

var errLost = errors.New("the store does not hold what was confirmed")

// live opens the store, checks it, makes up to n commits and closes it. It
// returns the first error.
func (h *history) live(fs vfs.FS, rng *rand.Rand, n int) (err error) {
	s, err := Open(testDir, small(fs))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	got, err := storagetest.Dump(s)
	if err != nil {
		return err
	}
	if !maps.Equal(got, h.confirmed) {
		if h.confirmed.Apply(h.unknown); !maps.Equal(got, h.confirmed) {
			return errLost
		}
	}
	h.unknown = nil
	for range n {
		ops := h.confirmed.MarkNew(storagetest.RandomOps(rng))
		if err := s.Commit(ops); err != nil {
			h.unknown = ops
			return err
		}
		h.confirmed.Apply(ops)
	}
	return nil
}

// liveThrough is live on a disk where the given fault is the only excuse.
func (h *history) liveThrough(t *testing.T, fault error, fs vfs.FS, rng *rand.Rand, n int) {
	t.Helper()
	if err := h.live(fs, rng, n); err != nil && (!errors.Is(err, fault) || errors.Is(err, errLost)) {
		t.Fatal(err)
	}
}

func isCut(fs *faultfs.FS) bool {
	select {
	case <-fs.Cut():
		return true
	default:
		return false
	}
}

func TestPowerCutAtEveryCallOfCreationAndRecovery(t *testing.T) {
	for _, keep := range []int{0, 50} {
		for n, cut := 1, true; cut; n++ {
			t.Run(fmt.Sprintf("keep %d%% at call %d", keep, n), func(t *testing.T) {
				cut = false
				fs, h, rng := faultfs.New(), newHistory(), seeded(n)
				fs.CutPowerAt(n)
				h.liveThrough(t, faultfs.ErrPowerCut, fs, rng, 2)
				h.liveThrough(t, faultfs.ErrPowerCut, fs, rng, 2)
				cut = isCut(fs)
				must(t, h.live(fs.Reboot(keep, rng), rng, 1))
			})
		}
	}
}

func TestPowerCutWhileTheManifestIsReplaced(t *testing.T) {
	fs, h, rng := faultfs.New(), newHistory(), seeded(1)
	must(t, h.live(fs, rng, 2))
	marked := false
	fs.FailAt(1, func(op faultfs.Op, path string) error {
		if marked {
			return faultfs.ErrPowerCut
		}
		marked = op == faultfs.Create && strings.Contains(path, "marker.manifest")
		return nil
	})
	wantErr(t, h.live(fs, rng, 0), faultfs.ErrPowerCut)
	for range 40 {
		must(t, h.live(fs.Reboot(50, rng), rng, 0))
	}
}

func TestRepeatedPowerCuts(t *testing.T) {
	for seed := range *crashSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			fs, h, rng := faultfs.New(), newHistory(), seeded(seed)
			for range 5 {
				fs.CutPowerAt(1 + rng.IntN([]int{50, 500}[rng.IntN(2)])) // in recovery, or under load
				h.liveThrough(t, faultfs.ErrPowerCut, fs, rng, 100)
				fs = fs.Reboot([]int{0, 20, 50, 90}[rng.IntN(4)], rng)
			}
			must(t, h.live(fs, rng, 1))
		})
	}
}

// A killed process leaves unsynced data that the next one reads as if it were
// stored, and that a later power cut can still take.
func TestPowerCutSoonAfterAKill(t *testing.T) {
	killed := errors.New("killed")
	for seed := range *crashSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			fs, h, rng := faultfs.New(), newHistory(), seeded(seed)
			fs.FailAt(1+rng.IntN(400), func(faultfs.Op, string) error { return killed })
			h.liveThrough(t, killed, fs, rng, 100)
			fs.Heal()
			fs.CutPowerAt(1 + rng.IntN(60))
			h.liveThrough(t, faultfs.ErrPowerCut, fs, rng, 100)
			must(t, h.live(fs.Reboot(50*rng.IntN(2), rng), rng, 1))
		})
	}
}

func TestTheCrashTestsNoticeAMissingSync(t *testing.T) {
	fs, h, rng := faultfs.New(), newHistory(), seeded(1)
	must(t, h.live(fs, rng, 5))
	fs.DropSyncs()
	must(t, h.live(fs, rng, 5))
	wantErr(t, h.live(fs.Reboot(0, nil), rng, 0), errLost)
}

func TestFullDiskOrFailedSyncAtAnyCall(t *testing.T) {
	for fault, rule := range map[error]faultfs.Rule{syscall.ENOSPC: faultfs.NoSpace, syscall.EIO: faultfs.BadSyncs} {
		for seed := range *crashSeeds {
			t.Run(fmt.Sprint(fault, " seed ", seed), func(t *testing.T) {
				fs, h, rng := faultfs.New(), newHistory(), seeded(seed)
				fs.FailAt(1+rng.IntN(500), rule)
				wantErr(t, h.live(fs, rng, 1000), fault)
				wantErr(t, h.live(fs, rng, 1), fault) // a restart before the disk is seen to
				if fs.Heal(); seed%2 == 0 {
					fs = fs.Reboot(0, nil)
				}
				must(t, h.live(fs, rng, 1))
			})
		}
	}
}

func wantFailed(t *testing.T, s *Store, cause error) {
	t.Helper()
	<-s.Failed()
	_, getErr := s.Get([]byte("a"))
	_, scanErr := storagetest.Dump(s)
	_, snapErr := s.Snapshot()
	for _, err := range []error{s.Err(), s.Commit(), getErr, scanErr, snapErr, s.Close()} {
		wantErr(t, err, storage.ErrFailed)
		wantErr(t, err, cause)
	}
}

func TestAFaultInOneKindOfFileFailsTheStore(t *testing.T) {
	for _, kind := range []string{".wal", ".sst", "MANIFEST", floorName} {
		for _, failing := range []faultfs.Op{faultfs.Write, faultfs.Sync} {
			if kind == floorName && failing == faultfs.Sync {
				continue // not synced under load
			}
			t.Run(fmt.Sprint(failing, " ", kind), func(t *testing.T) {
				fs, h, rng := faultfs.New(), newHistory(), seeded(1)
				s := mustOpen(t, testDir, small(fs))
				fill(t, s, h.confirmed, rng, 30)
				fs.FailAt(1, func(op faultfs.Op, path string) error {
					if op == failing && strings.Contains(path, kind) {
						return syscall.ENOSPC
					}
					return nil
				})
				for h.unknown = storagetest.RandomOps(rng); s.Commit(h.unknown) == nil; h.unknown = storagetest.RandomOps(rng) {
					h.confirmed.Apply(h.unknown)
				}
				wantMention(t, s.Err(), kind)
				wantFailed(t, s, syscall.ENOSPC)
				fs.Heal()
				must(t, h.live(fs, rng, 1))
			})
		}
	}
}

// stuckTables lets flushes write tables, but holds whoever would read one.
type stuckTables struct {
	vfs.FS
	released chan struct{}
	err      error // what readers then meet
}

func (fs *stuckTables) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	if strings.HasSuffix(path, ".sst") {
		if <-fs.released; fs.err != nil {
			return nil, fs.err
		}
	}
	return fs.FS.Open(path, opts...)
}

func TestAWriterWaitsForCompactionsUntilTheyResumeOrFail(t *testing.T) {
	for _, outcome := range []error{nil, syscall.EIO} {
		synctest.Test(t, func(t *testing.T) {
			fs := &stuckTables{FS: vfs.NewMem(), released: make(chan struct{}), err: outcome}
			s := mustOpen(t, testDir, small(fs))
			done := make(chan error, 1)
			go func() {
				var err error
				for i := 0; i < 4*maxSublevels && err == nil; i++ {
					err = s.Commit([]storage.Op{storagetest.Put("a", strings.Repeat("x", 20<<10))})
				}
				done <- err
			}()
			if synctest.Wait(); len(done) > 0 {
				t.Error("the writer was not held back")
			}
			close(fs.released)
			wantErr(t, <-done, outcome)
			wantErr(t, s.Close(), outcome)
		})
	}
}

func TestFatalfFailsTheStore(t *testing.T) {
	s := mustOpen(t, testDir, small(vfs.NewMem()))
	s.engine.options(s.folder).Logger.Fatalf("broken %s", "invariant")
	wantMention(t, s.Err(), "broken invariant")
	wantFailed(t, s, storage.ErrFailed)
}

func TestAPanicInACommitFailsTheStore(t *testing.T) {
	fs, h, rng := vfs.NewMem(), newHistory(), seeded(1)
	s := mustOpen(t, testDir, small(fs))
	fill(t, s, h.confirmed, rng, 3)
	must(t, s.engine.db.Close()) // a closed Pebble panics when used
	h.unknown = []storage.Op{storagetest.DeleteRange("a", "b")}
	wantMention(t, s.Commit(h.unknown), "panicked")
	wantFailed(t, s, storage.ErrFailed)
	must(t, h.live(fs, rng, 1))
}

func TestSnapshotLeavesOutACommitWhoseSyncFails(t *testing.T) {
	fs := faultfs.New()
	s := mustOpen(t, testDir, small(fs))
	syncing, done := make(chan struct{}), make(chan error)
	fs.FailAt(1, func(op faultfs.Op, path string) error {
		if op == faultfs.Sync {
			syncing <- struct{}{}
		}
		return faultfs.BadSyncs(op, path)
	})
	go func() { done <- s.Commit([]storage.Op{storagetest.Put("a", "1")}) }()
	go func() { <-syncing; _, err := s.Snapshot(); done <- err }()
	wantErr(t, <-done, syscall.EIO)
	wantErr(t, <-done, syscall.EIO)
}

func TestACommitCostsOneSync(t *testing.T) {
	fs, syncs := faultfs.New(), 0
	s := mustOpen(t, testDir, Options{FS: fs})
	fs.FailAt(1, func(op faultfs.Op, _ string) error {
		if op == faultfs.Sync {
			syncs++
		}
		return nil
	})
	fill(t, s, storagetest.Model{}, seeded(1), 10)
	if fs.Heal(); syncs != 10 {
		t.Fatalf("10 commits made %d syncs", syncs)
	}
}
