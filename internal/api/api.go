// Package api is Peeklock's own HTTP routes: /health, and those under /-/,
// where no entity's name can be.
package api

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
)

// Options configures the routes.
type Options struct {
	Namespace *actors.Namespace
	Keys      *auth.Keyring

	// Authority returns the certificate for clients to trust. It is nil if the
	// server has the operator's certificate.
	Authority func(localhostOnly bool) ([]byte, error)

	// Dev opens every route to callers without a key.
	Dev bool
}

// The routes of the certificate authority.
const (
	caPath          = "/-/ca.pem"
	localhostCAPath = "/-/ca-localhost.pem"
)

type api struct {
	Options
	backups chan struct{}
}

// New returns the handler of all routes, which belongs behind a [Guard].
func New(options Options) http.Handler {
	a := &api{Options: options, backups: make(chan struct{}, maxBackups)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", a.health)
	mux.HandleFunc("GET "+caPath, a.authority)
	mux.HandleFunc("GET "+localhostCAPath, a.authority)
	mux.HandleFunc("GET "+BackupPath, a.forManagers(a.backup))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusNotFound, "there is no such route: the server's own are GET /health, "+caPath+", "+localhostCAPath+" and "+BackupPath)
	})
	return mux
}

// health answers in the official emulator's words. It needs no key, so it does
// not give the cause, which is in the log.
func (a *api) health(w http.ResponseWriter, _ *http.Request) {
	type health struct {
		Status  string `json:"status"`
		Message string `json:"message"`
	}
	if a.Namespace.Health() != nil {
		reply(w, http.StatusServiceUnavailable, health{"unhealthy", "Service is unhealthy. The server's log has the cause."})
		return
	}
	reply(w, http.StatusOK, health{"healthy", "Service is healthy."})
}

func (a *api) authority(w http.ResponseWriter, r *http.Request) {
	if a.Authority == nil {
		refuse(w, http.StatusNotFound, "this server has its operator's certificate: trust the authority that issued it")
		return
	}
	pem, err := a.Authority(r.URL.Path == localhostCAPath)
	if err != nil {
		refuse(w, http.StatusServiceUnavailable, "the certificate authority cannot be loaded: the server's log has the cause")
		return
	}
	w.Header().Set("Content-Type", "application/x-pem-file")
	_, _ = w.Write(pem) // fails only if the client has gone
}

func (a *api) forManagers(next http.HandlerFunc) http.HandlerFunc {
	if a.Dev {
		return next
	}
	return func(w http.ResponseWriter, r *http.Request) {
		switch _, err := a.Keys.CheckRequest(r, "", auth.Manage, clockx.Real().Now()); {
		case errors.Is(err, auth.ErrMissingRight):
			refuse(w, http.StatusUnauthorized, "Authorization: this needs a token with the Manage right on the whole namespace")
		case err != nil:
			refuse(w, http.StatusUnauthorized, "Authorization: "+err.Error())
		default:
			next(w, r)
		}
	}
}

// Problem is the body of every refusal.
type Problem struct {
	Error string `json:"error"`
}

func refuse(w http.ResponseWriter, status int, why string) { reply(w, status, Problem{why}) }

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}
