// Package outbound is the one HTTP client for URLs that users give the server:
// webhooks, blob containers and a workflow's calls. It follows no redirect, uses
// no proxy, bounds each call's time and reply, and never connects to a link-local,
// unspecified, multicast or cloud metadata address. Loopback and private
// addresses are allowed, since that is where a self-hosted server's peers are.
package outbound

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

// Options are a client's settings. The zero value is the strictest.
type Options struct {
	// Dev allows plain http beyond loopback. It lifts no other guard.
	Dev bool
	// Roots are trusted besides the system's.
	Roots []*x509.Certificate

	// Resolve and Dial stand in for the network in tests. Nil means the system's.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
}

// Limits bound one call.
type Limits struct {
	// Timeout is real time, from resolving the name to the body's last byte. Zero means 30 s.
	Timeout time.Duration
	// MaxReply is the most bytes of body, once decompressed. Zero means 1 MiB.
	MaxReply int64
}

// Client is safe for concurrent use. It runs no goroutine until its first call.
type Client struct {
	options   Options
	transport *http.Transport
	roots     func() *x509.CertPool
	life      context.Context
	end       context.CancelFunc
}

// New returns a client, which the caller must close.
func New(options Options) *Client {
	if options.Resolve == nil {
		options.Resolve = systemResolve
	}
	if options.Dial == nil {
		options.Dial = systemDial
	}
	c := &Client{options: options, roots: sync.OnceValue(func() *x509.CertPool { return trusting(options.Roots) })}
	c.life, c.end = context.WithCancel(context.Background())
	c.transport = &http.Transport{
		DialContext: c.dialPlain, DialTLSContext: c.dialTLS,
		MaxIdleConns: 256, MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 256 << 10,
	}
	return c
}

// Check is [CheckURL] under the client's options.
func (c *Client) Check(url string) error { return CheckURL(url, c.options.Dev) }

// Close ends the calls under way with [ErrClosed], and closes every connection.
func (c *Client) Close() {
	c.end()
	c.transport.CloseIdleConnections()
}

// Reply is a response, read and closed. A redirect is a reply like any other.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Do makes one call. If the status came but not the whole body, as with
// [ErrReplyTooLarge], it returns the reply so far together with the error.
func (c *Client) Do(request *http.Request, limits Limits) (*Reply, error) {
	response, err := c.open(request, limits)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return &Reply{Status: response.StatusCode, Header: response.Header, Body: body}, err
}

// Transport is the client in the form that an SDK takes.
type Transport struct {
	client *Client
	limits Limits
}

// Transport returns a transport whose every call has these limits.
func (c *Client) Transport(limits Limits) Transport { return Transport{c, limits} }

// RoundTrip implements [http.RoundTripper]. A redirect loses its Location, so
// that an [http.Client] cannot follow it.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.client.open(request, t.limits)
	if err == nil && response.StatusCode/100 == 3 {
		response.Header.Del("Location")
	}
	return response, err
}

// Do is RoundTrip under the name that Azure's SDKs call. Prefer it to an
// [http.Client], which adds the URL's query to every error.
func (t Transport) Do(request *http.Request) (*http.Response, error) { return t.RoundTrip(request) }

func (c *Client) open(request *http.Request, limits Limits) (*http.Response, error) {
	err := checkURL(request.URL, c.options.Dev)
	if c.life.Err() != nil {
		err = ErrClosed
	}
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	call := c.begin(request, limits)
	request = request.Clone(context.WithValue(call.ctx, callKey{}, call.ctx))
	if user := request.URL.User; user != nil && request.Header != nil && request.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		defer call.end()
		return nil, call.explain(err)
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		response.Body.Close() // it is the bare connection, which no context bounds
		response.Body = http.NoBody
	}
	call.body = http.MaxBytesReader(nil, response.Body, cmp.Or(limits.MaxReply, 1<<20))
	response.Body = call
	return response, nil
}

// call is one request under way, and then the body of its reply.
type call struct {
	host         string
	life, caller context.Context // the client's and the request's
	ctx          context.Context // ends with either, or at the timeout
	end          func()
	body         io.ReadCloser
}

func (c *Client) begin(request *http.Request, limits Limits) *call {
	host, timeout := request.URL.Host, cmp.Or(limits.Timeout, 30*time.Second)
	ctx, cancel := context.WithCancelCause(request.Context())
	disown := context.AfterFunc(c.life, func() { cancel(ErrClosed) })
	ctx, stop := context.WithTimeoutCause(ctx, timeout, &failure{ErrTimeout, fmt.Sprintf("%s did not answer in full within %v", host, timeout)})
	return &call{host: host, life: c.life, caller: request.Context(), ctx: ctx, end: func() {
		disown()
		stop()
		cancel(nil)
	}}
}

func (c *call) Read(p []byte) (int, error) {
	n, err := c.body.Read(p)
	if err == nil || err == io.EOF {
		return n, err
	}
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return n, &failure{ErrReplyTooLarge, fmt.Sprintf("the reply of %s is over the limit of %d bytes: have it send less", c.host, over.Limit)}
	}
	return n, c.explain(err)
}

func (c *call) Close() error {
	defer c.end()
	return c.body.Close()
}
