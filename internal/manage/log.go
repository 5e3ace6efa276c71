package manage

import (
	"context"
	"log/slog"

	"github.com/peeklock/peeklock/broker"
)

// LogTo has the manager log each change once it is stored. Call it before any
// other method. Only names are logged: a spec holds keys, and a rule may quote content.
func (m *Manager) LogTo(log *slog.Logger) *Manager {
	m.log = log
	return m
}

type askerKey struct{}

// AskedBy returns a context whose changes are logged with who asked for them.
func AskedBy(ctx context.Context, who string) context.Context {
	return context.WithValue(ctx, askerKey{}, who)
}

func (m *Manager) logChange(ctx context.Context, what string, attributes ...any) {
	if who := ctx.Value(askerKey{}); who != nil {
		attributes = append(attributes, "by", who)
	}
	m.log.Info(what, attributes...)
}

// logged logs a change unless it failed, and returns its error.
func (m *Manager) logged(ctx context.Context, change string, kind Kind, path string, err error) error {
	if err == nil {
		m.logChange(ctx, "an entity was "+change, "entity", path, "kind", string(kind))
	}
	return err
}

func (m *Manager) logRules(ctx context.Context, path string, removed []string, added []broker.Rule) {
	names := make([]string, len(added))
	for i, rule := range added {
		names[i] = rule.Name
	}
	m.logChange(ctx, "rules were changed", "entity", path, "removed", append([]string{}, removed...), "added", names)
}
