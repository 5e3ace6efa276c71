package pebbledb

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/peeklock/peeklock/internal/storage"
)

// tableComplaint finds the number of a table that is missing or has the wrong size.
var tableComplaint = regexp.MustCompile(`^L\d: (\d+): `)

// verify opens the folder read-only, checks that nothing is missing and returns
// the number of commits. A writable open would make a loss permanent, by deleting
// the files that a damaged MANIFEST no longer lists.
//
// The blocks inside tables are checked only when they are read.
func verify(f *folder) (commits uint64, err error) {
	names, err := f.list()
	if err != nil {
		return 0, err
	}
	for _, marker := range []string{"marker.format-version.", "marker.manifest."} {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, marker) }) {
			return 0, damaged("the file %s* is missing", marker)
		}
	}
	desc, err := pebble.Peek(f.dir, f.fs)
	if err != nil {
		return 0, blame("a marker file", err)
	}
	manifest := f.fs.PathBase(desc.ManifestFilename)

	e := newEngine(f)
	defer e.close()
	opts := e.options(f)
	opts.ReadOnly = true
	blameLastRead := func(err error) error {
		if path := e.fs.lastOpened.Load(); path != nil {
			return blame(f.fs.PathBase(*path), err)
		}
		return err
	}
	if err := e.open(f.dir, opts); err != nil {
		if match := tableComplaint.FindStringSubmatch(err.Error()); match != nil {
			return 0, blame(fmt.Sprintf("%s.sst does not match %s", match[1], manifest), err)
		}
		return 0, blameLastRead(err)
	}
	t, err := readTally(e.db)
	if err != nil {
		return 0, blameLastRead(err)
	}
	return t.last, checkCommits(t, readFloor(f), manifest, names)
}

func checkCommits(t tally, fl floor, manifest string, names []string) error {
	want := max(t.last, fl.commits)
	if t.count == want {
		return nil
	}
	suspects := []string{manifest}
	for _, name := range names {
		if strings.HasSuffix(name, ".log") {
			suspects = append(suspects, name)
		}
	}
	missing := "an older .log file"
	for _, wal := range []uint64{fl.olderWAL, fl.wal} { // the newer wins, since the older may be gone by right
		if name := fmt.Sprintf("%06d.log", wal); wal != 0 && !slices.Contains(names, name) {
			missing = name
		}
	}
	err := damaged("only %d of %d commits are there: %s is missing, or one of %s is cut or altered",
		t.count, want, missing, strings.Join(suspects, ", "))
	if t.count == t.last {
		return fmt.Errorf("%w (or delete the file %s to go on without the newest commits)", err, floorName)
	}
	return err
}

// blame calls err damage to the named file, unless the system refused the read.
func blame(name string, err error) error {
	if _, refused := errors.AsType[syscall.Errno](err); refused && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return damaged("%s: %w", name, err)
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %w. Nothing was changed: put the file back, or restore a backup into a new folder",
		storage.ErrCorrupt, fmt.Errorf(format, args...))
}
