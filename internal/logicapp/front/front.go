// Package front serves the signed URLs of Logic Apps: those of Request triggers,
// at the path that Azure's Standard plan uses, and those that answer an HttpWebhook.
package front

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/logicapp"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
	"github.com/peeklock/peeklock/internal/wire"
)

var (
	triggerPath  = regexp.MustCompile(`^/api/([^/]+)/triggers/([^/]+)/invoke(?:/(.*))?$`)
	callbackPath = regexp.MustCompile(`^/api/([^/]+)/runs/([^/]+)/callback$`)
)

// Matches reports whether a request has one of the paths. So may a queue.
func Matches(r *http.Request) bool {
	path := r.URL.EscapedPath()
	return strings.HasPrefix(path, "/api/") && (triggerPath.MatchString(path) || callbackPath.MatchString(path))
}

// Handler serves the requests that match.
type Handler struct {
	Service *logicapp.Service
	Logger  *slog.Logger
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	if m := triggerPath.FindStringSubmatch(r.URL.EscapedPath()); m != nil {
		err = h.invoke(w, r, unescape(m[1]), unescape(m[2]), m[3])
	} else if m = callbackPath.FindStringSubmatch(r.URL.EscapedPath()); m != nil {
		err = h.answer(w, r, unescape(m[1]), m[2])
	}
	if err != nil && !wire.Fail(w, err) {
		h.Logger.Error("a call to a workflow failed", "cause", err)
	}
}

func unescape(segment string) string {
	text, _ := url.PathUnescape(segment) // the server has parsed it
	return strings.ToValidUTF8(text, "\ufffd")
}

func (h Handler) invoke(w http.ResponseWriter, r *http.Request, workflow, trigger, rest string) error {
	const maxTrackingID = 255
	e, err := h.Service.Endpoint(workflow, trigger, r.URL.Query().Get("sig"))
	if err != nil {
		return err
	}
	parameters, ok := match(e.RelativePath, rest)
	trackingID := r.Header.Get("x-ms-client-tracking-id")
	switch {
	case !ok:
		return &wire.Refusal{Status: http.StatusNotFound, Why: fmt.Sprintf("the path does not fit the trigger: end it in invoke/%s", e.RelativePath)}
	case e.Method != "" && r.Method != e.Method:
		w.Header().Set("Allow", e.Method)
		return &wire.Refusal{Status: http.StatusMethodNotAllowed, Why: "the trigger does not take that method: use " + e.Method}
	case len(trackingID) > maxTrackingID:
		return wire.Invalid("x-ms-client-tracking-id is over %d bytes: shorten it", maxTrackingID)
	}
	outputs, err := read(w, r, e.Options.IncludeAuthorizationHeadersInOutputs, "api-version", "sp", "sv")
	if err != nil {
		return err
	}
	if parameters.Len() > 0 {
		outputs.Set("relativePathParameters", parameters)
	}
	header, reply, err := e.Invoke(r.Context(), outputs, trackingID)
	if maps.Copy(w.Header(), header); err == nil {
		respond(w, reply)
	}
	return err
}

// match reads a path by a pattern such as orders/{id}.
func match(pattern, path string) (*expr.Object, bool) {
	parameters := expr.NewObject()
	want, have := strings.Split(pattern, "/"), strings.Split(strings.Trim(path, "/"), "/")
	if len(want) != len(have) {
		return nil, false
	}
	for i, segment := range want {
		if strings.HasPrefix(segment, "{") && strings.HasSuffix(segment, "}") && have[i] != "" {
			parameters.Set(segment[1:len(segment)-1], unescape(have[i]))
		} else if !strings.EqualFold(segment, unescape(have[i])) {
			return nil, false
		}
	}
	return parameters, true
}

func respond(w http.ResponseWriter, reply *turn.Reply) {
	header, _ := turn.Header(reply.Headers.Value) // the action has checked them
	for _, name := range []string{"Connection", "Content-Length", "Keep-Alive", "Set-Cookie", "Trailer", "Transfer-Encoding", "Upgrade"} {
		header.Del(name)
	}
	body := logicapp.WriteBody(header, reply.Body.Value)
	// The console has this origin, and a workflow may put a stranger's text in a page.
	header.Add("Content-Security-Policy", "sandbox")
	maps.Copy(w.Header(), header)
	w.WriteHeader(reply.Status)
	_, _ = w.Write(body) // fails only if the client has gone, or the status has no body
}

func (h Handler) answer(w http.ResponseWriter, r *http.Request, workflow, run string) error {
	query := r.URL.Query()
	rounds, err := logicapp.ParseRounds(query.Get("rounds"))
	if err != nil {
		return err
	}
	answer, err := h.Service.Callback(workflow, run, turn.Place{Action: query.Get("action"), Path: rounds}, query.Get("sig"))
	if err != nil {
		return err
	}
	if r.Method != http.MethodPost { // a mail scanner follows links
		w.Header().Set("Allow", http.MethodPost)
		return &wire.Refusal{Status: http.StatusMethodNotAllowed, Why: "a callback URL does not take that method: use POST"}
	}
	outputs, err := read(w, r, false, "action", "rounds")
	if err != nil {
		return err
	}
	return answer(r.Context(), outputs)
}

// read gives a request as a workflow sees it, without the signature and our own parameters.
func read(w http.ResponseWriter, r *http.Request, withAuthorization bool, ours ...string) (*expr.Object, error) {
	// The caller has a signature, so the listener's deadlines for strangers are lifted.
	control, until := http.NewResponseController(w), clockx.Real().Now().Add(2*logicapp.RequestTime+time.Minute)
	_, _ = control.SetReadDeadline(until), control.SetWriteDeadline(until) // they fail only where there is none

	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, turn.MaxValue))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, &wire.Refusal{Status: http.StatusRequestEntityTooLarge, Why: fmt.Sprintf("the body is over the limit of %d bytes: send its location", turn.MaxValue)}
	} else if err != nil {
		return nil, wire.Invalid("the body did not arrive whole, and nothing was started: send it again")
	}
	body, err := logicapp.ReadBody(r.Header.Get("Content-Type"), data)
	if err != nil {
		return nil, wire.Invalid("the body is not the JSON that Content-Type announces: %.200s", err)
	}
	header, query := r.Header.Clone(), r.URL.Query()
	if header.Del("Proxy-Authorization"); !withAuthorization {
		header.Del("Authorization")
	}
	for _, name := range append(ours, "sig") {
		query.Del(name)
	}
	outputs := expr.NewObject("headers", logicapp.HeaderValue(header))
	if len(query) > 0 {
		outputs.Set("queries", logicapp.HeaderValue(query))
	}
	if len(data) > 0 {
		outputs.Set("body", body)
	}
	return outputs, nil
}
