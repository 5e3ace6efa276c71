package amqp

import (
	"errors"
	"fmt"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// The standard's error conditions.
const (
	InternalError         codec.Symbol = "amqp:internal-error"
	NotFound              codec.Symbol = "amqp:not-found"
	UnauthorizedAccess    codec.Symbol = "amqp:unauthorized-access"
	DecodeError           codec.Symbol = "amqp:decode-error"
	ResourceLimitExceeded codec.Symbol = "amqp:resource-limit-exceeded"
	NotAllowed            codec.Symbol = "amqp:not-allowed"
	InvalidField          codec.Symbol = "amqp:invalid-field"
	NotImplemented        codec.Symbol = "amqp:not-implemented"
	IllegalState          codec.Symbol = "amqp:illegal-state"
	FrameSizeTooSmall     codec.Symbol = "amqp:frame-size-too-small"
	ConnectionForced      codec.Symbol = "amqp:connection:forced"
	FramingError          codec.Symbol = "amqp:connection:framing-error"
	HandleInUse           codec.Symbol = "amqp:session:handle-in-use"
	UnattachedHandle      codec.Symbol = "amqp:session:unattached-handle"
	DetachForced          codec.Symbol = "amqp:link:detach-forced"
	TransferLimitExceeded codec.Symbol = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   codec.Symbol = "amqp:link:message-size-exceeded"
	UnknownTransaction    codec.Symbol = "amqp:transaction:unknown-id"
	TransactionRollback   codec.Symbol = "amqp:transaction:rollback"
	TransactionTimeout    codec.Symbol = "amqp:transaction:timeout"
)

// ErrLinkEnded is returned for work on a link that has ended. Nothing was sent.
var ErrLinkEnded = errors.New("amqp: the link has ended")

// ErrPanic is wrapped by what [Conn.Serve] returns after a panic, with its stack.
var ErrPanic = errors.New("amqp: panic")

// Error is the error that a frame or an outcome carries.
type Error struct {
	Condition   codec.Symbol
	Description string
	Info        codec.Map
}

// Errorf makes an error with a formatted description.
func Errorf(condition codec.Symbol, format string, args ...any) *Error {
	return &Error{Condition: condition, Description: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return string(e.Condition) + ": " + e.Description }

// orNil keeps a nil *Error from becoming a non-nil error.
func (e *Error) orNil() error {
	if e == nil {
		return nil
	}
	return e
}

func (*Error) descriptor() uint64 { return codeError }

func (e *Error) fields(c *coder) {
	c.required("error.condition").symbol(&e.Condition)
	c.text(&e.Description)
	c.table(&e.Info)
}

func overLimit(what string, limit int) *Error {
	return Errorf(ResourceLimitExceeded, "this connection may have at most %d %s", limit, what)
}
