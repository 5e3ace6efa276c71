package pebbledb

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/peeklock/peeklock/internal/storage"
)

// verify opens the folder read-only, checks that nothing is missing and returns
// the number of commits. A writable open would make a loss permanent, by deleting
// the files that a damaged MANIFEST no longer lists.
//
// The blocks inside tables and blob files are checked only when they are read.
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
	opts.DisableConsistencyCheck = true // checkFiles does more
	blameLastRead := func(err error) error {
		if path := e.fs.lastOpened.Load(); path != nil {
			return blame(f.fs.PathBase(*path), err)
		}
		return err
	}
	if err := e.open(f.dir, opts); err != nil {
		return 0, blameLastRead(err)
	}
	if err := checkFiles(f, e.db, manifest); err != nil {
		return 0, err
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
	if last := fmt.Sprintf("%06d.log", fl.wal); fl.wal != 0 && !slices.Contains(names, last) {
		missing = last
	}
	err := damaged("only %d of %d commits are there: %s is missing, or one of %s is cut or altered",
		t.count, want, missing, strings.Join(suspects, ", "))
	if t.count == t.last {
		return fmt.Errorf("%w (or delete the file %s to go on without the newest commits)", err, floorName)
	}
	return err
}

// Pebble lists its blob files nowhere but in DebugString.
var blobListing = regexp.MustCompile(`(?m)^\s*B\d+ physical:\{(\d+) size:\[(\d+)`)

// checkFiles checks that each table and blob file in use is there at full size.
func checkFiles(f *folder, db *pebble.DB, manifest string) error {
	levels, err := db.SSTables()
	if err != nil {
		return err
	}
	sizes := map[string]uint64{}
	for _, table := range slices.Concat(levels...) {
		sizes[table.BackingSSTNum.String()+".sst"] = table.Size
	}
	for _, match := range blobListing.FindAllStringSubmatch(db.DebugString(), -1) {
		if sizes[match[1]+".blob"], err = strconv.ParseUint(match[2], 10, 64); err != nil {
			return err
		}
	}
	for name, size := range sizes {
		info, err := f.fs.Stat(f.path(name))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return damaged("%s is missing, or %s, which lists it, is cut or altered", name, manifest)
		case err != nil:
			return err
		case uint64(info.Size()) != size:
			return damaged("%s has %d bytes and should have %d", name, info.Size(), size)
		}
	}
	return nil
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
