package auth

import (
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// ErrMissingRight means that a token is good, but does not allow the operation.
var ErrMissingRight = errors.New("the token does not give the needed right")

var (
	errNoToken = errors.New("the request has no Authorization header: send a SharedAccessSignature or a Bearer token")
	armRoute   = regexp.MustCompile(`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.ServiceBus/`)
)

// CheckRequest verifies a request's Authorization header, and that it gives right on path.
func (k *Keyring) CheckRequest(r *http.Request, path string, right Rights, now time.Time) (Grant, error) {
	return k.CheckToken(r, r.Header.Get("Authorization"), path, right, now)
}

// CheckToken is [Keyring.CheckRequest] for a token from another of the request's headers.
func (k *Keyring) CheckToken(r *http.Request, token, path string, right Rights, now time.Time) (Grant, error) {
	if token == "" {
		return Grant{}, errNoToken
	}
	grant, err := k.forTaskHub(path).verify(r.Context(), token, path, armRoute.MatchString(r.URL.Path), now)
	if err != nil {
		return Grant{}, err
	}
	onPath := grant
	if path = normal(path); within(normal(r.URL.Path), grant.Path) && k.isRouteOf(path, grant.Path) {
		onPath.Path = path
	}
	if grant.limit != nil && r.Method != http.MethodGet && k.isListOfTopic(path) {
		path = "" // it would create a queue of that name, which the topic's key must not
	}
	if !onPath.Allows(path, right, now) {
		return Grant{}, ErrMissingRight
	}
	return grant, nil
}

// isRouteOf reports whether audience is one of path's own URLs, such as
// "orders/messages" or the namespace's "$resources/queues". Clients often sign
// the URL that they call, and such a token is good for that URL.
func (k *Keyring) isRouteOf(path, audience string) bool {
	if path == "" {
		return strings.HasPrefix(audience, "$")
	}
	scope, _ := k.options.EntityKeys(audience)
	return within(audience, path+"/messages") && len(scope) <= len(path) // or else it names another entity
}

func (k *Keyring) isListOfTopic(path string) bool {
	topic, ok := strings.CutSuffix(path, "/subscriptions")
	if !ok {
		return false
	}
	owner, _ := k.options.EntityKeys(path)
	return owner == topic
}
