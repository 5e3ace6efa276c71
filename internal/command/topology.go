package command

import (
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
)

// Update gives the port's queue, topic or subscription new settings.
type Update struct {
	is
	Settings           journal.Settings
	IgnoreFilterErrors bool
	Profile            *journal.Profile // nil keeps the one that it has
}

// Survey asks how much an entity is used. The reply has Stats and Usage.
type Survey struct{ is }

// CreateSubscription adds a subscription to the port's topic.
type CreateSubscription struct {
	is
	Subscription journal.Subscription
	Rules        []broker.Rule
}

// DeleteSubscription deletes the port's subscription.
type DeleteSubscription struct{ is }

// ChangeRules removes some of the subscription's rules and adds others, all or
// none. Every message meets either the old rules or the new.
type ChangeRules struct {
	is
	Remove []string
	Add    []broker.Rule
}

// ListRules asks for a page of the subscription's rules, in name order. The reply has Rules.
type ListRules struct {
	is
	Skip, Limit int
}
