//go:build unix

package sql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/consumers"
)

func TestSQLite(t *testing.T) {
	testStore(t, func(t *testing.T) database {
		return database{"sqlite", "file:" + filepath.Join(t.TempDir(), "test.db") + "?_pragma=busy_timeout(60000)"}
	})
}

func TestPostgreSQL(t *testing.T) {
	server := database{"pgx", startPostgres(t)}
	testStore(t, func(t *testing.T) database {
		must(server.open(t).Exec(`DROP SCHEMA public CASCADE; CREATE SCHEMA public`))
		return server
	})
}

func testStore(t *testing.T, empty func(*testing.T) database) {
	for name, test := range map[string]func(*testing.T, database){
		"crash after the commit":   crashAfterCommit,
		"crash in the transaction": crashInTransaction,
		"failed effects":           failedEffects,
		"duplicate waits":          duplicateWaits,
		"many instances":           manyInstances,
		"any key":                  anyKey,
		"tables":                   tables,
		"prune":                    prune,
	} {
		t.Run(name, func(t *testing.T) {
			d := empty(t)
			must(d.open(t).Exec(`CREATE TABLE payments (id TEXT)`))
			test(t, d)
		})
	}
}

type database struct{ Driver, Source string }

// open returns connections of its own, as another process would have.
func (d database) open(t *testing.T) *sql.DB {
	db := must(sql.Open(d.Driver, d.Source))
	t.Cleanup(func() { check(db.Close()) })
	return db
}

func newStore(db *sql.DB) *consumers.SQLStore {
	return must(consumers.NewSQLStore(ctx, db, consumers.SQLStoreConfig{}))
}

// pay is not idempotent: payments has no key.
func pay(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO payments VALUES ('paid')`)
	return err
}

func countRows(db *sql.DB, from string) (n int) {
	check(db.QueryRow(`SELECT count(*) FROM ` + from).Scan(&n))
	return n
}

func (d database) wantPaidAndMarked(t *testing.T, want int) {
	t.Helper()
	db := d.open(t)
	if paid, marked := countRows(db, "payments"), countRows(db, "peeklock_marks"); paid != want || marked != want {
		t.Errorf("%d payments and %d marks, want %d of each", paid, marked, want)
	}
}

var errDeclined = errors.New("declined")

func failedEffects(t *testing.T, d database) {
	store := newStore(d.open(t))
	for name, fail := range map[string]func(cancel func()) error{
		"error":     func(func()) error { return errDeclined },
		"panic":     func(func()) error { panic(errDeclined) },
		"Goexit":    func(func()) error { runtime.Goexit(); return nil },
		"lost lock": func(cancel func()) error { cancel(); return nil }, //nolint:unparam // the table gives its signature
	} {
		report := must(consumers.DeliverWithRetry(ctx, nil, consumers.RetryPolicy{}, func(context.Context) error {
			// Not the attempt's context, whose end would roll back in the store's place.
			ctx, cancel := context.WithCancel(ctx)
			t.Cleanup(cancel)
			_, err := store.Once(ctx, "key", func(ctx context.Context, tx *sql.Tx) error {
				check(pay(ctx, tx))
				return fail(cancel)
			})
			return err
		}))
		if report.Outcome == consumers.Delivered {
			t.Errorf("%s counted as a success", name)
		}
		d.wantPaidAndMarked(t, 0)
	}
	must(store.Once(ctx, "key", pay))
	d.wantPaidAndMarked(t, 1)
}

func duplicateWaits(t *testing.T, d database) {
	db := d.open(t)
	first, second := newStore(d.open(t)), newStore(db)
	// SQLite does not show who waits, so there the duplicate is known only to have begun.
	waiting := func() bool { return db.Stats().InUse > 0 }
	if d.Driver == "pgx" {
		watcher := d.open(t)
		waiting = func() bool { return countRows(watcher, "pg_locks WHERE NOT granted") > 0 }
	}

	for _, outcome := range []error{nil, errDeclined} {
		key, ran := fmt.Sprint(outcome), make(chan bool, 1)
		_, err := first.Once(ctx, key, func(ctx context.Context, tx *sql.Tx) error {
			go func() { ran <- must(second.Once(ctx, key, pay)) }()
			for !waiting() && len(ran) == 0 {
				runtime.Gosched()
			}
			if len(ran) > 0 {
				t.Error("the duplicate did not wait")
			}
			return errors.Join(pay(ctx, tx), outcome)
		})
		if ran := <-ran; !errors.Is(err, outcome) || ran != (outcome != nil) {
			t.Errorf("the first ended with %v, and the duplicate ran: %v", err, ran)
		}
	}
	d.wantPaidAndMarked(t, 2)
}

// The instances race to create the table too.
func manyInstances(t *testing.T, d database) {
	const keys = 25
	var instances sync.WaitGroup
	for range 6 {
		db := d.open(t)
		instances.Go(func() {
			store := newStore(db)
			for key := range keys {
				must(store.Once(ctx, fmt.Sprint(key), pay))
			}
		})
	}
	instances.Wait()
	d.wantPaidAndMarked(t, keys)
}

func anyKey(t *testing.T, d database) {
	store := newStore(d.open(t))
	keys := []string{"a", "A", "a ", "a\x00b", "a\x00c", "a%00b", "\xff", "it's", "1", "01", "1.0", strings.Repeat("🔑", 128)}
	for _, want := range []bool{true, false} {
		for _, key := range keys {
			if ran := must(store.Once(ctx, key, pay)); ran != want {
				t.Errorf("key %q ran: %v, want %v", key, ran, want)
			}
		}
	}
	d.wantPaidAndMarked(t, len(keys))
}

func tables(t *testing.T, d database) {
	db := d.open(t)
	for _, table := range []string{"billing", "order", strings.Repeat("t", 50)} {
		if !must(must(consumers.NewSQLStore(ctx, db, consumers.SQLStoreConfig{Table: table})).Once(ctx, "key", pay)) {
			t.Errorf("table %s shares the marks of another", table)
		}
	}
	if _, err := consumers.NewSQLStore(ctx, db, consumers.SQLStoreConfig{Table: "payments"}); err == nil || !strings.Contains(err.Error(), `"payments"`) {
		t.Errorf("a table with other columns gave error %v", err)
	}
}

func prune(t *testing.T, d database) {
	clock := clockx.NewMock()
	store := must(consumers.NewSQLStore(ctx, d.open(t), consumers.SQLStoreConfig{Clock: clock}))
	for _, key := range []string{"old", "new"} {
		must(store.Once(ctx, key, pay))
		clock.Advance(time.Hour)
	}
	if pruned := must(store.Prune(ctx, time.Hour)); pruned != 1 || !must(store.Once(ctx, "old", pay)) || must(store.Once(ctx, "new", pay)) {
		t.Errorf("pruned %d, want the old mark alone", pruned)
	}
}
