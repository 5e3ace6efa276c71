package outbound

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"
)

// fallbackAfter is how long an address may stay silent when the name has another.
const fallbackAfter = 3 * time.Second

func systemResolve(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func systemDial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", to.String())
}

// callKey finds a call's context. net/http lets a dial outlive its request, and
// keeps only the values.
type callKey struct{}

func (c *Client) dialPlain(ctx context.Context, _, address string) (net.Conn, error) {
	return c.dial(ctx.Value(callKey{}).(context.Context), address, !c.options.Dev)
}

func (c *Client) dialTLS(ctx context.Context, _, address string) (net.Conn, error) {
	ctx = ctx.Value(callKey{}).(context.Context)
	conn, err := c.dial(ctx, address, false)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address) // dial has split it too
	secure := tls.Client(conn, &tls.Config{ServerName: host, RootCAs: c.roots()})
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, &failure{ErrConnection, fmt.Sprintf("TLS with %s failed: %v", address, err)}
	}
	return secure, nil
}

// dial resolves a name once, and connects only to the very addresses that it
// checked, so a name that changes its answer gains nothing.
func (c *Client) dial(ctx context.Context, address string, loopbackOnly bool) (net.Conn, error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return nil, refused("the URL's host is malformed: put an IPv6 address in brackets")
	}
	port, _ := strconv.ParseUint(digits, 10, 16) // checkURL has parsed it too
	addrs, err := c.permitted(ctx, host, loopbackOnly)
	for i, addr := range addrs {
		var conn net.Conn
		if conn, err = c.connect(ctx, netip.AddrPortFrom(addr.Unmap(), uint16(port)), i == len(addrs)-1); err == nil {
			return &ownedConn{conn, context.AfterFunc(c.life, func() { conn.Close() })}, nil
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

// permitted returns the host's addresses that may be dialled, or why none may.
func (c *Client) permitted(ctx context.Context, host string, loopbackOnly bool) (addrs []netip.Addr, err error) {
	literal, err := netip.ParseAddr(host)
	found := []netip.Addr{literal}
	if err != nil {
		found, err = c.options.Resolve(ctx, host)
	}
	if err != nil {
		return nil, &failure{ErrResolution, fmt.Sprintf("%q did not resolve: %v", host, err)}
	}
	err = &failure{ErrResolution, fmt.Sprintf("%q has no address: check its spelling", host)}
	for _, addr := range found {
		if refusal := checkAddr(addr.Unmap(), loopbackOnly); refusal != nil {
			err = refused("%q resolved, but %v", host, refusal)
		} else {
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return nil, err
	}
	return addrs, nil
}

func (c *Client) connect(ctx context.Context, to netip.AddrPort, last bool) (net.Conn, error) {
	if !last {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, fallbackAfter)
		defer cancel()
	}
	return c.options.Dial(ctx, to)
}

// ownedConn closes with its client, whatever net/http is doing with it.
type ownedConn struct {
	net.Conn
	disown func() bool
}

func (c *ownedConn) Close() error {
	c.disown()
	return c.Conn.Close()
}

// trusting returns the system's roots and the extra ones. Nil means the system's alone.
func trusting(extra []*x509.Certificate) *x509.CertPool {
	if len(extra) == 0 {
		return nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	for _, root := range extra {
		pool.AddCert(root)
	}
	return pool
}
