package actors

import (
	"context"
	"errors"
	"io"

	"github.com/peeklock/peeklock/internal/storage/backup"
)

// Backup writes a copy of the whole namespace as it was at one moment, which is
// after everything confirmed before the call. The queues go on working meanwhile.
// To use the copy, see Restore in package pebblestore.
func (n *Namespace) Backup(ctx context.Context, w io.Writer) error {
	snapshot, err := n.store.Snapshot()
	if err != nil {
		return err
	}
	return errors.Join(backup.Write(contextWriter{ctx, w}, snapshot), snapshot.Close())
}

// contextWriter fails once its context has ended.
type contextWriter struct {
	ctx context.Context
	to  io.Writer
}

func (w contextWriter) Write(b []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(b)
}
