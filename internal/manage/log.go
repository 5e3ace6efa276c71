package manage

import (
	"log/slog"

	"github.com/peeklock/peeklock/broker"
)

// LogTo has the manager log each change once it is stored. Call it before any
// other method. Only names are logged: a spec holds keys, and a rule may quote content.
func (m *Manager) LogTo(log *slog.Logger) *Manager {
	m.log = log
	return m
}

// logged logs a change unless it failed, and returns its error.
func (m *Manager) logged(change string, kind Kind, path string, err error) error {
	if err == nil {
		m.log.Info("an entity was "+change, "entity", path, "kind", string(kind))
	}
	return err
}

func (m *Manager) logRules(path string, removed []string, added []broker.Rule) {
	names := make([]string, len(added))
	for i, rule := range added {
		names[i] = rule.Name
	}
	m.log.Info("rules were changed", "entity", path, "removed", append([]string{}, removed...), "added", names)
}
