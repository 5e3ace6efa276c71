// Package admin is the management front: the Atom API of Service Bus's admin
// clients, and the routes of Azure Resource Manager (ARM). The two share their
// operations and descriptions, and differ in addresses and encoding.
package admin

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

const (
	defaultNamespaceName = "peeklock"

	maxBodySize     = 1 << 20
	defaultPageSize = 100
	maxPageSize     = 1000
)

// Options configures the front.
type Options struct {
	Manager *manage.Manager
	Keys    *auth.Keyring
	Logger  *slog.Logger

	// NamespaceName is what the namespace calls itself. Empty means "peeklock".
	NamespaceName string
}

type front struct {
	Options
	started time.Time
	notes   notes
}

// New returns the handler of all routes.
func New(options Options) http.Handler {
	options.NamespaceName = cmp.Or(options.NamespaceName, defaultNamespaceName)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	return &front{Options: options, started: clockx.Real().Now()}
}

// call is one request.
type call struct {
	*front
	w     http.ResponseWriter
	r     *http.Request
	lead  time.Duration // of the broker's clock over the client's
	grant auth.Grant    // that let it in
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{front: f, w: w, r: r, lead: clockx.Offset(f.Manager.Namespace().Clock())}
	if segments := strings.Split(strings.Trim(r.URL.Path, "/"), "/"); isARM(segments) {
		c.serveARM(segments)
	} else {
		c.serveAtom(segments)
	}
}

// allow refuses a method that a resource does not have.
func (c *call) allow(t target) error {
	method, methods := c.r.Method, "GET, PUT, DELETE"
	if t.list || t.kind == kindNamespace {
		methods = "GET"
	} else if method == http.MethodPut || method == http.MethodDelete {
		return nil
	}
	if method == http.MethodGet {
		return nil
	}
	c.w.Header().Set("Allow", methods)
	return refuse(http.StatusMethodNotAllowed, "%.20s is not supported at this address. Use %s.", method, methods)
}

func (c *call) body() ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxBodySize))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "The request's body is over the limit of %d bytes. Send a smaller description.", maxBodySize)
	} else if err != nil {
		return nil, badRequest("The request's body could not be read to its end. Send it again.")
	}
	return body, c.stillAllowed()
}

func (c *call) reply(status int, contentType string, body []byte) {
	header := c.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store") // descriptions hold keys
	header.Set("X-Content-Type-Options", "nosniff")
	c.w.WriteHeader(status)
	_, _ = c.w.Write(body) // fails only if the client has gone
}

// origin is the server as the client has named it.
func (c *call) origin() string {
	if c.r.TLS != nil {
		return "https://" + c.r.Host
	}
	return "http://" + c.r.Host
}

// toWire gives a broker's time by the client's clock. Zero, for never, stays.
func (c *call) toWire(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(-c.lead).Round(time.Microsecond)
}
