package storagetest

import (
	"fmt"
	"sync"

	"github.com/peeklock/peeklock/internal/storage"
)

// Faulty wraps a store so that a test can stall it or make it fail. Until told
// otherwise it passes every call on. All its waits are on channels, so it works
// under testing/synctest. Snapshots, once taken, are not affected.
type Faulty struct {
	storage.Store
	failed chan struct{}

	mu           sync.Mutex
	commitHold   *Hold
	readHold     *Hold
	commitFaults []commitFault
	readErr      error
	failure      error
	commits      int
}

type commitFault struct {
	err     error
	applied bool
}

// NewFaulty wraps s, which should be a store that never fails by itself.
func NewFaulty(s storage.Store) *Faulty {
	return &Faulty{Store: s, failed: make(chan struct{})}
}

// Hold stops calls at the door of a store until it is released.
type Hold struct {
	entered, released chan struct{}
	enter, release    sync.Once
}

// Entered is closed once a call is being held.
func (h *Hold) Entered() <-chan struct{} { return h.entered }

// Release lets held and later calls through. It may be called more than once.
func (h *Hold) Release() { h.release.Do(func() { close(h.released) }) }

// HoldCommits makes commits wait, unapplied, until the hold is released. A new
// hold takes over for later calls only: to step from one commit to the next,
// make a new hold and then release the old one.
func (f *Faulty) HoldCommits() *Hold { return f.hold(&f.commitHold) }

// HoldReads makes Get, Scan and Snapshot wait, before they read anything, until
// the hold is released.
func (f *Faulty) HoldReads() *Hold { return f.hold(&f.readHold) }

func (f *Faulty) hold(door **Hold) *Hold {
	f.mu.Lock()
	defer f.mu.Unlock()
	*door = &Hold{entered: make(chan struct{}), released: make(chan struct{})}
	return *door
}

func (f *Faulty) waitAt(door **Hold) {
	f.mu.Lock()
	h := *door
	f.mu.Unlock()
	if h != nil {
		h.enter.Do(func() { close(h.entered) })
		<-h.released
	}
}

// RefuseCommit makes the next commit, or the one being held, return err without
// being applied. The store stays usable. Repeated calls queue up.
func (f *Faulty) RefuseCommit(err error) { f.addFault(commitFault{err: err}) }

// FailAfterCommit is like RefuseCommit, but the commit is applied first.
func (f *Faulty) FailAfterCommit(err error) { f.addFault(commitFault{err: err, applied: true}) }

func (f *Faulty) addFault(fault commitFault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.commitFaults = append(f.commitFaults, fault)
}

// FailReads makes Get, Scan and Snapshot return err, until it is called with nil.
func (f *Faulty) FailReads(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readErr = err
}

// Fail turns the store Failed for good, as a failed sync does.
func (f *Faulty) Fail(cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure == nil {
		f.failure = fmt.Errorf("%w: %w", storage.ErrFailed, cause)
		close(f.failed)
	}
}

// Commits returns how many commits have been applied.
func (f *Faulty) Commits() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.commits
}

// Commit implements storage.Store.
func (f *Faulty) Commit(groups ...[]storage.Op) error {
	f.waitAt(&f.commitHold)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure != nil {
		return f.failure
	}
	fault := commitFault{applied: true}
	if len(f.commitFaults) > 0 {
		fault, f.commitFaults = f.commitFaults[0], f.commitFaults[1:]
	}
	if fault.applied {
		if err := f.Store.Commit(groups...); err != nil {
			return err
		}
		f.commits++
	}
	return fault.err
}

func (f *Faulty) admitRead() error {
	f.waitAt(&f.readHold)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure != nil {
		return f.failure
	}
	return f.readErr
}

// Get implements storage.Reader.
func (f *Faulty) Get(keys ...[]byte) ([][]byte, error) {
	if err := f.admitRead(); err != nil {
		return nil, err
	}
	return f.Store.Get(keys...)
}

// Scan implements storage.Reader.
func (f *Faulty) Scan(from, to []byte, visit func(key, value []byte) error) error {
	if err := f.admitRead(); err != nil {
		return err
	}
	return f.Store.Scan(from, to, visit)
}

// Snapshot implements storage.Store.
func (f *Faulty) Snapshot() (storage.Snapshot, error) {
	if err := f.admitRead(); err != nil {
		return nil, err
	}
	return f.Store.Snapshot()
}

// Failed implements storage.Store.
func (f *Faulty) Failed() <-chan struct{} { return f.failed }

// Err implements storage.Store.
func (f *Faulty) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}
