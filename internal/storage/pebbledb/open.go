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

	// MemTableBytes is how much is gathered in the log and in memory before it is
	// written to tables. Zero means 8 MiB. At 32 KiB a little data exercises every kind of file.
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
	var found contents
	switch f.state {
	case stateReady:
		found, err = verify(f)
	case stateRestoring:
		err = errors.New("a restore into it did not finish: run the restore again, or delete the folder")
	case stateEmpty, stateCreating:
		err = f.begin(stateCreating)
	}
	if err != nil {
		return nil, errors.Join(err, f.unlock())
	}
	s, err := start(f, found, opts.Clock)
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
	s, err := start(f, contents{}, opts.Clock)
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
func start(f *folder, found contents, clock clockx.Clock) (*Store, error) {
	e := newEngine(f)
	if err := e.open(f.dir, e.options(f)); err != nil {
		e.close()
		return nil, err
	}
	s := &Store{
		folder:    f,
		engine:    e,
		recent:    recent{db: e.db},
		commits:   found.commits,
		snapshots: map[*snapshot]struct{}{},
		stopped:   make(chan struct{}),
	}
	if e.must(func() error { return s.recover(found.tail) }); e.fuse.cause() != nil {
		s.closeFiles()
		return nil, e.fuse.cause()
	}
	ctx, stop := context.WithCancel(e.fuse.whole)
	s.reclaimer, s.stop = newReclaimer(s, clock), stop
	go s.run(ctx)
	return s, nil
}
