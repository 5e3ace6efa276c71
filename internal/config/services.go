package config

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/taskhub"
)

// Services are the parts of a server that files configure. One that the files do not speak of may be nil.
type Services struct {
	Manager   *manage.Manager
	EventGrid *eventgrid.Service
	TaskHubs  *taskhub.Service

	Dev bool // the server runs with --dev
}

// OfServices returns the config with only Event Grid's topics and the task hubs to apply.
// In a cluster, the node that runs those applies them.
func (c *Config) OfServices() *Config {
	return &Config{Model: Model{GridTopics: c.GridTopics, TaskHubs: c.TaskHubs}}
}

// change is what must happen to one thing that a service keeps.
type change struct {
	at           place
	exists, same bool
	make         func(context.Context) error
}

func errorOf[T any](_ T, err error) error { return err }

// planServices returns the changes in the order in which they must be made.
func (r *report) planServices(ctx context.Context, s Services, c *Config) (all []change, err error) {
	for _, h := range c.EventHubs {
		all = append(all, r.planEventHub(s.Manager, h))
	}
	for _, t := range c.GridTopics {
		if s.EventGrid == nil {
			break
		}
		changes, err := r.planGridTopic(ctx, s, t)
		if err != nil {
			return nil, t.at.fault(err)
		}
		all = append(all, changes...)
	}
	for _, h := range c.TaskHubs {
		if s.TaskHubs == nil {
			break
		}
		changes, err := r.planTaskHub(s, h)
		if err != nil {
			return nil, h.at.fault(err)
		}
		all = append(all, changes...)
	}
	return all, nil
}

// Export returns what exists now. What is deleted meanwhile is left out.
func (s Services) Export(ctx context.Context) (m Model, err error) {
	for _, e := range s.Manager.Queues() {
		m.Queues = append(m.Queues, &Entity{Name: e.Name, Spec: e.Spec})
	}
	for _, e := range s.Manager.Topics() {
		topic := &Entity{Name: e.Name, Spec: e.Spec}
		subscriptions, _ := s.Manager.Subscriptions(e.Name)
		for _, sub := range subscriptions {
			rules, err := s.Manager.Rules(ctx, sub.Path(), 0, math.MaxInt)
			if errors.Is(err, broker.ErrEntityNotFound) {
				continue
			} else if err != nil {
				return m, err
			}
			topic.Subscriptions = append(topic.Subscriptions, &Entity{Name: sub.Name, Spec: sub.Spec, Rules: rules})
		}
		m.Topics = append(m.Topics, topic)
	}
	for _, h := range s.Manager.Hubs() {
		m.EventHubs = append(m.EventHubs, &EventHub{Name: h.Name, HubSpec: h.HubSpec})
	}
	if s.EventGrid != nil {
		m.GridTopics = exportEventGrid(s.EventGrid)
	}
	if s.TaskHubs != nil {
		for _, hub := range s.TaskHubs.Hubs() {
			if h, err := exportTaskHub(s.TaskHubs, hub.Name()); err != nil && !errors.Is(err, broker.ErrEntityNotFound) {
				return m, err
			} else if h != nil && err == nil {
				m.TaskHubs = append(m.TaskHubs, h)
			}
		}
	}
	return m, nil
}

// named reads something that has a name, and may be just that. Since much would
// change without a vital key, a misspelt one is an error.
func (r *reader) named(v value, s *shape, vital ...string) members {
	found := members{}
	if v.kind != '"' {
		found = r.objectWith(v, s, func(stray value) {
			switch {
			case stray.blank():
				r.ignore(stray, s)
			case fold(stray.key) == "properties":
				r.fail(stray.at, `%s has no "Properties": move what is in it beside "Name"`, s.name)
			case slices.Contains(vital, s.nearest(stray.key)):
				r.fail(stray.at, "%s", s.advise(stray.key))
			default:
				r.ignore(stray, s)
			}
		})
	}
	if v.peekName() == "" {
		r.fail(v.at, `it has no name: add "Name", with the name in double quotes`)
	}
	return found
}

// sibling identifies a name within one list.
type sibling struct {
	list any
	name string // in lower case
}

type firstSibling struct {
	item any
	at   place
}

// declare adds an item to a list, and returns it. If the name is there already it returns the first.
func declare[T any](r *reader, list *[]*T, item *T, name string, at place) *T {
	key := sibling{list, strings.ToLower(name)}
	if first, seen := r.siblings[key]; seen && name != "" {
		if first.at.file == at.file {
			r.warn(at, "line %d declares it too: remove one", first.at.line)
		}
		return first.item.(*T)
	}
	r.siblings[key], *list = firstSibling{item, at}, append(*list, item)
	return item
}

// agree merges a setting of two declarations. The zero value means that one does not give it.
func agree[T any](r *reader, firstAt, at place, name string, first *T, again T) {
	switch {
	case reflect.ValueOf(again).IsZero():
	case reflect.ValueOf(*first).IsZero():
		*first = again
	case !reflect.DeepEqual(*first, again):
		r.fail(at, "%s declares it too, with another %s: keep one, or make them agree", firstAt, name)
	}
}

// check reports a service's refusal, if there is one.
func (r *report) check(at place, err error) {
	if err != nil {
		r.fail(at, "%v", err)
	}
}

// keeps warns of a setting that the files omit, if it is unusual.
func (r *report) keeps(at place, names string, unusual bool) {
	if unusual {
		r.warn(at, "it keeps its stored %s, which the file does not give: give a value to change that", names)
	}
}

// word is text without the spaces around it.
func (r *reader) word(v value) string { return strings.TrimSpace(r.text(v)) }

// set reads a list of names whose order does not count. It never returns nil.
func (r *reader) set(v value) (names []string) {
	for _, item := range v.list() {
		if name := r.word(item); name != "" {
			r.refuseCommas(v)
			names = append(names, name)
		}
	}
	return listed(sorted(names))
}

// refuseCommas is for a value that stands in place of a list.
func (r *reader) refuseCommas(v value) {
	if v.kind == '"' && strings.Contains(v.text, ",") {
		r.fail(v.at, `%.60q has a comma, so it may be one name or several: write a list, as ["a", "b"]`, v.key)
	}
}

// sorted returns nil for no names.
func sorted(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// listed makes a list that JSON does not write as null.
func listed(names []string) []string { return append([]string{}, names...) }
