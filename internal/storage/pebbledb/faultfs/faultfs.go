// Package faultfs is an in-memory filesystem for tests that can lose power, run
// out of space, fail its syncs or only pretend to sync.
package faultfs

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrPowerCut is what every change returns once the power is off.
var ErrPowerCut = errors.New("the power is off")

// Op is a kind of call that changes the disk. Reads never fail and are not
// counted: a power cut at a read is the same as one at the next change.
type Op string

// The kinds of Op.
const (
	Create Op = "create" // a file, a link or a folder
	Write  Op = "write"
	Sync   Op = "sync"
	Rename Op = "rename"
	Remove Op = "remove"
)

// A Rule returns the error that a call meets, or nil. Rules run one at a time,
// and must not use the filesystem.
type Rule func(op Op, path string) error

// NoSpace is the Rule of a full disk.
func NoSpace(op Op, _ string) error {
	if op == Create || op == Write {
		return syscall.ENOSPC
	}
	return nil
}

// BadSyncs is the Rule of a disk that takes writes and cannot store them.
func BadSyncs(op Op, _ string) error {
	if op == Sync {
		return syscall.EIO
	}
	return nil
}

// FS is a vfs.FS that knows what has been synced.
type FS struct {
	*vfs.MemFS
	cut chan struct{}

	mu        sync.Mutex // held during each change, so a cut falls between two
	calls     int
	rule      Rule
	ruleAt    int
	cutAt     int // zero for never
	off       bool
	dropSyncs bool
}

// New returns an empty, healthy filesystem.
func New() *FS { return over(vfs.NewCrashableMem()) }

func over(mem *vfs.MemFS) *FS { return &FS{MemFS: mem, cut: make(chan struct{})} }

// Calls returns how many changes have been attempted.
func (f *FS) Calls() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.calls
}

// CutPowerAt makes the nth change from now, counting from 1, and all later ones
// fail without effect.
func (f *FS) CutPowerAt(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cutAt = f.calls + n
}

// Cut is closed when the power goes off.
func (f *FS) Cut() <-chan struct{} { return f.cut }

// Reboot cuts the power, if it is still on, and returns a healthy filesystem with
// what survived: all that was synced, and each other block and folder entry with
// a chance of keepPercent. At 0 and 100, rng may be nil.
func (f *FS) Reboot(keepPercent int, rng *rand.Rand) *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.powerOff()
	if rng == nil {
		rng = rand.New(rand.NewPCG(0, 0))
	}
	return over(f.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: keepPercent, RNG: rng}))
}

func (f *FS) powerOff() {
	if !f.off {
		f.off = true
		close(f.cut)
	}
}

// FailAt applies rule from the nth change from now, counting from 1.
func (f *FS) FailAt(n int, rule Rule) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rule, f.ruleAt = rule, f.calls+n
}

// Heal removes the rule. What was not synced still is not.
func (f *FS) Heal() { f.FailAt(0, nil) }

// DropSyncs makes every later sync succeed without doing anything. A crash test
// that passes with it proves nothing.
func (f *FS) DropSyncs() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dropSyncs = true
}

func (f *FS) change(op Op, path string, do func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.calls++; f.calls == f.cutAt {
		f.powerOff()
	}
	var err error
	if f.off {
		err = ErrPowerCut
	} else if f.rule != nil && f.calls >= f.ruleAt {
		err = f.rule(op, path)
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	if op == Sync && f.dropSyncs {
		return nil
	}
	return do()
}
