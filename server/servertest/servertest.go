// Package servertest gives a Go test a Service Bus of its own, with a clock that
// the test can advance and faults that it can ask for.
package servertest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net/http"
	"testing"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/controls"
	"github.com/peeklock/peeklock/internal/storage/teststore"
	"github.com/peeklock/peeklock/server"
)

// Server is a server in memory, on a free loopback port.
type Server struct {
	// ConnectionString is for azservicebus.NewClientFromConnectionString, or any other SDK.
	ConnectionString string

	// TLSConnectionString is the same over TLS. Give the client [Server.TLSConfig].
	TLSConnectionString string

	// Addr is the server's host:port. The test controls under /-/api are there too, and need no key.
	Addr string

	// Clock runs like the system's, and can be advanced. The next call after an
	// advance sees all that came due. Clients stay connected, and the times that
	// they send and are told stay those of their own clock.
	Clock *clockx.Shiftable

	// Namespace is the broker itself, for arranging and checking without an SDK.
	Namespace *actors.Namespace

	t        testing.TB
	server   *server.Server
	controls *controls.Controls
}

// Start starts a server with the named queues, which have the default settings.
// It stops when the test ends.
func Start(t testing.TB, queues ...string) *Server {
	t.Helper()
	clock := clockx.NewShiftable(clockx.Real())
	var order controls.Order
	config := server.Config{
		Listen: []string{"127.0.0.1:0"},
		Memory: true,
		Clock:  clock,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	if teststore.URL != nil {
		config.Memory, config.Store = false, teststore.URL(t)
	}
	srv, err := server.Start(controls.WithOrder(t.Context(), &order), config)
	if err != nil {
		t.Fatalf("servertest: %v", err)
	}
	t.Cleanup(func() {
		if err := srv.Close(context.Background()); err != nil {
			t.Errorf("servertest: %v", err)
		}
	})
	s := &Server{
		ConnectionString: srv.ConnectionString(), TLSConnectionString: srv.TLSConnectionString(), Addr: srv.Addrs()[0].String(),
		Clock: clock, Namespace: srv.Namespace(), t: t, server: srv, controls: order.Controls,
	}
	for _, name := range queues {
		s.Queue(name, broker.QueueConfig{})
	}
	return s
}

// Queue creates a queue, or fails the test.
func (s *Server) Queue(name string, config broker.QueueConfig) *actors.Queue {
	s.t.Helper()
	q, err := s.Namespace.CreateQueue(s.t.Context(), name, config)
	s.check(err)
	return q
}

// TLSConfig returns a client's configuration that trusts this server alone, for
// azservicebus.ClientOptions.TLSConfig.
func (s *Server) TLSConfig() *tls.Config {
	s.t.Helper()
	pem, err := s.server.CACertificate()
	s.check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &tls.Config{RootCAs: roots}
}

// HTTPClient returns a client that trusts this server alone. It is the Transport
// for the options of Go's admin client, which always uses HTTPS.
func (s *Server) HTTPClient() *http.Client {
	s.t.Helper()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: s.TLSConfig()}}
	s.t.Cleanup(client.CloseIdleConnections)
	return client
}
