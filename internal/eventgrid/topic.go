package eventgrid

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/wire"
)

// The kinds of topic.
const (
	Custom    = "custom"    // is published to, and pushes
	Namespace = "namespace" // is published to, and pulled from
	System    = "system"    // has Service Bus's own events, and pushes
)

const resourceGroup = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/peeklock/providers/"

// Topic is a running topic, which any number of goroutines may share.
type Topic struct {
	service *Service
	depot   *depot.Depot
	name    string
	crew    *crew
	watch   *watch // nil unless it is a system topic

	detail               atomic.Pointer[topicDetail]
	subscriptions        atomic.Pointer[[]*Subscription] // in name order; replaced, never changed
	published, unmatched atomic.Uint64
}

// topicDetail is stored.
type topicDetail struct {
	Kind      string       `json:"kind"`
	Schema    event.Schema `json:"schema"`
	Key       string       `json:"key,omitempty"`
	SecondKey string       `json:"secondKey,omitempty"`
}

var (
	nameForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9-]{2,}$`)
	keyForm  = regexp.MustCompile(`^[!-~]*$`)
)

func checkName(name string, most int) error {
	if len(name) > most || !nameForm.MatchString(name) {
		return invalid("name", "%.100q will not do: use 3 to %d letters, digits and hyphens, and no hyphen first", name, most)
	}
	return nil
}

// CheckTopic returns a new topic's settings with its kind and schema filled in, or
// what [Service.PutTopic] would refuse. It needs no server.
func CheckTopic(name string, s wire.GridTopicSettings) (wire.GridTopicSettings, error) {
	only := map[string]event.Schema{Namespace: event.CloudEvents, System: event.EventGrid}
	s.Kind = cmp.Or(strings.ToLower(s.Kind), Custom)
	schema, err := event.ParseSchema(cmp.Or(s.InputSchema, string(only[s.Kind]), string(event.EventGrid)))
	s.InputSchema = string(schema)
	switch {
	case s.Kind != Custom && only[s.Kind] == "":
		return s, invalid("kind", "%.60q is not supported: use custom, namespace or system", s.Kind)
	case err != nil:
		return s, invalid("inputSchema", "%v", err)
	case s.Kind != Custom && schema != only[s.Kind]:
		return s, invalid("inputSchema", "a %s topic has only %s: leave it out", s.Kind, only[s.Kind])
	case s.Kind == System && s.Key+s.SecondKey != "":
		return s, invalid("key", "nobody publishes to a system topic: leave it out")
	case !keyForm.MatchString(s.Key+s.SecondKey) || max(len(s.Key), len(s.SecondKey)) > 256:
		return s, invalid("key", "it must fit in a header: use up to 256 ASCII characters with no space, in base64 if you sign with it")
	}
	return s, checkName(name, 50)
}

func newTopicDetail(s wire.GridTopicSettings) topicDetail {
	d := topicDetail{Kind: s.Kind, Schema: event.Schema(s.InputSchema)}
	if d.Kind != System {
		d.Key, d.SecondKey = cmp.Or(s.Key, newKey()), cmp.Or(s.SecondKey, newKey())
	}
	return d
}

func newKey() string {
	var secret [32]byte
	_, _ = rand.Read(secret[:]) // it never fails
	return base64.StdEncoding.EncodeToString(secret[:])
}

// Name returns the name that it was created with.
func (t *Topic) Name() string { return t.name }

// Settings returns all of them, with the keys.
func (t *Topic) Settings() wire.GridTopicSettings {
	d := t.detail.Load()
	return wire.GridTopicSettings{Kind: d.Kind, InputSchema: string(d.Schema), Key: d.Key, SecondKey: d.SecondKey}
}

// ID returns its resource id.
func (t *Topic) ID() string {
	namespace := t.service.options.NamespaceName
	switch t.detail.Load().Kind {
	case System:
		return resourceGroup + "Microsoft.ServiceBus/namespaces/" + namespace
	case Namespace:
		return resourceGroup + "Microsoft.EventGrid/namespaces/" + namespace + "/topics/" + t.name
	}
	return resourceGroup + "Microsoft.EventGrid/topics/" + t.name
}

// Input reads what is published to it.
func (t *Topic) Input() event.Input {
	d := t.detail.Load()
	input := event.Input{Schema: d.Schema, Topic: t.ID()}
	if d.Kind == Namespace {
		input.MaxEvents = event.MaxNamespaceEvents
	}
	return input
}

// Changed returns what [Service.PutTopic] would make of its settings, and changes nothing.
func (t *Topic) Changed(s wire.GridTopicSettings) (wire.GridTopicSettings, error) {
	old := t.Settings()
	if s.Kind != "" && !strings.EqualFold(s.Kind, old.Kind) {
		return s, invalid("kind", "%q is a %s topic, which cannot change: delete it first", t.name, old.Kind)
	}
	s, err := CheckTopic(t.name, wire.GridTopicSettings{
		Kind: old.Kind, InputSchema: cmp.Or(s.InputSchema, old.InputSchema), Key: cmp.Or(s.Key, old.Key), SecondKey: cmp.Or(s.SecondKey, old.SecondKey),
	})
	if err == nil && s.InputSchema != old.InputSchema {
		err = invalid("inputSchema", "%q takes %s, which cannot change: delete it first", t.name, old.InputSchema)
	}
	return s, err
}

func (t *Topic) change(ctx context.Context, s wire.GridTopicSettings) error {
	s, err := t.Changed(s)
	if err != nil || s == t.Settings() {
		return err
	}
	detail := newTopicDetail(s)
	if err := t.depot.SetDetail(ctx, detail); err != nil {
		return err
	}
	t.detail.Store(&detail)
	return nil
}

func (t *Topic) start() error {
	t.crew = newCrew(t.service.options.Logger.With("topic", t.name))
	t.subscriptions.Store(new([]*Subscription))
	var detail topicDetail
	if err := t.depot.Detail(&detail); err != nil {
		return err
	}
	t.detail.Store(&detail)
	for _, lane := range t.depot.Lanes() {
		if lane.Name() != watchLane {
			if err := t.takeUp(lane); err != nil {
				return err
			}
		}
	}
	if detail.Kind != Namespace {
		t.crew.running.Go(func() { t.crew.consume(t.depot.Returned(), consumers.Config{}, t.takeBack) })
	}
	if detail.Kind == System {
		return t.startWatch()
	}
	return nil
}

func (t *Topic) stop() {
	t.service.systems.Delete(t)
	var stopping sync.WaitGroup
	for _, s := range t.Subscriptions() {
		stopping.Go(s.crew.stop)
	}
	t.crew.stop()
	stopping.Wait()
}

// Subscriptions returns them in name order. The caller must not change the slice.
func (t *Topic) Subscriptions() []*Subscription { return *t.subscriptions.Load() }

// Subscription returns the one with that name, in any letter case.
func (t *Topic) Subscription(name string) (*Subscription, error) {
	all := t.Subscriptions()
	if i, ok := slices.BinarySearchFunc(all, name, byName); ok {
		return all[i], nil
	}
	return nil, fmt.Errorf("%w: the Event Grid topic %q has no subscription %.100q: create it, or check the name", broker.ErrEntityNotFound, t.name, name)
}

func byName(s *Subscription, name string) int {
	return cmp.Compare(strings.ToLower(s.Name()), strings.ToLower(name))
}

// Publish gives each subscription the events that it wants, all or none, and
// returns once they are stored. They come from [Topic.Input].
func (t *Topic) Publish(ctx context.Context, events []event.Event) error {
	if t.service.closed.Load() {
		return broker.ErrClosed
	} else if t.watch != nil {
		return fmt.Errorf("%w: %q is a system topic, which has only the server's own events: publish to a custom topic", broker.ErrNotAllowed, t.name)
	}
	var count func()
	err := t.depot.Update(ctx, func(tx *depot.Tx) error {
		count = t.route(tx, events...)
		return nil
	})
	if err == nil {
		count()
	}
	return err
}

// route plans the copies of events. count is to be called once they are stored.
func (t *Topic) route(tx *depot.Tx, events ...event.Event) (count func()) {
	now := t.service.now()
	open := slices.DeleteFunc(slices.Clone(t.Subscriptions()), func(s *Subscription) bool { return !s.takesEvents(now) })
	matched, unmatched := make([]uint64, len(open)), uint64(0)
	var lanes []*depot.Lane
	for _, e := range events {
		lanes = lanes[:0]
		for i, s := range open {
			if s.matcher.Match(e) {
				lanes = append(lanes, s.lane)
				matched[i]++
			}
		}
		if len(lanes) == 0 {
			unmatched++
			continue
		}
		tx.Send(broker.Message{MessageID: uuid.NewString(), Body: e.JSON()}, lanes...)
	}
	return func() {
		t.published.Add(uint64(len(events)))
		t.unmatched.Add(unmatched)
		for i, s := range open {
			s.tally.matched.Add(matched[i])
		}
	}
}
