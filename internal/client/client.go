// Package client calls the routes under /-/api, whose JSON is in package wire.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/wire"
)

// Variable holds the connection string of the command line's clients.
const Variable = "PEEKLOCK_CONNECTION_STRING"

// ErrUnreachable means that no request left this machine.
var ErrUnreachable = errors.New("cannot reach")

// Refusal is an answer with a status of failure.
type Refusal struct {
	Status int
	Why    string
}

func (r *Refusal) Error() string { return r.Why }

// Status returns the status of a [Refusal], and zero for any other error.
func Status(err error) int {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Status
	}
	return 0
}

// Client is the client of one server.
type Client struct {
	to connstr.Connection
	// A bare transport has no proxy and follows no redirect: a token goes to this server alone.
	transport *http.Transport
}

// New returns a client for a connection string, or for the local server if that is empty.
func New(connection string) (c *Client, err error) {
	c = &Client{to: connstr.Local, transport: &http.Transport{
		DialContext:           (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout:   time.Minute,
		ResponseHeaderTimeout: 5 * time.Minute,
		IdleConnTimeout:       30 * time.Second, // before the server closes it under a request
	}}
	if connection != "" {
		c.to, err = connstr.Parse(connection)
	}
	return c, err
}

// Host returns the server's host:port.
func (c *Client) Host() string { return c.to.Host }

// Token returns a signature for a path and all below it. The path "" is the namespace.
func (c *Client) Token(path string, expires time.Time) string {
	return auth.Sign(auth.Key{Name: c.to.KeyName, Secret: c.to.Key}, "sb://"+c.to.Host+"/"+path, expires)
}

// Close lets go of idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Call sends body to a route below /-/api, and reads the answer. Either may be nil.
func (c *Client) Call(ctx context.Context, method, route string, query url.Values, body, answer any) error {
	stream, err := c.Open(ctx, method, "/-/api"+route+"?"+query.Encode(), body)
	if err != nil {
		return err
	}
	defer stream.Close()
	content, err := io.ReadAll(stream)
	if err != nil {
		return fmt.Errorf("the answer of %s broke off: %w", c.to.Host, err)
	}
	if answer != nil && json.Unmarshal(content, answer) != nil {
		return errors.New(c.stranger(http.StatusOK))
	}
	return nil
}

// Open makes a request for any path, and returns the body of a successful answer.
func (c *Client) Open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	request, err := c.request(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	defer response.Body.Close()
	var problem wire.Problem
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&problem) // then it stays empty
	switch {
	case problem.Error == "":
		problem.Error = c.stranger(response.StatusCode)
	case response.StatusCode == http.StatusUnauthorized:
		problem.Error = fmt.Sprintf("%s refused the key %s (401): %s: set %s to the connection string that the server printed",
			c.to.Host, c.to.KeyName, problem.Error, Variable)
	}
	return nil, &Refusal{Status: response.StatusCode, Why: problem.Error}
}

func (c *Client) request(ctx context.Context, method, path string, body any) (*http.Request, error) {
	var content bytes.Buffer
	if body != nil {
		encoder := json.NewEncoder(&content)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(body); err != nil {
			return nil, err
		}
	}
	scheme := "http://"
	if c.to.TLS {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, method, scheme+c.to.Host+path, &content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", c.Token("", clockx.Real().Now().Add(10*time.Minute)))
	request.Header.Set("Content-Type", "application/json")
	return request, nil
}

func (c *Client) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("stopped: %w", context.Cause(ctx))
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w %s safely: %w: set SSL_CERT_FILE to a copy of its /-/ca.pem, and call it by a name that it has", ErrUnreachable, c.to.Host, err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("%w %s: %w: start it with peeklock serve, or set %s", ErrUnreachable, c.to.Host, op.Err, Variable)
	}
	return fmt.Errorf("%s gave no answer: %w: check that it is a running Peeklock", c.to.Host, err)
}

func (c *Client) stranger(status int) string {
	return fmt.Sprintf("%s does not answer as Peeklock does (status %d): check the Endpoint in %s", c.to.Host, status, Variable)
}
