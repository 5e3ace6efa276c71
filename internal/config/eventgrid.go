package config

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/wire"
)

// The rules are package eventgrid's. This file finds the line for what that refuses.

var (
	gridShape      = newShape(`"EventGrid"`, "Topics|Topic")
	gridTopicShape = newShape("an Event Grid topic", "Name", "Kind", "InputSchema", "Key|Key1|PrimaryKey", "SecondaryKey|SecondKey|Key2",
		"Subscriptions|EventSubscriptions")
	gridSubscriptionShape = newShape("an event subscription", "Name", "Properties")

	// idleShape is what may stand beside a subscription's name without a meaning, as in Azure's answers.
	idleShape = newShape("", "Description", "Id", "Type", "SystemData", "ResourceGroup")
)

// GridTopic is a topic of Event Grid.
type GridTopic struct {
	Name                   string
	wire.GridTopicSettings // empty where no file speaks of them
	Subscriptions          []*GridSubscription

	at      place
	given   members
	written []*GridSubscription // every declaration, until they are checked
}

// GridSubscription is an event subscription.
type GridSubscription struct {
	Name       string
	Properties json.RawMessage // as they are stored, secrets included

	at    place
	given value
	text  []byte // given as JSON, without the defaults that depend on the topic
}

func (r *reader) readEventGrid(section value) {
	found := r.objectWith(section, gridShape, func(stray value) {
		if stray.blank() || stray.kind != '[' && stray.kind != '{' && gridShape.nearest(stray.key) == "" {
			r.ignore(stray, gridShape)
		} else {
			r.fail(stray.at, `%.60q is unknown in "EventGrid": list every topic in "Topics", with "Kind": "Namespace" or "System" unless it is a custom topic`, stray.key)
		}
	})
	for _, v := range found["Topics"].list() {
		r.readGridTopic(v)
	}
}

func (r *reader) readGridTopic(v value) {
	t := &GridTopic{Name: v.peekName()}
	v = v.about("Event Grid topic %.70q", t.Name)
	t.at, t.given = v.at, r.named(v, gridTopicShape, gridTopicShape.keys...)
	found := t.given
	t.GridTopicSettings = wire.GridTopicSettings{
		Kind: strings.ToLower(r.word(found["Kind"])), InputSchema: r.word(found["InputSchema"]), Key: r.word(found["Key"]), SecondKey: r.word(found["SecondaryKey"]),
	}
	if schema, err := event.ParseSchema(t.InputSchema); err == nil {
		t.InputSchema = string(schema)
	}
	if key := found["Key"]; key.present() && key.blank() {
		r.warn(key.at, "its Key is empty, so it keeps its stored one or gets a random one: fill it in, or remove it")
	}
	first := declare(r, &r.GridTopics, t, t.Name, t.at)
	if first != t {
		agree(r, first.at, t.at, "Kind", &first.Kind, t.Kind)
		agree(r, first.at, t.at, "InputSchema", &first.InputSchema, t.InputSchema)
		agree(r, first.at, t.at, "Key", &first.Key, t.Key)
		agree(r, first.at, t.at, "SecondaryKey", &first.SecondKey, t.SecondKey)
		for key, v := range found {
			first.given[key] = cmp.Or(first.given[key], v)
		}
	}
	for _, v := range found["Subscriptions"].list() {
		r.readGridSubscription(v, first)
	}
}

func (r *reader) readGridSubscription(v value, t *GridTopic) {
	s, before := &GridSubscription{Name: v.peekName()}, r.errors
	v = v.about("%s, subscription %.70q", v.at.entity, s.Name)
	if s.at = v.at; v.kind != '"' {
		// Without its filter a subscription would get everything.
		s.given = r.objectWith(v, gridSubscriptionShape, func(stray value) {
			switch {
			case stray.blank() || idleShape.has(stray.key):
				r.warn(stray.at, "%.60q is ignored in %s: remove it", stray.key, gridSubscriptionShape.name)
			case gridSubscriptionShape.nearest(stray.key) != "":
				r.fail(stray.at, "%s", gridSubscriptionShape.advise(stray.key))
			default:
				r.fail(stray.at, `%.60q stands beside "Name": move it into "Properties", in Azure's form, or remove it`, stray.key)
			}
		})["Properties"]
	}
	if s.Name == "" {
		r.fail(s.at, `it has no name: add "Name", with the name in double quotes`)
	}
	if s.given.present() && !s.given.blank() {
		s.text, _ = json.Marshal(r.azureValue(s.given, "")) // it is plain data
	}
	if r.errors == before {
		t.written = append(t.written, s)
	}
}

// checkEventGrid runs once all files are read, since another may give a topic's kind or a destination.
func (r *reader) checkEventGrid() {
	for i, t := range r.GridTopics {
		settings, err := eventgrid.CheckTopic(t.Name, t.GridTopicSettings)
		if err != nil {
			if t.Name != "" {
				r.check(t.placeOf(err), err)
			}
			continue
		} else if i == eventgrid.MaxTopics {
			r.fail(t.at, "there are over %d Event Grid topics: remove some", i)
		}
		for _, s := range t.written {
			// Whether the server will run with --dev is not known yet.
			if s.Properties, err = eventgrid.CheckSubscription(settings, s.Name, s.text, true); err != nil {
				r.check(s.placeOf(err), err)
			} else if first := declare(r, &t.Subscriptions, s, s.Name, s.at); first == s {
				r.checkDestination(s)
				if settings.InputSchema == "EventGridSchema" {
					r.checkFilterKeys(s)
				}
			} else if !bytes.Equal(first.Properties, s.Properties) {
				r.fail(s.at, "%s declares it too, with other properties: keep one, or make them agree", first.at)
			}
		}
		if most := eventgrid.MaxSubscriptions; len(t.Subscriptions) > most {
			r.fail(t.Subscriptions[most].at, "its topic has over %d subscriptions: move some to another", most)
		}
	}
}

// placeOf finds the setting that an error is about.
func (t *GridTopic) placeOf(err error) place {
	if fault, ok := errors.AsType[*broker.FieldError](err); ok {
		if v := t.given[gridTopicShape.index[fold(fault.Field)]]; v.present() {
			return v.at
		}
	}
	return t.at
}

// DevOnly warns of what only a server with --dev would take.
func (c *Config) DevOnly() Problems {
	var found report
	for _, t := range c.GridTopics {
		settings, _ := eventgrid.CheckTopic(t.Name, t.GridTopicSettings) // with an error it has no subscriptions
		for _, s := range t.Subscriptions {
			if _, err := eventgrid.CheckSubscription(settings, s.Name, s.text, false); err != nil {
				found.warn(s.placeOf(err), "only a server with --dev starts with it: %v", err)
			}
		}
	}
	return found.sorted(nil)
}

func (r *report) planGridTopic(ctx context.Context, s Services, t *GridTopic) ([]change, error) {
	stored, missing := s.EventGrid.Topic(t.Name)
	want, err := eventgrid.CheckTopic(t.Name, t.GridTopicSettings)
	have, failed := map[string]*eventgrid.Subscription{}, map[string]bool{}
	if missing == nil {
		described, unknown := stored.Describe(ctx)
		if unknown != nil {
			return nil, unknown
		}
		for _, old := range described.Subscriptions {
			failed[old.Name] = old.State == "Failed" // a client made it, and its webhook is to be asked again
		}
		usual := want.InputSchema
		want, err = stored.Changed(t.GridTopicSettings)
		r.keeps(t.at, "Kind", err == nil && t.Kind == "" && want.Kind != eventgrid.Custom)
		r.keeps(t.at, "InputSchema", err == nil && want.Kind == eventgrid.Custom && want.InputSchema != usual)
		for _, old := range stored.Subscriptions() {
			have[strings.ToLower(old.Name())] = old
			if !old.IsInbox() && !slices.ContainsFunc(t.Subscriptions, func(sub *GridSubscription) bool { return strings.EqualFold(sub.Name, old.Name()) }) {
				r.warn(t.at, "its stored subscription %q, which the file lacks, goes on getting events: declare it, or delete it", old.Name())
			}
		}
	}
	if err != nil {
		r.check(t.placeOf(err), err)
		return nil, nil
	}
	changes := []change{{
		at: t.at, exists: missing == nil, same: missing == nil && want == stored.Settings(),
		make: func(ctx context.Context) error { return errorOf(s.EventGrid.PutTopic(ctx, t.Name, want)) },
	}}
	for _, sub := range t.Subscriptions {
		properties, err := eventgrid.CheckSubscription(want, sub.Name, sub.text, s.Dev)
		r.check(sub.placeOf(err), err)
		old := have[strings.ToLower(sub.Name)]
		changes = append(changes, change{
			at: sub.at, exists: old != nil, same: old != nil && !failed[old.Name()] && bytes.Equal(old.Properties(), properties),
			make: func(ctx context.Context) error {
				topic, err := s.EventGrid.Topic(t.Name)
				if err != nil {
					return err
				}
				return topic.Declare(ctx, sub.Name, sub.text)
			},
		})
	}
	return changes, nil
}

func exportEventGrid(service *eventgrid.Service) (all []*GridTopic) {
	for _, topic := range service.Topics() {
		t := &GridTopic{Name: topic.Name(), GridTopicSettings: topic.Settings()}
		for _, s := range topic.Subscriptions() {
			if !s.IsInbox() { // a workflow declares that
				t.Subscriptions = append(t.Subscriptions, &GridSubscription{Name: s.Name(), Properties: s.Properties()})
			}
		}
		all = append(all, t)
	}
	return all
}

func showEventGrid(topics []*GridTopic) ordered {
	var shown []ordered
	for _, t := range byName(topics, func(t *GridTopic) string { return t.Name }) {
		settings, _ := eventgrid.CheckTopic(t.Name, t.GridTopicSettings) // it has passed, and this fills in the defaults
		subscriptions := []ordered{}
		for _, s := range byName(t.Subscriptions, func(s *GridSubscription) string { return s.Name }) {
			subscriptions = append(subscriptions, ordered{{"Name", s.Name}, {"Properties", eventgrid.Redact(s.Properties)}})
		}
		shown = append(shown, ordered{{"Name", t.Name}, {"Kind", settings.Kind}, {"InputSchema", settings.InputSchema}, {"Subscriptions", subscriptions}})
	}
	return ordered{{"Topics", shown}}
}
