package rest

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"

	"github.com/peeklock/peeklock/broker"
)

// fault is an error as a client is told it.
type fault struct {
	Code   int
	Detail string
}

func (f *fault) Error() string { return f.Detail }

func errBadRequest(format string, args ...any) error {
	return &fault{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

const lockLost = "The lock supplied is invalid. Either the lock expired, or the message has already been removed from the queue."

// brokerErrors is searched in order. The first two may wrap any cause, which is
// not for a client. An empty Detail stands for the broker's own words.
var brokerErrors = []struct {
	kind error
	fault
}{
	{broker.ErrOutcomeUnknown, fault{http.StatusInternalServerError, "The operation may or may not have taken effect, because the store did not confirm it. Retry the operation."}},
	{broker.ErrUnavailable, fault{http.StatusServiceUnavailable, "The entity is unavailable while it recovers, and nothing was changed. Retry the operation."}},
	{broker.ErrClosed, fault{http.StatusServiceUnavailable, "The server is shutting down. Try again later."}},
	{context.Canceled, fault{http.StatusServiceUnavailable, "The request was cut short, and nothing was changed. Try again later."}},
	{broker.ErrServerBusy, fault{Code: http.StatusServiceUnavailable}},
	{broker.ErrMessageLockLost, fault{http.StatusNotFound, lockLost}},
	{broker.ErrSessionLockLost, fault{http.StatusNotFound, lockLost}},
	{broker.ErrEntityNotFound, fault{Code: http.StatusGone}},
	{broker.ErrEntityDisabled, fault{Code: http.StatusForbidden}},
	{broker.ErrMessageSizeExceeded, fault{Code: http.StatusForbidden}},
	{broker.ErrQuotaExceeded, fault{Code: http.StatusForbidden}},
	{broker.ErrNotAllowed, fault{Code: http.StatusBadRequest}},
	{broker.ErrInvalidArgument, fault{Code: http.StatusBadRequest}},
}

func (f *front) explain(err error) fault {
	if told, ok := errors.AsType[*fault](err); ok {
		return *told
	}
	for _, known := range brokerErrors {
		if errors.Is(err, known.kind) {
			if known.Detail == "" {
				known.Detail = err.Error()
			}
			return known.fault
		}
	}
	f.Logger.Error("a REST request failed", "cause", err)
	return fault{http.StatusInternalServerError, "The server could not finish the operation. See its log."}
}

func (f *front) refuse(w http.ResponseWriter, err error) {
	told := f.explain(err)
	w.Header().Set("Content-Type", "application/xml; charset=utf-8")
	w.WriteHeader(told.Code)
	_ = xml.NewEncoder(w).EncodeElement(told, xml.StartElement{Name: xml.Name{Local: "Error"}}) // the client may have gone
}
