package admin

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
)

// What a request can name besides an entity.
const (
	kindRule      manage.Kind = "rule"
	kindNamespace manage.Kind = "namespace"
)

// target is what a request is about.
type target struct {
	kind manage.Kind // empty for a queue or a topic, whichever it is
	list bool
	path string // of the entity; for a rule or a list, of the one that has it
	rule string
}

func (t target) address() string {
	if t.rule != "" {
		return t.path + "/Rules/" + t.rule
	}
	return t.path
}

// view is an entity with its counts, as one request sees it.
type view struct {
	manage.Entity
	manage.Runtime
	note
	call *call
}

func (v *view) accessedAt() time.Time {
	if v.Kind != manage.Subscription && v.LastUsed.Equal(v.changed) {
		return v.accessed
	}
	return v.LastUsed
}

func (c *call) view(e manage.Entity) (*view, error) {
	runtime, err := c.Manager.Runtime(c.r.Context(), e)
	return &view{e, runtime, c.notes.of(e), c}, err
}

func (c *call) find(t target) (manage.Entity, error) {
	e, err := c.Manager.Find(t.path)
	if err == nil && t.kind != "" && e.Kind != t.kind {
		return manage.Entity{}, fmt.Errorf("%w: it is a %s", broker.ErrEntityNotFound, e.Kind)
	}
	return e, err
}

func (c *call) get(t target) (*view, error) {
	e, err := c.find(t)
	if err != nil {
		return nil, err
	}
	return c.view(e)
}

// surveyors is how many entities of a page are asked at once. A busy one answers after its next commit.
const surveyors = 32

func (c *call) list(t target, p page) (views []*view, more bool, err error) {
	entities, err := c.Manager.List(t.kind, t.path, p.skip, p.limit())
	if err == nil {
		entities, more, err = cut(p, entities)
	}
	if err != nil {
		return nil, false, err
	}
	views = make([]*view, len(entities))
	var group errgroup.Group
	group.SetLimit(surveyors)
	for i, e := range entities {
		group.Go(func() (err error) {
			if views[i], err = c.view(e); isMissing(err) {
				return nil // it was there when the page was cut, and a short page would end the list
			}
			return err
		})
	}
	return views, more, group.Wait()
}

func (c *call) create(t target, description *node) (*view, error) {
	d := &draft{kind: t.kind}
	if err := c.fill(d, description); err != nil {
		return nil, err
	}
	e, err := c.Manager.Create(c.r.Context(), t.kind, t.path, d.Spec, d.rules...)
	if err != nil {
		return nil, err
	}
	v, _ := c.view(e) // it exists, so a failure to count must not say otherwise
	v.note = note{forwards: d.forwards, changed: v.LastUsed}
	c.notes.keep(c.Manager, e, v.note)
	return v, nil
}

// update replaces all settings but those that are fixed, and those that the
// request's dialect cannot express.
func (c *call) update(t target, description *node, keep func(spec *manage.Spec, old manage.Spec)) (*view, error) {
	before, err := c.get(t)
	if err != nil {
		return nil, err
	}
	d := &draft{kind: before.Kind}
	e, err := c.Manager.Edit(c.r.Context(), before.Entity, func(present manage.Entity) (manage.Spec, error) {
		old := present.Spec
		d.old = &old
		d.RequiresSession, d.RequiresDuplicateDetection, d.EnablePartitioning = old.RequiresSession, old.RequiresDuplicateDetection, old.EnablePartitioning
		keep(&d.Spec, old)
		err := c.fill(d, description)
		return d.Spec, cmp.Or(c.stillAllowed(), err)
	})
	if err != nil {
		return nil, err
	}
	c.notes.keep(c.Manager, e, note{forwards: d.forwards, changed: e.Updated, accessed: before.accessedAt()})
	v, _ := c.view(e) // as in create
	return v, nil
}

// fill reads a description into a draft, and checks the right to each new forwarding target.
func (c *call) fill(d *draft, description *node) error {
	if err := d.read(description); err != nil {
		return err
	}
	for _, f := range []struct{ field, target, old, header string }{
		{"ForwardTo", d.ForwardTo, d.before().ForwardTo, "ServiceBusSupplementaryAuthorization"},
		{"ForwardDeadLetteredMessagesTo", d.ForwardDeadLetteredMessagesTo, d.before().ForwardDeadLetteredMessagesTo, "ServiceBusDlqSupplementaryAuthorization"},
	} {
		if f.target != "" && !strings.EqualFold(f.target, f.old) {
			if err := c.checkTarget(f.field, f.target, f.header); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *call) delete(t target) error {
	if t.kind == kindRule {
		return c.Manager.ChangeRules(c.r.Context(), t.path, []string{t.rule}, nil)
	}
	e, err := c.find(t)
	if err != nil {
		return err
	}
	return c.Manager.Delete(c.r.Context(), e)
}

func (c *call) listRules(t target, p page) (rules []broker.Rule, more bool, err error) {
	if rules, err = c.Manager.Rules(c.r.Context(), t.path, p.skip, p.limit()); err != nil {
		return nil, false, err
	}
	return cut(p, rules)
}

func (c *call) createRule(t target, rule broker.Rule) (broker.Rule, error) {
	rule.Name, rule.CreatedAt = t.rule, c.Manager.Namespace().Clock().Now()
	return rule, c.Manager.ChangeRules(c.r.Context(), t.path, nil, []broker.Rule{rule})
}

// updateRule leaves a rule alone that is as it should be, since deployments write all of theirs each time.
func (c *call) updateRule(t target, old, rule broker.Rule) (broker.Rule, error) {
	rule.Name, rule.CreatedAt = old.Name, old.CreatedAt
	if reflect.DeepEqual(describeRule(rule, time.Time{}), describeRule(old, time.Time{})) {
		return old, nil
	}
	rule.CreatedAt = c.Manager.Namespace().Clock().Now()
	return rule, c.Manager.ReplaceRule(c.r.Context(), t.path, rule)
}

// forwardURL is how the Atom API names a forwarding target.
func (v *view) forwardURL(target, given string) any {
	if target == "" {
		return nil
	}
	if named, _ := manage.ParseTarget(given); !strings.EqualFold(named, target) {
		given = ""
	}
	return cmp.Or(given, "sb://"+v.call.r.Host+"/"+target)
}
