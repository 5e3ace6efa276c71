package crash

import (
	"errors"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestFullDisk(t *testing.T) { testFailingDisk(t, faultfs.NoSpace, syscall.ENOSPC) }

func TestFailingSyncs(t *testing.T) { testFailingDisk(t, faultfs.BadSyncs, syscall.EIO) }

func testFailingDisk(t *testing.T, rule faultfs.Rule, cause error) {
	eachSeed(t, max(*runs/10, 1), cause, func(_ *testing.T, r *run) {
		fs := faultfs.New()
		for range 2 {
			l := r.start(r.on(fs))
			if l == nil {
				return
			}
			fs.FailAt(1+r.rng.IntN(changesPerLife), rule)
			l.workUntilFailure(fs)

			// A restart while the fault lasts must do no harm.
			fs.FailAt(1, rule)
			if l := r.start(r.on(fs)); l != nil {
				l.stop()
			}
			if fs.Heal(); r.rng.IntN(2) == 0 {
				fs = fs.Reboot(0, nil) // what the disk failed to sync may never reach it
			}
		}
		r.finish(r.on(fs))
	}, "send unknown", "send refused", "send done", "publish unknown", "transaction refused", "transaction done")
}

// workUntilFailure ends a life whose disk is about to fail.
func (l *life) workUntilFailure(fs *faultfs.FS) {
	defer l.stop()
	l.work(100 * roundsPerLife) // it ends with the fault
	if err := l.ns.Health(); !l.failed() || !errors.Is(err, l.fault) || !errors.Is(err, broker.ErrUnavailable) {
		l.problem("after the fault, Failed is closed: %t, and Health gives %v", l.failed(), err)
	}

	// The store cannot know what it has lost, so a disk that works again changes nothing.
	fs.Heal()
	l.round()
	if s, ok := l.source(plain); ok {
		if _, err := s.handle.Send(l.ctx, broker.Message{}); !errors.Is(err, l.fault) {
			l.problem("a send to the failed store gives %v", err)
		}
	}
}

func TestAWaitingReceiverHearsOfAFullDisk(t *testing.T) {
	r, fs := newRun(*firstSeed, syscall.ENOSPC), faultfs.New()
	l, err := r.open(r.on(fs))
	must(t, err)
	defer l.stop()
	q, err := l.ns.CreateQueue(l.ctx, plain, broker.QueueConfig{})
	must(t, err)
	received := make(chan error)
	go func() {
		_, err := q.Receive(l.ctx)
		received <- err
	}()

	fs.FailAt(1, faultfs.NoSpace)
	if _, err := q.Send(l.ctx, broker.Message{}); !errors.Is(err, broker.ErrOutcomeUnknown) || !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("the send gave %v", err)
	}
	if err := <-received; !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("the receive gave %v", err)
	}
}

var errHiccup = errors.New("the store had a hiccup")

// A store on another machine can fail one commit, before or after applying it,
// and take the next. Each queue must then reload by itself.
func TestFailedCommits(t *testing.T) {
	eachSeed(t, max(*runs/4, 1), errHiccup, func(t *testing.T, r *run) {
		synctest.Test(t, func(*testing.T) { // which skips the pause before a reload
			s := storagetest.NewFaulty(storage.NewMemory())
			opener := func() (storage.Store, error) { return unclosable{s}, nil }
			flaky := &flakyStore{Faulty: s, run: r}
			l := r.start(func() (storage.Store, error) { return unclosable{flaky}, nil })
			if l == nil {
				return
			}
			flaky.plan(500)
			l.work(3 * roundsPerLife)
			flaky.plan(0)
			l.goOn()
			l.stop()
			r.finish(opener)
		})
	}, append([]string{"commits failed before", "commits failed after", "send unknown", "publish unknown", "transaction unknown"}, everyOperation...)...)
}

// goOn shows that the namespace works again without a restart.
func (l *life) goOn() {
	l.awaitQuiet()
	l.fault = nil
	l.work(1)
	if err := l.ns.Health(); err != nil || l.failed() {
		l.problem("after the faults, Failed is closed: %t, and Health gives %v", l.failed(), err)
	}
}

// awaitQuiet returns when every entity has reloaded, and stored all that came due.
func (l *life) awaitQuiet() {
	for _, q := range l.ns.Queues() {
		l.awaitRest(q)
	}
	l.awaitTransfers()
}

// flakyStore fails some of its commits.
type flakyStore struct {
	*storagetest.Faulty
	run *run

	mu     sync.Mutex
	script []int // for each coming commit, a throw of the die
}

// plan makes about one in eight of the next n commits fail.
func (s *flakyStore) plan(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = make([]int, n)
	for i := range s.script {
		s.script[i] = s.run.rng.IntN(16)
	}
}

func (s *flakyStore) Commit(groups ...[]storage.Op) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.script) > 0 {
		switch s.script[0] {
		case 0:
			s.RefuseCommit(errHiccup)
			s.run.count("commits failed before")
		case 1:
			s.FailAfterCommit(errHiccup)
			s.run.count("commits failed after")
		}
		s.script = s.script[1:]
	}
	return s.Faulty.Commit(groups...)
}

// unclosable lets a memory store outlast a life.
type unclosable struct{ storage.Store }

func (unclosable) Close() error { return nil }
