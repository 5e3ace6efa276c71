package gridhttp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
)

// fault is an error as a client is told it, with Azure's two codes.
type fault struct {
	status       int
	code, detail string
	message      string
}

var (
	unsupportedVersion = fault{status: http.StatusBadRequest, code: "UnsupportedApiVersion"}
	badRequest         = fault{status: http.StatusBadRequest, code: "BadRequest"}
	badJSON            = fault{status: http.StatusBadRequest, code: "BadRequest", detail: "InputJsonInvalid"}
	badSignature       = fault{status: http.StatusBadRequest, code: "BadRequest", detail: "InvalidSas"}
	unauthorized       = fault{status: http.StatusUnauthorized, code: "Unauthorized", detail: "Unauthorized"}
	forbidden          = fault{status: http.StatusForbidden, code: "Forbidden"}
	notFound           = fault{status: http.StatusNotFound, code: "NotFound", detail: "ResourceNotFound"}
	tooLarge           = fault{status: http.StatusRequestEntityTooLarge, code: "RequestEntityTooLarge", detail: "PayloadTooLarge"}
	internal           = fault{status: http.StatusInternalServerError, code: "InternalServerError"}
	unavailable        = fault{status: http.StatusServiceUnavailable, code: "ServiceUnavailable"}
)

func (f fault) Error() string { return f.message }

func (f fault) saying(format string, args ...any) fault {
	f.message = fmt.Sprintf(format, args...)
	return f
}

// knownErrors is searched in order. The first two may wrap any cause, which is
// not for a client. A fault without a message takes the error's own words.
var knownErrors = []struct {
	kind error
	fault
}{
	{broker.ErrOutcomeUnknown, internal.saying("the store did not confirm the operation, which may or may not have taken effect: try again")},
	{broker.ErrUnavailable, unavailable.saying("the topic is recovering, and nothing was changed: try again")},
	{broker.ErrClosed, unavailable.saying("the server is shutting down: try again later")},
	{context.Canceled, unavailable.saying("the request was cut short: try again")},
	{broker.ErrServerBusy, unavailable},
	{broker.ErrEntityNotFound, notFound},
	{broker.ErrQuotaExceeded, forbidden},
	{broker.ErrMessageSizeExceeded, tooLarge},
	{broker.ErrNotAllowed, badRequest},
	{broker.ErrInvalidArgument, badRequest},
}

// refusedEvents classes an error of [event.Input.Parse].
func refusedEvents(err error) fault {
	kind := badJSON
	if errors.Is(err, event.ErrTooLarge) {
		kind = tooLarge
	} else if errors.Is(err, event.ErrOtherTopic) {
		kind = unauthorized
	}
	return kind.saying("%v", err)
}

func (f *front) explain(err error) fault {
	if told, ok := errors.AsType[fault](err); ok {
		return told
	}
	for _, known := range knownErrors {
		if errors.Is(err, known.kind) {
			if known.message == "" {
				return known.saying("%v", err)
			}
			return known.fault
		}
	}
	f.Logger.Error("an Event Grid request failed", "cause", err)
	return internal.saying("the server could not finish the operation: see its log")
}

type errorBody struct {
	Code    string      `json:"code"`
	Message string      `json:"message"`
	Details []errorBody `json:"details,omitempty"`
}

func (f *front) refuse(w http.ResponseWriter, err error) {
	told := f.explain(err)
	body := errorBody{Code: told.code, Message: told.message}
	if told.detail != "" {
		body.Details = []errorBody{{Code: told.detail, Message: told.message}}
	}
	reply(w, told.status, map[string]errorBody{"error": body})
}

const jsonType = "application/json; charset=utf-8"

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}
