// Package postgres is the store in a PostgreSQL database, for one server or for
// the nodes of a cluster. schema.sql holds the tables and every write.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/peeklock/peeklock/internal/storage"
)

// Store implements storage.Store and storage.Remote.
type Store struct {
	config     *pgxpool.Config
	name       string
	mode       mode
	generation int64
	writer     int64 // its row in the table of tallies
	log        *slog.Logger

	life    context.Context // ends when it fails or is closed
	end     context.CancelFunc
	workers sync.WaitGroup
	failed  chan struct{}

	mu     sync.Mutex
	link   *link
	away   error // why there is no link
	fault  error
	closed bool

	// A lone server starts a new turn after a commit that failed, and does nothing
	// more until the database has heard of it. That commit cannot then land later.
	turn, settled atomic.Int64

	confirmed atomic.Int64 // the highest tally that a commit has returned

	churn   atomic.Int64 // since the last vacuum
	churned chan struct{}
}

// The SQLSTATE codes that matter here.
const (
	codeReplaced = "PL001"
	codeLost     = "PL003"
	codeNoSchema = "3F000"
	codeNoTable  = "42P01"
	codeDenied   = "42501"
	codeDeadlock = "40P01"
)

// Why a store fails for good. In each case, what its server remembers is out of date.
const (
	replaced = "was taken by another server while this one was out of touch with it"
	wentBack = "has lost commits that it had confirmed, as after a failover to a standby that lagged: " +
		"bring back the copy that has them, or start again to go on without them"
	dropped = "no longer has Peeklock's tables: restore a backup"
)

var fatalCodes = map[string]string{codeReplaced: replaced, codeLost: wentBack, codeNoSchema: dropped, codeNoTable: dropped}

// Failed is closed when another server has taken the database, or it has lost what it held.
func (s *Store) Failed() <-chan struct{} { return s.failed }

// Err implements storage.Store.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fault
}

// Away implements storage.Remote.
func (s *Store) Away() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.away
}

// Close ends the calls that are under way, and lets others have the database.
func (s *Store) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.end()
	s.workers.Wait()
	return nil
}

func (s *Store) fail(why string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault == nil {
		s.fault = fmt.Errorf("%w: %s %s", storage.ErrFailed, s.name, why)
		close(s.failed)
		s.end()
	}
	return s.fault
}

// current returns the link, or why there is none to use.
func (s *Store) current() (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, storage.ErrClosed
	case s.fault != nil:
		return nil, s.fault
	}
	return s.link, s.away
}

// ready returns the link once no commit's outcome is open.
func (s *Store) ready(ctx context.Context) (*link, error) {
	l, err := s.current()
	if err != nil {
		return nil, err
	}
	if turn := s.turn.Load(); s.settled.Load() < turn {
		if _, err := l.pools[commitLane].Exec(ctx, "CALL peeklock.settle($1, $2)", s.generation, turn); err != nil {
			return nil, s.explain(err)
		}
		raise(&s.settled, turn)
	}
	return l, nil
}

// use runs one call on a connection of a lane, within a time limit.
func (s *Store) use(ctx context.Context, lane lane, limit time.Duration, call func(context.Context, *pgx.Conn) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	l, err := s.ready(limited)
	if err == nil {
		err = s.explain(l.pools[lane].AcquireFunc(limited, func(conn *pgxpool.Conn) error { return call(limited, conn.Conn()) }))
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// call calls a procedure whose first argument is the generation, and scans its results.
func (s *Store) call(ctx context.Context, lane lane, sql string, args []any, results ...any) error {
	args = append([]any{s.generation}, args...)
	return s.use(ctx, lane, callTime, func(ctx context.Context, conn *pgx.Conn) error {
		if len(results) > 0 {
			return conn.QueryRow(ctx, sql, args...).Scan(results...)
		}
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

// explain turns the driver's error into the store's. It keeps only the text, since
// the driver's time-outs would pass for those of a caller's own context.
func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	code := codeOf(err)
	if why, fatal := fatalCodes[code]; fatal {
		return s.fail(why)
	}
	if _, why := s.current(); why != nil {
		return why
	}
	// The classes of connections, resources and an operator's doing.
	if code == "" || strings.HasPrefix(code, "08") || strings.HasPrefix(code, "53") || strings.HasPrefix(code, "57") {
		return awayFor(err)
	}
	return fmt.Errorf("the database refused a call: %w", err)
}

func awayFor(cause error) error {
	return fmt.Errorf("%w: %s", storage.ErrAway, strings.Join(strings.Fields(cause.Error()), " "))
}

func codeOf(err error) string {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer.Code
	}
	return ""
}

func raise(n *atomic.Int64, to int64) {
	for old := n.Load(); old < to && !n.CompareAndSwap(old, to); {
		old = n.Load()
	}
}
