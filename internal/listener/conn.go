package listener

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
)

// sniffed is a connection whose first bytes have been read, and are read again.
type sniffed struct {
	net.Conn
	first []byte
}

func sniff(c net.Conn) (*sniffed, error) {
	first := make([]byte, 4)
	_, err := io.ReadFull(c, first)
	return &sniffed{Conn: c, first: first}, err
}

func (c *sniffed) Read(p []byte) (int, error) {
	if len(c.first) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.first)
	c.first = c.first[n:]
	return n, nil
}

// CloseWrite lets a handler finish its last words before it closes.
func (c *sniffed) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// sniffedTLS is sniffed inside TLS. Its method gives requests their TLS field.
type sniffedTLS struct {
	*sniffed
	tls *tls.Conn
}

func (c sniffedTLS) ConnectionState() tls.ConnectionState { return c.tls.ConnectionState() }

// handOver is the listener that net/http accepts its share of connections from.
type handOver struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newHandOver(addr net.Addr) *handOver {
	return &handOver{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handOver) give(c net.Conn) bool {
	select {
	case h.conns <- c:
		return true
	case <-h.closed:
		return false
	}
}

func (h *handOver) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handOver) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handOver) Addr() net.Addr { return h.addr }
