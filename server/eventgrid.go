package server

import (
	"context"

	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventgrid/gridhttp"
	"github.com/peeklock/peeklock/internal/metrics"
	"github.com/peeklock/peeklock/internal/outbound"
)

func (s *Server) startEventGrid(_ context.Context, w *wiring) error {
	grid, err := eventgrid.Open(eventgrid.Options{
		Namespace: s.namespace, NamespaceName: w.files.namespaceName, BaseURL: w.baseURL,
		Outbound: outbound.Options{Dev: s.config.Dev}, Logger: s.config.Logger,
	})
	if err != nil {
		return err
	}
	w.onStop(grid.Close)
	w.fronts = append(w.fronts, front{gridhttp.Matches, gridhttp.New(gridhttp.Options{Service: grid, Keys: w.keys, Logger: s.config.Logger})})
	w.collectors = append(w.collectors, metrics.EventGrid(grid, s.namespace.Clock()))
	w.api.EventGrid = grid
	return nil
}
