package server

import (
	"context"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/peeklock/peeklock/internal/api"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/servicebus"
)

// wiring is what the services beside Service Bus need of a server, and what they
// add to it as they start. Each has a file of its own here. One that is not
// used stores nothing and runs nothing.
type wiring struct {
	manager   *manage.Manager
	keys      *auth.Keyring
	files     *configFiles
	workflows []*definition.Workflow
	baseURL   string // by which others call the server, without a final slash

	amqp       servicebus.Options
	api        api.Options
	fronts     []front
	collectors []prometheus.Collector
	stops      []func()
}

// front is a service's own HTTP routes. It checks its callers itself.
type front struct {
	matches func(*http.Request) bool
	http.Handler
}

// startServices starts each after those that it uses. The config files come as one
// step, so that a conflict in any service changes nothing, and before the workflows that need them.
func (s *Server) startServices(ctx context.Context, w *wiring) error {
	if s.mesh != nil {
		return inTurn(ctx, w, s.loadWorkflows, s.startEventHubs, s.shareServices)
	}
	return inTurn(ctx, w, s.loadWorkflows, s.startEventHubs, s.startEventGrid, s.startTaskHubs, s.configure, s.startLogicApps)
}

func inTurn(ctx context.Context, w *wiring, steps ...func(context.Context, *wiring) error) error {
	for _, step := range steps {
		if err := step(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

// onStop has stop called once no request is being served, and before the namespace closes.
func (w *wiring) onStop(stop func()) { w.stops = append(w.stops, stop) }

func (w *wiring) stop() {
	for _, stop := range slices.Backward(w.stops) {
		stop()
	}
}
