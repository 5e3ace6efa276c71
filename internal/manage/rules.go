package manage

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
)

// Rules returns up to limit rules of the subscription at a path in name order, after the first skip.
func (m *Manager) Rules(ctx context.Context, path string, skip, limit int) ([]broker.Rule, error) {
	s, err := m.Subscription(path)
	if err != nil {
		return nil, err
	}
	reply, err := m.plumbing.Ask(ctx, s.Queue, "list rules", &command.ListRules{Skip: skip, Limit: limit})
	if err != nil {
		return nil, err
	}
	return reply.Rules, nil
}

// Rule returns one rule of the subscription at a path, by its name in any letter case.
func (m *Manager) Rule(ctx context.Context, path, name string) (broker.Rule, error) {
	rules, err := m.Rules(ctx, path, 0, math.MaxInt)
	if err != nil {
		return broker.Rule{}, err
	}
	i := slices.IndexFunc(rules, func(r broker.Rule) bool { return strings.EqualFold(r.Name, name) })
	if i < 0 {
		return broker.Rule{}, fmt.Errorf("%w: %.60q", broker.ErrRuleNotFound, name)
	}
	return rules[i], nil
}

// ReplaceRule gives an existing rule another filter and action.
func (m *Manager) ReplaceRule(ctx context.Context, path string, rule broker.Rule) error {
	return m.ChangeRules(ctx, path, []string{rule.Name}, []broker.Rule{rule})
}

// ChangeRules removes some of a subscription's rules and adds others, all or
// none. Every message meets either the old rules or the new.
func (m *Manager) ChangeRules(ctx context.Context, path string, remove []string, add []broker.Rule) error {
	s, err := m.Subscription(path)
	if err == nil {
		_, err = m.plumbing.Change(ctx, s.Queue, "change rules", &command.ChangeRules{Remove: remove, Add: add})
	}
	if err == nil {
		m.logRules(ctx, s.Name(), remove, add)
	}
	return err
}
