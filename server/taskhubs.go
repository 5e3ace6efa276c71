package server

import (
	"context"

	"github.com/peeklock/peeklock/internal/metrics"
	"github.com/peeklock/peeklock/internal/peer/forward"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/taskhub/sidecar"
)

func (s *Server) startTaskHubs(ctx context.Context, w *wiring) error {
	hubs, err := taskhub.Open(ctx, w.manager, s.config.Logger)
	if err != nil {
		return err
	}
	w.onStop(hubs.Close)
	s.controls.afterReset(hubs.AfterReset)

	// Where the well-known key works, asking for a token would protect nothing.
	anonymous := s.openness() != forward.Closed
	calls := sidecar.New(sidecar.Options{Service: hubs, Keys: w.keys, Anonymous: anonymous, Logger: s.config.Logger})
	w.onStop(calls.Close)

	w.fronts = append(w.fronts, front{sidecar.Matches, calls})
	w.collectors = append(w.collectors, metrics.TaskHubs(hubs))
	w.api.TaskHubs = hubs
	return nil
}
