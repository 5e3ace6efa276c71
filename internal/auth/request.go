package auth

import (
	"errors"
	"net/http"
	"time"
)

// ErrMissingRight means that a token is good, but does not allow the operation.
var ErrMissingRight = errors.New("the token does not give the needed right")

// CheckRequest verifies a request's Authorization header, and that it gives right on path.
func (k *Keyring) CheckRequest(r *http.Request, path string, right Rights, now time.Time) (Grant, error) {
	grant, err := k.Verify(r.Header.Get("Authorization"), now)
	if err == nil && !grant.Allows(path, right, now) {
		return Grant{}, ErrMissingRight
	}
	return grant, err
}
