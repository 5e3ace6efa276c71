package server

import (
	"net/http"
	"strings"

	"github.com/peeklock/peeklock/internal/admin"
	"github.com/peeklock/peeklock/internal/api"
	"github.com/peeklock/peeklock/internal/listener"
	"github.com/peeklock/peeklock/internal/rest"
)

// routes gives each request to its front. A queue may be named "health" or
// "metrics", and management clients tell themselves apart by their api-version.
func (s *Server) routes(with *wiring) http.Handler {
	services, own, log := with.fronts, api.New(with.api), s.config.Logger
	messaging := rest.New(rest.Options{Manager: with.manager, Keys: with.keys, Faults: s.controls.faults, Logger: log})
	management := admin.New(admin.Options{Manager: with.manager, Keys: with.keys, NamespaceName: with.files.namespaceName, Logger: log})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, f := range services {
			if f.matches(r) {
				f.ServeHTTP(w, r)
				return
			}
		}
		switch path := r.URL.Path; {
		case path == "/-" || strings.HasPrefix(path, "/-/"):
			own.ServeHTTP(w, r)
		case (path == "/" || path == "/health" || path == "/metrics") && !r.URL.Query().Has("api-version"):
			own.ServeHTTP(w, r)
		case listener.IsWebSocketPath(path):
			listener.ServeWebSocket(w, r)
		case rest.Matches(r):
			messaging.ServeHTTP(w, r)
		default:
			management.ServeHTTP(w, r)
		}
	})
}
