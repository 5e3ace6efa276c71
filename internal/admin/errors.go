package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/peeklock/peeklock/broker"
)

// refusal is an error as a client is told it. An SDK picks its exception by the
// status and the sub-code, and Microsoft's tests match some of the words.
type refusal struct {
	status int
	detail string
}

func (r *refusal) Error() string { return r.detail }

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) *refusal {
	return refuse(http.StatusBadRequest, "SubCode=40000. "+format, args...)
}

func unsupported(what, advice string) *refusal {
	return badRequest("%.300s is not supported by Peeklock. %s", what, advice)
}

// explain translates an error met on a target.
func (c *call) explain(err error, t target) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	// The first two may wrap any cause, which is for the server's log and not for a client.
	switch {
	case errors.Is(err, broker.ErrOutcomeUnknown):
		return refuse(http.StatusInternalServerError, "The operation may or may not have taken effect, because the store did not confirm it. Read the entity, and retry the operation.")
	case errors.Is(err, broker.ErrUnavailable), errors.Is(err, broker.ErrServerBusy), errors.Is(err, broker.ErrClosed), errors.Is(err, context.Canceled):
		return refuse(http.StatusServiceUnavailable, "The server is busy, recovering or shutting down, and nothing was changed. Retry the operation.")
	case errors.Is(err, broker.ErrEntityNotFound), errors.Is(err, broker.ErrRuleNotFound):
		return refuse(http.StatusNotFound, "SubCode=40400. Not Found. The messaging entity '%.400s' could not be found.", t.address())
	case errors.Is(err, broker.ErrEntityAlreadyExists):
		return refuse(http.StatusConflict, "SubCode=40900. Conflict. The messaging entity '%.400s' already exists.", t.address())
	case errors.Is(err, broker.ErrQuotaExceeded):
		return refuse(http.StatusForbidden, "SubCode=40300. %v", err)
	case errors.Is(err, broker.ErrNotAllowed):
		return refuse(http.StatusForbidden, "SubCode=40301. %v", err)
	}
	if field, ok := errors.AsType[*broker.FieldError](err); ok {
		if field.Field == "DuplicateDetectionWindow" {
			return badRequest("DuplicateDetectionHistoryTimeWindow: %s", field.Problem)
		}
		return badRequest("%v", field)
	}
	c.Logger.Error("a management request failed", "method", c.r.Method, "entity", t.address(), "cause", err)
	return refuse(http.StatusInternalServerError, "The server could not finish the operation. Retry it.")
}

func isMissing(err error) bool {
	return errors.Is(err, broker.ErrEntityNotFound) || errors.Is(err, broker.ErrRuleNotFound)
}
