package definition

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

var isEventGrid = map[string]bool{"azureeventgrid": true, "azureeventgridpublish": true, "eventgridpublisher": true}

func (c *compiler) eventGrid(step *connectorStep, topic string) *Call {
	call := &Call{Connector: EventGrid, Operation: Publish, Managed: step.Type != ServiceProvider, ID: step.operation.word()}
	switch route := step.m["path"]; {
	case step.action == nil && step.Type == APIConnectionWebhook:
		call.Operation = Subscribe
		c.eventSubscription(step)
		return call
	case step.action != nil && strings.EqualFold(call.ID, "publishEvents"):
		c.arguments(step, "parameters", "events!")
	case step.action != nil && step.Type == APIConnection && strings.EqualFold(strings.Trim(route.word(), "/"), "eventGrid/api/events"):
		if !step.m["body"].present() {
			c.fail(step.inputs, `"body" is missing: add an array of events`)
		}
	default:
		c.refuse(step, step.operation.or(route).or(step.inputs), "the Event Grid operation", call.ID+route.word())
		return nil
	}
	if call.GridTopic = cmp.Or(topic, c.connectionOf(step.connection).Topic); call.GridTopic == "" && c.once("topic of "+step.connection) {
		c.warn(step.inputs, `no file names the connection's topic, so there must be just one topic: or add {"connectors": {%.90q: {"topic": ...}}} to peeklock.json`, cmp.Or(step.connection, step.connector))
	}
	return call
}

func (c *compiler) eventSubscription(step *connectorStep) {
	before := c.Errors
	v := c.object(step.m["body"].or(step.inputs.madeObject("body")), "the body of an Event Grid trigger", "properties!")["properties"]
	if !v.given() {
		return
	}
	// The trigger is the destination, and its path only says where Azure keeps the topic.
	const keys = "topic! filter eventDeliverySchema"
	m := c.object(v, "the properties of an Event Grid trigger", keys+" destination labels retryPolicy")
	if m["retryPolicy"].present() {
		c.warn(m["retryPolicy"], "retryPolicy has no effect: an event waits until it has started its run")
	}
	step.m = members{"body": v.madeObject("", m.respelled(v, "properties", keys))}
	if c.Errors > before {
		return
	}
	// A topic may come from an app setting that only the server has, so its name is judged there.
	if properties, ok := c.constant(m.respelled(v, "properties", "filter eventDeliverySchema")); ok {
		if _, err := readSubscription(properties); err != nil {
			c.fail(m["filter"].or(v), "%v", err)
		}
	}
}

// Subscription is what an Event Grid trigger asks for.
type Subscription struct {
	Topic  string // its name or its resource id
	Filter event.Filter
	Schema event.Schema // or empty for the topic's
}

// TopicName is the end of the resource id.
func (s Subscription) TopicName() string { return path.Base(s.Topic) }

// ParseSubscription reads an Event Grid trigger's evaluated inputs.
func ParseSubscription(inputs expr.Value) (Subscription, error) {
	properties := expr.Field(inputs, "body", "properties")
	s, err := readSubscription(properties)
	if s.Topic = strings.TrimRight(strings.TrimSpace(expr.Text(expr.Field(properties, "topic"))), "/"); s.Topic == "" {
		return s, errors.New("the topic is blank: give its name or its resource id")
	}
	return s, err
}

func readSubscription(properties expr.Value) (s Subscription, err error) {
	if name := expr.Text(expr.Field(properties, "eventDeliverySchema")); name != "" {
		if s.Schema, err = event.ParseSchema(name); err != nil {
			return s, fmt.Errorf("eventDeliverySchema: %w", err)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(expr.Marshal(expr.Field(properties, "filter"))))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&s.Filter); err != nil {
		return s, fmt.Errorf("the filter cannot be read (%w): write it as an event subscription's", err)
	} else if _, err = s.Filter.Compile(); err != nil {
		return s, fmt.Errorf("filter.%w", err)
	}
	return s, nil
}
