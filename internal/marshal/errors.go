package marshal

import (
	"context"
	"errors"
	"slices"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// sentinels are the errors that errors.Is still finds on the other node. Their
// names are what crosses, so a name stays as it is when its error is renamed.
var sentinels = []struct {
	name string
	err  error
}{
	{"broker.ErrMessageLockLost", broker.ErrMessageLockLost},
	{"broker.ErrSessionLockLost", broker.ErrSessionLockLost},
	{"broker.ErrSessionCannotBeLocked", broker.ErrSessionCannotBeLocked},
	{"broker.ErrMessageNotFound", broker.ErrMessageNotFound},
	{"broker.ErrMessageSizeExceeded", broker.ErrMessageSizeExceeded},
	{"broker.ErrQuotaExceeded", broker.ErrQuotaExceeded},
	{"broker.ErrEntityNotFound", broker.ErrEntityNotFound},
	{"broker.ErrRuleNotFound", broker.ErrRuleNotFound},
	{"broker.ErrEntityAlreadyExists", broker.ErrEntityAlreadyExists},
	{"broker.ErrEntityDisabled", broker.ErrEntityDisabled},
	{"broker.ErrNotAllowed", broker.ErrNotAllowed},
	{"broker.ErrInvalidArgument", broker.ErrInvalidArgument},
	{"broker.ErrServerBusy", broker.ErrServerBusy},
	{"broker.ErrNoMessage", broker.ErrNoMessage},
	{"broker.ErrNoSession", broker.ErrNoSession},
	{"broker.ErrUnavailable", broker.ErrUnavailable},
	{"broker.ErrClosed", broker.ErrClosed},
	{"broker.ErrOutcomeUnknown", broker.ErrOutcomeUnknown},
	{"command.ErrSpansEntities", command.ErrSpansEntities},
	{"command.ErrCanceled", command.ErrCanceled},
	{"journal.ErrNoEntity", journal.ErrNoEntity},
	{"journal.ErrConflict", journal.ErrConflict},
	{"eventlog.ErrUndecodable", eventlog.ErrUndecodable},
	{"eventlog.ErrNoPartition", eventlog.ErrNoPartition},
	{"eventlog.ErrOutranked", eventlog.ErrOutranked},
	{"eventlog.ErrNoGroup", eventlog.ErrNoGroup},
	{"storage.ErrRevoked", storage.ErrRevoked},
	{"storage.ErrHeld", storage.ErrHeld},
	{"storage.ErrFenced", storage.ErrFenced},
	{"storage.ErrAway", storage.ErrAway},
	{"storage.ErrClosed", storage.ErrClosed},
	{"storage.ErrFailed", storage.ErrFailed},
	{"storage.ErrCorrupt", storage.ErrCorrupt},
	{"context.Canceled", context.Canceled},
	{"context.DeadlineExceeded", context.DeadlineExceeded},
}

// failure stands in for an error, and is zero for nil.
type failure struct {
	Failed bool
	Text   string
	Is     []string
	Field  *fieldFailure
}

type fieldFailure struct {
	Field, Problem string
	TooLarge       bool
}

func failureOf(from *error) failure {
	err := *from
	if err == nil {
		return failure{}
	}
	f := failure{Failed: true, Text: err.Error()}
	for _, s := range sentinels {
		if errors.Is(err, s.err) {
			f.Is = append(f.Is, s.name)
		}
	}
	if e, ok := errors.AsType[*broker.FieldError](err); ok {
		f.Field = &fieldFailure{e.Field, e.Problem, errors.Is(e, broker.ErrMessageSizeExceeded)}
	}
	return f
}

// restore passes over the sentinels of a newer release. An error that was a
// sentinel or a FieldError, and no more, is that again.
func (f *failure) restore(to *error) error {
	if !f.Failed {
		return nil
	}
	remote := &remoteError{text: f.Text}
	if f.Field != nil {
		remote.causes = append(remote.causes, broker.FieldErrorOf(f.Field.Field, f.Field.Problem, f.Field.TooLarge))
	}
	for _, s := range sentinels {
		if slices.Contains(f.Is, s.name) {
			remote.causes = append(remote.causes, s.err)
		}
	}
	*to = remote
	for _, cause := range remote.causes {
		if cause.Error() == f.Text && !slices.ContainsFunc(remote.causes, func(other error) bool { return !errors.Is(cause, other) }) {
			*to = cause
		}
	}
	return nil
}

// remoteError is an error that another node gave.
type remoteError struct {
	text   string
	causes []error
}

func (e *remoteError) Error() string { return e.text }

func (e *remoteError) Unwrap() []error { return e.causes }
