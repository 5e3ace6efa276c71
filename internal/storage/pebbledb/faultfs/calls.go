package faultfs

import (
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func (f *FS) open(op Op, path string, open func() (vfs.File, error)) (vfs.File, error) {
	opened := &file{fs: f, path: path}
	if err := f.change(op, path, func() (err error) { opened.File, err = open(); return err }); err != nil {
		return nil, err
	}
	return opened, nil
}

// Create implements vfs.FS.
func (f *FS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.open(Create, path, func() (vfs.File, error) { return f.MemFS.Create(path, category) })
}

// OpenReadWrite implements vfs.FS.
func (f *FS) OpenReadWrite(path string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return f.open(Create, path, func() (vfs.File, error) { return f.MemFS.OpenReadWrite(path, category, opts...) })
}

// ReuseForWrite implements vfs.FS.
func (f *FS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.open(Rename, path, func() (vfs.File, error) { return f.MemFS.ReuseForWrite(old, path, category) })
}

// OpenDir implements vfs.FS.
func (f *FS) OpenDir(path string) (vfs.File, error) {
	dir, err := f.MemFS.OpenDir(path)
	if err != nil {
		return nil, err
	}
	return &file{File: dir, fs: f, path: path}, nil
}

// Link implements vfs.FS.
func (f *FS) Link(old, path string) error {
	return f.change(Create, path, func() error { return f.MemFS.Link(old, path) })
}

// MkdirAll implements vfs.FS.
func (f *FS) MkdirAll(path string, perm fs.FileMode) error {
	return f.change(Create, path, func() error { return f.MemFS.MkdirAll(path, perm) })
}

// Rename implements vfs.FS.
func (f *FS) Rename(old, path string) error {
	return f.change(Rename, path, func() error { return f.MemFS.Rename(old, path) })
}

// Remove implements vfs.FS.
func (f *FS) Remove(path string) error {
	return f.change(Remove, path, func() error { return f.MemFS.Remove(path) })
}

// RemoveAll implements vfs.FS.
func (f *FS) RemoveAll(path string) error {
	return f.change(Remove, path, func() error { return f.MemFS.RemoveAll(path) })
}

type file struct {
	vfs.File
	fs   *FS
	path string
}

func (f *file) Write(p []byte) (n int, err error) {
	err = f.fs.change(Write, f.path, func() (err error) { n, err = f.File.Write(p); return err })
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.fs.change(Write, f.path, func() (err error) { n, err = f.File.WriteAt(p, offset); return err })
	return n, err
}

func (f *file) Sync() error     { return f.fs.change(Sync, f.path, f.File.Sync) }
func (f *file) SyncData() error { return f.fs.change(Sync, f.path, f.File.SyncData) }
