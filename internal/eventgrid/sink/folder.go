package sink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// Folder is a sink in a folder, which is made when it is first written to. It
// does without gocloud.dev's fileblob, which never syncs.
type Folder string

// Write implements [Sink]. A reader never sees half a file.
func (f Folder) Write(_ context.Context, name string, body []byte) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%q is not a name within the dead-letter folder", name)
	}
	target, err := filepath.Abs(filepath.Join(string(f), name))
	if err == nil {
		err = replace(target, body)
	}
	if err != nil {
		return fmt.Errorf("writing to the dead-letter folder: %w", err)
	}
	return nil
}

func replace(target string, body []byte) error {
	dir := filepath.Dir(target)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(dir, "."+rand.Text()+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	_, err = file.Write(body)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), target)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // the first fault is the one to report
		return err
	}
	return syncUp(dir)
}

// syncUp goes all the way, since another write may have just made any part of
// the path. A folder that we may not open or sync is not one that we made.
func syncUp(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder
	}
	for ; ; dir = filepath.Dir(dir) {
		d, err := os.Open(dir)
		if err == nil {
			err = errors.Join(d.Sync(), d.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.EROFS) {
			return err
		}
		if dir == filepath.Dir(dir) {
			return nil
		}
	}
}
