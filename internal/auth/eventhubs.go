package auth

import "strings"

const eventHubsAudience = "https://eventhubs.azure.net"

// hubRoles give their rights only on event hubs.
var hubRoles = map[string]Rights{
	"azure event hubs data owner":    Manage,
	"azure event hubs data sender":   Send,
	"azure event hubs data receiver": Listen,
}

// KnowHubs says how to tell an event hub's paths from others. Until then no path is
// one. isHub must not wait. Call it before the keyring is shared.
func (k *Keyring) KnowHubs(isHub func(path string) bool) { k.isHub = isHub }

// describesHubOf reports whether path is where the readers of a consumer group learn
// of its hub's partitions. No event can be read there.
func (k *Keyring) describesHubOf(path, group string) bool {
	hub, _, isGroup := strings.Cut(group, "/consumergroups/")
	return isGroup && strings.TrimSuffix(path, "/$management") == hub && k.isHub(hub)
}
