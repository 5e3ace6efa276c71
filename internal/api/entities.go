package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/config"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/triage"
	"github.com/peeklock/peeklock/internal/wire"
)

func (c *call) info() (wire.Info, error) {
	return wire.Info{Version: c.Version, Namespace: cmp.Or(c.NamespaceName, "peeklock"), Dev: c.Dev, Durable: c.Durable, Node: c.Node, Now: c.now()}, nil
}

func kindOf(name string) (manage.Kind, error) {
	switch kind := manage.Kind(name); kind {
	case manage.Queue, manage.Topic, manage.Subscription:
		return kind, nil
	}
	return "", wire.Invalid("kind: %.40q is unknown: use queue, topic or subscription", name)
}

// named returns the entity that the path parameter names, which is no dead-letter queue.
func (c *call) named() (manage.Entity, error) {
	q, err := c.queue()
	if err == nil && q.HoldsDeadLetters() {
		err = wire.Invalid("a dead-letter queue is a part of its entity: use the path %q", q.Entity.Path())
	}
	return q.Entity, err
}

func (c *call) entity() (wire.Entity, error) { return c.describe(c.named()) }

func (c *call) describe(e manage.Entity, err error) (wire.Entity, error) {
	if err != nil {
		return wire.Entity{}, err
	}
	report, err := triage.Of(c.Manager, e).Report(c.ctx)
	return wire.Entity{Summary: summaryOf(e, &report), Now: c.now(), Settings: settingsOf(e), Created: e.Created, Updated: e.Updated}, err
}

func (c *call) create(in wire.NewEntity) (wire.Entity, error) {
	kind, err := kindOf(in.Kind)
	if err != nil {
		return wire.Entity{}, err
	}
	if _, _, ok := manage.SplitPath(in.Path); kind == manage.Subscription && !ok {
		return wire.Entity{}, wire.Invalid("path: %.300q is no subscription's: write TOPIC/Subscriptions/NAME", in.Path)
	} else if kind != manage.Subscription && len(in.Rules) > 0 {
		return wire.Entity{}, wire.Invalid("rules: only a subscription has them: leave them out")
	}
	spec, err := patched(kind, manage.Spec{}, in.Settings)
	rules := make([]broker.Rule, len(in.Rules))
	for i := 0; i < len(rules) && err == nil; i++ {
		rules[i], err = in.Rules[i].Parse()
	}
	if err != nil {
		return wire.Entity{}, err
	}
	return c.describe(c.Manager.Create(c.ctx, kind, in.Path, spec, rules...))
}

func (c *call) update(in wire.Settings) (wire.Entity, error) {
	e, err := c.named()
	if err != nil {
		return wire.Entity{}, err
	}
	return c.describe(c.Manager.Edit(c.ctx, e, func(present manage.Entity) (manage.Spec, error) { return patched(e.Kind, present.Spec, in) }))
}

func (c *call) delete() (none, error) {
	e, err := c.named()
	if err != nil {
		return none{}, err
	}
	return none{}, c.Manager.Delete(context.WithoutCancel(c.ctx), e) // the log must have it even if the caller leaves
}

func (c *call) purge() (wire.Deleted, error) {
	q, err := c.queue()
	if err != nil {
		return wire.Deleted{}, err
	}
	n, err := c.plumbing.Purge(context.WithoutCancel(c.ctx), q.Queue) // the log must have it even if the caller leaves
	if err == nil {
		c.Logger.Info("an operator purged messages", "entity", q.Name(), "messages", n, "by", c.grant.Caller(c.r.RemoteAddr))
	}
	return wire.Deleted{Messages: n}, err
}

func (c *call) sessions() (wire.SessionList, error) {
	skip, limit := c.page(1000)
	e, err := c.named()
	if err != nil {
		return wire.SessionList{}, err
	}
	reply, err := c.plumbing.Ask(c.ctx, e.Handle, "list sessions", &command.BrowseSessions{Skip: skip, Limit: limit})
	if err != nil {
		return wire.SessionList{}, err
	}
	list := wire.SessionList{Now: c.now(), Total: reply.Count, Sessions: []wire.Session{}}
	for _, s := range reply.Findings.Sessions {
		list.Sessions = append(list.Sessions, wire.Session{ID: s.ID, Messages: s.Messages, StateSize: s.StateSize, LockedBy: s.Holder, LockedUntil: s.Until.UTC()})
	}
	return list, nil
}

// config gives the topology as a config file.
func (c *call) config() (json.RawMessage, error) {
	model, err := config.Services{Manager: c.Manager, EventGrid: c.EventGrid, TaskHubs: c.TaskHubs}.Export(c.ctx)
	if err != nil {
		return nil, err
	}
	model.Namespace = c.NamespaceName
	var file bytes.Buffer
	if err := config.Write(&file, model); err != nil {
		return nil, wire.Invalid("%v", err)
	}
	return file.Bytes(), nil
}
