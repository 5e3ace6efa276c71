package command

import (
	"context"
	"errors"

	"github.com/peeklock/peeklock/internal/journal"
)

// ID names a submitted command among those of its entity.
type ID uint64

// ErrCanceled answers a command that Port.Cancel reached in time. It took nothing.
var ErrCanceled = errors.New("canceled")

// Port is the way to one queue, topic, subscription or dead-letter queue. It is safe for concurrent
// use, and one goroutine's commands are carried out in the order it gave them.
//
// A reply function is called once (see [Attach] for the exception), usually on
// the actor's goroutine, and only when all that the reply tells of is stored.
// It must not block, so it may call Post and Cancel, but not Submit. It may be
// nil. It may keep the reply, but not change it.
type Port interface {
	// Submit waits until the queue has room for the command. If it returns an
	// error, the command was not taken and reply is never called.
	Submit(ctx context.Context, cmd Command, reply func(*Reply)) (ID, error)

	// Post is Submit without the wait, for commands whose number the queue itself
	// bounds, such as giving back what it delivered or closing a session that it
	// granted. If the queue has stopped, reply is called before Post returns.
	// With no reply, a small change is stored without waking the actor again.
	Post(cmd Command, reply func(*Reply))

	// Cancel ends a stream, or withdraws a receive or an accept. It never waits.
	// The command is still answered: with [ErrCanceled] at once, or else with what
	// it had already won, which the caller must then use or give back.
	Cancel(id ID)

	// Entity and Place say where the port leads. A topic and its subscriptions are one entity.
	Entity() journal.EntityID
	Place() journal.Place
}
