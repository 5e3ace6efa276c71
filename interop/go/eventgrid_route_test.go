package interop

import (
	"encoding/json"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/messaging"
	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/eventgrid/azeventgrid"

	"github.com/peeklock/peeklock/broker"
)

const resourceGroup = "/subscriptions/1/resourceGroups/shop/providers/"

// entityEndpoint sets the attribute name to a field of each event.
func entityEndpoint(id, name, field string) map[string]any {
	attribute := map[string]any{"name": name, "type": "Dynamic", "properties": map[string]any{"sourceField": field}}
	return map[string]any{"resourceId": resourceGroup + id, "deliveryAttributeMappings": []any{attribute}}
}

func TestEventGridRoutesToAQueue(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	g := gridOf(t, f.server)
	g.putTopic(gridSchema)
	check(t, g.subscribe("ServiceBusQueue", entityEndpoint("Microsoft.ServiceBus/namespaces/shop/queues/"+f.queue, "MessageId", "id")))
	g.publish(gridSchema, "a", "b")
	for _, m := range f.receive(f.receiver(), "a", "b") {
		var got azeventgrid.Event
		check(t, json.Unmarshal(m.Body, &got))
		equal(t, "event", []any{*got.ID, got.Data}, []any{m.MessageID, map[string]any{"total": 12.0}})
		equal(t, "properties", []any{m.ApplicationProperties["aeg-event-type"], m.ApplicationProperties["aeg-subscription-name"]}, []any{"Notification", "HOOK"})
	}
	check(t, g.advance("PT1M"))
	f.wantCounts(broker.Counts{Locked: 2})
}

func TestEventGridRoutesToATopic(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{})
	all, chosen := f.subscribe("all", broker.SubscriptionConfig{}), f.subscribe("chosen", broker.SubscriptionConfig{}, sqlRule("b", "sys.MessageId = 'b'"))
	g := gridOf(t, f.server)
	g.putTopic(cloudSchema)
	check(t, g.subscribe("ServiceBusTopic", entityEndpoint("Microsoft.ServiceBus/namespaces/shop/topics/"+f.queue, "MessageId", "id")))
	g.publish(cloudSchema, "a", "b")
	for r, want := range map[*sb.Receiver][]string{all: {"a", "b"}, chosen: {"b"}} {
		for _, m := range f.receive(r, want...) {
			var got messaging.CloudEvent
			check(t, json.Unmarshal(m.Body, &got))
			equal(t, "event", []string{got.ID, *m.ContentType}, []string{m.MessageID, "application/cloudevents+json; charset=utf-8"})
		}
	}
}

func TestEventGridRoutesToAHub(t *testing.T) {
	f := setUpHub(t)
	g := gridOf(t, f.server)
	g.putTopic(gridSchema)
	check(t, g.subscribe("EventHub", entityEndpoint("Microsoft.EventHub/namespaces/shop/eventhubs/"+telemetry, "PartitionKey", "id")))
	g.publish(gridSchema, "a", "device-1")
	for id, partition := range map[string]string{"a": "2", "device-1": "0"} { // where a producer's keys go
		events, err := f.reader(partition, fromEarliest).ReceiveEvents(f.ctx, 1, nil)
		check(t, err)
		var got azeventgrid.Event
		check(t, json.Unmarshal(events[0].Body, &got))
		equal(t, "event", []any{*got.ID, events[0].PartitionKey, events[0].Properties["aeg-event-type"]}, []any{id, &id, "Notification"})
	}
}
