package eventgrid

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
	"github.com/peeklock/peeklock/internal/depot"
)

// Subscription is an event subscription under one set of properties. A change
// replaces it by another, on the same lane.
type Subscription struct {
	terms
	topic   *Topic
	lane    *depot.Lane
	crew    *crew
	tally   *tally
	consent *consent
	pauses  chan pause // to its writer of dead letters

	unvalidated, unwritten problem
}

// subscriptionDetail is stored.
type subscriptionDetail struct {
	Properties properties `json:"properties"`
	Awaited    *awaited   `json:"awaited,omitempty"` // nil once its webhook has consented
}

// Name returns the name that it was created with.
func (s *Subscription) Name() string { return s.lane.Name() }

// Properties returns them as they are stored, secrets included.
func (s *Subscription) Properties() json.RawMessage { return s.json() }

// Redacted returns the properties without their secrets.
func (s *Subscription) Redacted() json.RawMessage { return s.redacted().json() }

// IsInbox reports whether it belongs to a Logic App's trigger.
func (s *Subscription) IsInbox() bool { return s.Destination != nil && s.Destination.Type == toInbox }

func (s *Subscription) state(now time.Time) string {
	if s.Expires != nil && !now.Before(*s.Expires) {
		return expired
	}
	return s.consent.state(now)
}

// takesEvents is true before a webhook has consented too, so that none is lost while it starts.
func (s *Subscription) takesEvents(now time.Time) bool {
	state := s.state(now)
	return state != expired && state != failed
}

// Subscribe creates a subscription or replaces its properties, as Azure does: a
// webhook gets the handshake first, and if that fails nothing changes.
func (t *Topic) Subscribe(ctx context.Context, name string, text []byte) (*Subscription, error) {
	terms, err := readTerms(t.Settings(), name, text, t.service.calls)
	if err = cmp.Or(err, t.checkFolder(name, terms)); err != nil {
		return nil, err
	}
	if terms.Expires != nil && !t.service.now().Before(*terms.Expires) {
		return nil, invalid("expirationTimeUtc", "it has passed: give a later time, or none")
	}
	if terms.needsConsent() {
		return t.subscribeWebhook(ctx, name, terms)
	}
	if err := t.service.lock(); err != nil {
		return nil, err
	}
	defer t.service.admin.Unlock()
	return t.store(ctx, name, terms, nil)
}

// checkFolder keeps the right to manage topics from becoming one to write the server's files.
func (t *Topic) checkFolder(name string, terms terms) error {
	if terms.DeadLetter == nil || terms.DeadLetter.Properties.Path == "" || t.service.options.Outbound.Dev {
		return nil
	}
	if old, err := t.Subscription(name); err == nil && old.sink == terms.sink {
		return nil
	}
	return invalid("deadLetterDestination", "only a config file or a server under --dev can choose a folder: declare it there, or use StorageBlob")
}

// Declare is [Topic.Subscribe] for a config file, and calls nobody before it
// returns. A webhook is asked until it consents, and its events wait meanwhile.
func (t *Topic) Declare(ctx context.Context, name string, text []byte) error {
	terms, err := readTerms(t.Settings(), name, text, t.service.calls)
	if err != nil {
		return err
	}
	if err := t.service.lock(); err != nil {
		return err
	}
	defer t.service.admin.Unlock()
	var wait *awaited
	if old, err := t.Subscription(name); terms.needsConsent() && (err != nil || !old.covers(terms)) {
		wait = newAwaited()
	}
	_, err = t.store(ctx, name, terms, wait)
	return err
}

// Unsubscribe removes a subscription with its events and dead letters.
func (t *Topic) Unsubscribe(ctx context.Context, name string) error {
	if err := t.service.lock(); err != nil {
		return err
	}
	defer t.service.admin.Unlock()
	s, err := t.Subscription(name)
	if err != nil {
		return err
	} else if s.IsInbox() {
		return fmt.Errorf("%w: %q is a Logic App's trigger: remove that from its workflow", broker.ErrNotAllowed, s.Name())
	}
	return t.remove(ctx, s)
}

// remove and the two below need the admin lock.
func (t *Topic) remove(ctx context.Context, s *Subscription) error {
	if err := t.depot.DeleteLane(context.WithoutCancel(ctx), s.Name()); err != nil && !errors.Is(err, broker.ErrEntityNotFound) {
		return err
	}
	t.subscriptions.Store(new(slices.DeleteFunc(slices.Clone(t.Subscriptions()), func(other *Subscription) bool { return other == s })))
	s.crew.stop()
	s.crew.log.Info("an event subscription was deleted")
	return nil
}

func (t *Topic) store(ctx context.Context, name string, terms terms, wait *awaited) (*Subscription, error) {
	if current, _ := t.service.Topic(t.name); current != t {
		return nil, fmt.Errorf("%w: the Event Grid topic %q was deleted meanwhile", broker.ErrEntityNotFound, t.name)
	}
	ctx = context.WithoutCancel(ctx) // what is stored must be taken up
	config := terms.laneConfig(wait)
	old, _ := t.Subscription(name) // which has no lane after a deletion that was in doubt
	if old != nil {
		old.crew.stop() // or it might store its consent, and its properties with that
	}
	lane, err := t.depot.Lane(name)
	switch {
	case err == nil:
		if err = t.depot.UpdateLane(ctx, lane, config); err != nil {
			err = errors.Join(err, t.takeUp(lane))
		}
	case old == nil && len(t.Subscriptions()) >= MaxSubscriptions:
		err = fmt.Errorf("%w: %q has %d subscriptions already: delete one", broker.ErrQuotaExceeded, t.name, MaxSubscriptions)
	default:
		lane, err = t.depot.CreateLane(ctx, name, config)
	}
	if err == nil {
		err = t.takeUp(lane)
	}
	if err != nil {
		return nil, err
	}
	t.crew.log.Info("an event subscription was stored", "subscription", name)
	return t.Subscription(name)
}

func (t terms) laneConfig(wait *awaited) depot.LaneConfig {
	config := t.queue
	config.Detail = subscriptionDetail{t.properties, wait}
	return config
}

// takeUp runs a lane as it is stored, in place of whatever ran it before.
func (t *Topic) takeUp(lane *depot.Lane) (err error) {
	var detail subscriptionDetail
	if err := lane.Detail(&detail); err != nil {
		return err
	}
	s := &Subscription{
		topic: t, lane: lane, tally: &tally{}, consent: newConsent(detail.Awaited), pauses: make(chan pause),
		crew: newCrew(t.crew.log.With("subscription", lane.Name())),
	}
	if s.terms, err = compile(t.Settings(), detail.Properties); err != nil {
		return fmt.Errorf("the event subscription %s/%s cannot be read: %w", t.name, lane.Name(), err)
	}
	if s.sink, err = s.DeadLetter.open(t.service.calls); err != nil { // as when it was stored under --dev
		s.complain(&s.unwritten, "its dead letters are not written", err)
	}
	all := slices.Clone(t.Subscriptions())
	if i, ok := slices.BinarySearchFunc(all, s.Name(), byName); ok {
		s.tally, all[i] = all[i].tally, s
	} else {
		all = slices.Insert(all, i, s)
	}
	t.subscriptions.Store(&all)
	if s.Destination != nil {
		s.crew.running.Go(func() {
			if s.awaitConsent() {
				s.crew.consume(lane.Queue, consumers.Config{Concurrency: s.concurrency()}, s.push)
			}
		})
	}
	if s.sink != nil {
		s.crew.running.Go(s.writeDeadLetters)
	}
	return nil
}

// problem is the words for one kind of trouble, or nil while there is none.
type problem = atomic.Pointer[string]

// complain shows a lasting problem, and logs it when it is news. A nil cause ends it.
func (s *Subscription) complain(of *problem, what string, cause error) {
	if cause == nil {
		of.Store(nil)
		return
	}
	text := what + ": " + cause.Error()
	if old := of.Swap(&text); old == nil || *old != text {
		s.crew.log.Warn("an event subscription has a problem", "problem", text)
	}
}
