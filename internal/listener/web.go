package listener

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// What HTTP allows before a front has seen who is calling. A front extends the
// time of a request that it has authenticated with an http.ResponseController.
const (
	requestTime    = time.Minute // to send a request, to take its answer, and between two
	maxHeaderBytes = 64 << 10    // room for three bearer tokens, as when forwarding is set up
	maxStreams     = 1000        // each wait of a Durable Task client is one
	maxUnreadBytes = 256 << 10   // of all the bodies on one HTTP/2 connection
)

// web is the HTTP server behind all ports.
type web struct {
	server   *http.Server
	door     *handOver
	visits   sync.Map     // net.Conn to *visit
	handlers sync.RWMutex // held for reading by each handler that runs
}

// A visit is the time that a connection spends with the HTTP server.
type visit struct {
	raw              net.Conn
	closed, hijacked chan struct{}
	webSocket        chan net.Conn // takes the connection back once it is upgraded
}

type visitKey struct{}

func newWeb(ctx context.Context, handler http.Handler, addr net.Addr, log *slog.Logger) *web {
	w := &web{door: newHandOver(addr)}
	w.server = &http.Server{
		Handler: http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
			w.handlers.RLock()
			defer w.handlers.RUnlock()
			if ctx.Err() != nil {
				panic(http.ErrAbortHandler) // what is behind the handler may have closed
			}
			handler.ServeHTTP(answer, r)
		}),
		ReadHeaderTimeout: greetingTime,
		ReadTimeout:       requestTime,
		WriteTimeout:      requestTime,
		IdleTimeout:       requestTime,
		MaxHeaderBytes:    maxHeaderBytes,
		Protocols:         new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReadFrameSize:              16 << 10,
			MaxReceiveBufferPerConnection: maxUnreadBytes,
			MaxReceiveBufferPerStream:     maxUnreadBytes,
			WriteByteTimeout:              requestTime,
		},
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			v, _ := w.visits.Load(c)
			return context.WithValue(ctx, visitKey{}, v)
		},
		ConnState: func(c net.Conn, state http.ConnState) {
			switch v, ok := w.visits.Load(c); {
			case ok && state == http.StateClosed:
				close(v.(*visit).closed)
			case ok && state == http.StateHijacked:
				close(v.(*visit).hijacked)
			}
		},
	}
	w.server.Protocols.SetHTTP1(true)
	w.server.Protocols.SetHTTP2(true)
	w.server.Protocols.SetUnencryptedHTTP2(true)
	return w
}

func (w *web) run() { _ = w.server.Serve(w.door) } // it ends only when closed

// close returns once no handler is running. End the context of newWeb first.
func (w *web) close() {
	w.server.Close()
	w.handlers.Lock()
	defer w.handlers.Unlock()
	w.door.Close()
}

// serve speaks HTTP on c, which is on the socket raw. It returns nil when c has
// ended, as it does with ctx, or else the WebSocket that c has become.
func (w *web) serve(ctx context.Context, c, raw net.Conn) net.Conn {
	v := &visit{raw: raw, closed: make(chan struct{}), hijacked: make(chan struct{}), webSocket: make(chan net.Conn, 1)}
	w.visits.Store(c, v)
	defer w.visits.Delete(c)
	if !w.door.give(c) {
		return nil
	}
	select {
	case webSocket := <-v.webSocket:
		return webSocket
	case <-v.closed:
	case <-ctx.Done():
		// After a refusal, net/http lingers for half a second, which must not outlast a shutdown.
		raw.Close()
		select {
		case <-v.closed:
		case <-v.hijacked:
		}
	}
	return nil
}
