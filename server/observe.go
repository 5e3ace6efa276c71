package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/peeklock/peeklock/internal/metrics"
	"github.com/peeklock/peeklock/internal/tracing"
)

// observer is what a server tells of itself: metrics, spans, and its own lines in the log.
type observer struct {
	tracer      *tracing.Tracer // nil unless asked for
	connections atomic.Int64
	started     bool
}

func (s *Server) startTracing() (err error) {
	if s.config.TracesURL != "" {
		s.observer.tracer, err = tracing.New(s.config.TracesURL, s.namespace.Clock(), s.config.Logger)
	}
	return err
}

func (s *Server) metrics(w *wiring) http.Handler {
	return metrics.New(metrics.Options{Namespace: s.namespace, Connections: s.observer.connections.Load, Services: w.collectors})
}

func (o *observer) countConnections(serve func(context.Context, net.Conn)) func(context.Context, net.Conn) {
	return func(ctx context.Context, c net.Conn) {
		o.connections.Add(1)
		defer o.connections.Add(-1)
		serve(ctx, c)
	}
}

func (s *Server) logStart() {
	var addresses []string
	for _, addr := range s.Addrs() {
		addresses = append(addresses, addr.String())
	}
	s.observer.started = true
	s.config.Logger.Info("the server started", "listen", addresses, "data", cmp.Or(s.Data(), "(memory)"), "dev", s.config.Dev, "tracing", s.observer.tracer != nil)
}

// stopObserving comes last, so that the spans of the last commit are exported.
func (s *Server) stopObserving(cause error) {
	s.observer.tracer.Close()
	switch {
	case !s.observer.started:
	case cause != nil:
		s.config.Logger.Error("the server stopped", "cause", cause)
	default:
		s.config.Logger.Info("the server stopped")
	}
}

// logRefusals logs the HTTP requests that were denied access, whichever front
// denied them. It leaves out the query and the headers, where tokens are.
func logRefusals(log *slog.Logger, next http.Handler) http.Handler {
	sometimes := &rate.Sometimes{First: 5, Interval: time.Second} // clients retry, so refusals come in floods
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := &statusWriter{ResponseWriter: w}
		next.ServeHTTP(answer, r)
		if answer.status == http.StatusUnauthorized || answer.status == http.StatusForbidden {
			sometimes.Do(func() {
				log.Info("an HTTP request was refused", "client", r.RemoteAddr, "status", answer.status,
					"method", fmt.Sprintf("%.20s", r.Method), "path", fmt.Sprintf("%.300s", r.URL.Path))
			})
		}
	})
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets an [http.ResponseController] flush, hijack and set deadlines.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
