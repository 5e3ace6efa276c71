// Package servicebus speaks Azure Service Bus's dialect of AMQP 1.0. It turns
// frames into commands for a queue's actor, and replies into frames. The rules
// of a queue are not here.
//
// A message's path has no goroutine of its own. The connection's reader submits
// commands, the actor's reply appends frames to the output, and the writer
// reports what has left. Only a wait for a session and a management request get
// a goroutine each.
//
// Locks are taken in one order: the idle watch's, a link's, the connection's
// others, then the engine's. None is held while waiting.
package servicebus

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/dialect"
	"github.com/peeklock/peeklock/internal/faults"
	"github.com/peeklock/peeklock/internal/tracing"
)

// Options configures a [Front].
type Options struct {
	Namespace *actors.Namespace

	// Keys are those that clients may use. Nil lets nobody in.
	Keys *auth.Keyring

	// Faults are those that a test asks for. Nil means none.
	Faults *faults.Set

	// Logger hears why connections fail, and never of a key or a body. Nil means slog.Default().
	Logger *slog.Logger

	// Tracer sees every command that moves a message. Nil means no spans.
	Tracer *tracing.Tracer

	// Guest serves Event Hubs on the same connections. Nil means nobody does.
	Guest dialect.Guest
}

// Front serves a namespace to any number of connections.
type Front struct {
	namespace *actors.Namespace
	keys      *auth.Keyring
	faults    *faults.Set
	log       *slog.Logger
	tracer    *tracing.Tracer
	guest     dialect.Guest
}

// New returns a front. It starts nothing, and so needs no closing.
func New(options Options) *Front {
	return &Front{
		namespace: options.Namespace,
		keys:      cmp.Or(options.Keys, auth.NewKeyring()),
		faults:    options.Faults,
		log:       cmp.Or(options.Logger, slog.Default()),
		tracer:    options.Tracer,
		guest:     options.Guest,
	}
}

var engineConfig = amqp.Config{
	ContainerID: "peeklock",
	Mechanisms:  []codec.Symbol{"MSSBCBS", saslPlain, "ANONYMOUS"},

	// Room for two of the largest messages each way. One that goes out may be held twice over.
	Trusted: amqp.Limits{InputBytes: 256 << 20, OutputBytes: 512 << 20},
}

// ServeConn serves a socket on which nothing has been read, and closes it. It
// returns once the queues have been given back all that the connection held.
// When ctx ends the client is told so, and has two seconds to hang up.
func (f *Front) ServeConn(ctx context.Context, socket net.Conn) {
	c := newConnection(f, amqp.NewConn(socket, engineConfig), socket.RemoteAddr().String())
	c.socket = socket
	stop := context.AfterFunc(ctx, func() {
		c.dismissed.Store(true)
		c.engine.Close(amqp.Errorf(amqp.ConnectionForced, "The server is shutting down. Connect again later."))
	})
	defer stop()

	c.idle.start(c.engine)
	err := c.engine.Serve(c)
	c.idle.stop()
	c.access.close()
	c.work.Wait()

	_, explained := errors.AsType[*amqp.Error](err)
	switch {
	case errors.Is(err, amqp.ErrPanic):
		c.log.Error("an AMQP connection panicked", "cause", err)
	case explained && !c.dismissed.Load():
		c.log.Info("an AMQP connection was closed with an error", "cause", err)
	case err != nil:
		c.log.Debug("an AMQP connection ended", "cause", err)
	}
}
