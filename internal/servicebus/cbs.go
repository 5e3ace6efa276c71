package servicebus

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/auth"
)

// A client proves who it is in one of two ways. The SDKs pass SASL as nobody,
// and then put signed tokens on the $cbs node. A plain AMQP client gives a key
// of the namespace in SASL PLAIN. Until one of these succeeds, the engine's
// small limits apply.

const (
	saslPlain       codec.Symbol = "PLAIN"
	maxTokenRequest              = 32 << 10
)

// Authenticate implements amqp.Handler.
func (c *connection) Authenticate(mechanism codec.Symbol, response []byte) bool {
	if mechanism != saslPlain {
		return true
	}
	_, credentials, _ := strings.Cut(string(response), "\x00") // after the authorization id
	name, secret, _ := strings.Cut(credentials, "\x00")
	grant, err := c.keys.Login(name, secret)
	if err != nil {
		c.log.Info("a SASL PLAIN login was refused", "cause", err)
		return false
	}
	return c.admit(grant) == nil
}

func (c *connection) admit(grant auth.Grant) error {
	err := c.access.add(grant)
	if err == nil {
		c.engine.Trust()
	}
	return err
}

// serveCBS runs on the reader, so the token is in force for the very next frame.
func (c *connection) serveCBS(q *request) {
	err := c.putToken(q)
	if err != nil {
		c.log.Debug("a token was refused", "cause", err)
	}
	q.answerPlainly(http.StatusAccepted, nil, err, q.node.path)
}

// putToken goes by the token's own text. The request's type and expiration are
// unsigned, and each SDK writes them differently.
func (c *connection) putToken(q *request) error {
	if operation := q.property("operation"); operation != "put-token" {
		return errNotImplemented("The $cbs operation %.100q", operation)
	}
	token, ok := q.body.(string)
	if !ok {
		return errArgument("The body of put-token must be the token, as a string.")
	}
	audience := auth.PathOf(q.property("name"))
	if err := c.admitToken(token, audience); err != nil {
		return err
	}
	return c.checkExists(audience)
}

func (c *connection) admitToken(token, audience string) error {
	grant, err := c.keys.VerifyFor(c.engine.Context(), token, audience, clockx.Real().Now())
	if expired, ok := errors.AsType[auth.ExpiredError](err); ok { // in Azure's words, which callers match on
		return amqp.Errorf(amqp.UnauthorizedAccess,
			"ExpiredToken: The token is expired. Expiration time: '%s'. Make a new one, and check the client's clock.", expired.At.Format(time.RFC3339))
	}
	if err != nil {
		return amqp.Errorf(amqp.UnauthorizedAccess, "Unauthorized access: %v.", err)
	}
	if !grant.Covers(audience) {
		return amqp.Errorf(amqp.UnauthorizedAccess, "Unauthorized access: the token does not cover '%.300s'. Check its audience, its key's entity or its roles.", audience)
	}
	return c.admit(grant)
}

// checkExists tells of a missing entity before any attach can, as Azure does.
// Only so does the Go SDK give its not-found code.
func (c *connection) checkExists(audience string) error {
	node, err := parseAddress(url.PathEscape(audience)) // decoded again, it could name an entity that the token does not cover
	if err != nil || node.kind == cbsNode || node.kind == guestNode {
		return nil // it names no entity, such as the namespace itself
	}
	if _, err := node.find(c.namespace); err != nil && !c.guestOwns(node, err) {
		if e := translate(err, node.entity); e.Condition == amqp.NotFound {
			return e
		}
	}
	return nil
}
