// Package dialect is how another service joins Service Bus's AMQP connections, so
// that neither front imports the other. The connection does the handshake, the
// tokens, the access checks, a sender's credit and confirmations, and the wording
// of the broker's errors. A guest says what its addresses and messages mean.
package dialect

import (
	"context"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
)

// Guest serves the paths that it owns, which come in lower case. Its errors are
// the broker's, or else an *amqp.Error.
type Guest interface {
	// Owns reports whether a path is one of its entities, or a part of one. It does not wait.
	Owns(path string) bool

	// Sink and Source take up a link on which the client sends, or receives.
	Sink(l *amqp.Link, path string) (Sink, error)
	Source(ctx context.Context, l *amqp.Link, path, who string) (Source, error)

	// Manage answers a request about an entity, whose text properties it is given by name.
	Manage(ctx context.Context, entity string, property func(name string) string) (codec.Map, error)
}

// Sink turns a link's transfers into commands. It runs on the connection's reader.
type Sink interface {
	// Entity is where the commands go. Its config has the size limit.
	Entity() *actors.Queue

	// Gather copies a transfer, or refuses it.
	Gather(m amqp.Message) error

	// Take returns one command for all that was gathered since the last call.
	Take() command.Command
}

// Source feeds a link. Open and Run are called in turn on a goroutine of their
// own. The others are called as in amqp.Handler, and must not block.
type Source interface {
	// Open waits to learn whether the link is accepted.
	Open() (amqp.Reply, error)

	// Run sends until the link must end, and says why.
	Run() error

	Credit(amqp.Credit)
	Written(n int)

	// Close has Open and Run return. It may be called more than once.
	Close()
}
