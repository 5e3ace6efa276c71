// Package api is Peeklock's own HTTP routes: /health, /metrics, and those under
// /-/, where no entity's name can be. Package wire has their JSON.
package api

import (
	"cmp"
	_ "embed" // the OpenAPI file
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/logicapp"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/wire"
)

// Options configures the routes.
type Options struct {
	Namespace *actors.Namespace
	Manager   *manage.Manager // of the namespace; nil makes one
	Keys      *auth.Keyring

	// The services behind their routes.
	EventGrid *eventgrid.Service
	TaskHubs  *taskhub.Service
	LogicApps *logicapp.Service

	// Authority returns the certificate for clients to trust. It is nil if the
	// server has the operator's certificate.
	Authority func(localhostOnly bool) ([]byte, error)

	// Dev opens every route to callers without a key.
	Dev bool

	// These are only reported.
	Version, NamespaceName string
	Durable                bool

	// Node is this server's address in its cluster, or empty.
	Node string

	// Console serves its pages under /-/, without a key. Metrics serves /metrics, and
	// Controls the routes of the clock, the faults and the reset, to callers who
	// have been let in. Each may be nil, and its routes are then not found.
	Console, Metrics, Controls http.Handler

	// OpenControls is Dev for the routes of Controls alone.
	OpenControls bool

	// Steered, if set, counts the advances and resets, which need not come through here.
	Steered func() uint64

	// Logger hears who changed what, and never of a key or a body. Nil means slog.Default().
	Logger *slog.Logger
}

// The routes that need no key.
const (
	caPath          = "/-/ca.pem"
	localhostCAPath = "/-/ca-localhost.pem"
	openAPIPath     = prefix + "/openapi.json"
)

//go:embed openapi.json
var openAPI []byte

type api struct {
	Options
	plumbing actors.Plumbing
	paths    map[string]methods
	patterns []string // those of the paths that have a {name}

	backups  chan struct{}
	readings readings
	loans    loans
}

type methods map[string]http.HandlerFunc

// New returns the handler of all routes, which belongs behind a [Guard].
func New(options Options) http.Handler {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.Manager = cmp.Or(options.Manager, manage.New(options.Namespace).LogTo(options.Logger))
	a := &api{
		Options: options, plumbing: actors.Plumbing{Namespace: options.Namespace}, backups: make(chan struct{}, maxBackups),
		readings: readings{turn: make(chan struct{}, 1)}, loans: loans{byToken: map[broker.LockToken]*loan{}},
	}
	a.paths = map[string]methods{
		"/health":       {http.MethodGet: a.health},
		caPath:          {http.MethodGet: a.authority},
		localhostCAPath: {http.MethodGet: a.authority},
		openAPIPath:     {http.MethodGet: func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, json.RawMessage(openAPI)) }},
		BackupPath:      {http.MethodGet: a.forManagers(a.backup)},
	}
	if a.Metrics != nil {
		a.paths["/metrics"] = methods{http.MethodGet: a.forManagers(a.Metrics.ServeHTTP)}
	}
	if a.Console != nil {
		toConsole := methods{http.MethodGet: http.RedirectHandler("/-/", http.StatusFound).ServeHTTP}
		a.paths["/"], a.paths["/-"] = toConsole, toConsole
	}
	for _, route := range routes {
		path := prefix + route.path
		if a.paths[path] == nil {
			a.paths[path] = methods{}
			if strings.Contains(path, "{") {
				a.patterns = append(a.patterns, path)
			}
		}
		a.paths[path][route.method] = a.handlerOf(route)
	}
	return a
}

func (a *api) handlerOf(route route) http.HandlerFunc {
	switch {
	case route.serve != nil:
		return func(w http.ResponseWriter, r *http.Request) {
			if grant, ok := a.admit(w, r); ok {
				a.serveRoute(route, w, r, grant)
			}
		}
	case a.OpenControls:
		return a.control
	}
	return a.forManagers(a.control)
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path, method := r.URL.Path, r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	known := a.find(r)
	if known == nil && a.Console != nil && strings.HasPrefix(path, "/-/") && !strings.HasPrefix(path+"/", prefix+"/") {
		known = methods{http.MethodGet: a.Console.ServeHTTP}
	}
	switch {
	case known[method] != nil:
		known[method](w, r)
	case known != nil:
		allowed := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
		w.Header().Set("Allow", allowed)
		refuse(w, http.StatusMethodNotAllowed, "this route does not take that method: use "+allowed)
	default:
		notFound(w)
	}
}

// find returns the handlers of a request's path, and gives the request its path values.
func (a *api) find(r *http.Request) methods {
	// Split before decoding, so that a name with a slash cannot turn into another route.
	given := strings.Split(r.URL.EscapedPath(), "/")
	fits := func(wanted, part string) bool { return wanted == part || part != "" && strings.HasPrefix(wanted, "{") }
	for _, pattern := range a.patterns {
		if wanted := strings.Split(pattern, "/"); slices.EqualFunc(wanted, given, fits) {
			for i, part := range wanted {
				if name, ok := strings.CutPrefix(part, "{"); ok {
					value, _ := url.PathUnescape(given[i]) // it has just been escaped
					r.SetPathValue(strings.TrimSuffix(name, "}"), value)
				}
			}
			return a.paths[pattern]
		}
	}
	return a.paths[r.URL.Path]
}

func notFound(w http.ResponseWriter) {
	refuse(w, http.StatusNotFound, "there is no such route: "+openAPIPath+" lists them")
}

// control passes a request on to the test controls, which refuse it if they are off.
func (a *api) control(w http.ResponseWriter, r *http.Request) {
	if a.Controls == nil {
		notFound(w)
		return
	}
	a.Controls.ServeHTTP(w, r)
}

// health answers in the official emulator's words. It needs no key, so it does
// not give the cause, which is in the log.
func (a *api) health(w http.ResponseWriter, _ *http.Request) {
	type health struct {
		Status  string `json:"status"`
		Message string `json:"message"`
	}
	if a.Namespace.Health() != nil {
		reply(w, http.StatusServiceUnavailable, health{"unhealthy", "Service is unhealthy. The server's log has the cause."})
		return
	}
	reply(w, http.StatusOK, health{"healthy", "Service is healthy."})
}

func (a *api) authority(w http.ResponseWriter, r *http.Request) {
	if a.Authority == nil {
		refuse(w, http.StatusNotFound, "this server has its operator's certificate: trust the authority that issued it")
		return
	}
	pem, err := a.Authority(r.URL.Path == localhostCAPath)
	if err != nil {
		refuse(w, http.StatusServiceUnavailable, "the certificate authority cannot be loaded: the server's log has the cause")
		return
	}
	w.Header().Set("Content-Type", "application/x-pem-file")
	_, _ = w.Write(pem) // fails only if the client has gone
}

func (a *api) forManagers(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, ok := a.admit(w, r); ok {
			next(w, r)
		}
	}
}

// admit refuses a caller who may not manage the namespace. Under Dev, a key only says who calls.
func (a *api) admit(w http.ResponseWriter, r *http.Request) (auth.Grant, bool) {
	grant, err := a.Keys.CheckRequest(r, "", auth.Manage, clockx.Real().Now())
	switch {
	case err == nil || a.Dev:
		return grant, true
	case errors.Is(err, auth.ErrMissingRight):
		refuse(w, http.StatusUnauthorized, "Authorization: this needs a token with the Manage right on the whole namespace")
	default:
		refuse(w, http.StatusUnauthorized, "Authorization: "+err.Error())
	}
	return grant, false
}

func refuse(w http.ResponseWriter, status int, why string) { wire.Refuse(w, status, why) }

func reply(w http.ResponseWriter, status int, body any) {
	_ = wire.Reply(w, status, body) // fails only if the client has gone
}
