package servicebus

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// An SDK picks its exception, and whether to retry, by an error's condition, by
// its status on a management reply, and sometimes by its very words.

// Microsoft's conditions.
const (
	messageLockLost       codec.Symbol = "com.microsoft:message-lock-lost"
	sessionLockLost       codec.Symbol = "com.microsoft:session-lock-lost"
	sessionCannotBeLocked codec.Symbol = "com.microsoft:session-cannot-be-locked"
	messageNotFound       codec.Symbol = "com.microsoft:message-not-found"
	entityAlreadyExists   codec.Symbol = "com.microsoft:entity-already-exists"
	entityDisabled        codec.Symbol = "com.microsoft:entity-disabled"
	argumentError         codec.Symbol = "com.microsoft:argument-error"
	argumentOutOfRange    codec.Symbol = "com.microsoft:argument-out-of-range"
	serverBusy            codec.Symbol = "com.microsoft:server-busy"
	timedOut              codec.Symbol = "com.microsoft:timeout"
)

const notFoundWording = "The messaging entity '%.300s' could not be found."

// brokerErrors is searched in order. The first two may wrap any cause, which is
// for the server's log and not for a client.
var brokerErrors = []struct {
	kind      error
	condition codec.Symbol
	wording   string // "" for the broker's own, which names the cause and the fix
}{
	{broker.ErrOutcomeUnknown, timedOut, "The operation may or may not have taken effect, because the store did not confirm it. Retry the operation."},
	{broker.ErrUnavailable, serverBusy, "The entity is unavailable while it recovers, and nothing was changed. Retry the operation."},
	{broker.ErrClosed, amqp.ConnectionForced, "The server is shutting down. Connect again later."},
	{broker.ErrServerBusy, serverBusy, ""},
	{broker.ErrMessageLockLost, messageLockLost, "The lock supplied is invalid. Either the lock expired, or the message has already been removed from the queue."},
	{broker.ErrSessionLockLost, sessionLockLost, "The session lock has expired on the MessageSession. Accept a new MessageSession."},
	{broker.ErrSessionCannotBeLocked, sessionCannotBeLocked, "The requested session cannot be accepted. It may be locked by another receiver."},
	{broker.ErrNoSession, timedOut, "The operation did not complete within the allotted timeout: no session became available."},
	{broker.ErrMessageNotFound, messageNotFound, ""},
	{broker.ErrMessageSizeExceeded, amqp.MessageSizeExceeded, ""},
	{broker.ErrQuotaExceeded, amqp.ResourceLimitExceeded, ""},
	{broker.ErrEntityAlreadyExists, entityAlreadyExists, ""},
	{broker.ErrNotAllowed, amqp.NotAllowed, ""},
	{broker.ErrInvalidArgument, argumentError, ""},
}

var statuses = map[codec.Symbol]int32{
	argumentOutOfRange:         http.StatusBadRequest,
	argumentError:              http.StatusBadRequest,
	entityDisabled:             http.StatusBadRequest,
	amqp.UnknownTransaction:    http.StatusBadRequest,
	amqp.TransactionRollback:   http.StatusBadRequest,
	amqp.TransactionTimeout:    http.StatusBadRequest,
	amqp.DecodeError:           http.StatusBadRequest,
	amqp.InvalidField:          http.StatusBadRequest,
	amqp.NotAllowed:            http.StatusBadRequest,
	amqp.UnauthorizedAccess:    http.StatusUnauthorized,
	amqp.MessageSizeExceeded:   http.StatusForbidden,
	amqp.ResourceLimitExceeded: http.StatusForbidden,
	amqp.NotFound:              http.StatusNotFound,
	messageNotFound:            http.StatusNotFound,
	timedOut:                   http.StatusRequestTimeout,
	entityAlreadyExists:        http.StatusConflict,
	messageLockLost:            http.StatusGone,
	sessionLockLost:            http.StatusGone,
	sessionCannotBeLocked:      http.StatusGone,
	amqp.InternalError:         http.StatusInternalServerError,
	amqp.NotImplemented:        http.StatusNotImplemented,
	serverBusy:                 http.StatusServiceUnavailable,
	amqp.ConnectionForced:      http.StatusServiceUnavailable,
}

// fault is an error as a client is told it.
type fault struct {
	*amqp.Error
	status int32
}

// explain translates an error met on the entity at path. An *amqp.Error stands as it is.
func explain(err error, path string) fault {
	e := translate(err, path)
	return fault{e, statuses[e.Condition]}
}

func translate(err error, path string) *amqp.Error {
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		return e
	}
	if field, ok := errors.AsType[*broker.FieldError](err); ok && (field.Field == "SessionID" || field.Field == "PartitionKey") {
		return amqp.Errorf(amqp.NotAllowed, "%v", err) // final in every SDK, where Go would reconnect after argument-error
	}
	for _, known := range brokerErrors {
		switch {
		case !errors.Is(err, known.kind):
		case known.wording == "":
			return amqp.Errorf(known.condition, "%v", err)
		default:
			return &amqp.Error{Condition: known.condition, Description: known.wording}
		}
	}
	switch {
	case errors.Is(err, broker.ErrEntityNotFound):
		return amqp.Errorf(amqp.NotFound, notFoundWording, path)
	case errors.Is(err, broker.ErrRuleNotFound):
		return amqp.Errorf(amqp.NotFound, notFoundWording+" (%v)", path+"/Rules", err)
	case errors.Is(err, broker.ErrEntityDisabled):
		return amqp.Errorf(entityDisabled, "Messaging entity '%.300s' is currently disabled. Set its status to Active.", path)
	}
	return amqp.Errorf(amqp.InternalError, "The server could not finish the operation. Retry it.")
}

// detachment ends a link that was working. Where a new link could do better, or
// learn more, it says detach-forced. After server-busy or a time-out the Go SDK
// would go on using the dead link, and after not-found it would drop the connection.
func detachment(err error, path string) *amqp.Error {
	e := translate(err, path)
	if e.Condition == serverBusy || e.Condition == timedOut || e.Condition == amqp.NotFound {
		return &amqp.Error{Condition: amqp.DetachForced, Description: e.Description}
	}
	return e
}

// rejection is the outcome that refuses a transfer or a settlement.
func rejection(err error, path string) amqp.State {
	return amqp.State{Kind: amqp.Rejected, Error: translate(err, path)}
}

var (
	errNeedsSession = amqp.Errorf(amqp.NotAllowed,
		"It is not possible for an entity that requires sessions to create a non-sessionful message receiver.")
	errHasNoSessions = amqp.Errorf(amqp.NotAllowed,
		"A sessionful message receiver cannot be created on an entity that does not require sessions. Use a plain receiver, or create the queue with RequiresSession.")
)

func errNotImplemented(format string, args ...any) error {
	return amqp.Errorf(amqp.NotImplemented, "%s is not supported by Peeklock.", fmt.Sprintf(format, args...))
}

func errArgument(format string, args ...any) error {
	return amqp.Errorf(argumentError, format, args...)
}

func errUndecodable(what string, err error) error {
	return amqp.Errorf(amqp.DecodeError, "%s cannot be decoded: %v.", what, err)
}
