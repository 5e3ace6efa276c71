// Package admin is one of the HTTP fronts.
package admin

import (
	"log/slog"
	"net/http"

	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

// Options configures the front.
type Options struct {
	Manager *manage.Manager
	Keys    *auth.Keyring
	Logger  *slog.Logger
}

// New returns the handler of all routes.
func New(Options) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "this route is not supported", http.StatusNotImplemented)
	})
}
