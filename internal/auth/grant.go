package auth

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// Grant is what a verified key or token allows. The zero Grant allows nothing.
type Grant struct {
	Path    string    // in lower case; it covers at most what is below it, and "" is the namespace
	Rights  Rights    // the most that it gives anywhere
	Expires time.Time // zero for never
	Who     string    // a signature's key name, or a bearer token's subject

	limit limit // nil if it gives all its rights on all that is below Path
}

// limit narrows a grant. Its implementations are comparable.
type limit interface{ rightsOn(path string) Rights }

// Caller describes its holder, who calls from a host:port, for a record of who asked.
func (g Grant) Caller(remoteAddr string) string {
	host, _, _ := net.SplitHostPort(remoteAddr)
	return fmt.Sprintf("%.256s from %s", cmp.Or(g.Who, "anonymous"), host)
}

// Allows reports whether the grant gives all of right on path, such as "orders"
// or "orders/$DeadLetterQueue". The path "" is the namespace.
func (g Grant) Allows(path string, right Rights, now time.Time) bool {
	has := g.rightsOn(normal(path))
	return has != 0 && (has&Manage != 0 || has&right == right) && !g.Expired(now)
}

// Covers reports whether the grant gives any right on path.
func (g Grant) Covers(path string) bool { return g.rightsOn(normal(path)) != 0 }

func (g Grant) rightsOn(path string) Rights {
	switch {
	case !within(path, g.Path):
		return 0
	case g.limit != nil:
		return g.limit.rightsOn(path)
	}
	return g.Rights
}

// Expired reports whether the grant's time is over.
func (g Grant) Expired(now time.Time) bool { return !g.Expires.IsZero() && !now.Before(g.Expires) }

// Renews reports whether the two grants allow the same, but for their expiry.
func (g Grant) Renews(old Grant) bool {
	old.Expires, old.Who = g.Expires, g.Who
	return g == old
}

// Revocable reports whether the grant rests on an entity's key, which may be
// removed or changed before the grant expires.
func (g Grant) Revocable() bool {
	_, ok := g.limit.(entityKey)
	return ok
}

// Revoked reports whether that has happened. The grant then allows nothing.
func (g Grant) Revoked() bool {
	e, ok := g.limit.(entityKey)
	return ok && e.rightsOn(e.scope) == 0
}

// entityKey limits a grant to one entity, for as long as that has the key.
type entityKey struct {
	ring  *Keyring
	scope string
	key   Key
}

func (e entityKey) rightsOn(path string) Rights {
	if scope, keys := e.ring.options.EntityKeys(path); scope == e.scope && slices.Contains(keys, e.key) {
		return e.key.Rights
	}
	return 0
}

// String keeps the secret out of a printed grant.
func (g Grant) String() string { return g.Rights.String() + " on /" + g.Path }

func normal(path string) string { return strings.ToLower(strings.Trim(path, "/")) }

// within reports whether path is top or below it, by whole segments.
func within(path, top string) bool {
	rest, ok := strings.CutPrefix(path, top)
	return ok && (top == "" || rest == "" || rest[0] == '/')
}
