package servicebus

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/auth"
)

// maxTokenPaths lets one connection use 10,000 entities, with a token for each
// and another for its management node. A renewal takes no more room.
const maxTokenPaths = 20_000

const (
	maxGrantsPerPath = 32          // of different keys or roles
	recheckEvery     = time.Second // how long a link outlives its entity's key
)

// claim is what a link or an operation needs: one of some rights, on a path.
type claim struct {
	path  string // in lower case
	anyOf auth.Rights
}

func (c claim) metBy(g auth.Grant, now time.Time) bool {
	for right := auth.Send; right <= auth.Manage; right <<= 1 {
		if c.anyOf&right != 0 && g.Allows(c.path, right, now) {
			return true
		}
	}
	return false
}

// access is what a connection's tokens allow. They expire by real time, or lose
// their key, and one timer then detaches the links that depended on them, so
// that no message needs a check of its own. The zero value allows nothing.
type access struct {
	mu     sync.Mutex
	grants map[string][]auth.Grant // by path; a renewal replaces its forerunner
	links  map[*amqp.Link][]claim
	timer  clockx.Timer
	due    time.Time
	closed bool
}

func (a *access) add(g auth.Grant) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.grants == nil {
		a.grants, a.links = map[string][]auth.Grant{}, map[*amqp.Link][]claim{}
	}
	grants := a.grants[g.Path]
	switch i := slices.IndexFunc(grants, g.Renews); {
	case grants == nil && len(a.grants) >= maxTokenPaths:
		return amqp.Errorf(amqp.ResourceLimitExceeded,
			"The connection has tokens for %d paths, which is the limit. Use a token for the namespace, or more connections.", maxTokenPaths)
	case i < 0 && len(grants) >= maxGrantsPerPath:
		return amqp.Errorf(amqp.ResourceLimitExceeded,
			"The connection has tokens of %d keys or sets of roles for one path, which is the limit. Use more connections.", maxGrantsPerPath)
	case i < 0:
		a.grants[g.Path] = append(grants, g)
	case g.Expires.IsZero() || grants[i].Expired(g.Expires):
		grants[i] = g
	}
	a.wakeFor(g, clockx.Real().Now())
	return nil
}

func (a *access) check(need claim) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.allows(need, clockx.Real().Now()) {
		return nil
	}
	return amqp.Errorf(amqp.UnauthorizedAccess,
		"Unauthorized access. '%v' claim(s) are required to perform this operation. Resource: '%.300s'.", need.anyOf, need.path)
}

// allows looks at the grants for the path and for each path above it.
func (a *access) allows(need claim, now time.Time) bool {
	for path := need.path; ; path = path[:max(strings.LastIndexByte(path, '/'), 0)] {
		if slices.ContainsFunc(a.grants[path], func(g auth.Grant) bool { return need.metBy(g, now) }) {
			return true
		}
		if path == "" {
			return false
		}
	}
}

func (a *access) allowsAll(needs []claim, now time.Time) bool {
	return !slices.ContainsFunc(needs, func(need claim) bool { return !a.allows(need, now) })
}

// watch ends a link, which has passed check, when a claim of its is no longer met.
func (a *access) watch(l *amqp.Link, needs []claim) {
	a.mu.Lock()
	allowed := a.allowsAll(needs, clockx.Real().Now()) // the timer may have come and gone since
	if allowed {
		a.links[l] = needs
	}
	a.mu.Unlock()
	if !allowed {
		revoke(l)
	}
}

func (a *access) forget(l *amqp.Link) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.links, l)
}

func (a *access) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	a.stopTimer()
}

func (a *access) stopTimer() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

func (a *access) wakeFor(g auth.Grant, now time.Time) {
	a.wakeBy(g.Expires)
	if g.Revocable() {
		a.wakeBy(now.Add(recheckEvery))
	}
}

func (a *access) wakeBy(t time.Time) {
	if t.IsZero() || a.closed || a.timer != nil && !t.Before(a.due) {
		return
	}
	a.stopTimer()
	a.due, a.timer = t, clockx.Real().At(t, func() {
		for _, l := range a.expire() {
			revoke(l)
		}
	})
}

// expire drops the grants whose time is over or whose key is gone, and returns
// the links left without one.
func (a *access) expire() (stranded []*amqp.Link) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, dropped := clockx.Real().Now(), false
	a.stopTimer()
	for path, before := range a.grants {
		grants := slices.DeleteFunc(before, func(g auth.Grant) bool { return g.Expired(now) || g.Revoked() })
		dropped = dropped || len(grants) < len(before)
		if a.grants[path] = grants; len(grants) == 0 {
			delete(a.grants, path)
		}
		for _, g := range grants {
			a.wakeFor(g, now)
		}
	}
	if !dropped {
		return nil
	}
	for l, needs := range a.links {
		if !a.allowsAll(needs, now) {
			delete(a.links, l)
			stranded = append(stranded, l)
		}
	}
	return stranded
}

func revoke(l *amqp.Link) {
	dismiss(l, amqp.Errorf(amqp.UnauthorizedAccess, "Unauthorized access. The link's token has expired and was not renewed, or its key was changed or removed."))
}
