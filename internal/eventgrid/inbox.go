package eventgrid

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
)

// Inbox is a subscription that another service holds: a Logic App's trigger. Each
// event arrives exactly once in a lane of its depot, as a message whose body is
// the event's JSON in the topic's schema, and whose id is unique.
type Inbox struct {
	Topic       string // the topic's name, or a resource id that ends in it
	Name        string // unique among the topic's inboxes: up to 200 bytes, with no comma
	Filter      event.Filter
	Depot, Lane string
}

// KeepInboxes makes these the only inboxes, across all topics. It returns an error
// for each that cannot be had, as when its topic is missing, and nil for the others.
// A topic that is created later has its inboxes from its first event on.
func (s *Service) KeepInboxes(ctx context.Context, inboxes []Inbox) (errs []error, err error) {
	if err := s.lock(); err != nil {
		return slices.Repeat([]error{err}, len(inboxes)), err
	}
	defer s.admin.Unlock()
	s.inboxes = slices.Clone(inboxes)
	return s.keepInboxes(ctx)
}

func (s *Service) keepInboxes(ctx context.Context) (errs []error, err error) {
	var kept []*Subscription
	for _, inbox := range s.inboxes {
		sub, err := s.keepInbox(ctx, inbox)
		kept, errs = append(kept, sub), append(errs, err)
	}
	for _, t := range s.Topics() {
		for _, sub := range t.Subscriptions() {
			if sub.IsInbox() && !slices.Contains(kept, sub) {
				err = errors.Join(err, t.remove(ctx, sub))
			}
		}
	}
	return errs, err
}

func (s *Service) keepInbox(ctx context.Context, inbox Inbox) (*Subscription, error) {
	t, err := s.topicOf(inbox.Topic)
	if err != nil {
		return nil, err
	}
	to := &destination{toInbox, endpoint{ResourceID: inbox.Depot, Lane: inbox.Lane}}
	terms, err := compile(t.Settings(), properties{Destination: to, Filter: inbox.Filter})
	if err != nil {
		return nil, err
	}
	name := "workflow_" + inbox.Name // no user's name has an underscore
	if old, err := t.Subscription(name); err == nil && slices.Equal(old.json(), terms.json()) {
		return old, nil
	}
	_, err = t.store(ctx, name, terms, nil)
	sub, _ := t.Subscription(name) // one that could not be changed is kept, with its events
	return sub, err
}

// topicOf takes a name or a resource id. A Service Bus namespace's id means the first system topic.
func (s *Service) topicOf(id string) (*Topic, error) {
	if !strings.Contains(strings.ToLower(id), "/microsoft.servicebus/namespaces/") {
		return s.Topic(id[strings.LastIndexByte(id, '/')+1:])
	}
	for _, t := range s.Topics() {
		if t.watch != nil {
			return t, nil
		}
	}
	return nil, fmt.Errorf("%w: Service Bus's events need an Event Grid topic of the kind system: create one", broker.ErrEntityNotFound)
}
