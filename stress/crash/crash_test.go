package crash

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
)

const (
	livesPerRun   = 3
	roundsPerLife = 4

	// About how many times a start, and the rounds of a life, change the disk.
	changesPerStart = 80
	changesPerLife  = 280
)

// everyOperation is what the workload must get confirmed.
var everyOperation = []string{
	"send done", "send refused", "cancel done", "peek done", "peek-lock done", "receive-and-delete done", "receive deferred done",
	"complete done", "abandon done", "defer done", "dead-letter done", "set state done", "create queue done", "delete queue done",
	"seen with " + broker.ReasonExpired, "seen with " + broker.ReasonMaxDeliveryCount,
	"publish done", "cancel on the topic done", "transaction done", "transaction refused", "reject done", "batch delete done", "update done",
	"create subscription done", "update subscription done", "add rule done", "remove rule done", "delete subscription done",
	"refused on the way with " + broker.ReasonTargetDisabled, "refused on the way with " + broker.ReasonTargetRefused,
}

func TestPowerCuts(t *testing.T) {
	wanted := append([]string{"send unknown", "publish unknown", "cuts during a start", "cuts under load", "tables written", "tables compacted away"}, everyOperation...)
	eachSeed(t, *runs, faultfs.ErrPowerCut, func(_ *testing.T, r *run) {
		fs := faultfs.New()
		for range livesPerRun {
			for r.rng.IntN(4) == 0 {
				fs = r.cutDuringStart(fs)
			}
			fs = r.cutUnderLoad(fs, r.on(fs))
		}
		r.finish(r.on(fs))
	}, wanted...)
}

// cutDuringStart cuts the creation of the store, or its recovery.
func (r *run) cutDuringStart(fs *faultfs.FS) *faultfs.FS {
	fs.CutPowerAt(1 + r.rng.IntN(changesPerStart))
	l := r.start(r.on(fs))
	if l != nil {
		defer l.stop()
	}
	return r.reboot(fs, "cuts during a start")
}

func (r *run) cutUnderLoad(fs *faultfs.FS, opener func() (storage.Store, error)) *faultfs.FS {
	if l := r.start(opener); l != nil {
		defer l.stop() // after the reboot, or closing would sync
		fs.FailAt(1, r.countTables)
		fs.CutPowerAt(1 + r.rng.IntN(changesPerLife))
		l.work(roundsPerLife)
	}
	return r.reboot(fs, "cuts under load")
}

// reboot keeps none, a part or all of what was not synced. All is what a kill leaves.
func (r *run) reboot(fs *faultfs.FS, what string) *faultfs.FS {
	if !isClosed(fs.Cut()) {
		what = "cuts between calls" // the life was over before the chosen change
	}
	r.count(what)
	return fs.Reboot([]int{0, 0, 20, 50, 80, 100}[r.rng.IntN(6)], r.rng)
}

// countTables is a rule that fails nothing.
func (r *run) countTables(op faultfs.Op, path string) error {
	if strings.HasSuffix(path, ".sst") && op == faultfs.Create {
		r.count("tables written")
	} else if strings.HasSuffix(path, ".sst") && op == faultfs.Remove {
		r.count("tables compacted away")
	}
	return nil
}

// The next two tests break the promise on purpose. If they fail, TestPowerCuts proves nothing.

func TestConfirmingBeforeTheSyncIsCaught(t *testing.T) {
	wantLostSend(t, func(r *run) *faultfs.FS {
		fs := faultfs.New()
		return r.cutUnderLoad(fs, func() (storage.Store, error) {
			s, err := r.openPebble(fs)
			return &eagerStore{Store: s}, err
		})
	})
}

func TestADiskThatSkipsSyncsIsCaught(t *testing.T) {
	wantLostSend(t, func(r *run) *faultfs.FS {
		fs := faultfs.New()
		if l := r.start(r.on(fs)); l != nil {
			defer l.stop()
			fs.DropSyncs()
			l.work(roundsPerLife)
		}
		return fs.Reboot(0, nil)
	})
}

func wantLostSend(t *testing.T, crash func(*run) *faultfs.FS) {
	const tries = 200 // a cut must fall on a commit with a send in it
	for seed := range uint64(tries) {
		r := newRun(seed, faultfs.ErrPowerCut)
		r.finish(r.on(crash(r)))
		problems := r.check()
		if i := slices.IndexFunc(problems, func(p string) bool { return strings.Contains(p, lostSend) }); i >= 0 {
			t.Logf("run %d: %s", seed+1, problems[i])
			return
		}
	}
	t.Errorf("%d runs never reported that %s", tries, lostSend)
}

// eagerStore confirms a commit as it begins. It is only ever one commit ahead of
// the disk, and reads wait for that one, so nothing but a power cut can tell.
type eagerStore struct {
	storage.Store
	busy sync.Mutex
}

func (s *eagerStore) Commit(groups ...[]storage.Op) error {
	s.busy.Lock()
	if err := s.Err(); err != nil {
		s.busy.Unlock()
		return err
	}
	go func() {
		defer s.busy.Unlock()
		_ = s.Store.Commit(groups...) // the next commit reports it
	}()
	return nil
}

func (s *eagerStore) Get(keys ...[]byte) ([][]byte, error) {
	s.busy.Lock()
	defer s.busy.Unlock()
	return s.Store.Get(keys...)
}
