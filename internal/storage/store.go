// Package storage is the path from an actor's changes to a disk: the small
// interface that every store implements, the memory store, and the committer
// that lets all actors share each sync.
package storage

import "errors"

// Store is an ordered map from byte keys to byte values. It knows nothing of
// queues. Reads may run beside each other and beside a commit.
type Store interface {
	Reader

	// Commit applies the operations of all groups, in order and atomically, and
	// returns once they would survive a power cut. One goroutine calls it at a
	// time. The store may keep the values, so callers never change them; it
	// copies the keys. After an error the batch may or may not have been stored.
	Commit(groups ...[]Op) error

	// Snapshot returns a view that later commits do not change. It holds only
	// commits that have returned.
	Snapshot() (Snapshot, error)

	// Failed is closed when the store has met a fault that only reopening it can
	// heal, such as a failed sync. From then on every call returns Err: what a
	// failed commit left in memory must not be read as if it were stored.
	Failed() <-chan struct{}

	// Err is nil until Failed is closed, and then wraps ErrFailed and the cause.
	Err() error

	// Close releases the store. Later calls, Close aside, return ErrClosed.
	Close() error
}

// Reader is the read side of a store or a snapshot.
type Reader interface {
	// Get returns one value for each key, nil where the key is absent. The
	// values stay valid and must not be changed. Ascending keys read fastest.
	Get(keys ...[]byte) ([][]byte, error)

	// Scan calls visit for each key in [from, to), ascending, and stops at the
	// first error, which it returns. A nil to means no upper bound. The slices
	// are valid only during the call.
	Scan(from, to []byte, visit func(key, value []byte) error) error
}

// Snapshot is a store as it was at one moment.
type Snapshot interface {
	Reader
	Close() error
}

// OpKind says what an Op does.
type OpKind uint8

// The kinds of Op.
const (
	OpPut         OpKind = iota // set Key to Value
	OpDelete                    // remove Key, if present
	OpDeleteRange               // remove every key in [Key, Value)
)

// Op is one change to a store.
type Op struct {
	Kind OpKind

	// New promises that a put's key is absent. If it is soon deleted, a store may then
	// forget both. So a false promise can bring an older value back, and [Memory] checks it.
	New bool

	Key   []byte
	Value []byte
}

// Errors that stores return.
var (
	ErrClosed  = errors.New("the store is closed")
	ErrFailed  = errors.New("the store has failed")
	ErrCorrupt = errors.New("stored data is damaged")
)
