package admin

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

const signatureScheme = "SharedAccessSignature "

// admit verifies that the request may manage path.
func (c *call) admit(path string) (err error) {
	c.grant, err = c.verify(c.r.Header.Get("Authorization"), path, auth.Manage)
	c.r = c.r.WithContext(manage.AskedBy(c.r.Context(), c.grant.Caller(c.r.RemoteAddr)))
	return err
}

// stillAllowed is asked after a wait, or the holder of a removed key could write it back.
func (c *call) stillAllowed() error {
	if c.grant.Expired(clockx.Real().Now()) || c.grant.Revoked() {
		return refuse(http.StatusUnauthorized, "The token expired during the request, or its key was changed or removed. Nothing was changed.")
	}
	return nil
}

// check verifies that the request has a right on path.
func (c *call) check(path string, right auth.Rights) error {
	_, err := c.verify(c.r.Header.Get("Authorization"), path, right)
	return err
}

func (c *call) verify(token, path string, right auth.Rights) (auth.Grant, error) {
	return c.Keys.CheckToken(c.r, token, path, right, clockx.Real().Now())
}

// checkTarget verifies that the caller may manage the entity that it wants to
// forward to. SDKs sign a request for one entity, and add a token for the other.
func (c *call) checkTarget(field, target, header string) error {
	token := c.r.Header.Get(header)
	if _, err := c.verify(token, target, auth.Manage); err == nil || c.check(target, auth.Manage) == nil {
		return nil
	}
	// The Go client signs a bare name as it is, so "shop/orders" reads as the path
	// "orders" on the host "shop". The key of an entity "orders" must not pass.
	if fields, _ := url.ParseQuery(strings.TrimPrefix(token, signatureScheme)); len(fields["sr"]) == 1 && strings.EqualFold(fields.Get("sr"), target) {
		if grant, err := c.verify(token, auth.PathOf(target), auth.Manage); err == nil && !grant.Revocable() {
			return nil
		}
	}
	return refuse(http.StatusUnauthorized,
		"Manage claims required on '%.300s', the target of %s. Use a key that covers both entities, or give the target's token in %s.", target, field, header)
}
