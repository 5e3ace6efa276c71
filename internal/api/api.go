// Package api is Peeklock's own HTTP routes: /health, and those under /-/,
// where no entity's name can be.
package api

import (
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
)

// Options configures the routes.
type Options struct {
	Namespace *actors.Namespace
	Keys      *auth.Keyring

	// MayUseKey says whether a peer may be trusted with secrets over plain HTTP.
	MayUseKey func(peer net.Addr) bool

	// LocalOnly says that the key is no secret. A web page could then sign its own
	// requests, and reach us by pointing its host name at loopback.
	LocalOnly bool
}

type api struct {
	Options
	backups chan struct{}
}

// New returns the handler of all routes.
func New(options Options) http.Handler {
	a := &api{Options: options, backups: make(chan struct{}, maxBackups)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", a.health)
	mux.HandleFunc("GET "+BackupPath, a.forManagers(a.backup))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusNotImplemented, "over HTTP this server has only GET /health and GET "+BackupPath+
			"; the management API, REST messaging and WebSockets are not supported")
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

func (a *api) forManagers(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr) // an unknown peer is not on loopback
		if !a.MayUseKey(net.TCPAddrFromAddrPort(peer)) {
			refuse(w, http.StatusForbidden, "this connection is not encrypted: call from the server's machine, or start the server with --allow-plaintext")
			return
		}
		if a.LocalOnly && !isLocalName(r.Host) {
			refuse(w, http.StatusForbidden, "with the well-known key, call the server as localhost or by its IP address")
			return
		}
		now := clockx.Real().Now()
		grant, err := a.Keys.Verify(r.Header.Get("Authorization"), now)
		switch {
		case err != nil:
			refuse(w, http.StatusUnauthorized, "Authorization: "+err.Error())
		case !grant.Allows("", auth.Manage, now):
			refuse(w, http.StatusUnauthorized, "Authorization: this needs a token with the Manage right on the whole namespace")
		default:
			next(w, r)
		}
	}
}

func isLocalName(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(strings.Trim(host, "[]")) != nil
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
