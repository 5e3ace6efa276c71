package manage

import (
	"strings"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/auth"
)

// KeysFor is an auth.Options.EntityKeys. A queue owns its $-nodes, and a topic
// also its subscriptions with all below them. Neither owns another entity whose
// name starts with its own.
func (m *Manager) KeysFor(path string) (scope string, keys []auth.Key) {
	scope, _, _ = strings.Cut(strings.ToLower(strings.Trim(path, "/")), "/$")
	owner := m.ownerOf(scope)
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

func (m *Manager) ownerOf(path string) *actors.Queue {
	if topic, err := m.Namespace().Topic(path); err == nil {
		return actors.QueueOf(topic)
	}
	if queue, err := m.Namespace().Queue(path); err == nil {
		return queue
	}
	// No name has the infix inside it, but a topic's may end in "/subscriptions".
	name, rest, ok := strings.Cut(path+"/", subscriptionsInfix)
	if !ok {
		return nil
	}
	if below, ok := strings.CutPrefix("/"+rest, subscriptionsInfix); ok && below != "" {
		name += strings.TrimSuffix(subscriptionsInfix, "/")
	}
	if topic, err := m.Namespace().Topic(name); err == nil {
		return actors.QueueOf(topic)
	}
	return nil
}
