package pebbledb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage/backup"
)

// Options configure a store. The zero value is right for a server.
type Options struct {
	// FS holds the folder. Nil means the real filesystem.
	FS vfs.FS

	// Logger receives warnings, and Pebble's notes at debug level. Nil discards them.
	Logger *slog.Logger

	// Clock times the quiet after which disk space is reclaimed. Nil means real time.
	Clock clockx.Clock

	// MemTableBytes is how much is gathered in memory before it is written to
	// tables. Zero means 8 MiB. At 32 KiB a little data exercises every kind of file.
	MemTableBytes uint64
}

func (o Options) withDefaults() Options {
	o.FS = cmp.Or(o.FS, vfs.Default)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Clock = cmp.Or(o.Clock, clockx.Real())
	o.MemTableBytes = cmp.Or(o.MemTableBytes, memTableBytes)
	return o
}

// Open opens the store in dir, or creates one if dir is new or empty. A folder
// that is in use, damaged, of a newer format or not ours is refused unchanged.
func Open(dir string, opts Options) (*Store, error) {
	s, err := open(dir, opts.withDefaults())
	if err != nil {
		return nil, fmt.Errorf("open data folder %q: %w", dir, err)
	}
	return s, nil
}

func open(dir string, opts Options) (*Store, error) {
	f, err := lockFolder(dir, opts)
	if err != nil {
		return nil, err
	}
	var commits uint64
	switch f.state {
	case stateReady:
		commits, err = verify(f)
	case stateRestoring:
		err = errors.New("a restore into it did not finish: run the restore again, or delete the folder")
	case stateEmpty, stateCreating:
		err = f.begin(stateCreating)
	}
	if err != nil {
		return nil, errors.Join(err, f.unlock())
	}
	s, err := start(f, commits, opts.Clock)
	if err != nil {
		return nil, errors.Join(err, f.unlock())
	}
	if f.state != stateReady {
		if err := f.setState(stateReady); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// Restore fills dir, which must be new or empty, from a stream written by
// backup.Write. Unless it succeeds, Open refuses the folder, and Restore may be
// run on it again.
func Restore(dir string, r io.Reader, opts Options) error {
	if err := restore(dir, r, opts.withDefaults()); err != nil {
		return fmt.Errorf("restore into %q: %w", dir, err)
	}
	return nil
}

func restore(dir string, r io.Reader, opts Options) (err error) {
	f, err := lockFolder(dir, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.unlock()) }()
	if f.state == stateReady {
		return errors.New("it already holds a store: choose a new or empty folder")
	}
	if err := f.begin(stateRestoring); err != nil {
		return err
	}
	s, err := start(f, 0, opts.Clock)
	if err != nil {
		return err
	}
	err = backup.Restore(r, s)
	s.shutDown()
	if err = cmp.Or(err, s.Err()); err != nil {
		return errors.Join(err, f.removeData())
	}
	return f.setState(stateReady)
}

// start opens Pebble for writing, in a folder that is verified or cleared.
func start(f *folder, commits uint64, clock clockx.Clock) (*Store, error) {
	e := newEngine(f)
	if err := e.open(f.dir, e.options(f)); err != nil {
		e.close()
		return nil, err
	}
	// Pebble has now synced all that it recovered, so the floor may count it.
	ff, err := openFloor(f, e.fs, floor{commits: commits})
	if err != nil {
		e.close()
		return nil, err
	}
	ctx, stop := context.WithCancel(e.fuse.whole)
	s := &Store{
		folder:    f,
		engine:    e,
		floor:     ff,
		reclaimer: newReclaimer(e, clock),
		commits:   commits,
		snapshots: map[*snapshot]struct{}{},
		stop:      stop,
		stopped:   make(chan struct{}),
	}
	go s.run(ctx)
	if cause := e.fuse.cause(); cause != nil {
		s.shutDown()
		return nil, cause
	}
	return s, nil
}
