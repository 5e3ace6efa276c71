package manage

import (
	"context"
	"crypto/sha256"
	"errors"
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

// ReplaceRule gives an existing rule another filter and action. A stand-in holds
// its place meanwhile, so a bad rule changes nothing, and no message finds
// neither rule. One that finds both gets a copy from each that has an action.
func (m *Manager) ReplaceRule(ctx context.Context, path string, rule broker.Rule) error {
	m.replacing.Lock()
	defer m.replacing.Unlock()
	s, err := m.Subscription(path)
	if err != nil {
		return err
	}
	if _, err := m.Rule(ctx, path, rule.Name); err != nil {
		return err
	}
	// Always the same name, so that a second try clears what a crash has left.
	standIn, digest := rule, sha256.Sum256([]byte(strings.ToLower(rule.Name)))
	standIn.Name = fmt.Sprintf("replacing-%x", digest[:8])
	ctx = context.WithoutCancel(ctx)
	if err := s.RemoveRule(ctx, standIn.Name); err != nil && !errors.Is(err, broker.ErrRuleNotFound) {
		return err
	}
	if err := s.AddRule(ctx, standIn); err != nil {
		if field, ok := errors.AsType[*broker.FieldError](err); ok {
			return fmt.Errorf("rule %.60q: %w", rule.Name, field)
		}
		return err
	}
	if err = s.RemoveRule(ctx, rule.Name); err == nil {
		err = s.AddRule(ctx, rule)
		if errors.Is(err, broker.ErrQuotaExceeded) { // the stand-in has the topic's last place, so a gap cannot be helped
			return errors.Join(s.RemoveRule(ctx, standIn.Name), s.AddRule(ctx, rule))
		}
	}
	if err != nil && !errors.Is(err, broker.ErrRuleNotFound) && !errors.Is(err, broker.ErrEntityAlreadyExists) {
		return err // the stand-in may be all that is left
	}
	return errors.Join(err, s.RemoveRule(ctx, standIn.Name))
}
