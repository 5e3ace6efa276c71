package api

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Guard stands before every HTTP and WebSocket route. It keeps out plain text
// from other machines, and web pages that try to use their reader's browser.
type Guard struct {
	// MayUsePlainText says whether a peer may call without TLS.
	MayUsePlainText func(peer net.Addr) bool

	// IsOwnName says whether a DNS name is the server's. Set it if the server can be
	// used without a secret: a web page could sign its own requests, and become the
	// same origin by pointing its name at the server. Nil allows every name.
	IsOwnName func(host string) bool
}

// Protect returns next with the guard before it.
func (g Guard) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A message's body is a stranger's text, and must not become a page of ours.
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if why := g.objection(r); why != "" {
			if r.ProtoMajor == 1 {
				w.Header().Set("Connection", "close")
			}
			refuse(w, http.StatusForbidden, why)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (g Guard) objection(r *http.Request) string {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // an unknown peer is not on loopback
	switch host := (&url.URL{Host: r.Host}).Hostname(); {
	case isPublic(r):
	case r.TLS == nil && !g.MayUsePlainText(net.TCPAddrFromAddrPort(peer)):
		return "this connection is not encrypted: use https, or start the server with --allow-plaintext"
	case g.IsOwnName != nil && net.ParseIP(host) == nil && !g.IsOwnName(host):
		return "the Host header is not a name of this server: call it as localhost or by its IP address, or start it with --host NAME"
	case isCrossOrigin(r) && !opensConsole(r):
		return "a web page from another origin may not call this server: if this is no browser, send no Origin header"
	}
	return ""
}

// isPublic reports whether a request is for what anyone may know, and needs
// before TLS can work. With a query, /health could be a queue of that name.
func isPublic(r *http.Request) bool {
	path := r.URL.Path
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) &&
		(path == caPath || path == localhostCAPath || path == "/health" && !r.URL.Query().Has("api-version"))
}

// opensConsole reports whether a request follows a link to the console's page, as
// from a wiki or an alert. That page holds no data, and its address changes nothing.
func opensConsole(r *http.Request) bool {
	path := r.URL.Path
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate" && r.Header.Get("Sec-Fetch-Dest") == "document" &&
		(path == "/" || path == "/-" || path == "/-/") && !r.URL.Query().Has("api-version")
}

// isCrossOrigin differs from http.CrossOriginProtection in covering GET, which
// opens a WebSocket. Python's WebSocket client names the server as its Origin.
func isCrossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	from, err := url.Parse(origin)
	return origin != "" && (err != nil || from.Host == "" || !strings.EqualFold(from.Host, r.Host))
}
