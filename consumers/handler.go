package consumers

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/peeklock/peeklock/broker"
)

// Handler processes one message, which is its own to keep or change. What it
// returns settles the message, unless that is [Settled].
//
// In a pool, ctx ends when the handler should stop. [context.Cause] then matches
// [broker.ErrMessageLockLost], [broker.ErrSessionLockLost], [ErrDrainTimeout],
// [broker.ErrClosed] or [broker.ErrEntityNotFound]. A drain alone does not end it.
type Handler func(ctx context.Context, message *broker.ReceivedMessage) error

// Settled is what a handler in a pool from [NewPool] returns once it has settled
// the message itself, as in an actors.Transaction with its sends. It is no failure.
var Settled = errors.New("the handler has settled the message") //nolint:revive,staticcheck // like fs.SkipDir

// Permanent marks a failure that no retry can mend. Returned by a handler, even
// wrapped, it dead-letters the message with that reason and with the error's
// text as the description. An empty reason means "PermanentError". err may be nil.
func Permanent(reason string, err error) error {
	if reason == "" {
		reason = "PermanentError"
	}
	return &permanentError{reason, err}
}

type permanentError struct {
	reason string
	err    error
}

func (e *permanentError) Error() string {
	if e.err == nil {
		return e.reason
	}
	return fmt.Sprint(e.err)
}

func (e *permanentError) Unwrap() error { return e.err }

func permanentReason(err error) (string, bool) {
	if permanent, ok := errors.AsType[*permanentError](err); ok {
		return permanent.reason, true
	}
	return "", false
}

// PanicError is the failure of a handler that panicked or called runtime.Goexit.
type PanicError struct {
	Value any // what it panicked with; nil after runtime.Goexit
	Stack []byte
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return "handler called runtime.Goexit"
	}
	return fmt.Sprintf("handler panicked: %v", e.Value)
}

// attempt starts f and gives its result, however f ends. It needs a goroutine
// of its own because nothing can stop a runtime.Goexit.
func attempt(ctx context.Context, f func(context.Context) error) <-chan error {
	result := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithCancel(ctx)
		var err error
		returned := false
		defer func() {
			if !returned {
				err = &PanicError{Value: recover(), Stack: debug.Stack()}
			}
			cancel()
			result <- err
		}()
		err = f(ctx)
		returned = true
	}()
	return result
}
