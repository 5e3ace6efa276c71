package pebbledb

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/peeklock/peeklock/internal/storage"
)

const (
	// Pebble takes its memtables and large batches out of the cache's allowance, so
	// cacheBytes is nearly all it holds. Without cgo that is Go heap, which the
	// collector lets grow to twice the size.
	cacheBytes    = 26 << 20
	memTableBytes = 8 << 20
	tableBytes    = 8 << 20

	// A backlog's turn of the log is one large batch, which Pebble flushes as it is, and
	// replaces two memtables. So those are small, and commits wait only beyond three turns.
	memTablesPerTurn = 4
	maxMemTables     = 3 * memTablesPerTurn

	maxSublevels = 24 // commits wait for a compaction beyond this depth of level 0
)

// engine is one open Pebble database behind its fuse.
type engine struct {
	db   *pebble.DB
	fuse *fuse
	fs   *fusedFS

	splitter splitter

	flushed   atomic.Bool // level 0 has grown since a commit last looked
	compacted chan struct{}
	wedged    *fuse // blows when Pebble has panicked, and so may hold its locks for ever
}

func newEngine(f *folder) *engine {
	fuse := newFuse()
	return &engine{
		fuse:      fuse,
		fs:        &fusedFS{FS: f.fs, fuse: fuse},
		compacted: make(chan struct{}, 1),
		wedged:    newFuse(),
	}
}

// options leaves value separation off, though it would spare compactions the
// bodies: Pebble 2.1.7 panics, on a goroutine of its own, when it cannot read a
// blob file that it is rewriting.
func (e *engine) options(f *folder) *pebble.Options {
	opts := &pebble.Options{
		FS:     e.fs,
		Lock:   f.lock,
		Logger: pebbleLogger{f.log, e.fuse},
		Merger: tallyMerger,
		// Pinned: raising it changes the folder for good, so FolderVersion
		// must rise with it.
		FormatMajorVersion:          pebble.FormatValueSeparation,
		DisableWAL:                  true, // see log.go. It still replays what an older release left in its own.
		CacheSize:                   cacheBytes,
		MemTableSize:                f.memTableBytes / memTablesPerTurn,
		MemTableStopWritesThreshold: maxMemTables,
		L0StopWritesThreshold:       math.MaxInt32, // see awaitCompactions
		MaxOpenFiles:                256,
		MaxManifestFileSize:         1 << 20,
		CompactionConcurrencyRange:  func() (int, int) { return 1, 2 },
		EventListener:               e.listener(),
	}
	for level := range opts.TargetFileSizes {
		opts.TargetFileSizes[level] = tableBytes
	}
	opts.Experimental.SpanPolicyFunc = e.splitter.policy
	opts.Levels[0].BlockSize = 16 << 10
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return opts
}

func (e *engine) listener() *pebble.EventListener {
	return &pebble.EventListener{
		BackgroundError: e.fuse.blow,
		DataCorruption: func(info pebble.DataCorruptionInfo) {
			e.fuse.blow(fmt.Errorf("%w: %s: %w", storage.ErrCorrupt, info.Path, info.Details))
		},
		FlushEnd: func(pebble.FlushInfo) { e.flushed.Store(true) },
		CompactionEnd: func(pebble.CompactionInfo) {
			select {
			case e.compacted <- struct{}{}:
			default:
			}
		},
	}
}

// open returns the cause if the fuse blew meanwhile. Call close either way.
func (e *engine) open(dir string, opts *pebble.Options) error {
	err := e.protect(func() (err error) {
		e.db, err = pebble.Open(dir, opts)
		return err
	})
	if cause := e.fuse.cause(); cause != nil {
		return cause
	}
	return err
}

// awaitCompactions holds back a writer that outruns them. Pebble's own stall
// would never end once they fail.
func (e *engine) awaitCompactions() {
	if !e.flushed.Swap(false) {
		return
	}
	for e.db.Metrics().Levels[0].Sublevels >= maxSublevels {
		select {
		case <-e.compacted:
		case <-e.fuse.whole.Done():
			return
		}
	}
}

// protect turns a panic in f into an error, and blows the fuse.
func (e *engine) protect(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("pebble panicked: %v", r)
			e.fuse.blow(err)
			e.wedged.blow(err)
		}
	}()
	return f()
}

// must is protect for work whose every error fails the store.
func (e *engine) must(f func() error) {
	if err := e.protect(f); err != nil {
		e.fuse.blow(err)
	}
}

// close reports through the fuse. A wedged Pebble is abandoned, since closing it
// could hang; the blown fuse keeps it off the disk.
func (e *engine) close() {
	if e.db != nil && e.wedged.cause() == nil {
		e.must(e.db.Close)
	}
}

type pebbleLogger struct {
	log  *slog.Logger
	fuse *fuse
}

func (l pebbleLogger) Infof(format string, args ...any)  { l.print(slog.LevelDebug, format, args) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.print(slog.LevelError, format, args) }

// Fatalf returns, which Pebble does not expect. Whatever it does next cannot
// reach the disk or a caller.
func (l pebbleLogger) Fatalf(format string, args ...any) { l.fuse.blow(fmt.Errorf(format, args...)) }

func (l pebbleLogger) print(level slog.Level, format string, args []any) {
	l.log.Log(context.Background(), level, "pebble", "detail", fmt.Sprintf(format, args...))
}
