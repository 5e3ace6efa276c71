package eventgrid_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

const namespaceID = "/subscriptions/1/resourceGroups/g/providers/Microsoft.ServiceBus/namespaces/n"

func TestEventsReachAQueueATopicAndAHub(t *testing.T) {
	withTopic(t, func(w *world) {
		queue := must(w.ns.CreateQueue(w.ctx, "eu/paid", broker.QueueConfig{RequiresSession: true}))
		audit := must(must(w.ns.CreateTopic(w.ctx, "all", broker.TopicConfig{})).CreateSubscription(w.ctx, "audit", broker.SubscriptionConfig{}))
		manager := manage.New(w.ns)
		hub := must(manager.CreateHub(w.ctx, "log", manage.HubSpec{PartitionCount: 1}))
		w.subscribe(entity("ServiceBusQueue", namespaceID+"/queues/eu~paid", `, "deliveryAttributeMappings": [
			{"name": "SessionId", "type": "Dynamic", "properties": {"sourceField": "data.shop"}},
			{"name": "Label", "type": "Static", "properties": {"value": "paid"}},
			{"name": "region", "type": "Static", "properties": {"value": "eu"}}]`))
		must(w.orders().Subscribe(w.ctx, "to-topic", []byte(entity("servicebustopic", "all", ""))))
		must(w.orders().Subscribe(w.ctx, "to-hub", []byte(entity("EventHub", namespaceID+"/eventhubs/log", ""))))
		w.publish("a1", "a2")

		m := must(queue.TryReceive(w.ctx))
		w.wantWords(m.Body[:11], `{"id":"a1"`)
		w.want([]any{m.SessionID, m.Subject, m.ContentType, m.To}, "[a paid application/json; charset=utf-8 ]")
		w.want(m.ApplicationProperties, "map[aeg-data-version: aeg-delivery-count:0 aeg-event-type:Notification aeg-metadata-version:1 aeg-output-event-id:"+
			m.MessageID+" aeg-subscription-name:SUB region:eu]")
		w.want(must(audit.Stats(w.ctx)).Active, 2)
		w.want(must(manager.Partitions(w.ctx, hub))[0].Next, 2)
	})
}

func TestARefusedEventIsTriedAgainWithItsAttempts(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(entity("ServiceBusQueue", "paid", ""))
		w.publish("a")
		queue := must(w.ns.CreateQueue(w.ctx, "paid", broker.QueueConfig{SendDisabled: true}))
		pass(11 * time.Minute)
		w.restart()
		var got []string
		for _, a := range must(w.sub().Browse(w.ctx, false, 0, 1)).Events[0].Attempts {
			got = append(got, fmt.Sprint(a.Outcome, "@", a.At.Sub(w.began)))
		}
		w.want(got, "[NotFound@0s Disabled@5m0s Disabled@10m0s]")

		check(w.ns.UpdateQueue(w.ctx, queue.Name(), broker.QueueConfig{}))
		pass(time.Hour)
		all := must(must(w.ns.Queue("paid")).Peek(w.ctx, 0, 10))
		w.want([]any{len(all), all[0].ApplicationProperties["aeg-delivery-count"]}, "[1 3]")
	})
}

func TestAnEventThatCanNeverFitIsDeadLetteredAlone(t *testing.T) {
	withTopic(t, func(w *world) {
		queue := must(w.ns.CreateQueue(w.ctx, "paid", broker.QueueConfig{}))
		w.subscribe(entity("ServiceBusQueue", "paid", ""))
		w.publish("a", strings.Repeat("x", 200<<10), "b")
		w.want(must(queue.Stats(w.ctx)).Active, 2)
		w.want(w.dead()[0].Attempts[0].Outcome, "PayloadTooLarge")

		must(w.ns.CreateQueue(w.ctx, "ordered", broker.QueueConfig{RequiresSession: true}))
		w.subscribe(entity("ServiceBusQueue", "ordered", ""))
		w.publish("c")
		w.want(w.dead()[1].Attempts[0].Outcome, "SessionQueueNotSupported")
	})
}

func TestAnEntityGetsEachEventOnceWhicheverCommitIsInDoubt(t *testing.T) {
	for commit := range 4 {
		withTopic(t, func(w *world) {
			must(w.ns.CreateQueue(w.ctx, "paid", broker.QueueConfig{}))
			w.subscribe(entity("ServiceBusQueue", "paid", ""))
			ids := make([]string, 600) // more than one handler takes
			for i := range ids {
				ids[i] = strconv.Itoa(i)
			}
			hold := w.store.HoldCommits()
			go w.publishAll(ids)
			for range commit + 1 {
				pass(0)
				next := w.store.HoldCommits()
				hold.Release()
				hold = next
			}
			pass(0)
			w.store.FailAfterCommit(errors.New("the sync is in doubt"))
			hold.Release()
			pass(time.Hour)
			w.restart()
			w.want(must(must(w.ns.Queue("paid")).Stats(w.ctx)).Active, len(ids))
		})
	}
}

func TestInboxesAreThoseLastAskedFor(t *testing.T) {
	withTopic(t, func(w *world) {
		lane := must(must(depot.Create(w.ctx, w.ns, "flows/one", nil)).CreateLane(w.ctx, "intake", depot.LaneConfig{}))
		inbox := eventgrid.Inbox{Topic: w.orders().ID(), Name: "one", Depot: "flows/one", Lane: "intake"}
		errs := must(w.KeepInboxes(w.ctx, []eventgrid.Inbox{inbox, {Topic: "other"}, {Topic: namespaceID}}))
		w.want(errs[0], nil)
		w.wantWords(errs[1:], `no Event Grid topic "other"`, "of the kind system")
		w.wantWords(w.orders().Unsubscribe(w.ctx, "workflow_one"), "Logic App's trigger")
		check(w.DeleteTopic(w.ctx, "orders"))
		must(w.PutTopic(w.ctx, "orders", wire.GridTopicSettings{}))
		w.publish("a")
		must(w.KeepInboxes(w.ctx, nil))
		w.publish("b")
		w.want(must(lane.Stats(w.ctx)).Active, 1)
	})
}
