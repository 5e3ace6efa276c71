package server

import (
	"context"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/peeklock/peeklock/internal/api"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/servicebus"
)

// wiring is what the services beside Service Bus need of a server, and what they
// add to it as they start. Each has a file of its own here. One that is not
// used stores nothing and runs nothing.
type wiring struct {
	manager *manage.Manager
	keys    *auth.Keyring
	files   *configFiles
	baseURL string // by which others call the server, without a final slash

	amqp       servicebus.Options
	api        api.Options
	fronts     []front
	collectors []prometheus.Collector
}

// front is a service's own HTTP routes. It checks its callers itself.
type front struct {
	matches func(*http.Request) bool
	http.Handler
}

// startServices starts each after those that it uses. The config files come as one
// step, so that a conflict in any service changes nothing, and before the workflows that need them.
func (s *Server) startServices(ctx context.Context, w *wiring) error {
	for _, start := range []func(context.Context, *wiring) error{s.startEventHubs, s.startEventGrid, s.startTaskHubs, s.configure, s.startLogicApps} {
		if err := start(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

// onStop has stop called once no request is being served, and before the namespace closes.
func (s *Server) onStop(stop func()) { s.stops = append(s.stops, stop) }

func (s *Server) stopServices() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
}
