package config

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	usualTaskRetention = "P30D"
	usualMaxRunning    = 100
)

var (
	taskHubShape = newShape("a task hub", "Name", "Retention", "ApprovalEvents|ApprovalEvent|Approvals", "Bindings")
	bindingShape = newShape("a binding", "Name", "Source|Queue", "Orchestration|Orchestrator", "Version", "MaxRunning", "IdPrefix", "ContractVersions|ContractVersion")
)

// TaskHub is a hub of Durable Task.
type TaskHub struct {
	Name                 string
	wire.TaskHubSettings // empty or nil where no file speaks of them
	Bindings             []*Binding

	at place
}

// Binding has each message of a queue or subscription start an orchestration.
type Binding struct {
	Name string
	wire.TaskBindingSettings

	at, sourceAt place
}

func (r *reader) readTaskHub(v value) {
	h := &TaskHub{Name: v.peekName()}
	v = v.about("task hub %.70q", h.Name)
	h.at = v.at
	found := r.named(v, taskHubShape, "ApprovalEvents")
	if h.Name != "" {
		r.check(h.at, taskhub.CheckHub(h.Name, wire.TaskHubSettings{}))
	}
	if v := found["Retention"]; v.present() {
		if d := convert(r, v, "Retention", parsePositiveDuration); d > 0 {
			h.Retention = manage.FormatDuration(d)
			r.check(v.at, taskhub.CheckHub(taskhub.DefaultHub, wire.TaskHubSettings{Retention: h.Retention}))
		}
	}
	if v := found["ApprovalEvents"]; v.present() {
		h.ApprovalEvents = r.set(v)
		r.check(v.at, taskhub.CheckHub(taskhub.DefaultHub, wire.TaskHubSettings{ApprovalEvents: h.ApprovalEvents}))
	}
	if first := declare(r, &r.TaskHubs, h, h.Name, h.at); first != h {
		agree(r, first.at, h.at, "Retention", &first.Retention, h.Retention)
		agree(r, first.at, h.at, "ApprovalEvents", &first.ApprovalEvents, h.ApprovalEvents)
		h = first
	}
	for _, v := range found["Bindings"].list() {
		r.readBinding(v, h)
	}
}

func (r *reader) readBinding(v value, h *TaskHub) {
	b, before := &Binding{Name: strings.ToLower(v.peekName())}, r.errors
	v = v.about("%s, binding %.70q", v.at.entity, v.peekName())
	found := r.named(v, bindingShape, "Version", "IdPrefix", "ContractVersions")
	b.at, b.sourceAt = v.at, cmp.Or(found["Source"], v).at
	b.TaskBindingSettings = wire.TaskBindingSettings{
		Source: r.word(found["Source"]), Orchestration: r.word(found["Orchestration"]), Version: r.word(found["Version"]),
		MaxRunning: usualMaxRunning, IDPrefix: r.text(found["IdPrefix"]), ContractVersions: sorted(r.set(found["ContractVersions"])),
	}
	if v := found["MaxRunning"]; v.present() {
		b.MaxRunning = convert(r, v, "MaxRunning", parseCount)
	}
	if b.Source == "" {
		r.fail(b.at, `it has no source: add "Source", with the name of a queue or TOPIC/Subscriptions/NAME`)
	}
	if b.Orchestration == "" {
		r.fail(b.at, `it has no orchestration: add "Orchestration", with the name under which your worker registers it`)
	}
	if r.errors == before {
		r.check(b.at, taskhub.CheckBinding(b.Name, b.TaskBindingSettings))
	}
	if first := declare(r, &h.Bindings, b, b.Name, b.at); first != b && !sameBinding(first.TaskBindingSettings, b.TaskBindingSettings) {
		r.fail(b.at, "%s declares it too, with other settings: keep one, or make them agree", first.at)
	}
}

func sameBinding(a, b wire.TaskBindingSettings) bool {
	for _, s := range []*wire.TaskBindingSettings{&a, &b} {
		s.Source, s.ContractVersions = strings.ToLower(s.Source), sorted(s.ContractVersions)
	}
	return reflect.DeepEqual(a, b)
}

// checkBindings runs once all files are read, since a source may come later.
func (r *reader) checkBindings() {
	bound := map[*declaration]*Binding{}
	for _, h := range r.TaskHubs {
		for _, b := range h.Bindings {
			source := r.byPath[strings.ToLower(b.Source)]
			if slash := strings.LastIndex(b.Source, "/"); source == nil && slash > 0 { // written short, as on the command line
				source = r.byPath[strings.ToLower(b.Source[:slash]+"/Subscriptions"+b.Source[slash:])]
			}
			switch {
			case b.Source == "" || source == nil && r.incomplete:
			case source == nil:
				r.fail(b.sourceAt, "Source: no queue or subscription %.300q is declared: %s", b.Source, r.suggestTarget(b.Source, r.paths()))
			case source.kind == manage.Topic:
				r.fail(b.sourceAt, "Source: a topic holds no messages: name one of its subscriptions, as %s/Subscriptions/NAME", source.path)
			case source.Spec.ForwardTo != "":
				r.fail(b.sourceAt, "Source: %q forwards its messages: bind the entity that they go to", source.path)
			case bound[source] != nil:
				r.warn(b.sourceAt, "%s binds %q too, and each message goes to only one of them: give each a subscription to start both", bound[source].at, source.path)
				fallthrough
			default:
				b.Source, bound[source] = source.path, b
			}
		}
	}
}

func (r *reader) paths() (all []string) {
	for _, d := range r.declared {
		all = append(all, d.path)
	}
	return all
}

func (r *report) planTaskHub(s Services, h *TaskHub) ([]change, error) {
	stored, err := exportTaskHub(s.TaskHubs, h.Name)
	if err != nil {
		return nil, err
	}
	have, want := cmp.Or(stored, &TaskHub{}), h.TaskHubSettings
	if want.Retention == "" {
		want.Retention = have.Retention
		r.keeps(h.at, "Retention", stored != nil && have.Retention != usualTaskRetention)
	}
	if want.ApprovalEvents == nil {
		want.ApprovalEvents = have.ApprovalEvents
		r.keeps(h.at, "ApprovalEvents", len(have.ApprovalEvents) > 0)
	}
	changes := []change{{
		at: h.at, exists: stored != nil, same: want.Retention == have.Retention && slices.Equal(want.ApprovalEvents, have.ApprovalEvents),
		make: func(ctx context.Context) error { return errorOf(s.TaskHubs.PutHub(ctx, h.Name, want)) },
	}}
	for _, b := range h.Bindings {
		i := slices.IndexFunc(have.Bindings, func(old *Binding) bool { return old.Name == b.Name })
		changes = append(changes, change{
			at: b.at, exists: i >= 0, same: i >= 0 && sameBinding(have.Bindings[i].TaskBindingSettings, b.TaskBindingSettings),
			make: func(ctx context.Context) error {
				hub, err := s.TaskHubs.Hub(h.Name)
				if err != nil {
					return err
				}
				return hub.PutBinding(ctx, b.Name, b.TaskBindingSettings)
			},
		})
	}
	for _, old := range have.Bindings {
		if !slices.ContainsFunc(h.Bindings, func(b *Binding) bool { return b.Name == old.Name }) {
			r.warn(h.at, "its stored binding %q, which the file lacks, goes on taking the messages of %q: declare it, or delete it", old.Name, old.Source)
		}
	}
	return changes, nil
}

// checkSource refuses a binding whose source keeps a forward that the files do not speak of.
func (r *report) checkSource(c *Config, p *plan) {
	if p.want.ForwardTo == "" {
		return
	}
	for _, h := range c.TaskHubs {
		for _, b := range h.Bindings {
			if b.Source == p.path {
				r.fail(b.sourceAt, `Source: the stored %s forwards its messages: write "ForwardTo": "" in it, or bind %q`, p.kind, p.want.ForwardTo)
			}
		}
	}
}

// exportTaskHub returns nil for a hub that does not exist.
func exportTaskHub(service *taskhub.Service, name string) (*TaskHub, error) {
	hub, missing := service.Hub(name)
	if missing != nil {
		return nil, nil //nolint:nilerr,nilnil // its only error is that
	}
	settings, err := hub.Settings()
	retention, unclear := time.ParseDuration(settings.Retention)
	bindings, unread := hub.Bindings("")
	h := &TaskHub{Name: hub.Name(), TaskHubSettings: wire.TaskHubSettings{Retention: manage.FormatDuration(retention), ApprovalEvents: sorted(settings.ApprovalEvents)}}
	for _, b := range bindings {
		h.Bindings = append(h.Bindings, &Binding{Name: b.Name, TaskBindingSettings: b.TaskBindingSettings})
	}
	return h, cmp.Or(err, unclear, unread)
}

func showTaskHubs(hubs []*TaskHub) (shown []ordered) {
	for _, h := range byName(hubs, func(h *TaskHub) string { return h.Name }) {
		bindings := []ordered{}
		for _, b := range byName(h.Bindings, func(b *Binding) string { return b.Name }) {
			bindings = append(bindings, ordered{
				{"Name", b.Name}, {"Source", b.Source}, {"Orchestration", b.Orchestration}, {"Version", b.Version},
				{"MaxRunning", b.MaxRunning}, {"IdPrefix", b.IDPrefix}, {"ContractVersions", listed(b.ContractVersions)},
			})
		}
		shown = append(shown, ordered{
			{"Name", h.Name}, {"Retention", cmp.Or(h.Retention, usualTaskRetention)}, {"ApprovalEvents", listed(h.ApprovalEvents)}, {"Bindings", bindings},
		})
	}
	return shown
}
