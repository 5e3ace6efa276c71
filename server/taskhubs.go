package server

import (
	"context"
	"slices"

	"github.com/peeklock/peeklock/internal/metrics"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/taskhub/sidecar"
)

func (s *Server) startTaskHubs(ctx context.Context, w *wiring) error {
	hubs, err := taskhub.Open(ctx, w.manager, s.config.Logger)
	if err != nil {
		return err
	}
	s.onStop(hubs.Close)
	s.controls.afterReset(hubs.AfterReset)

	// Where the well-known key works, asking for a token would protect nothing.
	anonymous := s.config.Dev || slices.ContainsFunc(s.access.Keys, isWellKnown)
	calls := sidecar.New(sidecar.Options{Service: hubs, Keys: w.keys, Anonymous: anonymous, Logger: s.config.Logger})
	s.onStop(calls.Close)

	w.fronts = append(w.fronts, front{sidecar.Matches, calls})
	w.collectors = append(w.collectors, metrics.TaskHubs(hubs))
	w.api.TaskHubs = hubs
	return nil
}
