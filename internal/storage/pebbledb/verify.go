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

// contents is what a folder was found to hold.
type contents struct {
	commits uint64
	tail    []logged // the last of them, which only the log has
}

// verify opens the folder read-only, and checks that nothing is missing. A writable open
// would make a loss permanent, by deleting the files that a damaged MANIFEST no longer lists.
//
// The blocks inside tables are checked only when they are read.
func verify(f *folder) (contents, error) {
	names, err := f.list()
	if err != nil {
		return contents{}, err
	}
	for _, marker := range []string{"marker.format-version.", "marker.manifest."} {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, marker) }) {
			return contents{}, damaged("the file %s* is missing", marker)
		}
	}
	desc, err := pebble.Peek(f.dir, f.fs)
	if err != nil {
		return contents{}, blame("a marker file", err)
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
			return contents{}, blame(fmt.Sprintf("%s.sst does not match %s", match[1], manifest), err)
		}
		return contents{}, blameLastRead(err)
	}
	t, err := readTally(e.db)
	if err != nil {
		return contents{}, blameLastRead(err)
	}
	tail, err := readLog(f, t.last)
	if err != nil {
		return contents{}, err
	}
	for _, commit := range tail {
		t = tally{count: t.count + 1, last: commit.number}
	}
	return contents{t.last, tail}, checkCommits(t, readFloor(f), manifest, names)
}

func checkCommits(t tally, floor uint64, manifest string, names []string) error {
	want := max(t.last, floor)
	if t.count == want {
		return nil
	}
	suspects, missing := []string{manifest}, "a log"
	for _, name := range names {
		if slices.Contains(logNames[:], name) || strings.HasSuffix(name, ".log") {
			suspects = append(suspects, name)
		}
	}
	if lost := slices.DeleteFunc(slices.Clone(logNames[:]), func(name string) bool { return slices.Contains(names, name) }); len(lost) == 1 {
		missing = lost[0]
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
