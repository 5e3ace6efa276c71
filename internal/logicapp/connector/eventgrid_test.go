package connector

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/logicapp"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	azureTopic  = "/subscriptions/1/resourceGroups/g/providers/Microsoft.EventGrid/topics/news"
	splitEvents = `, "splitOn": "@triggerBody()"`
	cloudEvents = "CloudEventSchemaV1_0"
)

// onEvent names its connection as a Consumption workflow does if the form is managed, and else as a Standard one.
func (f form) onEvent(topic, more string) string {
	connection := either(f.managed, `"name": "@parameters('$connections')['azureeventgrid']['connectionId']"`, `"referenceName": "azureeventgrid"`)
	return fmt.Sprintf(`"type": "ApiConnectionWebhook", "inputs": {"host": {"connection": {%s}}, "queries": {"x-ms-api-version": "2017-09-15-preview"},
		"path": "/subscriptions/@{encodeURIComponent('1')}/providers/Microsoft.EventGrid.Topics/resource/eventSubscriptions",
		"body": {"properties": {"topic": %q, "destination": {"endpointType": "webhook", "properties": {"endpointUrl": "@{listCallbackUrl()}"}}%s}}}`, connection, topic, more)
}

func (f form) publishEvents(events string) string {
	if f.managed {
		return fmt.Sprintf(`"type": "ApiConnection", "inputs": {"host": {"connection": {"referenceName": "azureeventgridpublish"}},
			"method": "post", "path": "/eventGrid/api/events", "body": %q}`, events)
	}
	return strings.NewReplacer("/serviceBus", "/eventGridPublisher", "serviceBus", "grid").Replace(builtIn("publishEvents", "events", events))
}

func inBothForms(t *testing.T, test func(*rig)) {
	for _, f := range []form{{}, {managed: true}} {
		t.Run(fmt.Sprintf("%+v", f), func(t *testing.T) { inBubble(t, f, test) })
	}
}

func (r *rig) putTopic(name string, settings wire.GridTopicSettings) *eventgrid.Topic {
	return must(r.connectors.grid.PutTopic(r.Context(), name, settings))
}

// publish sends an event for each subject to the topic "news".
func (r *rig) publish(subjects ...string) {
	topic, events := must(r.connectors.grid.Topic("news")), []string{}
	format := either(topic.Settings().InputSchema == cloudEvents, `{"specversion": "1.0", "id": "1", "source": "s", "type": "T", "subject": %q}`,
		`{"id": "1", "eventType": "T", "eventTime": "2030-01-01T00:00:00Z", "subject": %q}`)
	for _, subject := range subjects {
		events = append(events, fmt.Sprintf(format, subject))
	}
	header := http.Header{"Content-Type": {"application/cloudevents-batch+json"}}
	must(0, topic.Publish(r.Context(), must(topic.Input().Parse(header, []byte("["+strings.Join(events, ",")+"]")))))
	r.pass(time.Second)
}

func (r *rig) told() string {
	return strings.Join(slices.Sorted(strings.FieldsSeq(r.bodies(r.out()))), " ")
}

// restart takes nil for a workflow whose file has gone.
func (r *rig) restart(w *definition.Workflow) {
	r.engine.Stop()
	if w != nil {
		must(0, r.start(w))
	} else {
		r.engine = must(logicapp.Start(r.Context(), logicapp.Options{Namespace: r.namespace, Connectors: r.connectors, Logger: quiet}))
	}
	r.pass(time.Second)
}

func TestEachEventThatPassesTheFilterStartsARun(t *testing.T) {
	inBothForms(t, func(r *rig) {
		r.create(false)
		r.putTopic("news", wire.GridTopicSettings{})
		must(0, r.start(parse(r.onEvent(azureTopic, `, "filter": {"includedEventTypes": ["T"], "subjectBeginsWith": "a"}`)+splitEvents+oneRun, wait(10), r.tell("triggerBody().subject"))))
		r.publish("a1", "b", "a2", "a3")
		r.want("one at a time", r.workflow().Runs, wire.WorkflowCounts{Waiting: 3})
		r.pass(time.Minute)
		r.want("subjects", r.bodies(r.out()), "a1 a2 a3")
	})
}

func TestAnEventHasTheShapeThatAWebhookGets(t *testing.T) {
	const asCloudEvent = `, "eventDeliverySchema": "` + cloudEvents + `"`
	for _, c := range []struct{ input, delivery, split, expression, want string }{
		{"", "", "", "concat(length(triggerBody()), triggerBody()[0].eventType)", "1T 1T"},
		{"", asCloudEvent, "", "triggerBody().type", "T T"},
		{cloudEvents, "", "", "triggerBody().subject", "a b"},
		{cloudEvents, "", splitEvents, "triggerBody().subject", "a b"},
	} {
		inBubble(t, form{}, func(r *rig) {
			r.create(false)
			r.putTopic("news", wire.GridTopicSettings{InputSchema: c.input})
			r.run(r.onEvent("news", c.delivery)+c.split, r.tell(c.expression))
			r.publish("a", "b")
			r.want(c.expression, r.told(), c.want)
		})
	}
}

func TestATriggerFollowsItsTopic(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(false)
		r.run(r.onEvent(azureTopic, `, "eventDeliverySchema": "EventGridSchema"`)+splitEvents, r.tell("triggerBody().subject"))
		for mention, settings := range map[string]wire.GridTopicSettings{"namespace topic": {Kind: "namespace"}, cloudEvents: {InputSchema: cloudEvents}} {
			r.wantMention(r.workflow().Trigger.Problem, `no Event Grid topic "news"`)
			r.putTopic("news", settings)
			r.wantMention(r.workflow().Trigger.Problem, mention)
			must(0, r.connectors.grid.DeleteTopic(r.Context(), "news"))
		}
		r.putTopic("news", wire.GridTopicSettings{})
		r.publish("a")
		r.want("problem, and subjects", r.workflow().Trigger.Problem+r.told(), "a")

		must(actors.Plumbing{Namespace: r.namespace}.Reset(r.Context()))
		must(0, r.engine.Restart(r.Context()))
		r.publish("b")
		r.want("after a reset", r.told(), "b")
	})
}

func TestASubscriptionFollowsItsFile(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(false)
		topic := r.putTopic("news", wire.GridTopicSettings{})
		r.run(r.onEvent("news", "")+splitEvents, r.tell("triggerBody().subject"))
		r.engine.Stop()
		r.publish("waited")
		r.restart(nil)
		r.want("without its file", fmt.Sprint(r.workflow().State, len(topic.Subscriptions())), "removed0")
		r.publish("missed")
		r.restart(parse(r.onEvent("news", `, "filter": {"subjectEndsWith": "w"}`)+splitEvents, r.tell("triggerBody().subject")))
		r.publish("new", "old")
		r.want("subjects", r.told(), "new waited")
	})
}

func TestAnEventThatCannotStartARunIsKeptInAFailedOne(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(false)
		r.putTopic("news", wire.GridTopicSettings{})
		trigger := r.onEvent("news", "") + splitEvents + oneRun
		r.run(trigger+`, "conditions": [{"expression": "@greater(int(triggerBody().subject), 0)"}]`, r.tell("triggerBody().subject"))
		r.publish("1", "x", "0", "2")
		r.want("runs", r.workflow().Runs, wire.WorkflowCounts{Succeeded: 2, Failed: 1})
		failed := must(r.engine.Runs("w", logicapp.Filter{Status: "Failed", Limit: 1})).Runs[0]
		r.want("code", failed.Error.Code, "WorkflowTriggerFailed")
		_, err := r.engine.Resubmit(r.Context(), "w", failed.ID)
		r.wantMention(fmt.Sprint(err), "int")

		r.restart(parse(trigger, r.tell("triggerBody().subject")))
		must(r.engine.Resubmit(r.Context(), "w", failed.ID))
		r.pass(time.Second)
		r.want("subjects", r.bodies(r.out()), "1 2 x")
	})
}

func TestATriggerOnServiceBusEvents(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(false)
		r.putTopic("bus", wire.GridTopicSettings{Kind: "system"})
		r.run(r.onEvent("/subscriptions/1/resourceGroups/g/providers/Microsoft.ServiceBus/namespaces/prod",
			`, "filter": {"advancedFilters": [{"operatorType": "StringIn", "key": "data.queueName", "values": ["shop/in"]}]}`)+splitEvents, r.tell("triggerBody().eventType"))
		r.send("a")
		r.pass(3 * time.Minute)
		r.wantMention(r.told(), "Microsoft.ServiceBus.ActiveMessagesAvailableWithNoListeners")
	})
}

func TestPublish(t *testing.T) {
	inBothForms(t, func(r *rig) {
		r.create(false)
		r.run(onRequest, r.publishEvents("@triggerBody()"))
		const one = `{"id": "1", "subject": "s", "eventType": "T", "data": {"n": 1.50}, "EventTime": ""}`
		r.fire(one)
		r.wantMention(r.failures(), "and there are 0")
		topic := r.putTopic("news", wire.GridTopicSettings{})
		must(topic.Subscribe(r.Context(), "all", []byte(`{"destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "out"}}}`)))
		for _, events := range []string{one, `[]`, "[" + one + `, {"id": "2", "subject": ""}]`, "[" + one + "," + one + "]"} {
			r.fire(events)
		}
		r.wantMention(r.failures(), `events[1]: "subject" is required`)
		r.want("runs", r.workflow().Runs, wire.WorkflowCounts{Succeeded: 3, Failed: 2})
		r.want("events", strings.Count(r.bodies(r.out()), `"eventTime":"2000-01-01T`), 3)

		must(0, r.connectors.grid.DeleteTopic(r.Context(), "news"))
		topic = r.putTopic("cloud", wire.GridTopicSettings{InputSchema: cloudEvents})
		must(topic.Subscribe(r.Context(), "all", []byte(`{"destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "shop/in"}}}`)))
		const cloud = `{"specversion":"1.0","id":"1","source":"s","type":"T"}`
		r.fire(cloud)
		r.want("a CloudEvent", r.bodies(r.in()), cloud)
	})
}

func TestACrashAtAnyCommitStartsOneRunForAnEvent(t *testing.T) {
	for commits, survived := int64(0), false; !survived && !t.Failed(); commits++ {
		inBubble(t, form{}, func(r *rig) {
			disk := &mortal{Store: storage.NewMemory()}
			disk.left.Store(1000)
			r.close()
			r.open(disk)
			r.create(false)
			r.putTopic("news", wire.GridTopicSettings{})
			w := parse(r.onEvent("news", "")+splitEvents, r.tell("triggerBody().subject"))
			must(0, r.start(w))
			disk.left.Store(1 + commits)
			r.publish("a", "b")
			survived = disk.left.Load() >= 0

			r.close()
			r.open(disk.Store)
			must(0, r.start(w))
			r.pass(time.Minute)
			r.want(fmt.Sprint("sent after ", commits, " commits"), r.told(), "a b")
		})
	}
}

func TestACrashAtAnyCommitLosesNoPublishAndRepeatsOnlyOneUnderWay(t *testing.T) {
	repeats := 0
	for commits, survived := int64(0), false; !survived && !t.Failed(); commits++ {
		inBubble(t, form{}, func(r *rig) {
			disk := &mortal{Store: storage.NewMemory()}
			disk.left.Store(1000)
			r.close()
			r.open(disk)
			topic := r.putTopic("news", wire.GridTopicSettings{Kind: "namespace"})
			must(topic.Subscribe(r.Context(), "all", []byte(`{"deliveryConfiguration": {"deliveryMode": "Queue"}}`)))
			w := parse(onRequest, r.publishEvents(`@json(concat('{"specversion":"1.0","source":"s","type":"T","id":"', guid(), '"}'))`), wait(10))
			must(0, r.start(w))
			disk.left.Store(1 + commits)
			r.fire("")
			survived = disk.left.Load() >= 0

			r.close()
			r.open(disk.Store)
			must(0, r.start(w))
			r.pass(time.Minute)
			r.want("runs", r.workflow().Runs, wire.WorkflowCounts{Succeeded: 1})
			events := must(must(must(r.connectors.grid.Topic("news")).Subscription("all")).Receive(r.Context(), 10))
			r.want("the same event", string(events[len(events)-1].Event), string(events[0].Event))
			repeats += len(events) - 1
		})
	}
	if repeats != 1 {
		t.Errorf("%d crashes repeated the publish, want only the one between it and its record", repeats)
	}
}

func TestEventsThatSplitIntoManyRuns(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.putTopic("news", wire.GridTopicSettings{})
		r.run(r.onEvent("news", "") + `, "splitOn": "@range(0, int(triggerBody()[0].subject))"`)
		r.publish("1", "1000", "1")
		r.want("runs", r.workflow().Runs, wire.WorkflowCounts{Succeeded: 1002})
	})
}
