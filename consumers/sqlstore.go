package consumers

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// SQLStoreConfig is an [SQLStore]'s settings.
type SQLStoreConfig struct {
	// Table holds the marks: up to 50 lower-case letters, digits and underscores,
	// the first not a digit. Consumers that must each act on the same key need a
	// table each. Empty means "peeklock_marks".
	Table string

	// Clock dates the marks, for pruning. Nil means the system's.
	Clock clockx.Clock
}

// SQLStore is a [Store] in the PostgreSQL or SQLite database that the effects
// change. Any number of processes may share its table. An effect must not commit
// or roll back the transaction that it is given.
//
// Open SQLite with a busy timeout, or transactions that overlap fail instead of waiting.
type SQLStore struct {
	db     *sql.DB
	table  string // quoted, so that it may be a reserved word
	clock  clockx.Clock
	claims claims // so that this process's duplicates wait without a connection each
}

// The length leaves room for the index's suffix in PostgreSQL's 63 bytes.
var tableName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,49}$`)

// NewSQLStore returns a store in db, and creates its table if it is missing. The
// caller closes db.
func NewSQLStore(ctx context.Context, db *sql.DB, config SQLStoreConfig) (*SQLStore, error) {
	name := cmp.Or(config.Table, "peeklock_marks")
	switch {
	case !tableName.MatchString(name):
		return nil, invalid("Table", "%.60q is not allowed: use up to 50 lower-case letters, digits and underscores, the first not a digit", name)
	case db == nil:
		return nil, invalid("db", "it is nil: get one from sql.Open")
	}
	s := &SQLStore{db: db, table: `"` + name + `"`, clock: orSystem(config.Clock)}
	// Looking first needs no right to create. Looking again forgives the loser of a
	// race between two processes that start together.
	if s.probe(ctx) != nil {
		createErr := s.create(ctx, name)
		if err := s.probe(ctx); err != nil {
			return nil, fmt.Errorf("table %s cannot be read or created as a table of marks: %w", s.table, errors.Join(createErr, err))
		}
	}
	return s, nil
}

func (s *SQLStore) probe(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, `SELECT idempotency_key, marked_at_ms FROM `+s.table+` WHERE 1 = 0`)
	return err
}

func (s *SQLStore) create(ctx context.Context, name string) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer rollback(tx)
	for _, statement := range []string{
		`CREATE TABLE ` + s.table + ` (idempotency_key TEXT NOT NULL PRIMARY KEY, marked_at_ms BIGINT NOT NULL)`,
		`CREATE INDEX "` + name + `_by_age" ON ` + s.table + ` (marked_at_ms)`,
	} {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// Once implements [Store]. If ctx ends before the commit, nothing is committed.
func (s *SQLStore) Once(ctx context.Context, key string, effect func(context.Context, *sql.Tx) error) (bool, error) {
	giveUp, err := s.claims.claim(ctx, key)
	if err != nil {
		return false, err
	}
	defer giveUp()
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return false, fmt.Errorf("begin a transaction for %s: %w", s.table, err)
	}
	defer rollback(tx)

	// The mark comes first. The database then makes a duplicate's insert wait until
	// this transaction ends, whichever process it is in. The key is escaped because
	// PostgreSQL's text takes no NUL or invalid UTF-8.
	marked, err := rowsAffected(tx.ExecContext(ctx,
		`INSERT INTO `+s.table+` (idempotency_key, marked_at_ms) VALUES ($1, $2) ON CONFLICT (idempotency_key) DO NOTHING`,
		url.PathEscape(key), s.clock.Now().UnixMilli()))
	if err != nil {
		return false, fmt.Errorf("insert a mark into %s: %w", s.table, err)
	}
	if marked == 0 {
		return false, nil
	}
	if err := effect(ctx, tx); err != nil {
		return false, err
	}
	if err := tx.Commit(); err != nil {
		return false, fmt.Errorf("commit an effect with its mark in %s: %w", s.table, err)
	}
	return true, nil
}

// Prune forgets the marks that are older than olderThan, and returns how many.
// Their keys can then have their effect again.
func (s *SQLStore) Prune(ctx context.Context, olderThan time.Duration) (int, error) {
	before, err := pruneBefore(s.clock, olderThan)
	if err != nil {
		return 0, err
	}
	pruned, err := rowsAffected(s.db.ExecContext(ctx, `DELETE FROM `+s.table+` WHERE marked_at_ms < $1`, before.UnixMilli()))
	if err != nil {
		return 0, fmt.Errorf("prune %s: %w", s.table, err)
	}
	return int(pruned), nil
}

func rowsAffected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// rollback has no error worth telling: either the transaction has ended
// already, or its connection is lost, which ends it too.
func rollback(tx *sql.Tx) { _ = tx.Rollback() }
