package rest

import (
	"encoding/hex"
	"net/http"
	"regexp"
	"strings"

	"github.com/peeklock/peeklock/broker"
)

type operation uint8

const (
	send operation = iota
	peekLock
	receiveAndDelete
	complete
	unlock
	renew
)

// route is what a request's method and URL ask for.
type route struct {
	operation operation
	path      string // of the entity, still escaped
	token     broker.LockToken
}

var (
	sendURL = regexp.MustCompile(`(?i)^/(.+)/messages/?$`)
	headURL = regexp.MustCompile(`(?i)^/(.+)/messages/head/?$`)
	lockURL = regexp.MustCompile(`(?i)^/(.+)/messages/([^/]+)/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/?$`)

	// A topic or a subscription may be named "messages", and what is below it by a uuid.
	managementURL = regexp.MustCompile(`(?i)^/subscriptions/.*/providers/Microsoft\.ServiceBus/|/messages/subscriptions/[^/]+/?$|/subscriptions/messages/rules/[^/]+/?$`)

	headOperations = map[string]operation{http.MethodPost: peekLock, http.MethodDelete: receiveAndDelete}
	lockOperations = map[string]operation{http.MethodDelete: complete, http.MethodPut: unlock, http.MethodPost: renew}
)

// Matches reports whether a request is for this front.
func Matches(r *http.Request) bool {
	_, ok := routeOf(r)
	return ok
}

func routeOf(r *http.Request) (route, bool) {
	url := r.URL.EscapedPath() // a message id may have a slash
	if r.Method != http.MethodPost && isManagement(r) {
		return route{}, false
	}
	if m := lockURL.FindStringSubmatch(url); m != nil {
		token, _ := hex.DecodeString(strings.ReplaceAll(m[3], "-", ""))
		op, ok := lockOperations[r.Method]
		return route{op, m[1], broker.LockToken(token)}, ok
	}
	if m := headURL.FindStringSubmatch(url); m != nil {
		op, ok := headOperations[r.Method]
		return route{operation: op, path: m[1]}, ok
	}
	if m := sendURL.FindStringSubmatch(url); m != nil {
		return route{operation: send, path: m[1]}, r.Method == http.MethodPost
	}
	return route{}, false
}

// isManagement settles the URLs that could be either. Deleting a queue named
// "a/messages/head" differs from a receive only in who asks: Azure's SDKs use
// HTTP for management alone.
func isManagement(r *http.Request) bool {
	query := r.URL.Query()
	return managementURL.MatchString(r.URL.EscapedPath()) ||
		query.Has("api-version") && !query.Has("timeout") && strings.Contains(r.UserAgent(), "azsdk-")
}
