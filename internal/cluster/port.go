package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/realtime"
)

const (
	greetingLimit = 5 * time.Second
	maxGreetings  = 256 // connections that have proved nothing yet; more wait their turn
	acceptPause   = 50 * time.Millisecond
)

// After the TLS handshake the dialler sends its purpose, behind a byte for the
// length, and gets one of these.
const (
	refused byte = iota
	accepted
)

// A port is a node's one listener, and its streams in both directions. Each stream
// is a connection of its own, so one that is stalled holds up no other.
type port struct {
	listener net.Listener
	tls      *tls.Config
	log      *slog.Logger
	warning  rate.Sometimes
	open     context.Context
	shut     context.CancelFunc
	running  sync.WaitGroup

	mu       sync.Mutex
	purposes map[string]*purposeListener
	streams  map[*stream]struct{}
}

func openPort(listener net.Listener, id *identity, log *slog.Logger) *port {
	p := &port{
		listener: listener, tls: id.config(), log: log, warning: rate.Sometimes{First: 3, Interval: time.Minute},
		purposes: map[string]*purposeListener{}, streams: map[*stream]struct{}{},
	}
	p.open, p.shut = context.WithCancel(context.Background())
	p.running.Go(p.serve)
	return p
}

func (p *port) close() {
	p.shut()
	p.listener.Close()
	p.mu.Lock()
	for s := range p.streams {
		s.NetConn().Close()
	}
	p.mu.Unlock()
	p.running.Wait()
}

func (p *port) serve() {
	greetings := make(chan struct{}, maxGreetings)
	for p.open.Err() == nil {
		raw, err := p.listener.Accept()
		if err != nil {
			p.warn("the node port cannot accept a connection", "cause", err)
			_ = realtime.Sleep(p.open, acceptPause)
			continue
		}
		s := p.track(tls.Server(raw, p.tls))
		greetings <- struct{}{}
		p.running.Go(func() {
			l, err := p.greet(s)
			<-greetings
			if err != nil && !errors.Is(err, io.EOF) { // which is only a probe of the port
				p.warn("the node port refused a connection", "from", raw.RemoteAddr().String(), "cause", err)
			}
			if l == nil || !l.offer(s) {
				s.Close()
			}
		})
	}
}

func (p *port) warn(message string, args ...any) {
	if p.open.Err() == nil {
		p.warning.Do(func() { p.log.Warn(message, args...) })
	}
}

// greet returns the listener that a new stream is for, or nil if there is none.
func (p *port) greet(s *stream) (*purposeListener, error) {
	if err := s.SetDeadline(clockx.Real().Now().Add(greetingLimit)); err != nil {
		return nil, err
	}
	var length [1]byte
	if _, err := io.ReadFull(s, length[:]); err != nil {
		return nil, err
	}
	purpose := make([]byte, length[0])
	if _, err := io.ReadFull(s, purpose); err != nil {
		return nil, err
	}
	p.mu.Lock()
	l := p.purposes[string(purpose)]
	p.mu.Unlock()
	if l == nil || l.open.Err() != nil {
		_, err := s.Write([]byte{refused})
		return nil, err
	}
	if _, err := s.Write([]byte{accepted}); err != nil {
		return nil, err
	}
	return l, s.SetDeadline(time.Time{})
}

func (p *port) dial(ctx context.Context, address, purpose string) (_ net.Conn, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("reach the node at %s: %w", address, err)
		}
	}()
	if len(purpose) > math.MaxUint8 {
		return nil, fmt.Errorf("a purpose has at most %d bytes", math.MaxUint8)
	}
	if p.open.Err() != nil {
		return nil, net.ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, greetingLimit)
	defer cancel()
	defer context.AfterFunc(p.open, cancel)()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	s := p.track(tls.Client(raw, p.tls))
	inTime := context.AfterFunc(ctx, func() { raw.Close() })
	// Under TLS 1.3, only the answer shows that the other end took our certificate.
	var answer [1]byte
	if _, err = s.Write(append([]byte{byte(len(purpose))}, purpose...)); err == nil {
		_, err = io.ReadFull(s, answer[:])
	}
	switch {
	case !inTime():
		err = ctx.Err()
	case err == nil && answer[0] == accepted:
		return s, nil
	case err == nil:
		err = fmt.Errorf("it does not listen for %q", purpose)
	}
	s.Close()
	return nil, err
}

// A stream is a connection that ends when its port does.
type stream struct {
	*tls.Conn
	port *port
}

func (p *port) track(conn *tls.Conn) *stream {
	s := &stream{conn, p}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams[s] = struct{}{}
	if p.open.Err() != nil {
		conn.NetConn().Close()
	}
	return s
}

// Close sends no TLS alert, which would wait 5 seconds for a peer that does not read.
func (s *stream) Close() error {
	s.port.mu.Lock()
	delete(s.port.streams, s)
	s.port.mu.Unlock()
	return s.NetConn().Close()
}

type purposeListener struct {
	addr    net.Addr
	arrived chan net.Conn
	open    context.Context
	shut    context.CancelFunc
}

func (p *port) listen(purpose string) net.Listener {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.purposes[purpose] != nil {
		panic("cluster: a second listener for " + purpose)
	}
	l := &purposeListener{addr: p.listener.Addr(), arrived: make(chan net.Conn)}
	l.open, l.shut = context.WithCancel(p.open)
	p.purposes[purpose] = l
	return l
}

func (l *purposeListener) offer(conn net.Conn) bool {
	select {
	case l.arrived <- conn:
		return true
	case <-l.open.Done():
		return false
	}
}

func (l *purposeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.arrived:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *purposeListener) Addr() net.Addr { return l.addr }

func (l *purposeListener) Close() error {
	l.shut()
	return nil
}
