// Package pebblestore keeps a namespace in a folder on local disk, in the format
// of "peeklock serve --data". Whatever has been confirmed survives a power cut.
package pebblestore

import (
	"log/slog"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb"
	"github.com/peeklock/peeklock/store"
)

// Open opens the store in dir. If dir is new or empty it creates one, which only
// the current user can read. Warnings go to slog's default logger.
//
// A folder that is in use, has lost data, was written by a newer release or holds
// other files is refused and left as it is.
func Open(dir string) (*store.Store, error) {
	s, err := pebbledb.Open(dir, pebbledb.Options{Logger: slog.Default()})
	if err != nil {
		return nil, err
	}
	return storage.NewHandle(s), nil
}
