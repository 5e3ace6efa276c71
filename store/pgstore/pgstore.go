// Package pgstore keeps a namespace in a PostgreSQL database, in the format of
// "peeklock serve --store". It needs PostgreSQL 14 or later.
package pgstore

import (
	"context"
	"io"
	"log/slog"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/postgres"
	"github.com/peeklock/peeklock/store"
)

// Open opens the store in the database at url, which is written as
// postgres://USER:PASSWORD@HOST:PORT/DATABASE. It creates the schema "peeklock"
// if there is none. ctx bounds only the opening. Warnings go to slog's default logger.
//
// A database that is in use or was written by a newer release is refused. While
// the database is away, calls fail and may be tried again: the store reconnects by itself.
func Open(ctx context.Context, url string) (*store.Store, error) {
	s, err := postgres.Open(ctx, url, postgres.Options{Logger: slog.Default()})
	if err != nil {
		return nil, err
	}
	return storage.NewHandle(s), nil
}

// Restore fills the database at url, which must be unused and hold no namespace,
// from what Namespace.Backup or "peeklock backup" wrote. A damaged backup is refused
// with the offset of the damage. Once a restore has begun, [Open] refuses the
// database until one has succeeded.
func Restore(ctx context.Context, url string, backup io.Reader) error {
	return postgres.Restore(ctx, url, backup, postgres.Options{Logger: slog.Default()})
}
