package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/triage"
	"github.com/peeklock/peeklock/internal/wire"
)

const prefix = "/-/api"

// route is a route under [prefix]. The OpenAPI file is made from these.
type route struct {
	method, path string
	parameters   []string
	status       int
	in, out      reflect.Type
	serve        func(*call) (any, error) // nil for a test control
}

// none is the body of a request or an answer that has none.
type none struct{}

const filterParameters = "reason messageId correlationId contractVersion since before where"

var routes = slices.Concat(serviceBusRoutes, eventGridRoutes, eventHubsRoutes, taskHubsRoutes, logicAppsRoutes)

var serviceBusRoutes = []route{
	plain("GET /info", "", http.StatusOK, (*call).info),
	plain("GET /cluster", "", http.StatusOK, (*call).cluster),
	plain("GET /config", "", http.StatusOK, (*call).config),

	plain("GET /entities", "search kind topic sort skip limit", http.StatusOK, (*call).entities),
	with("POST /entities", "", http.StatusCreated, (*call).create),
	plain("GET /entity", "path", http.StatusOK, (*call).entity),
	with("PATCH /entity", "path", http.StatusOK, (*call).update),
	plain("DELETE /entity", "path", http.StatusNoContent, (*call).delete),
	plain("POST /purge", "path", http.StatusOK, (*call).purge),
	plain("GET /sessions", "path skip limit", http.StatusOK, (*call).sessions),

	plain("GET /rules", "path skip limit", http.StatusOK, (*call).rules),
	with("POST /rules", "path", http.StatusCreated, (*call).addRule),
	with("PUT /rules", "path", http.StatusOK, (*call).replaceRule),
	plain("DELETE /rules", "path name", http.StatusNoContent, (*call).removeRule),
	with("POST /rules/try", "", http.StatusOK, (*call).tryRules),

	plain("GET /messages", "path state from limit bodyLimit "+filterParameters, http.StatusOK, (*call).browse),
	with("POST /messages", "path", http.StatusCreated, (*call).send),
	plain("GET /message", "path sequence", http.StatusOK, (*call).inspect),
	plain("POST /messages/receive", "path max wait session", http.StatusOK, (*call).receive),
	with("POST /messages/settle", "path", http.StatusNoContent, (*call).settle),

	plain("GET /dead-letters", "path from", http.StatusOK, (*call).reasons),
	with("PUT /dead-letters/note", "path", http.StatusOK, (*call).setNote),
	plain("DELETE /dead-letters/note", "path reason", http.StatusNoContent, (*call).removeNote),
	with("POST /dead-letters/replay", "path", http.StatusOK, (*call).replay),
	with("POST /dead-letters/discard", "path", http.StatusOK, (*call).discard),

	declare[none, wire.Clock]("GET /clock", "", http.StatusOK),
	declare[wire.Advance, wire.Clock]("POST /clock/advance", "", http.StatusOK),
	declare[none, wire.Clock]("POST /clock/freeze", "", http.StatusOK),
	declare[none, wire.Clock]("POST /clock/resume", "", http.StatusOK),
	declare[none, wire.Deleted]("POST /reset", "", http.StatusOK),
	declare[none, wire.FaultList]("GET /faults", "", http.StatusOK),
	declare[wire.Fault, wire.Fault]("POST /faults", "", http.StatusOK),
	declare[none, none]("DELETE /faults", "id", http.StatusNoContent),
}

func declare[In, Out any](pattern, parameters string, status int) route {
	method, path, _ := strings.Cut(pattern, " ")
	return route{method, path, strings.Fields(parameters), status, reflect.TypeFor[In](), reflect.TypeFor[Out](), nil}
}

// plain makes a route that takes no body.
func plain[Out any](pattern, parameters string, status int, serve func(*call) (Out, error)) route {
	r := declare[none, Out](pattern, parameters, status)
	r.serve = func(c *call) (any, error) {
		// The server notices that a client has gone only once the body is read.
		body, err := io.ReadAll(io.LimitReader(c.r.Body, 64))
		if body = bytes.TrimSpace(body); err != nil || len(body) > 0 && string(body) != "{}" {
			return nil, wire.Invalid("this route takes no body: give its parameters in the query")
		}
		return serve(c)
	}
	return r
}

// with makes a route that takes a body.
func with[In, Out any](pattern, parameters string, status int, serve func(*call, In) (Out, error)) route {
	r := declare[In, Out](pattern, parameters, status)
	r.serve = func(c *call) (any, error) {
		var in In
		if err := wire.Read(c.w, c.r, c.bodyLimit(in), &in); err != nil {
			return nil, err
		}
		return serve(c, in)
	}
	return r
}

// bodyLimit leaves room for a batch, and for the largest message that the entity takes.
func (c *call) bodyLimit(body any) int64 {
	const batch = 16 << 20
	switch body.(type) {
	case wire.Sending, wire.Triage:
		if q, err := c.queue(); err == nil {
			return batch + 2*int64(q.Config().MaxMessageSizeInKilobytes)<<10
		}
		return batch
	case wire.HubSending, wire.GridPublishing:
		return batch
	}
	return wire.MaxBody
}

// transferTime is how long a manager may take over a request and its answer.
const transferTime = 5 * time.Minute

// call is one request whose caller may make it.
type call struct {
	*api
	w     http.ResponseWriter
	r     *http.Request
	ctx   context.Context
	grant auth.Grant
	query url.Values

	fault error  // of the first parameter that could not be read
	undo  func() // if the answer does not reach the caller
}

func (a *api) serveRoute(route route, w http.ResponseWriter, r *http.Request, grant auth.Grant) {
	c := &call{api: a, w: w, r: r, ctx: manage.AskedBy(r.Context(), grant.Caller(r.RemoteAddr)), grant: grant}
	c.allow(transferTime)
	var answer any
	var err error
	if c.query, err = wire.Query(r, route.parameters...); err == nil {
		answer, err = route.serve(c)
	}
	if route.method != http.MethodGet {
		a.readings.outdate()
	}
	if err != nil {
		if !wire.Fail(w, err) {
			a.Logger.Error("a request failed", "route", route.method+" "+prefix+route.path, "cause", err)
		}
		return
	}
	if route.status == http.StatusNoContent {
		answer = nil
	}
	if err = wire.Reply(w, route.status, answer); c.undo == nil {
		return
	}
	if err = cmp.Or(err, http.NewResponseController(w).Flush()); err != nil && !errors.Is(err, http.ErrNotSupported) {
		c.undo()
	}
}

// allow lifts the listener's deadlines, which are a stranger's.
func (c *call) allow(d time.Duration) {
	control, until := http.NewResponseController(c.w), clockx.Real().Now().Add(d)
	_, _ = control.SetReadDeadline(until), control.SetWriteDeadline(until) // they fail only where there is none
}

func (c *call) now() time.Time { return c.Namespace.Clock().Now().UTC() }

// required reads a parameter that must be there. Like the other readers it notes
// a fault, which [call.queue] returns, so read the parameters before the queue.
func (c *call) required(name string) string {
	if !c.query.Has(name) {
		c.fault = cmp.Or(c.fault, wire.Invalid("the parameter %q is missing: add it to the query", name))
	}
	return c.query.Get(name)
}

func (c *call) number(name string, fallback, least, most int64) int64 {
	if c.query.Get(name) == "" && fallback >= least {
		return fallback
	}
	n, err := strconv.ParseInt(c.query.Get(name), 10, 64)
	if err != nil || n < least || n > most {
		c.fault = cmp.Or(c.fault, wire.Invalid("%s: %.40q is out of range: use a whole number from %d to %d", name, c.query.Get(name), least, most))
	}
	return n
}

func (c *call) moment(name string) time.Time {
	t, err := time.Parse(time.RFC3339, c.query.Get(name))
	if err != nil && c.query.Get(name) != "" {
		c.fault = cmp.Or(c.fault, wire.Invalid("%s: %.60q is no time: write it as 2030-01-31T12:00:00Z", name, c.query.Get(name)))
	}
	return t
}

// page reads skip and limit.
func (c *call) page(most int64) (skip, limit int) {
	return int(c.number("skip", 0, 0, 1<<30)), int(c.number("limit", 100, 1, most))
}

// queue returns what the path parameter names.
func (c *call) queue() (triage.Queue, error) {
	path := c.required("path")
	if c.fault != nil {
		return triage.Queue{}, c.fault
	}
	return triage.Find(c.Manager, path)
}

// who describes the caller, who may give a name. What is verified always comes last.
func (c *call) who(name string) (string, error) {
	const maxName = 100
	if len(name) > maxName || strings.ContainsFunc(name, unicode.IsControl) {
		return "", wire.Invalid("by: give a name of up to %d bytes, on one line", maxName)
	}
	known := c.grant.Caller(c.r.RemoteAddr)
	if name == "" {
		return known, nil
	}
	return name + " (" + known + ")", nil
}
