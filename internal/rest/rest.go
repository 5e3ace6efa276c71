// Package rest is Service Bus's HTTP messaging API: send, receive and settle
// with nothing but an HTTP client. The rules of a queue are not here.
package rest

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/faults"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/triage"
)

// transferTime is how long a caller with a good token may take over one body.
const transferTime = 5 * time.Minute

// Options configures the front.
type Options struct {
	Manager *manage.Manager

	// Keys are those that clients may use. Nil lets nobody in.
	Keys *auth.Keyring

	// Faults are those that a test asks for. Nil means none.
	Faults *faults.Set

	// Logger hears of faults, and never of a key or a body. Nil means slog.Default().
	Logger *slog.Logger
}

type front struct {
	Options
	plumbing actors.Plumbing
	room     *semaphore.Weighted // for the bodies being read
}

// New returns the handler of the requests that [Matches] accepts.
func New(options Options) http.Handler {
	options.Keys, options.Logger = cmp.Or(options.Keys, auth.NewKeyring()), cmp.Or(options.Logger, slog.Default())
	return &front{options, actors.Plumbing{Namespace: options.Manager.Namespace()}, semaphore.NewWeighted(bodyRoom)}
}

// call is one request whose caller has the right to make it.
type call struct {
	*front
	route
	w     http.ResponseWriter
	r     *http.Request
	grant auth.Grant
	queue *actors.Queue
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := f.serve(w, r); err != nil {
		f.refuse(w, err)
	}
}

func (f *front) serve(w http.ResponseWriter, r *http.Request) error {
	route, ok := routeOf(r)
	if !ok {
		return &fault{http.StatusNotFound, "This is no messaging route. Use ENTITY/messages, ENTITY/messages/head or a lock's Location."}
	}
	path, _ := url.PathUnescape(route.path) // the server has parsed it before
	right := auth.Listen
	if route.operation == send {
		right = auth.Send
	}
	// Access comes first, so that a stranger cannot learn which entities exist.
	grant, err := f.Keys.CheckRequest(r, path, right, clockx.Real().Now())
	if err != nil {
		return &fault{http.StatusUnauthorized, fmt.Sprintf("Unauthorized access: %v. '%v' claim(s) are required on '%.300s'.", err, right, path)}
	}
	queue, err := f.find(path)
	if err != nil {
		return err
	}
	c := &call{f, route, w, r, grant, queue}
	c.allow(transferTime)
	if f.Faults.Armed() {
		return c.runWithFaults()
	}
	return c.run()
}

func (c *call) run() error {
	switch c.operation {
	case send:
		return c.send()
	case peekLock:
		return c.receive(broker.PeekLock)
	case receiveAndDelete:
		return c.receive(broker.ReceiveAndDelete)
	case renew:
		return c.renew()
	case unlock:
		return c.settle(broker.Abandon)
	}
	return c.settle(broker.Complete)
}

func (f *front) find(path string) (*actors.Queue, error) {
	if q, err := triage.Find(f.Manager, path); err == nil {
		return q.Queue, nil
	}
	return nil, &fault{http.StatusGone, fmt.Sprintf("The messaging entity '%.300s' could not be found.", path)}
}

// allow lifts the listener's deadlines, which are a stranger's.
func (c *call) allow(d time.Duration) {
	control, until := http.NewResponseController(c.w), clockx.Real().Now().Add(d)
	_, _ = control.SetReadDeadline(until), control.SetWriteDeadline(until) // they fail only where there is none
}

// lead is how far the broker's clock is ahead of the client's.
func (c *call) lead() time.Duration { return clockx.Offset(c.queue.Clock()) }
