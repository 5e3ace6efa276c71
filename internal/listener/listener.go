// Package listener serves several protocols on one port, and tells them apart
// by a connection's first bytes.
package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/realtime"
)

// DefaultMaxConnections is the limit of a server whose limit of open files is higher.
const DefaultMaxConnections = 20_000

const (
	reservedFiles = 512              // for the store, to which running out of them is a failed write
	greetingTime  = 20 * time.Second // for the first bytes with any TLS handshake, or a request's headers
	acceptPause   = 100 * time.Millisecond
)

// Options says what is behind the ports.
type Options struct {
	// AMQP serves a connection until it ends or ctx does. Once many are open it may be given
	// an amqp.Polled, whose Read does not wait.
	AMQP func(ctx context.Context, c net.Conn)

	// HTTP gets every request. It passes those for AMQP to [ServeWebSocket].
	HTTP http.Handler

	// Certificate is called for each TLS handshake.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)

	// MayUsePlainText says whether a peer may speak AMQP without TLS.
	MayUsePlainText func(peer net.Addr) bool

	// MaxConnections counts all protocols on all ports. Zero means [DefaultMaxConnections].
	MaxConnections int

	// Gathering, if not nil, says when to read the crowd's connections, and busy ones, less often.
	Gathering func() bool

	Logger *slog.Logger
}

// Group is a set of ports being served.
type Group struct {
	Options
	ctx     context.Context
	cancel  context.CancelFunc
	tls     *tls.Config
	web     *web
	running sync.WaitGroup
	open    atomic.Int64
	limit   int64
	crowd   crowd
	refusal rate.Sometimes // clients retry, so refusals come in floods
}

// Serve accepts connections until the sockets are closed.
func Serve(sockets []net.Listener, options Options) *Group {
	g := &Group{Options: options, refusal: rate.Sometimes{First: 5, Interval: time.Second}}
	g.limit = connectionLimit(cmp.Or(options.MaxConnections, DefaultMaxConnections), fileLimit())
	if g.limit < int64(options.MaxConnections) {
		g.Logger.Warn("the limit of open files allows fewer connections than were asked for: raise it with ulimit -n", "connections", g.limit)
	}
	if g.Gathering == nil {
		g.Gathering = func() bool { return false }
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.tls = &tls.Config{
		GetCertificate: options.Certificate,
		MinVersion:     tls.VersionTLS12,
		// HTTP/1.1 comes first because Azure speaks it, and only it carries WebSockets.
		NextProtos: []string{"http/1.1", "h2", "amqp"},
	}
	g.web = newWeb(g.ctx, options.HTTP, sockets[0].Addr(), options.Logger)
	g.running.Go(g.web.run)
	for _, socket := range sockets {
		g.running.Go(func() { g.accept(socket) })
	}
	return g
}

func connectionLimit(wanted int, files uint64) int64 {
	return int64(min(files-min(reservedFiles, files/2), uint64(wanted)))
}

// Close ends every connection and waits for its handler. Close the sockets first.
func (g *Group) Close() {
	g.cancel()
	g.web.close()
	g.running.Wait()
	g.crowd.close()
}

func (g *Group) accept(socket net.Listener) {
	for {
		c, err := socket.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // most likely out of file descriptors, which passes
			g.refuse(socket.Addr(), "cannot accept a connection: "+err.Error())
			if realtime.Sleep(g.ctx, acceptPause) != nil {
				return
			}
		case g.open.Add(1) > g.limit:
			g.refuse(c.RemoteAddr(), fmt.Sprintf("refused a connection: %d are open, which is the limit: raise --max-connections", g.limit))
			g.drop(c)
		default:
			g.running.Go(func() {
				defer g.drop(c)
				g.route(c)
			})
		}
	}
}

func (g *Group) drop(c net.Conn) {
	c.Close()
	g.open.Add(-1)
}

func (g *Group) route(raw net.Conn) {
	lowest, c, isAMQP, err := g.greet(raw)
	_, encrypted := c.(sniffedTLS)
	switch {
	case err != nil: // a port probe, a client that never spoke, or a failed handshake
	case !isAMQP:
		if webSocket := g.web.serve(g.ctx, c, raw); webSocket != nil {
			g.AMQP(g.ctx, webSocket)
		}
	case encrypted || g.MayUsePlainText(c.RemoteAddr()):
		g.serveAMQP(c, lowest)
	default:
		g.refuse(c.RemoteAddr(), "refused plain text from another machine: take UseDevelopmentEmulator=true out of its connection string, or start the server with --allow-plaintext")
	}
}

// serveAMQP puts the crowd's socket or a gatherer under lowest, which is c or lies under its TLS.
func (g *Group) serveAMQP(c net.Conn, lowest *sniffed) {
	tcp, isTCP := lowest.Conn.(*net.TCPConn)
	if !isTCP {
		g.AMQP(g.ctx, c)
	} else if m := g.joinCrowd(tcp); m != nil {
		defer m.Close()
		lowest.Conn = m
		g.AMQP(g.ctx, inCrowd{c, m})
	} else {
		lowest.Conn = &gatherer{TCPConn: tcp, wanted: g.Gathering}
		g.AMQP(g.ctx, c)
	}
}

// tlsHandshake is the first byte of a TLS connection.
const tlsHandshake = 0x16

// greet finds what a client speaks, and returns the connection to speak it on, and its layer just above raw.
func (g *Group) greet(raw net.Conn) (outer *sniffed, c net.Conn, isAMQP bool, err error) {
	hangUp := func() { raw.Close() }
	defer context.AfterFunc(g.ctx, hangUp)()
	defer clockx.Real().At(clockx.Real().Now().Add(greetingTime), hangUp).Stop()

	outer, err = sniff(raw)
	if err != nil || outer.first[0] != tlsHandshake {
		return outer, outer, string(outer.first) == "AMQP", err
	}
	secure := tls.Server(outer, g.tls)
	if err := secure.Handshake(); err != nil {
		if g.ctx.Err() == nil {
			g.refuse(raw.RemoteAddr(), "a TLS handshake failed: does the client trust this server's certificate?", "cause", fmt.Sprintf("%.300s", err))
		}
		return nil, nil, false, err
	}
	if secure.ConnectionState().NegotiatedProtocol == "h2" {
		return outer, secure, false, nil // net/http speaks it only on a *tls.Conn
	}
	inner, err := sniff(secure)
	return outer, sniffedTLS{inner, secure}, string(inner.first) == "AMQP", err
}

func (g *Group) refuse(addr net.Addr, why string, attributes ...any) {
	g.refusal.Do(func() { g.Logger.With("address", addr.String()).Warn(why, attributes...) })
}

// IsLoopback reports whether an address can be reached from this machine only.
func IsLoopback(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}
