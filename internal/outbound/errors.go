package outbound

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
)

// An error of this package matches one of these, or is the error of the caller's
// context. None quotes a URL's path, query or password.
var (
	ErrRefused       = errors.New("refused before connecting") // by the guard, or as no valid request; a retry will not help
	ErrResolution    = errors.New("the name did not resolve")
	ErrConnection    = errors.New("the connection failed") // or TLS did, or the peer does not speak HTTP
	ErrTimeout       = errors.New("the call timed out")
	ErrReplyTooLarge = errors.New("the reply is too large")
	ErrClosed        = errors.New("the outbound client is closed")
)

// failure wraps no cause, since a cause may quote a secret.
type failure struct {
	class error
	text  string
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.class }

// explain classes the transport's error.
func (c *call) explain(err error) error {
	switch {
	case c.caller.Err() != nil:
		return c.caller.Err()
	case c.life.Err() != nil:
		return ErrClosed
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	}
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	text := err.Error()
	if strings.HasPrefix(text, "net/http: invalid") { // a method or a header, whose value is left out
		return refused("the request to %s cannot be sent: %s", c.host, strings.TrimPrefix(text, "net/http: "))
	}
	// net/http quotes what it cannot parse, and a peer may have echoed the request.
	text, _, _ = strings.Cut(text, `"`)
	class := ErrConnection
	if timed, ok := errors.AsType[net.Error](err); ok && timed.Timeout() {
		class = ErrTimeout
	}
	return &failure{class, fmt.Sprintf("the connection to %s failed: %s", c.host, strings.TrimRight(text, ": "))}
}
