package server

import (
	"context"
	"net/http"

	"github.com/peeklock/peeklock/internal/logicapp"
	"github.com/peeklock/peeklock/internal/logicapp/connector"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	flowfront "github.com/peeklock/peeklock/internal/logicapp/front"
	"github.com/peeklock/peeklock/internal/metrics"
	"github.com/peeklock/peeklock/internal/outbound"
	"github.com/peeklock/peeklock/internal/rest"
)

func (s *Server) startLogicApps(ctx context.Context, w *wiring) error {
	connectors := connector.New(s.namespace, w.api.EventGrid)
	service, err := logicapp.Start(ctx, logicapp.Options{
		Namespace: s.namespace, Workflows: w.workflows, Connectors: connectors,
		Outbound: outbound.Options{Dev: s.config.Dev}, BaseURL: w.baseURL, Logger: s.config.Logger,
	})
	if service == nil {
		return err
	}
	w.onStop(service.Stop)
	s.controls.afterReset(service.Restart)
	w.api.LogicApps = service
	w.collectors = append(w.collectors, metrics.LogicApps(service))
	w.fronts = append(w.fronts, front{callsWorkflow, flowfront.Handler{Service: service, Logger: s.config.Logger}})
	return nil
}

// callsWorkflow leaves a queue with such a path its routes. None of them has a
// sig in its query, and the only POSTs among them are for messages.
func callsWorkflow(r *http.Request) bool {
	return flowfront.Matches(r) && (r.URL.Query().Has("sig") || r.Method == http.MethodPost && !rest.Matches(r))
}

func (s *Server) loadWorkflows(_ context.Context, w *wiring) error {
	if s.config.Workflows == "" {
		return nil
	}
	project := definition.Load(s.config.Workflows)
	if err := project.Problems.Err(); err != nil {
		return err
	}
	for _, problem := range project.Problems {
		s.config.Logger.Warn("a workflow has a warning", "warning", problem.String())
	}
	w.workflows = project.Workflows
	return nil
}
