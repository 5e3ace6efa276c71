package sql_test

import (
	"context"
	"database/sql"
	"fmt"

	_ "modernc.org/sqlite"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func Example() {
	db := must(sql.Open("sqlite", ":memory:"))
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection to ":memory:" is a database of its own
	must(db.Exec(`CREATE TABLE account (balance INTEGER); INSERT INTO account VALUES (0)`))

	store := must(consumers.NewSQLStore(ctx, db, consumers.SQLStoreConfig{Table: "deposit_marks"}))
	deposit := consumers.Idempotent(store, consumers.ByMessageID, func(ctx context.Context, tx *sql.Tx, _ *broker.ReceivedMessage) error {
		_, err := tx.ExecContext(ctx, `UPDATE account SET balance = balance + 100`)
		return err
	})

	for _, id := range []string{"deposit-1", "deposit-1", "deposit-2"} {
		check(deposit(ctx, &broker.ReceivedMessage{Message: broker.Message{MessageID: id}}))
		var balance int
		check(db.QueryRow(`SELECT balance FROM account`).Scan(&balance))
		fmt.Println(id, balance)
	}
	// Output:
	// deposit-1 100
	// deposit-1 100
	// deposit-2 200
}
