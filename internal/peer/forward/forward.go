// Package forward takes HTTP requests to the one node of a cluster that runs the
// services, and serves them there. That node checks the caller's token itself.
package forward

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/peer"
	"github.com/peeklock/peeklock/internal/realtime"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	purpose = "http"

	// patience is how long a request waits for the services to start somewhere.
	patience   = peer.Term + 3*peer.Beat
	pause      = 50 * time.Millisecond
	answerTime = 5 * time.Minute // for a client to take an answer that is not a stream
)

// What the first node knows of a request. A client's own values are overwritten.
const (
	clientHeader   = "Peeklock-Client"
	tlsHeader      = "Peeklock-Tls"
	opennessHeader = "Peeklock-Openness"
)

// proxyHeaders are those that [httputil.ReverseProxy] drops. A workflow sees them on any node.
var proxyHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

// Openness is how little a node asks of its callers.
type Openness int

// From the least open to the most.
const (
	Closed    Openness = iota
	WellKnown          // it takes the emulator's key
	Dev
)

// Options configures a [Forwarder].
type Options struct {
	Mesh peer.Mesh

	// Home returns the node that runs the services or is about to, or "".
	Home func() string

	// Openness is this node's. It serves nothing that came through a stricter one.
	Openness Openness

	Logger *slog.Logger
}

// Forwarder is both ends: the handler for this node's clients, and the server for other nodes.
type Forwarder struct {
	Options
	transport *http.Transport
	server    *http.Server
	serving   sync.WaitGroup

	mu   sync.Mutex
	term *term // nil unless the services run here
}

// term is one stay of the services on this node.
type term struct {
	ctx      context.Context
	handler  http.Handler
	requests sync.WaitGroup
}

// New starts to listen for other nodes.
func New(options Options) *Forwarder {
	f := &Forwarder{Options: options}
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true) // the mesh has encrypted it
	// Only pings tell a paused node from a long wait.
	h2 := &http.HTTP2Config{SendPingTimeout: 2 * peer.Beat, PingTimeout: peer.Term, MaxConcurrentStreams: 1000, MaxReceiveBufferPerStream: 64 << 10}
	f.transport = &http.Transport{
		Protocols: &protocols, HTTP2: h2, DisableCompression: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, 2*peer.Beat)
			defer cancel()
			conn, err := f.Mesh.Dial(ctx, address, purpose)
			if err != nil {
				return nil, errors.Join(errNotSent, err)
			}
			return plain{conn}, nil
		},
	}
	f.server = &http.Server{
		Handler: http.HandlerFunc(f.serveNode), Protocols: &protocols, HTTP2: h2, ReadHeaderTimeout: peer.Term,
		ErrorLog: slog.NewLogLogger(f.Logger.Handler(), slog.LevelDebug),
	}
	listener := plainListener{f.Mesh.Listen(purpose)}
	f.serving.Go(func() { _ = f.server.Serve(listener) }) // it ends only when closed
	return f
}

// plain hides a stream's TLS from net/http, which would want it to have negotiated HTTP/2.
type plain struct{ net.Conn }

type plainListener struct{ net.Listener }

func (l plainListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return plain{conn}, err
}

// Host has handler serve the whole cluster's requests until ctx ends. It then cuts
// short those that are under way, and returns when they have ended.
func (f *Forwarder) Host(ctx context.Context, handler http.Handler) {
	t := &term{ctx: ctx, handler: handler}
	f.setTerm(t)
	<-ctx.Done()
	f.setTerm(nil)
	t.requests.Wait()
}

func (f *Forwarder) setTerm(t *term) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.term = t
}

// Close comes after the last [Forwarder.Host] has returned.
func (f *Forwarder) Close() {
	_ = f.server.Close() // the mesh may have closed the listener
	f.serving.Wait()
	f.transport.CloseIdleConnections()
}

// ServeHTTP serves a client of this node, wherever the services are.
func (f *Forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	persist(w, r, func() bool {
		if f.serveHere(w, r) {
			return true
		}
		home := f.Home()
		return home != "" && home != f.Mesh.Self() && f.send(w, r, home)
	})
}

// persist calls try until it has answered the request, or patience runs out.
func persist(w http.ResponseWriter, r *http.Request, try func() bool) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	for !try() {
		if realtime.Sleep(ctx, pause) != nil {
			unavailable(w, "no node runs this service just now, and nothing was changed: try again")
			return
		}
	}
}

func unavailable(w http.ResponseWriter, why string) {
	w.Header().Set("Retry-After", "1")
	wire.Refuse(w, http.StatusServiceUnavailable, why) // which gRPC reads as UNAVAILABLE
}

// serveHere reports whether the services run on this node.
func (f *Forwarder) serveHere(w http.ResponseWriter, r *http.Request) bool {
	f.mu.Lock()
	t := f.term
	if t != nil {
		t.requests.Add(1)
		defer t.requests.Done()
	}
	f.mu.Unlock()
	if t == nil {
		return false
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	cut := make(chan struct{})
	stop := context.AfterFunc(t.ctx, func() {
		defer close(cut)
		cancel()
		// A client that does not read or write must not hold up the move.
		control, soon := http.NewResponseController(w), clockx.Real().Now().Add(peer.Beat)
		_, _ = control.SetReadDeadline(soon), control.SetWriteDeadline(soon) // they fail only where there is none
	})
	defer func() {
		if !stop() {
			<-cut
		}
	}()
	answer := &watched{ResponseWriter: w}
	t.handler.ServeHTTP(answer, r.WithContext(ctx))
	if !answer.begun && t.ctx.Err() != nil { // net/http would make that silence a 200
		unavailable(w, "this service is moving to another node, so this may or may not have happened")
	}
	return true
}

// watched notes whether a handler has begun its answer.
type watched struct {
	http.ResponseWriter
	begun bool
}

func (w *watched) WriteHeader(status int) {
	w.begun = true
	w.ResponseWriter.WriteHeader(status)
}

func (w *watched) Write(b []byte) (int, error) {
	w.begun = true
	return w.ResponseWriter.Write(b)
}

func (w *watched) FlushError() error {
	w.begun = true
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *watched) Unwrap() http.ResponseWriter { return w.ResponseWriter }

var errNotSent = errors.New("the node was not reached")

// send reports false if home was not reached, so that the request may go elsewhere.
func (f *Forwarder) send(w http.ResponseWriter, r *http.Request, home string) (answered bool) {
	control, answered := http.NewResponseController(w), true
	limit := func() { _ = control.SetWriteDeadline(clockx.Real().Now().Add(answerTime)) } // fails only where there is none
	_ = control.SetWriteDeadline(time.Time{})                                             // the other node knows how long this may take
	defer limit()
	proxy := httputil.ReverseProxy{
		Transport: f.transport, ErrorLog: f.server.ErrorLog,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", home, r.URL.RawQuery
			// HTTP/2 refuses an offer to upgrade, which no service would take up.
			p.Out.Header.Del("Connection")
			p.Out.Header.Del("Upgrade")
			for _, name := range proxyHeaders {
				p.Out.Header[name] = r.Header[name]
			}
			p.Out.Header.Set(clientHeader, r.RemoteAddr)
			p.Out.Header.Set(tlsHeader, strconv.FormatBool(r.TLS != nil))
			p.Out.Header.Set(opennessHeader, strconv.Itoa(int(f.Openness)))
		},
		ModifyResponse: func(answer *http.Response) error {
			if answer.ContentLength >= 0 {
				limit()
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if answered = !errors.Is(err, errNotSent); answered {
				unavailable(w, "the node that runs this service did not answer, so this may or may not have happened")
			}
		},
	}
	body := r.Body
	r.Body = keptOpen{body}
	defer func() { r.Body = body }()
	proxy.ServeHTTP(w, r)
	return answered
}

// keptOpen is a body that outlives a failed attempt. The server closes it.
type keptOpen struct{ io.Reader }

func (keptOpen) Close() error { return nil }

// serveNode serves a request that another node has sent. It goes no further, or two that disagree would play catch.
func (f *Forwarder) serveNode(w http.ResponseWriter, r *http.Request) {
	if theirs, err := strconv.Atoi(r.Header.Get(opennessHeader)); err != nil || Openness(theirs) < f.Openness {
		wire.Refuse(w, http.StatusForbidden, "the node that runs this service lets in more callers than this one: start all nodes with the same --dev and --root-key")
		return
	}
	r.RemoteAddr, r.TLS = r.Header.Get(clientHeader), nil
	if r.Header.Get(tlsHeader) == "true" {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	for _, name := range []string{clientHeader, tlsHeader, opennessHeader} {
		r.Header.Del(name)
	}
	persist(w, r, func() bool { return f.serveHere(w, r) })
}
