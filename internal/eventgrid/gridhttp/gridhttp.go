// Package gridhttp is Event Grid as Azure's SDKs call it: publishing, pull
// delivery, and the pages that a webhook visits. No rule of a topic is here.
package gridhttp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
)

const (
	// transferTime is how long a caller with a good credential may take over one body.
	transferTime = time.Minute

	bodyRoom = 64 << 20 // for all the events being read and stored
	roomWait = 30 * time.Second
)

// Options configures the front. Only Logger may be nil.
type Options struct {
	Service *eventgrid.Service
	Keys    *auth.Keyring // for bearer tokens
	Logger  *slog.Logger
}

type front struct {
	Options
	room *semaphore.Weighted
}

// New returns the handler of the requests that [Matches] accepts.
func New(options Options) http.Handler {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	return &front{options, semaphore.NewWeighted(bodyRoom)}
}

// Matches reports whether a request is for this front.
func Matches(r *http.Request) bool {
	if isPublic(r) {
		return true
	}
	_, ok := routeOf(r)
	return ok || hasStrayed(r)
}

// call is one request whose caller has the right to make it.
type call struct {
	*front
	route
	w      http.ResponseWriter
	r      *http.Request
	target *eventgrid.Topic
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	serve := f.serve
	if isPublic(r) {
		serve = f.servePublic
	}
	if err := serve(w, r); err != nil {
		f.refuse(w, err)
	}
}

// serve checks in Azure's order: version, credential, size, body.
func (f *front) serve(w http.ResponseWriter, r *http.Request) error {
	route, ok := routeOf(r)
	if !ok {
		return notFound.saying("Event Grid has no such route: POST to /TOPIC/api/events, which is also the endpoint to give an SDK")
	} else if route.topic == "" {
		return notFound.saying("the URL names no topic: publish to /TOPIC/api/events, with a client that keeps the endpoint's path")
	}
	if err := route.checkVersion(r.URL.Query().Get("api-version")); err != nil {
		return err
	}
	topic, err := f.admit(r, route)
	if err != nil {
		return err
	}
	c := &call{f, route, w, r, topic}
	c.allow(roomWait + transferTime)
	switch route.action {
	case publish:
		return c.publish()
	case "receive":
		return c.receive()
	}
	return c.settle()
}

// admit puts access first, so that a stranger cannot learn which topics exist.
func (f *front) admit(r *http.Request, rt route) (*eventgrid.Topic, error) {
	right := auth.Listen
	if rt.action == publish {
		right = auth.Send
	}
	var kind string
	var keys []string
	topic, missing := f.Service.Topic(rt.topic)
	if missing == nil {
		settings := topic.Settings()
		if kind = settings.Kind; kind != eventgrid.System {
			keys = []string{settings.Key, settings.SecondKey}
		}
	}
	switch err := f.Keys.CheckEventGrid(r, rt.topic, keys, right, clockx.Real().Now()); {
	case errors.Is(err, auth.ErrUnreadable):
		return nil, badSignature.saying("%v", err)
	case err != nil:
		return nil, unauthorized.saying("%v", err)
	case missing != nil:
		return nil, missing
	case kind == eventgrid.Namespace && !rt.namespace:
		return nil, notFound.saying("%q is a namespace topic: publish to /topics/%[1]s:publish", topic.Name())
	case kind == eventgrid.Custom && rt.namespace:
		return nil, notFound.saying("%q is a custom topic, which has only /%[1]s/api/events", topic.Name())
	}
	return topic, nil
}

func (c *call) publish() error {
	size := c.r.ContentLength
	if size < 0 || size > event.MaxBody {
		size = event.MaxBody
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), roomWait)
	defer cancel()
	if c.room.Acquire(ctx, size) != nil {
		return unavailable.saying("other requests are sending %d MiB: try again later", bodyRoom>>20)
	}
	defer c.room.Release(size)

	body, err := c.read(event.MaxBody)
	if err != nil {
		return err
	}
	events, err := c.target.Input().Parse(c.r.Header, body)
	if err != nil {
		return refusedEvents(err)
	}
	if err := c.target.Publish(c.r.Context(), events); err != nil {
		return err
	}
	if c.namespace {
		reply(c.w, http.StatusOK, struct{}{})
	}
	return nil
}

func (c *call) read(limit int64) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge.saying("the request is too large: send at most %d bytes at a time", limit)
	} else if err != nil {
		return nil, badRequest.saying("the body did not arrive whole, and nothing was changed: send it again")
	}
	return body, nil
}

// allow lifts the listener's deadlines, which are a stranger's.
func (c *call) allow(d time.Duration) {
	control, until := http.NewResponseController(c.w), clockx.Real().Now().Add(d)
	_, _ = control.SetReadDeadline(until), control.SetWriteDeadline(until) // they fail only where there is none
}
