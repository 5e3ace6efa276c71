package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
)

func (c *Connectors) publish(ctx context.Context, call plug.Call) error {
	topic, err := c.gridTopic(call.Step.Call.GridTopic)
	if err != nil {
		return err
	}
	given := expr.Field(call.Inputs, "parameters", "events")
	if call.Step.Call.Managed {
		given = expr.Field(call.Inputs, "body")
	}
	items, isArray := given.([]expr.Value)
	if !isArray {
		items = []expr.Value{given}
	} else if len(items) == 0 {
		return nil
	}
	input := topic.Input()
	if input.Schema == event.EventGrid {
		items = timed(items, c.namespace.Clock().Now())
	}
	events, err := input.Parse(http.Header{"Content-Type": {"application/cloudevents-batch+json"}}, expr.Marshal(items))
	if errors.Is(err, event.ErrTooLarge) {
		return &plug.Failure{Status: http.StatusRequestEntityTooLarge, Code: "RequestEntityTooLarge", Message: err.Error()}
	} else if err != nil {
		return badRequest("%v", err)
	}
	return topic.Publish(ctx, events)
}

// timed fills in eventTime, which the connector does not ask for and Event Grid does.
func timed(items []expr.Value, now time.Time) []expr.Value {
	items = slices.Clone(items)
	for i, item := range items {
		if o, ok := item.(*expr.Object); ok && expr.Text(expr.Field(o, "eventTime")) == "" {
			o = o.Clone()
			o.Delete("eventTime")
			o.Set("eventTime", expr.FormatTime(now))
			items[i] = o
		}
	}
	return items
}

// gridTopic takes no name for the only topic that can be published to.
func (c *Connectors) gridTopic(name string) (*eventgrid.Topic, error) {
	if name != "" {
		return c.grid.Topic(name)
	}
	topics := slices.DeleteFunc(c.grid.Topics(), func(t *eventgrid.Topic) bool { return t.Settings().Kind == eventgrid.System })
	if len(topics) != 1 {
		return nil, badRequest(`no file names the connection's topic, and there are %d: give the connection a "topic" in peeklock.json`, len(topics))
	}
	return topics[0], nil
}

// Subscribe gives these triggers a subscription each, now or when their topic is created, and removes those of any others.
func (c *Connectors) Subscribe(ctx context.Context, triggers []plug.Trigger) error {
	c.inboxes = nil
	for _, trigger := range triggers {
		if wanted, err := definition.ParseSubscription(trigger.Inputs()); err == nil { // or else Listen reports it
			to := trigger.Inbox()
			c.inboxes = append(c.inboxes, eventgrid.Inbox{Topic: wanted.Topic, Filter: wanted.Filter, Name: to.Name, Depot: to.Depot, Lane: to.Lane})
		}
	}
	_, err := c.grid.KeepInboxes(ctx, c.inboxes) // Problem has the others
	return err
}

// Problem says why an Event Grid trigger gets no events, or not in the schema that it asks for.
func (c *Connectors) Problem(ctx context.Context, trigger plug.Trigger) error {
	wanted, err := definition.ParseSubscription(trigger.Inputs())
	if err != nil {
		return err
	}
	name := trigger.Inbox().Name
	for _, topic := range c.grid.Topics() {
		if _, err := topic.Subscription("workflow_" + name); err == nil {
			schema := topic.Input().Schema
			return schema.DeliversAs(cmp.Or(wanted.Schema, schema))
		}
	}
	if topic, err := c.grid.Topic(wanted.TopicName()); err == nil && topic.Settings().Kind == eventgrid.Namespace {
		return fmt.Errorf("%q is a namespace topic, which is pulled from: give the trigger a custom or a system topic", topic.Name())
	}
	errs, err := c.grid.KeepInboxes(ctx, c.inboxes) // another try, which gives the cause
	if i := slices.IndexFunc(c.inboxes, func(inbox eventgrid.Inbox) bool { return inbox.Name == name }); i >= 0 && i < len(errs) {
		return errs[i]
	}
	return err
}

func (c *Connectors) listenToEventGrid(ctx context.Context, trigger plug.Trigger) error {
	wanted, err := definition.ParseSubscription(trigger.Inputs())
	if err != nil {
		return err
	}
	splits := trigger.Workflow().Trigger.SplitOn != nil
	return persist(ctx, trigger, func() error {
		err := trigger.Drain(ctx, func(stored []byte) expr.Value { return notification(stored, wanted.Schema, splits) })
		if err == nil {
			trigger.Report(nil)
		}
		return err
	})
}

// notification is a trigger's outputs: an event as a webhook gets it. A CloudEvent
// comes alone there, but here in an array too if the trigger splits.
func notification(stored []byte, schema event.Schema, splits bool) expr.Value {
	var body expr.Value = string(stored) // what cannot be read is kept as text
	contentType := "text/plain"
	if e, err := event.Read(stored); err == nil {
		if schema == "" || e.Schema.DeliversAs(schema) != nil {
			schema = e.Schema
		}
		var text []byte
		contentType, text = event.Webhook(schema, []event.Event{e}, splits)
		if parsed, err := expr.Parse(text); err == nil {
			body = parsed
		}
	}
	return expr.NewObject("headers", expr.NewObject("Content-Type", contentType, "aeg-event-type", "Notification"), "body", body)
}
