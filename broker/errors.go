package broker

import (
	"errors"
	"fmt"
)

// There is one error for each way in which Service Bus fails. Test for them
// with errors.Is. All but [ErrOutcomeUnknown] mean that the call changed nothing.
var (
	// ErrMessageLockLost means that a lock token is expired, used or unknown.
	ErrMessageLockLost = errors.New("message lock lost")
	// ErrSessionLockLost is the same for a session, and for a message received under its lock.
	ErrSessionLockLost = errors.New("session lock lost")
	// ErrSessionCannotBeLocked means that another receiver holds the session.
	ErrSessionCannotBeLocked = errors.New("session cannot be locked")
	// ErrMessageNotFound means that a sequence number names no message in the needed state.
	ErrMessageNotFound = errors.New("message not found")
	// ErrMessageSizeExceeded means that a message, batch, property or session state is too large.
	ErrMessageSizeExceeded = errors.New("message size exceeded")
	// ErrQuotaExceeded means that the queue is full.
	ErrQuotaExceeded = errors.New("quota exceeded")
	// ErrEntityNotFound means that no queue, topic or subscription has the name, or that it was deleted.
	ErrEntityNotFound = errors.New("entity not found")
	// ErrRuleNotFound means that the subscription has no rule of that name.
	ErrRuleNotFound = errors.New("rule not found")
	// ErrEntityAlreadyExists means that the name is taken.
	ErrEntityAlreadyExists = errors.New("entity already exists")
	// ErrEntityDisabled means that sending or receiving is switched off in the entity's config.
	ErrEntityDisabled = errors.New("entity disabled")
	// ErrNotAllowed means that the queue or message does not offer the operation.
	ErrNotAllowed = errors.New("not allowed")
	// ErrInvalidArgument is matched by a [FieldError] that is not about size.
	ErrInvalidArgument = errors.New("invalid argument")
	// ErrServerBusy means that a bound was reached. Try again later.
	ErrServerBusy = errors.New("server busy")

	// ErrNoMessage is the answer of a receive that does not wait, when nothing is ready.
	ErrNoMessage = errors.New("no message is ready")
	// ErrNoSession is the answer of an accept that does not wait, when no session is ready.
	ErrNoSession = errors.New("no session is ready")

	// ErrUnavailable means that the queue cannot reach its store. Try again later.
	ErrUnavailable = errors.New("unavailable")
	// ErrClosed means that the namespace has shut down.
	ErrClosed = errors.New("the namespace is closed")
	// ErrOutcomeUnknown means that the call may or may not have taken effect: its
	// commit failed, or its context ended first. A send is safe to repeat when it
	// has a MessageID and the queue detects duplicates.
	ErrOutcomeUnknown = errors.New("outcome unknown")
)

// FieldError refuses a config, message or argument by the name of its field.
// It matches [ErrInvalidArgument] or [ErrMessageSizeExceeded].
type FieldError struct {
	Field   string
	Problem string // what is wrong, and what would be right

	tooLarge bool
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Problem }

// Unwrap returns the kind of failure.
func (e *FieldError) Unwrap() error {
	if e.tooLarge {
		return ErrMessageSizeExceeded
	}
	return ErrInvalidArgument
}

func invalid(field, format string, args ...any) error {
	return &FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

func tooLarge(field, format string, args ...any) error {
	return &FieldError{Field: field, Problem: fmt.Sprintf(format, args...), tooLarge: true}
}

func notAllowed(why string) error { return fmt.Errorf("%w: %s", ErrNotAllowed, why) }
