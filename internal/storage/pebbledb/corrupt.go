package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/internal/storage"
)

// corrupt reports damage met in a running store. It hides the identity of
// problem, so that Pebble takes the result for an ordinary read error.
func corrupt(path string, problem error) error {
	return fmt.Errorf("%w: %s: %s", storage.ErrCorrupt, path, problem.Error())
}

// Open refuses a blob file that is missing or has a bad footer. Pebble 2.1.7
// panics when it finds that out for itself, even on a goroutine of its own.
func (d *fusedFS) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	d.lastOpened.Store(&path)
	isBlob := strings.HasSuffix(path, ".blob")
	file, err := d.FS.Open(path, opts...)
	if isBlob && errors.Is(err, fs.ErrNotExist) {
		return nil, corrupt(path, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	if isBlob || strings.HasSuffix(path, ".sst") {
		file = finishedFile{file, path}
	}
	if isBlob {
		if err := checkBlobFooter(file, path); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, nil
}

func checkBlobFooter(file vfs.File, path string) error {
	readable, err := sstable.NewSimpleReadable(keptOpen{file})
	if err != nil {
		return err
	}
	reader, err := blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
	if pebble.IsCorruptionError(err) {
		return corrupt(path, err)
	}
	if err != nil {
		return err
	}
	return reader.Close()
}

type keptOpen struct{ vfs.File }

func (keptOpen) Close() error { return nil }

// finishedFile is a file whose size Pebble knows, so a short read means a cut.
type finishedFile struct {
	vfs.File
	path string
}

func (f finishedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if n < len(p) && errors.Is(err, io.EOF) {
		return n, corrupt(f.path, io.ErrUnexpectedEOF)
	}
	return n, err
}

var fileNumber = regexp.MustCompile(`file (\d+)`)

// nameDamage makes Pebble's corruption errors ours. Those from the blocks of a
// blob file give only its number.
func (f *folder) nameDamage(err error) error {
	if !pebble.IsCorruptionError(err) {
		return err
	}
	if match := fileNumber.FindStringSubmatch(err.Error()); match != nil {
		for _, suffix := range []string{".blob", ".sst"} {
			path := f.path(match[1] + suffix)
			if _, statErr := f.fs.Stat(path); statErr == nil {
				return corrupt(path, err)
			}
		}
	}
	return corrupt(f.dir, err)
}
