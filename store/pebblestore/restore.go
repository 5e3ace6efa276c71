package pebblestore

import (
	"io"
	"log/slog"

	"github.com/peeklock/peeklock/internal/storage/pebbledb"
)

// Restore fills dir, which must be new or empty, from what Namespace.Backup or
// "peeklock backup" wrote. A damaged backup is refused with the offset of the
// damage. Unless Restore succeeds, [Open] refuses the folder.
func Restore(dir string, backup io.Reader) error {
	return pebbledb.Restore(dir, backup, pebbledb.Options{Logger: slog.Default()})
}
