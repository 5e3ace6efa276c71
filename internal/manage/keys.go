package manage

import (
	"strings"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/auth"
)

// KeysFor is an auth.Options.EntityKeys. A queue owns its $-nodes, a topic also its
// subscriptions with all below them, and a hub its partitions and groups. None owns
// another entity whose name starts with its own.
func (m *Manager) KeysFor(path string) (scope string, keys []auth.Key) {
	owner := m.ownerOf(scopeOf(path))
	if owner == nil {
		return "", nil
	}
	record := m.plumbing.Record(owner)
	for _, key := range record.Profile.Keys {
		for _, secret := range [...]string{key.Primary, key.Secondary} {
			if secret != "" {
				keys = append(keys, auth.Key{Name: key.Name, Secret: secret, Rights: auth.Rights(key.Rights)})
			}
		}
	}
	return strings.ToLower(owner.Name()), keys
}

func scopeOf(path string) string {
	scope, _, _ := strings.Cut(strings.ToLower(strings.Trim(path, "/")), "/$")
	return scope
}

// ownerOf returns nil if there is no owner, or more than one: "t/subscriptions"
// may be a queue's name and also the list of a topic's subscriptions.
func (m *Manager) ownerOf(path string) *actors.Queue {
	var owners []*actors.Queue
	if queue, err := m.Namespace().Queue(path); err == nil {
		owners = append(owners, queue)
	}
	names := []string{path}
	// No name has the infix inside it, but one may end in "/subscriptions".
	if name, rest, ok := strings.Cut(path+"/", subscriptionsInfix); ok {
		if names = append(names, name); strings.HasPrefix("/"+rest, subscriptionsInfix) {
			names = append(names, name+strings.TrimSuffix(subscriptionsInfix, "/"))
		}
	}
	for _, name := range names {
		if topic, err := m.Namespace().Topic(name); err == nil {
			owners = append(owners, actors.QueueOf(topic))
		}
	}
	if name, _, ok := SplitHubPath(path); ok && owners == nil {
		hub, _ := m.plumbing.Hub(name) // nil with an error
		return hub
	}
	if len(owners) != 1 {
		return nil
	}
	return owners[0]
}
