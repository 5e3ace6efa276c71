package actors

import (
	"context"
	"math"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// Subscription is a handle to one of a topic's subscriptions. It is a [Queue] in
// every way, but that it takes no sends of its own, and has rules.
type Subscription struct{ *Queue }

// CreateSubscription adds a subscription with its rules, which it has from its
// first message on. With none, it gets the rule "$Default", which matches all.
// A name has up to 50 characters, and a topic up to 2,000 subscriptions.
func (t *Topic) CreateSubscription(ctx context.Context, name string, config broker.SubscriptionConfig, rules ...broker.Rule) (*Subscription, error) {
	return t.createSubscription(ctx, journal.Subscription{
		Name: name, Settings: subscriptionSettings(config), IgnoreFilterErrors: config.IgnoreFilterErrors,
	}, rules)
}

func (t *Topic) createSubscription(ctx context.Context, record journal.Subscription, rules []broker.Rule) (*Subscription, error) {
	cmd := &command.CreateSubscription{Subscription: record}
	for _, rule := range rules {
		cmd.Rules = append(cmd.Rules, cloneRule(rule))
	}
	if err := t.port.ns.checkForwarding("", record.Settings); err != nil {
		return nil, t.port.fault("create subscription", err)
	}
	if _, err := t.port.call(ctx, "create subscription", writes, cmd); err != nil {
		return nil, err
	}
	return t.Subscription(record.Name)
}

// UpdateSubscription is [Namespace.UpdateQueue] for a subscription. It keeps its rules.
func (t *Topic) UpdateSubscription(ctx context.Context, name string, config broker.SubscriptionConfig) error {
	s, err := t.Subscription(name)
	if err != nil {
		return err
	}
	return s.port.update(ctx, &command.Update{Settings: subscriptionSettings(config), IgnoreFilterErrors: config.IgnoreFilterErrors})
}

// DeleteSubscription is [Namespace.DeleteQueue] for a subscription.
func (t *Topic) DeleteSubscription(ctx context.Context, name string) error {
	s, err := t.Subscription(name)
	if err == nil {
		_, err = s.port.call(ctx, "delete", writes, &command.DeleteSubscription{})
	}
	return err
}

// Subscription returns a handle to the subscription with that name, in any letter case.
func (t *Topic) Subscription(name string) (*Subscription, error) {
	about := t.port.directory.find(name)
	if about == nil {
		return nil, &opError{"look up", t.Name() + "/Subscriptions/" + name, broker.ErrEntityNotFound}
	}
	return t.subscription(about), nil
}

// Subscriptions returns a handle to each subscription, in name order.
func (t *Topic) Subscriptions() (all []*Subscription) {
	for _, about := range t.port.directory.list() {
		all = append(all, t.subscription(about))
	}
	return all
}

func (t *Topic) subscription(about *description) *Subscription {
	return &Subscription{newQueue(t.port.portTo(about, journal.Main))}
}

// Config returns the subscription's settings with the defaults filled in.
func (s *Subscription) Config() broker.SubscriptionConfig {
	record := s.port.about.Load()
	c := record.Settings
	return broker.SubscriptionConfig{
		LockDuration: c.LockDuration, MaxDeliveryCount: c.MaxDeliveryCount, RequiresSession: c.RequiresSession,
		DefaultTimeToLive: c.DefaultTimeToLive, DeadLetterOnExpiration: c.DeadLetterOnExpiration,
		IgnoreFilterErrors: record.IgnoreFilterErrors, ReceiveDisabled: c.ReceiveDisabled, AutoDeleteOnIdle: c.AutoDeleteOnIdle,
		ForwardTo: c.ForwardTo, ForwardDeadLetteredMessagesTo: c.ForwardDeadLetteredMessagesTo,
	}
}

func subscriptionSettings(c broker.SubscriptionConfig) journal.Settings {
	return journal.Settings{
		LockDuration: c.LockDuration, MaxDeliveryCount: c.MaxDeliveryCount, RequiresSession: c.RequiresSession,
		DefaultTimeToLive: c.DefaultTimeToLive, DeadLetterOnExpiration: c.DeadLetterOnExpiration,
		ReceiveDisabled: c.ReceiveDisabled, AutoDeleteOnIdle: c.AutoDeleteOnIdle,
		ForwardTo: c.ForwardTo, ForwardDeadLetteredMessagesTo: c.ForwardDeadLetteredMessagesTo,
	}
}

// AddRule adds a rule for messages sent from now on. A bad expression gives a
// [broker.FieldError] with its position. The default rule stays until it is removed.
func (s *Subscription) AddRule(ctx context.Context, rule broker.Rule) error {
	_, err := s.port.call(ctx, "add rule", writes, &command.ChangeRules{Add: []broker.Rule{cloneRule(rule)}})
	return err
}

// RemoveRule removes a rule. A subscription with no rules gets no messages.
func (s *Subscription) RemoveRule(ctx context.Context, name string) error {
	_, err := s.port.call(ctx, "remove rule", writes, &command.ChangeRules{Remove: []string{name}})
	return err
}

// Rules returns the subscription's rules, in name order.
func (s *Subscription) Rules(ctx context.Context) ([]broker.Rule, error) {
	reply, err := s.port.call(ctx, "list rules", reads, &command.ListRules{Limit: math.MaxInt})
	if err != nil {
		return nil, err
	}
	return reply.Rules, nil
}

// cloneRule lets the caller reuse its rule while the actor may still be reading.
func cloneRule(r broker.Rule) broker.Rule {
	for _, sql := range [...]**broker.SQL{&r.Filter, &r.Action} {
		if s := *sql; s != nil {
			*sql = &broker.SQL{Expression: s.Expression, Parameters: payload.CloneProperties(s.Parameters)}
		}
	}
	if r.Correlation != nil {
		r.Correlation = new(*r.Correlation)
		r.Correlation.Properties = payload.CloneProperties(r.Correlation.Properties)
	}
	return r
}
