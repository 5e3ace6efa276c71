package server

import (
	"context"

	"github.com/peeklock/peeklock/internal/eventhubs"
	"github.com/peeklock/peeklock/internal/metrics"
)

// startEventHubs has nothing to start: hubs are entities of the namespace.
func (s *Server) startEventHubs(_ context.Context, w *wiring) error {
	w.amqp.Guest = eventhubs.New(w.manager, s.config.Logger)
	w.collectors = append(w.collectors, metrics.EventHubs(w.manager))
	w.keys.KnowHubs(w.manager.OwnedByHub)
	return nil
}
