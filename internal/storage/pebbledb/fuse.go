package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/internal/storage"
)

// A fuse holds the first fault of a store.
type fuse struct {
	whole context.Context // ends when the fuse blows
	blow  func(cause error)
}

func newFuse() *fuse {
	whole, blow := context.WithCancelCause(context.Background())
	return &fuse{whole: whole, blow: blow}
}

func (f *fuse) cause() error {
	if f.whole.Err() == nil {
		return nil
	}
	return context.Cause(f.whole)
}

func (f *fuse) err() error {
	if cause := f.cause(); cause != nil {
		return fmt.Errorf("%w: %w", storage.ErrFailed, cause)
	}
	return nil
}

// fusedFS never lets Pebble see a write fail. Pebble answers one with Fatalf,
// with endless retries, or with a panic that unlocks an unlocked mutex, which no
// program can recover from.
//
// Instead the first failure blows the fuse, and from then on every change is
// dropped and reported as done. The folder stays as a kill at that moment would
// have left it, and Pebble can finish its work and close. So Pebble's word that
// something is stored counts only if the fuse is whole afterwards.
type fusedFS struct {
	vfs.FS
	fuse *fuse

	lastOpened atomic.Pointer[string] // for Pebble's errors that name no file
}

// change runs f unless the fuse has blown, and reports whether f succeeded.
func (d *fusedFS) change(verb, path string, f func() error) bool {
	if d.fuse.cause() != nil {
		return false
	}
	err := f()
	if err == nil {
		return true
	}
	if _, named := errors.AsType[*fs.PathError](err); !named {
		err = &fs.PathError{Op: verb, Path: path, Err: err}
	}
	d.fuse.blow(err)
	return false
}

func (d *fusedFS) openForWrite(path string, open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	var err error
	if !d.change("open", path, func() error { file, err = open(); return err }) {
		file, err = vfs.NewMem().Create("unused", vfs.WriteCategoryUnspecified)
	}
	return &fusedFile{File: file, fs: d, path: path}, err
}

func (d *fusedFS) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	d.lastOpened.Store(&path)
	file, err := d.FS.Open(path, opts...)
	if err == nil && strings.HasSuffix(path, ".sst") {
		file = tableFile{file, path}
	}
	return file, err
}

func (d *fusedFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.orderMarker(path)
	return d.openForWrite(path, func() (vfs.File, error) { return d.FS.Create(path, category) })
}

func (d *fusedFS) OpenReadWrite(path string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.openForWrite(path, func() (vfs.File, error) { return d.FS.OpenReadWrite(path, category, opts...) })
}

func (d *fusedFS) OpenDir(path string) (vfs.File, error) {
	return d.openForWrite(path, func() (vfs.File, error) { return d.FS.OpenDir(path) })
}

func (d *fusedFS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.openForWrite(path, func() (vfs.File, error) { return d.FS.ReuseForWrite(old, path, category) })
}

func (d *fusedFS) Remove(path string) error {
	d.orderMarker(path)
	d.change("remove", path, func() error {
		if err := d.FS.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	return nil
}

func (d *fusedFS) RemoveAll(path string) error {
	d.change("remove", path, func() error { return d.FS.RemoveAll(path) })
	return nil
}

func (d *fusedFS) Rename(old, path string) error {
	d.change("rename", old, func() error { return d.FS.Rename(old, path) })
	return nil
}

func (d *fusedFS) Link(old, path string) error {
	d.change("link", path, func() error { return d.FS.Link(old, path) })
	return nil
}

func (d *fusedFS) MkdirAll(path string, perm fs.FileMode) error {
	d.change("mkdir", path, func() error { return d.FS.MkdirAll(path, perm) })
	return nil
}

// orderMarker syncs the folder before a marker file changes. Pebble creates a
// MANIFEST, creates its marker and removes the old marker under a single sync, so
// a power cut could leave a marker without its MANIFEST, or no marker at all.
func (d *fusedFS) orderMarker(path string) {
	if strings.HasPrefix(d.PathBase(path), "marker.") {
		dir := d.PathDir(path)
		d.change("sync", dir, func() error { return syncDir(d.FS, dir) })
	}
}

// tableFile names a table that is cut while in use. Pebble would say only "EOF".
type tableFile struct {
	vfs.File
	path string
}

func (f tableFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if n < len(p) && errors.Is(err, io.EOF) {
		return n, fmt.Errorf("%w: %s is cut short", storage.ErrCorrupt, f.path)
	}
	return n, err
}

type fusedFile struct {
	vfs.File
	fs   *fusedFS
	path string
}

func (f *fusedFile) Write(p []byte) (int, error) {
	f.fs.change("write", f.path, func() error { _, err := f.File.Write(p); return err })
	return len(p), nil
}

func (f *fusedFile) WriteAt(p []byte, offset int64) (int, error) {
	f.fs.change("write", f.path, func() error { _, err := f.File.WriteAt(p, offset); return err })
	return len(p), nil
}

func (f *fusedFile) Sync() error {
	f.fs.change("sync", f.path, f.File.Sync)
	return nil
}

func (f *fusedFile) SyncData() error {
	f.fs.change("sync", f.path, f.File.SyncData)
	return nil
}

func (f *fusedFile) SyncTo(length int64) (full bool, _ error) {
	f.fs.change("sync", f.path, func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, nil
}

// Preallocate does nothing, so that Pebble's unused log takes no space.
func (f *fusedFile) Preallocate(_, _ int64) error { return nil }

func (f *fusedFile) Close() error {
	err := f.File.Close()
	f.fs.change("close", f.path, func() error { return err })
	return nil
}
