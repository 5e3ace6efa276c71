package auth

import "strings"

const (
	// TaskHubScope and a task hub's name are what a token must cover. No entity's name starts so.
	TaskHubScope = "$taskhubs/"

	taskHubAudience = "https://durabletask.io"
)

// forTaskHub returns a keyring that also takes Durable Task's audience, if path is a task hub's.
func (k *Keyring) forTaskHub(path string) *Keyring {
	if k.options.Issuer == nil || !strings.HasPrefix(path, TaskHubScope) {
		return k
	}
	wider := *k
	wider.options.Issuer = k.options.Issuer.also(taskHubAudience)
	return &wider
}
