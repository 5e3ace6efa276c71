package actors

import (
	"context"
	"errors"
	"fmt"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
)

// A call is a command and a wait for its reply. The reply channel has room for
// that one reply, so the actor never waits for a caller that has left. The
// three kinds of call differ in what they do when the context ends first.
type callKind uint8

const (
	reads  callKind = iota // leave: nothing has changed
	writes                 // leave, saying that the outcome is unknown
	takes                  // withdraw, and let the actor say who won
)

func (p port) call(ctx context.Context, op string, kind callKind, cmd command.Command) (*command.Reply, error) {
	replies := make(chan *command.Reply, 1)
	id, err := p.Submit(ctx, cmd, func(r *command.Reply) { replies <- r })
	if err != nil {
		return nil, p.fault(op, err)
	}

	var reply *command.Reply
	select {
	case reply = <-replies:
	case <-ctx.Done():
		switch kind {
		case reads:
			return nil, p.fault(op, ctx.Err())
		case writes:
			return nil, p.fault(op, fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, ctx.Err()))
		}
		// A message may be on its way to us. Only the actor can settle that race.
		p.Cancel(id)
		if reply = <-replies; errors.Is(reply.Err, command.ErrCanceled) {
			return nil, p.fault(op, ctx.Err())
		}
	}
	if reply.Err != nil {
		return nil, p.fault(op, reply.Err)
	}
	if node := p.ns.node; node != nil && command.Describes(cmd) {
		node.spread()
	}
	return reply, nil
}

func (p port) path() string {
	if record := p.about.Load(); record.Sub != 0 {
		return p.name + "/Subscriptions/" + record.Name + p.place.Part.Suffix()
	}
	return p.name + p.place.Part.Suffix()
}

func (p port) fault(op string, err error) error { return &opError{op + " on", p.path(), err} }

// opError says once which operation on which queue failed.
type opError struct {
	op, path string
	err      error
}

func (e *opError) Error() string { return fmt.Sprintf("%s %.300q: %v", e.op, e.path, e.err) }

func (e *opError) Unwrap() error { return e.err }
