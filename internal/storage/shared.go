package storage

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/peeklock/peeklock/internal/realtime"
)

// Shared is a store that several nodes have open at once. The safety of a cluster
// rests on it alone: whatever nodes believe about each other, it lets only one
// write for an entity, and gives an entity to another only once the lease of the
// last has run out by the store's own clock.
//
// Its Commit is unconditional. Every method may be called by many goroutines, and
// sees all that any node's calls had returned before it began. None waits for a
// node that has stopped midway through a call.
type Shared interface {
	Store

	// CommitEach applies in order, in one commit, each group whose tenure is current,
	// and reports which were not. After an error the batch may or may not be stored,
	// even later, but not once the tenure of a group has been ended.
	CommitEach(groups []Group) (fenced []bool, err error)

	// Enlist starts a lease that lasts for term. Its id is never used again.
	Enlist(ctx context.Context, address string, term time.Duration) (LeaseID, error)

	// Renew makes a lease last for term from now, even one that has run out. It returns
	// [ErrRevoked] if the lease has been resigned or evicted, or if anything was taken from it.
	Renew(ctx context.Context, lease LeaseID, term time.Duration) error

	// Resign ends a lease at once.
	Resign(ctx context.Context, lease LeaseID) error

	// Evict keeps another node's lease from being renewed. It still runs to its end.
	Evict(ctx context.Context, lease LeaseID) error

	// Leases returns those that are running, oldest first.
	Leases(ctx context.Context) ([]Lease, error)

	// Take starts a new tenure of a subject under a lease, and so ends the last one. It
	// returns [ErrHeld] if that is under another lease that is running, and revokes one that
	// has run out. It returns [ErrRevoked] unless the caller's own lease is running.
	Take(ctx context.Context, lease LeaseID, subject Subject) (Tenure, error)

	// Seize starts a new tenure under no lease, whoever had the last. It is an
	// optimistic lock, for a subject that is never taken.
	Seize(ctx context.Context, subject Subject) (Tenure, error)

	// Release frees a subject, if it is under that lease.
	Release(ctx context.Context, lease LeaseID, subject Subject) error

	// Owners returns the subjects that are under running leases.
	Owners(ctx context.Context) (map[Subject]LeaseID, error)

	// Announced returns the names that groups have announced since a mark, each once,
	// and the mark to go on from. The first mark is zero. No name is ever skipped.
	Announced(ctx context.Context, since int64) (names []string, mark int64, err error)
}

// Subject is something that one node at a time may have: an entity by its id, or a role.
type Subject int64

// The subjects that are no entity.
const (
	Topology Subject = -1 // the right to create and delete entities, and to store secrets
	Services Subject = -2 // the running of Event Grid and the workflow engines
	Editing  Subject = -3 // the turn to read, change and write back a description
)

// Tenure is one node's time with a subject. Epochs only rise, across all subjects, and start above zero.
type Tenure struct {
	Subject Subject
	Epoch   int64
}

// Group is changes that are stored together or not at all.
type Group struct {
	Ops    []Op
	Tenure Tenure // zero for none, which is always current

	Announce []string  // entities whose descriptions it changes, in lower case
	Ends     []Subject // whose tenures it ends, as when their entities are deleted
}

// LeaseID names a lease. It is above zero.
type LeaseID int64

// Lease is a node's sign of life.
type Lease struct {
	ID      LeaseID
	Address string
}

// Errors of a shared store.
var (
	ErrRevoked = errors.New("this node's lease has ended")
	ErrHeld    = errors.New("another node has it")
	ErrFenced  = errors.New("another node has taken it")
)

// Exclusively calls change, which reads and then commits under the tenure that it is
// given. If that returns [ErrFenced], another node came between, and it is called again.
func Exclusively(ctx context.Context, s Shared, change func(Tenure) error) error {
	for longest := 4 * time.Millisecond; ; longest = min(2*longest, time.Second) {
		tenure, err := s.Seize(ctx, Topology)
		if err == nil {
			err = change(tenure)
		}
		if !errors.Is(err, ErrFenced) {
			return err
		}
		if realtime.Sleep(ctx, rand.N(longest)) != nil { //nolint:gosec // it only keeps nodes from meeting again
			return err
		}
	}
}
