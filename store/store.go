// Package store names the durable stores that a namespace can run on. Each kind
// has a package of its own with an Open function, so that a program links only
// the one it uses: see [github.com/peeklock/peeklock/store/pebblestore].
package store

import "github.com/peeklock/peeklock/internal/storage"

// Store is an open store. Give it to one namespace at a time, and close it after
// that namespace.
type Store = storage.Handle

// ErrCorrupt is matched by an error about damaged data, in a store or a backup.
var ErrCorrupt = storage.ErrCorrupt
