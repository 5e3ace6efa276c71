package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
)

// parallel is how many changes are in flight, so that they share commits.
const parallel = 256

// Result is what applying did, in entities.
type Result struct {
	Created, Changed, Unchanged int

	// Warnings name the rules that were removed, and what was kept though the files lack it.
	Warnings Problems
}

// plan is what must happen to one entity.
type plan struct {
	*declaration
	exists bool
	have   spec // once it exists
	want   spec

	missing, changed []broker.Rule
	extra            []string
}

// Apply is [Services.Apply] for Service Bus alone.
func (c *Config) Apply(ctx context.Context, m *manage.Manager) (Result, error) {
	return Services{Manager: m}.Apply(ctx, c)
}

// Apply makes a server agree with the files, and writes only what differs. It
// deletes no entity, and leaves settings that the files do not give as they are.
// If the files conflict with what exists, it changes nothing.
func (s Services) Apply(ctx context.Context, c *Config) (Result, error) {
	if err := c.Problems.Err(); err != nil {
		return Result{}, err
	}
	var result Result
	var found report
	var plans []*plan
	for _, d := range c.declared {
		p, err := found.plan(ctx, s.Manager, c, d)
		if err != nil {
			return Result{}, d.at.fault(err)
		} else if result.count(p.exists, len(differences(p.have, p.want))+len(p.missing)+len(p.changed)+len(p.extra) == 0) {
			plans = append(plans, p)
		}
	}
	changes, err := found.planServices(ctx, s, c)
	if result.Warnings = found.sorted(nil); err != nil || found.errors > 0 {
		return Result{}, cmp.Or(err, result.Warnings.Err())
	}
	if err := carryOut(ctx, s.Manager, plans); err != nil {
		return Result{}, err
	}
	for _, next := range changes { // they refer to entities, and to each other
		if !result.count(next.exists, next.same) {
			continue
		} else if err := next.make(ctx); err != nil {
			return Result{}, next.at.fault(err)
		}
	}
	return result, nil
}

// count reports whether there is something to do.
func (r *Result) count(exists, same bool) bool {
	switch {
	case !exists:
		r.Created++
	case !same:
		r.Changed++
	default:
		r.Unchanged++
	}
	return !exists || !same
}

func carryOut(ctx context.Context, m *manage.Manager, plans []*plan) error {
	// Stored messages are on the move meanwhile. So a forward begins last, when
	// its target has its subscriptions, rules and settings.
	for _, step := range []func(*plan, context.Context, *manage.Manager) error{
		(*plan).createRoot, (*plan).createSubscription, (*plan).replaceRules, (*plan).updateInPlace, (*plan).update,
	} {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallel)
		for _, p := range plans {
			group.Go(func() error { return p.at.fault(step(p, ctx, m)) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (p place) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", p, p.entity, err)
}

func (r *report) plan(ctx context.Context, m *manage.Manager, c *Config, d *declaration) (*plan, error) {
	p := &plan{declaration: d, want: d.Spec}
	e, err := m.Find(d.path)
	switch {
	case errors.Is(err, broker.ErrEntityNotFound):
		if _, missing := m.FindHub(d.path); missing == nil {
			r.taken(d.at, "an event hub")
		}
		return p, nil
	case err != nil:
		return nil, err
	case e.Kind != d.kind:
		r.taken(d.at, "a "+string(e.Kind))
		return p, nil
	}
	p.exists, p.have, p.want = true, e.Spec, e.Spec
	for s := range d.given {
		s.copy(&p.want, &d.Spec)
	}
	r.checkUpdate(m, c, p)
	r.checkSource(c, p)
	kept := differences(p.want, d.Spec)
	r.keeps(d.at, namesOf(kept), len(kept) > 0)
	if d.kind != manage.Subscription {
		return p, nil
	}
	subscription, err := m.Subscription(d.path)
	if err != nil {
		return nil, err
	}
	rules, err := subscription.Rules(ctx)
	if p.missing, p.changed, p.extra = compareRules(rules, d.Rules); len(p.extra) > 0 {
		r.warn(d.at, "rules that the file lacks are removed (%.300s): declare them to keep them", strings.Join(p.extra, ", "))
	}
	return p, err
}

// checkUpdate finds all that the namespace would refuse, before anything is changed.
func (r *report) checkUpdate(m *manage.Manager, c *Config, p *plan) {
	before, different := r.errors, differences(p.have, p.want)
	for _, s := range different {
		var from, to spec
		s.copy(&from, &p.have)
		s.copy(&to, &p.want)
		// What fails even without a change is not a fixed setting.
		if to.ValidateUpdate(from.QueueConfig) != nil && to.QueueConfig.Validate() == nil {
			r.fail(p.placeOf(s), "%s is %v in the stored %s, and cannot be changed: write that, or delete the %[3]s first, or start with an empty data folder",
				s.name, s.show(p.have), p.kind)
		}
	}
	if r.errors == before {
		r.accept(p.declaration, p.want.Validate(p.kind))
	}
	for _, s := range []*setting{forwardTo, forwardDeadLetters} {
		if _, given := p.given[s]; !given && len(different) > 0 {
			if name := s.show(p.want).(string); name != "" && c.byPath[strings.ToLower(name)] == nil && !exists(m, name) {
				r.fail(p.at, `its stored %s is %q, which no longer exists: declare that, or write "%[1]s": ""`, s.name, name)
			}
		}
	}
}

func exists(m *manage.Manager, path string) bool {
	_, err := m.Find(path)
	return err == nil
}

func (p *plan) createRoot(ctx context.Context, m *manage.Manager) error {
	if p.exists || p.kind == manage.Subscription {
		return nil
	}
	return p.create(ctx, m)
}

func (p *plan) createSubscription(ctx context.Context, m *manage.Manager) error {
	if p.exists {
		return nil
	}
	return p.create(ctx, m)
}

// create leaves forwarding for later, since the target may not exist yet.
func (p *plan) create(ctx context.Context, m *manage.Manager) error {
	p.exists, p.have = true, p.want
	p.have.ForwardTo, p.have.ForwardDeadLetteredMessagesTo = "", ""
	_, err := m.Create(ctx, p.kind, p.path, p.have, p.Rules...)
	return err
}

func (p *plan) replaceRules(ctx context.Context, m *manage.Manager) error {
	if len(p.missing)+len(p.changed)+len(p.extra) == 0 {
		return nil
	}
	remove := slices.Clone(p.extra)
	for _, rule := range p.changed {
		remove = append(remove, rule.Name)
	}
	return m.ChangeRules(ctx, p.path, remove, slices.Concat(p.missing, p.changed))
}

// updateInPlace is update for an entity that gets no new target.
func (p *plan) updateInPlace(ctx context.Context, m *manage.Manager) error {
	if p.want.ForwardTo != "" && (p.want.ForwardTo != p.have.ForwardTo || p.have.ReceiveDisabled) {
		return nil
	}
	return p.update(ctx, m)
}

func (p *plan) update(ctx context.Context, m *manage.Manager) error {
	if len(differences(p.have, p.want)) == 0 {
		return nil
	}
	e, err := m.Find(p.path)
	if err == nil {
		_, err = m.Update(ctx, e, p.want)
	}
	p.have = p.want
	return err
}
