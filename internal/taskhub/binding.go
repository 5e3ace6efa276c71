package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/triage"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	defaultMaxRunning = 100
	maxMaxRunning     = 1_000_000
)

// binding has each message of a queue start an orchestration. Its settings are the
// detail of its intake lane. The lane outlives the binding, since runs may be on their way to it.
type binding struct {
	hub      *Hub
	name     string // in lower case
	settings *bindingDetail
	intake   *depot.Lane

	problem atomic.Pointer[string]
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

// CheckBinding returns what [Hub.PutBinding] would refuse whatever the server holds.
func CheckBinding(name string, s wire.TaskBindingSettings) error {
	err := cmp.Or(checkLabel("binding", name), checkName("the source", s.Source), checkName("the orchestration's name", s.Orchestration), checkVersion(s.Version))
	switch {
	case err != nil:
		return err
	case s.MaxRunning < 0 || s.MaxRunning > maxMaxRunning:
		return invalid("maxRunning: %d is out of range: use 1 to %d, or none for %d", s.MaxRunning, maxMaxRunning, defaultMaxRunning)
	case len(s.ContractVersions) > maxListed || slices.Contains(s.ContractVersions, ""):
		return invalid("contractVersions: give at most %d, and no empty one", maxListed)
	case s.IDPrefix != "":
		return checkID(s.IDPrefix)
	}
	return nil
}

// PutBinding creates a binding or replaces its settings. It may be repeated.
func (h *Hub) PutBinding(ctx context.Context, name string, s wire.TaskBindingSettings) error {
	if err := CheckBinding(name, s); err != nil {
		return err
	}
	source, err := h.source(s.Source)
	if err != nil {
		return err
	}
	return h.setBinding(ctx, name, &bindingDetail{
		Source: source.Name(), Orchestration: s.Orchestration, Version: s.Version, MaxRunning: cmp.Or(s.MaxRunning, defaultMaxRunning),
		IDPrefix: s.IDPrefix, ContractVersions: append([]string(nil), s.ContractVersions...),
	})
}

// DeleteBinding stops taking messages. The binding's runs go on.
func (h *Hub) DeleteBinding(ctx context.Context, name string) error {
	if _, err := h.Binding(name); err != nil {
		return err
	}
	return h.setBinding(ctx, name, nil)
}

func (h *Hub) source(path string) (*actors.Queue, error) {
	q, err := triage.Find(h.service.manager, path)
	switch {
	case errors.Is(err, broker.ErrEntityNotFound):
		return nil, fmt.Errorf("source: %w: create it, or name another queue or subscription", err)
	case err != nil:
		return nil, err
	case q.HoldsDeadLetters() || q.Entity.Kind != manage.Queue && q.Entity.Kind != manage.Subscription:
		return nil, invalid("source: %q cannot be bound: name a queue, or a subscription as TOPIC/Subscriptions/NAME", q.Name())
	case q.Config().ForwardTo != "":
		return nil, invalid("source: %q forwards its messages: bind the entity that they go to", q.Name())
	}
	return q.Queue, nil
}

func (h *Hub) setBinding(ctx context.Context, name string, settings *bindingDetail) error {
	h.service.admin.Lock()
	defer h.service.admin.Unlock()
	name, ctx = strings.ToLower(name), context.WithoutCancel(ctx)
	if old := h.binding(name); old != nil && old.has(settings) {
		return nil
	}
	config := depot.LaneConfig{Detail: laneDetail{Kind: intakeLane, Name: name, Binding: settings}}
	var lane *depot.Lane
	if err := h.withRoom(ctx, func() (err error) {
		if settings != nil {
			_, err = h.workLane(ctx, turnLane, settings.Orchestration, settings.Version)
		}
		if err == nil {
			lane, err = h.openLane(ctx, intakeLane+"-"+name, config)
		}
		return err
	}); err != nil {
		return err
	}
	err := h.depot.UpdateLane(ctx, lane, config)
	h.log.Info("a binding was changed", "binding", name, "deleted", settings == nil)
	return errors.Join(err, h.startBinding(lane))
}

// has looks at what is stored too, which differs after a change whose outcome was unknown.
func (b *binding) has(settings *bindingDetail) bool {
	var stored laneDetail
	return b.intake.Detail(&stored) == nil && reflect.DeepEqual(stored.Binding, settings) && reflect.DeepEqual(b.settings, settings)
}

func (h *Hub) binding(name string) *binding {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.bindings[strings.ToLower(name)]
}

func (h *Hub) startBindings() (err error) {
	for _, lane := range h.depot.Lanes() {
		if kindOf(lane.Name()) == intakeLane {
			err = errors.Join(err, h.startBinding(lane))
		}
	}
	return err
}

// startBinding runs a binding as it is stored, in place of what ran before.
func (h *Hub) startBinding(lane *depot.Lane) error {
	var detail laneDetail
	if err := cmp.Or(lane.Detail(&detail), h.life.Err()); err != nil {
		return err
	}
	if old := h.binding(detail.Name); old != nil {
		old.stop()
		old.tasks.Wait()
	}
	ctx, stop := context.WithCancel(h.life)
	b := &binding{hub: h, name: detail.Name, settings: detail.Binding, intake: lane, stop: stop}
	b.tasks.Go(func() { h.repeat(ctx, "binding "+b.name, b.admit) })
	if b.settings != nil {
		b.tasks.Go(func() { h.repeat(ctx, "binding "+b.name, b.pull) })
	}
	h.chores.Go(b.tasks.Wait)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.bindings[b.name] = b
	return nil
}

func (b *binding) maxRunning() int {
	if b.settings == nil {
		return math.MaxInt32
	}
	return b.settings.MaxRunning
}

// Binding describes a binding.
func (h *Hub) Binding(name string) (wire.TaskBinding, error) {
	if b := h.binding(name); b != nil && b.settings != nil {
		return b.describe()
	}
	return wire.TaskBinding{}, refuse(broker.ErrEntityNotFound, "task hub %q has no binding %.100q: check the name", h.name, name)
}

// Bindings describes the bindings of a source, or all for an empty one, in name order.
func (h *Hub) Bindings(source string) (all []wire.TaskBinding, err error) {
	h.mu.Lock()
	bindings := maps.Clone(h.bindings)
	h.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(bindings)) {
		if b := bindings[name]; b.settings != nil && (source == "" || strings.EqualFold(source, b.settings.Source)) {
			about, err := b.describe()
			if err != nil {
				return nil, err
			}
			all = append(all, about)
		}
	}
	return all, nil
}

func (b *binding) describe() (wire.TaskBinding, error) {
	t, err := b.hub.total(under(tallyKey, b.name))
	s, problem := b.settings, *cmp.Or(b.problem.Load(), new(""))
	if _, unfit := b.hub.source(s.Source); unfit != nil { // which a binding at its cap has not met
		problem = unfit.Error()
	}
	return wire.TaskBinding{
		Hub: b.hub.name, Name: b.name, Problem: problem,
		TaskBindingSettings: wire.TaskBindingSettings{
			Source: s.Source, Orchestration: s.Orchestration, Version: s.Version, MaxRunning: s.MaxRunning, IDPrefix: s.IDPrefix, ContractVersions: s.ContractVersions,
		},
		Runs: t.counts(), Duplicates: t.Duplicates, Finished: t.Finished, Seconds: t.Seconds,
	}, err
}
