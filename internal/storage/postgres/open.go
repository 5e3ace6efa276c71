package postgres

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/peeklock/peeklock/internal/realtime"
	"github.com/peeklock/peeklock/internal/storage/backup"
)

// schemaVersion is the one that schema.sql writes.
const schemaVersion = 1

//go:embed schema.sql
var schema string

// Advisory locks have the first key 1885693291, "peek". The second is 1 for making
// the schema, 2 for the gate of schema.sql, and 3 for presence: a lone server
// holds that alone for as long as it runs, and the nodes of a cluster share it.
const (
	createSchema = `DO $create$ BEGIN
		PERFORM pg_advisory_xact_lock(1885693291, 1);
		IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'peeklock') THEN
			CREATE SCHEMA peeklock;
		END IF;
		IF NOT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'peeklock' AND tablename = 'store') THEN
			%s
		END IF;
	END $create$`
	takePresence = `CASE WHEN $1 THEN pg_try_advisory_lock_shared(1885693291, 3) ELSE pg_try_advisory_lock(1885693291, 3) END`
	whoIsPresent = `SELECT coalesce(min(CASE mode WHEN 'ShareLock' THEN 'cluster' END), 'server') FROM pg_catalog.pg_locks
		WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (1885693291, 3, 2) AND granted
		AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())`
)

// leavingTime is how long the database may take to notice that a server's process has ended.
const leavingTime = time.Second

type mode string

const (
	alone     mode = "alone"
	shared    mode = "shared"
	restoring mode = "restoring"
)

// ErrInUse is matched by the refusal of a database that others have open.
var ErrInUse = errors.New("it is in use")

var refusals = map[string]error{
	"server": fmt.Errorf("%w by another Peeklock server or a restore: stop that, or start every server with --cluster. "+
		"One whose machine has died lets go within %v", ErrInUse, silenceTime),
	"cluster":    fmt.Errorf("%w by a Peeklock cluster: join it with --cluster, or stop all its nodes and let their leases run out", ErrInUse),
	"unfinished": errors.New("it holds a restore that did not finish: run peeklock restore again, or DROP SCHEMA peeklock CASCADE to start empty"),
	"filled":     errors.New("it already holds data: restore into a new database"),
}

// Options are what a store needs beside its URL.
type Options struct {
	Logger *slog.Logger // nil for none
}

// Open opens a database for one server, and makes its schema if it has none. ctx bounds only the opening.
func Open(ctx context.Context, url string, options Options) (*Store, error) {
	return open(ctx, url, alone, options)
}

// OpenShared is [Open] for a node of a cluster.
func OpenShared(ctx context.Context, url string, options Options) (*Shared, error) {
	s, err := open(ctx, url, shared, options)
	if err != nil {
		return nil, err
	}
	return &Shared{s}, nil
}

// Restore fills a database from a backup. It must hold no records but those of a
// restore that did not finish, and cannot be opened until one has.
func Restore(ctx context.Context, url string, source io.Reader, options Options) error {
	s, err := open(ctx, url, restoring, options)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := backup.Restore(source, s); err != nil {
		return err
	}
	return s.call(ctx, commitLane, "CALL peeklock.finish_restore($1)", nil)
}

func open(ctx context.Context, url string, mode mode, options Options) (*Store, error) {
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	s := &Store{
		config: config, name: describe(config), mode: mode, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		failed: make(chan struct{}), churned: make(chan struct{}, 1),
		writer: rand.Int64(), //nolint:gosec // it only has to differ from the others
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTime)
	defer cancel()
	l, err := connect(ctx, config)
	if err == nil {
		if err = s.claim(ctx, l); err != nil {
			l.close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", s.name, err)
	}
	s.link = l
	s.life, s.end = context.WithCancel(context.Background())
	s.workers.Go(func() { s.watch(l) })
	s.workers.Go(s.sweep)
	return s, nil
}

// claim makes the store this server's, or its cluster's.
func (s *Store) claim(ctx context.Context, l *link) error {
	if _, err := l.guard.Exec(ctx, fmt.Sprintf(createSchema, schema)); codeOf(err) == codeDenied {
		return fmt.Errorf("making the schema peeklock: %w: make the user the database's owner, or grant it CREATE", err)
	} else if err != nil {
		return fmt.Errorf("making the schema peeklock: %w", err)
	}
	var version int
	var syncs bool
	if err := l.guard.QueryRow(ctx, "SELECT version, current_setting('fsync')::boolean FROM peeklock.store").Scan(&version, &syncs); err != nil {
		return err
	}
	if version > schemaVersion {
		return fmt.Errorf("its schema has version %d, and this release knows up to %d: upgrade Peeklock", version, schemaVersion)
	}
	if !syncs {
		s.log.Warn("the database runs with fsync off, so a power cut can lose what was confirmed", "store", s.name)
	}

	const tries = 20
	for range tries {
		if err := l.guard.QueryRow(ctx, "SELECT "+takePresence, s.mode == shared).Scan(&l.present); err != nil {
			return err
		}
		if l.present {
			break
		}
		_ = realtime.Sleep(ctx, leavingTime/tries)
	}
	var refusal string
	var err error
	if l.present {
		err = l.guard.QueryRow(ctx, "CALL peeklock.claim($1, $2, NULL, NULL)", string(s.mode), s.writer).Scan(&s.generation, &refusal)
	} else {
		err = l.guard.QueryRow(ctx, whoIsPresent).Scan(&refusal)
	}
	return cmp.Or(err, refusals[refusal])
}
