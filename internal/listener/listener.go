// Package listener serves several protocols on one port, and tells them apart
// by a connection's first bytes.
package listener

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/peeklock/peeklock/clockx"
)

const (
	maxConnections = 20_000
	reservedFiles  = 512              // for the store, to which running out of them is a failed write
	greetingTime   = 20 * time.Second // to send the first bytes, or a request's headers
	acceptPause    = 100 * time.Millisecond
)

// Handlers are what is behind the ports.
type Handlers struct {
	// AMQP serves a connection until it ends or ctx does.
	AMQP func(ctx context.Context, c net.Conn)
	HTTP http.Handler

	// MayUseKey says whether a peer may send secrets over a plain connection,
	// which every AMQP client does.
	MayUseKey func(peer net.Addr) bool

	Logger *slog.Logger
}

// Group is a set of ports being served.
type Group struct {
	Handlers
	ctx     context.Context
	cancel  context.CancelFunc
	web     *http.Server
	webDoor *handOver
	running sync.WaitGroup
	open    atomic.Int64
	limit   int64
	refusal rate.Sometimes // clients retry, so refusals come in floods
}

// Serve accepts connections until the sockets are closed.
func Serve(sockets []net.Listener, h Handlers) *Group {
	g := &Group{Handlers: h, webDoor: newHandOver(sockets[0].Addr()), refusal: rate.Sometimes{First: 5, Interval: time.Second}}
	g.limit = connectionLimit(fileLimit())
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.web = &http.Server{
		Handler:           h.HTTP,
		ReadHeaderTimeout: greetingTime,
		ReadTimeout:       time.Minute,
		WriteTimeout:      time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(h.Logger.Handler(), slog.LevelWarn),
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				close(c.(*sniffed).served)
			}
		},
	}
	g.running.Go(func() { _ = g.web.Serve(g.webDoor) }) // it ends only when closed
	for _, socket := range sockets {
		g.running.Go(func() { g.accept(socket) })
	}
	return g
}

func connectionLimit(files uint64) int64 {
	return int64(min(files-min(reservedFiles, files/2), maxConnections))
}

// Close ends every connection and waits for its handler. Close the sockets first.
func (g *Group) Close() {
	g.cancel()
	g.web.Close()
	g.running.Wait()
}

func (g *Group) accept(socket net.Listener) {
	for {
		c, err := socket.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // most likely out of file descriptors, which passes
			g.refuse(socket.Addr(), "cannot accept a connection: "+err.Error())
			if clockx.SleepUntil(g.ctx, clockx.Real(), clockx.Real().Now().Add(acceptPause)) != nil {
				return
			}
		case g.open.Add(1) > g.limit:
			g.refuse(c.RemoteAddr(), fmt.Sprintf("refused a connection: %d are open, which is the limit", g.limit))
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

// A TLS connection starts with a handshake record. We answer with a fatal
// handshake_failure alert, which clients report better than a closed socket.
const (
	tlsHandshake = 0x16
	tlsRefusal   = "\x15\x03\x03\x00\x02\x02\x28"
)

func (g *Group) route(raw net.Conn) {
	c, err := g.sniff(raw)
	switch {
	case err != nil: // a port probe, or a client that never spoke
	case c.first[0] == tlsHandshake:
		g.refuse(c.RemoteAddr(), "refused a connection: TLS is not supported, so add UseDevelopmentEmulator=true to the connection string")
		_, _ = io.WriteString(c, tlsRefusal)
	case string(c.first) != "AMQP":
		if g.webDoor.give(c) {
			<-c.served
		}
	case g.MayUseKey(c.RemoteAddr()):
		g.AMQP(g.ctx, c)
	default:
		g.refuse(c.RemoteAddr(), "refused a connection from another machine: it is not encrypted, and plain text is not allowed")
	}
}

func (g *Group) sniff(c net.Conn) (*sniffed, error) {
	ctx, cancel := context.WithTimeout(g.ctx, greetingTime)
	defer cancel()
	defer context.AfterFunc(ctx, func() { c.Close() })()
	first := make([]byte, 4)
	_, err := io.ReadFull(c, first)
	return &sniffed{Conn: c, first: first, served: make(chan struct{})}, err
}

func (g *Group) refuse(addr net.Addr, why string) {
	g.refusal.Do(func() { g.Logger.Warn(why, "address", addr.String()) })
}

// IsLoopback reports whether an address can be reached from this machine only.
func IsLoopback(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}
