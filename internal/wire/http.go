package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/broker"
)

// MaxBody bounds a request's body, unless it carries messages.
const MaxBody = 1 << 20

// Refusal is an error with the status to tell it by.
type Refusal struct {
	Status int
	Why    string
}

func (r *Refusal) Error() string { return r.Why }

// Invalid returns a [Refusal] of a bad request.
func Invalid(format string, args ...any) error {
	return &Refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// refusals is searched in order. The first two may wrap any cause, which is not
// for a client. An empty Why stands for the broker's own words.
var refusals = []struct {
	kind error
	Refusal
}{
	{broker.ErrOutcomeUnknown, Refusal{http.StatusInternalServerError, "the store did not confirm this, so it may or may not have happened: look before you repeat it"}},
	{broker.ErrUnavailable, Refusal{http.StatusServiceUnavailable, "the entity's store or node is out of reach, and nothing was changed: try again later"}},
	{broker.ErrClosed, Refusal{http.StatusServiceUnavailable, "the server is shutting down"}},
	{context.Canceled, Refusal{http.StatusServiceUnavailable, "the request was cut short: try again"}},
	{broker.ErrServerBusy, Refusal{Status: http.StatusServiceUnavailable}},
	{broker.ErrEntityNotFound, Refusal{Status: http.StatusNotFound}},
	{broker.ErrRuleNotFound, Refusal{Status: http.StatusNotFound}},
	{broker.ErrMessageNotFound, Refusal{Status: http.StatusNotFound}},
	{broker.ErrEntityAlreadyExists, Refusal{Status: http.StatusConflict}},
	{broker.ErrEntityDisabled, Refusal{Status: http.StatusConflict}},
	{broker.ErrQuotaExceeded, Refusal{Status: http.StatusConflict}},
	{broker.ErrSessionCannotBeLocked, Refusal{Status: http.StatusConflict}},
	{broker.ErrMessageLockLost, Refusal{Status: http.StatusGone}},
	{broker.ErrSessionLockLost, Refusal{Status: http.StatusGone}},
	{broker.ErrMessageSizeExceeded, Refusal{Status: http.StatusRequestEntityTooLarge}},
	{broker.ErrNotAllowed, Refusal{Status: http.StatusBadRequest}},
	{broker.ErrInvalidArgument, Refusal{Status: http.StatusBadRequest}},
}

// Fail answers with the status that err stands for. It returns false for an
// error that it does not know, which it keeps from the client: log that one.
func Fail(w http.ResponseWriter, err error) (known bool) {
	if r, ok := errors.AsType[*Refusal](err); ok {
		Refuse(w, r.Status, err.Error())
		return true
	}
	for _, r := range refusals {
		if errors.Is(err, r.kind) {
			if r.Why == "" {
				r.Why = err.Error()
			}
			Refuse(w, r.Status, r.Why)
			return true
		}
	}
	Refuse(w, http.StatusInternalServerError, "the server could not finish this: its log has the cause")
	return false
}

// Refuse answers with a [Problem].
func Refuse(w http.ResponseWriter, status int, why string) { _ = Reply(w, status, Problem{why}) }

// Reply answers with JSON, or with the status alone if body is nil. It fails if the client has gone.
func Reply(w http.ResponseWriter, status int, body any) error {
	w.Header().Set("Cache-Control", "no-store")
	if body == nil {
		w.WriteHeader(status)
		return nil
	}
	var err error
	text, isFile := body.(json.RawMessage) // which keeps its layout
	if !isFile {
		if text, err = json.Marshal(body); err != nil {
			status, text = http.StatusInternalServerError, []byte(`{"error":"the answer cannot be written as JSON"}`)
		}
		text = append(text, '\n')
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, writeErr := w.Write(text)
	return errors.Join(err, writeErr)
}

// Query returns a request's parameters, and refuses any but the given ones.
func Query(r *http.Request, names ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, Invalid("the query is malformed: percent-encode its values")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch known := slices.Contains(names, name); {
		case !known && len(names) == 0:
			return nil, Invalid("there is no parameter %.60q: this route takes none", name)
		case !known:
			return nil, Invalid("there is no parameter %.60q: use %s", name, strings.Join(names, ", "))
		case len(query[name]) > 1:
			return nil, Invalid("the parameter %q is given twice: give it once", name)
		}
	}
	return query, nil
}

// Read decodes a request's body of up to limit bytes. Its error is a [Refusal].
func Read(w http.ResponseWriter, r *http.Request, limit int64, into any) error {
	tooLarge := &Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes: send less at a time", limit)}
	if r.ContentLength > limit {
		return tooLarge
	}
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge
	} else if err != nil {
		return Invalid("the body did not arrive whole, and nothing was changed: send it again")
	}
	return Decode(text, into)
}

// Decode reads one JSON object, and refuses unknown fields by name. Its error is a [Refusal].
func Decode(text []byte, into any) error {
	if !utf8.Valid(text) {
		return Invalid("the JSON is not valid UTF-8: give binary data as base64")
	}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return Invalid("this needs a JSON object, such as {}")
	}
	if countValues(text) > maxValues {
		return &Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the JSON has over %d values: send less at a time", maxValues)}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Invalid("%.200s: this must be %s, and is a JSON %.40s", embedded.ReplaceAllString(wrong.Field, ""), expected(wrong.Type), wrong.Value)
	} else if wrong, ok := errors.AsType[*time.ParseError](err); ok {
		return Invalid("%.60q is no time: write it as 2030-01-31T12:00:00Z", wrong.Value)
	} else if err != nil {
		return Invalid("the JSON is not as this needs it: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return Invalid("something follows the JSON object: send one")
	}
	return nil
}

// embedded finds the Go names that encoding/json puts in the path of a field.
var embedded = regexp.MustCompile(`\b[A-Z]\w*\.`)

// maxValues bounds memory: three bytes of JSON can decode to a whole message.
const maxValues = 500_000

func countValues(text []byte) (n int) {
	for i, quoted := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == '{' || c == '['):
			n++
		}
	}
	return n
}

func expected(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Float64:
		return "a number"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Slice:
		return "an array"
	}
	return "a whole number in its range"
}
