package config

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/manage"
)

// emulatorHubNamespace is the only name that the official Event Hubs emulator has.
const emulatorHubNamespace = "emulatorNs1"

const (
	usualPartitions   = 4
	usualHubRetention = 24 * time.Hour
)

var (
	hubNamespaceShape = newShape(`a namespace of "NamespaceConfig"`, "Type", "Name", "Entities|EventHubs")
	groupShape        = newShape("a consumer group", "Name")
	eventHubShape     = newShape("an event hub", "Name", "PartitionCount|Partitions", "ConsumerGroups|ConsumerGroup",
		"Retention", "RetentionTimeInHours", "MessageRetentionInDays", "AuthorizationRules")
)

// EventHub is a hub of Event Hubs.
type EventHub struct {
	Name           string
	manage.HubSpec // zero where no file speaks of it

	namespace        string
	at, partitionsAt place
}

func (r *reader) readHubNamespace(v value) {
	name := v.peekName()
	if name != "" {
		v = v.about("namespace %.60q", name)
	}
	found := r.objectWith(v, hubNamespaceShape, func(stray value) {
		if !stray.blank() && (hubNamespaceShape.nearest(stray.key) == "Entities" || namespaceShape.has(stray.key)) {
			r.fail(stray.at, "%s", hubNamespaceShape.advise(stray.key))
		} else {
			r.ignore(stray, hubNamespaceShape)
		}
	})
	if kind := r.word(found["Type"]); kind != "" && strings.TrimSuffix(fold(kind), "s") != "eventhub" {
		r.fail(found["Type"].at, `Type: %.60q is unknown: write "EventHub". Queues and topics go in "Namespaces"`, kind)
	}
	if r.hubNamespace = cmp.Or(r.hubNamespace, name); name != "" && !strings.EqualFold(name, r.hubNamespace) {
		r.warn(v.at, "a server has one namespace, so its event hubs join those of %.60q: run another server to keep them apart", r.hubNamespace)
	}
	for _, hub := range found["Entities"].list() {
		r.readEventHub(hub, name)
	}
}

func (r *reader) readEventHub(v value, namespace string) {
	h := &EventHub{Name: v.peekName(), namespace: namespace}
	v = v.about("event hub %.300q", h.Name)
	// A partition count cannot be put right later, nor can events be brought back.
	found := r.named(v, eventHubShape, "PartitionCount", "Retention", "RetentionTimeInHours", "MessageRetentionInDays")
	if h.at, h.partitionsAt = v.at, cmp.Or(found["PartitionCount"], v).at; h.Name != "" {
		r.check(h.at, eventlog.ValidateName(h.Name))
	}
	alone := func(at place, s manage.HubSpec) { r.check(at, s.Validate("hub")) }
	if v := found["PartitionCount"]; v.present() {
		h.PartitionCount = convert(r, v, "PartitionCount", parseCount)
		alone(v.at, manage.HubSpec{PartitionCount: h.PartitionCount})
	}
	for _, key := range []string{"Retention", "RetentionTimeInHours", "MessageRetentionInDays"} {
		if v := found[key]; v.present() {
			d := r.readRetention(v, key)
			if alone(v.at, manage.HubSpec{Retention: d}); d != 0 && h.Retention != 0 && d != h.Retention {
				r.fail(v.at, "%s: the retention is given twice, with different values: keep one", key)
			}
			h.Retention = d
		}
	}
	if v := found["AuthorizationRules"]; v.present() {
		before := r.errors
		if h.Keys = append([]manage.Key{}, r.readEntityKeys(v)...); r.errors == before {
			alone(v.at, manage.HubSpec{Keys: h.Keys})
		}
	}
	first := declare(r, &r.EventHubs, h, h.Name, h.at)
	if first.namespace != "" && namespace != "" && !strings.EqualFold(first.namespace, namespace) {
		r.fail(h.at, "%s declares it in namespace %.60q, and a server has one namespace: rename one, or run a server for each", first.at, first.namespace)
	} else if first != h {
		if first.PartitionCount == 0 {
			first.partitionsAt = h.partitionsAt
		}
		agree(r, first.at, h.at, "PartitionCount", &first.PartitionCount, h.PartitionCount)
		agree(r, first.at, h.at, "Retention", &first.Retention, h.Retention)
		agree(r, first.at, h.at, "AuthorizationRules", &first.Keys, h.Keys)
	}
	r.readGroups(found["ConsumerGroups"], first)
}

func (r *reader) readRetention(v value, key string) time.Duration {
	if key == "Retention" {
		return convert(r, v, key, parsePositiveDuration)
	}
	unit := map[string]time.Duration{"RetentionTimeInHours": time.Hour, "MessageRetentionInDays": 24 * time.Hour}[key]
	return min(time.Duration(convert(r, v, key, parseCount)), manage.Forever/unit) * unit
}

func (r *reader) readGroups(list value, h *EventHub) {
	for _, v := range list.list() {
		if v.kind == '"' && v.blank() {
			continue
		}
		r.named(v, groupShape)
		name := v.peekName()
		if name == "" || strings.EqualFold(name, eventlog.DefaultGroup) {
			continue
		} else if err := (manage.HubSpec{ConsumerGroups: []string{name}}).Validate("hub"); err != nil {
			r.check(v.at, err)
		} else if key := (sibling{h, strings.ToLower(name)}); r.siblings[key].item == nil {
			r.siblings[key], h.ConsumerGroups = firstSibling{name, v.at}, append(h.ConsumerGroups, name)
		}
	}
}

// checkEventHubs runs once all files are read.
func (r *reader) checkEventHubs() {
	for _, h := range r.EventHubs {
		if d := r.byPath[strings.ToLower(h.Name)]; d != nil && h.Name != "" {
			r.fail(h.at, "%s declares a %s of that name, and a name is a queue, a topic or an event hub, never two: rename one", d.at, d.kind)
		}
		r.check(h.at, manage.HubSpec{ConsumerGroups: h.ConsumerGroups}.Validate("hub"))
	}
}

func (r *report) planEventHub(m *manage.Manager, h *EventHub) change {
	have, missing := m.FindHub(h.Name)
	if missing != nil {
		if e, err := m.Find(h.Name); err == nil {
			r.taken(h.at, "a "+string(e.Kind))
		}
		return change{at: h.at, make: func(ctx context.Context) error { return errorOf(m.CreateHub(ctx, h.Name, h.HubSpec)) }}
	}
	if h.PartitionCount != 0 && h.PartitionCount != have.PartitionCount {
		r.fail(h.partitionsAt, "PartitionCount is %d in the stored event hub, and cannot be changed: write that, or delete the event hub first, or start with an empty data folder", have.PartitionCount)
	}
	want := manage.HubSpec{PartitionCount: have.PartitionCount, Retention: cmp.Or(h.Retention, have.Retention), ConsumerGroups: slices.Clone(have.ConsumerGroups), Keys: h.Keys}
	if h.Keys == nil {
		want.Keys = have.Keys
	}
	for _, name := range h.ConsumerGroups {
		if !hasFold(have.ConsumerGroups, name) {
			want.ConsumerGroups = append(want.ConsumerGroups, name)
		}
	}
	r.check(h.at, want.Validate(h.Name))
	r.keeps(h.at, "Retention", h.Retention == 0 && have.Retention != usualHubRetention)
	r.keeps(h.at, "AuthorizationRules", h.Keys == nil && len(have.Keys) > 0)
	return change{
		at: h.at, exists: true,
		same: want.Retention == have.Retention && len(want.ConsumerGroups) == len(have.ConsumerGroups) && entityKeys.same(spec{Keys: want.Keys}, spec{Keys: have.Keys}),
		make: func(ctx context.Context) error {
			return errorOf(m.EditHub(ctx, have, func(manage.Hub) (manage.HubSpec, error) { return want, nil }))
		},
	}
}

func hasFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

func (r *report) taken(at place, by string) {
	_, noun, _ := strings.Cut(by, " ")
	r.fail(at, "%s of that name exists: choose another name, or delete that %s first, or start with an empty data folder", by, noun)
}

func showEventHubs(hubs []*EventHub) []ordered {
	var shown []ordered
	for _, h := range byName(hubs, func(h *EventHub) string { return h.Name }) {
		groups := []ordered{}
		for _, name := range byName(h.ConsumerGroups, func(name string) string { return name }) {
			if name != eventlog.DefaultGroup {
				groups = append(groups, ordered{{"Name", name}})
			}
		}
		shown = append(shown, ordered{
			{"Name", h.Name}, {"PartitionCount", cmp.Or(h.PartitionCount, usualPartitions)}, {"ConsumerGroups", groups},
			{"Retention", manage.FormatDuration(cmp.Or(h.Retention, usualHubRetention))}, {"AuthorizationRules", showEntityKeys(h.Keys)},
		})
	}
	return []ordered{{{"Type", "EventHub"}, {"Name", emulatorHubNamespace}, {"Entities", shown}}}
}
