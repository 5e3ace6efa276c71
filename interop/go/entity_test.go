package interop

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

const entityDisabled amqp.ErrCond = "com.microsoft:entity-disabled"

func (f *fixture) update(config broker.QueueConfig) {
	f.t.Helper()
	check(f.t, f.server.Namespace.UpdateQueue(f.ctx, f.queue, config))
}

func TestQueueWithSendingDisabledStillDrains(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a")
	f.update(broker.QueueConfig{SendDisabled: true})
	wantCondition(t, f.sender.SendMessage(f.ctx, message("refused"), nil), entityDisabled)
	f.receive(f.deletingReceiver(), "a")
	f.update(broker.QueueConfig{})
	f.send("b")
	f.peek(f.receiver(), "b")
}

func TestSubscriptionWithReceivingDisabledStillFills(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{})
	r := f.subscribe("paused", broker.SubscriptionConfig{ReceiveDisabled: true})
	f.send("a")
	_, err := r.ReceiveMessages(f.ctx, 1, nil)
	wantCondition(t, err, entityDisabled)
	check(t, f.api.UpdateSubscription(f.ctx, "paused", broker.SubscriptionConfig{}))
	f.next(r, "a", 1)
}

func TestIdleQueueIsDeleted(t *testing.T) {
	f := setUp(t, broker.QueueConfig{AutoDeleteOnIdle: time.Hour})
	for _, id := range []string{"a", "b", "c"} {
		f.advance(55 * time.Minute)
		f.send(id)
	}

	f.advance(time.Hour)
	// Nothing announces the deletion, and a call on the queue would count as use.
	for {
		if _, err := f.server.Namespace.Queue(f.queue); errors.Is(err, broker.ErrEntityNotFound) {
			break
		}
		check(t, clockx.SleepUntil(f.ctx, clockx.Real(), now().Add(time.Millisecond)))
	}
	wantCode(t, f.another().sender.SendMessage(f.ctx, message("d"), nil), sb.CodeNotFound)
}

func TestPartitionKeysMustAgree(t *testing.T) {
	f := setUp(t, broker.QueueConfig{EnablePartitioning: true, RequiresSession: true, RequiresDuplicateDetection: true})
	keyed := func(session, key string) *sb.Message {
		m := sessionMessage(session, session+key)
		m.PartitionKey = &key
		return m
	}
	f.sendMessage(keyed("A", "A"))
	wantCondition(t, sendBatch(f.ctx, f.sender, keyed("A", "A"), keyed("B", "B")), amqp.ErrCondNotAllowed)
	wantText(t, fmt.Sprint(f.sender.SendMessage(f.ctx, keyed("A", "B"), nil)), "differs from SessionID")
	f.wantCounts(broker.Counts{Active: 1})
	equal(t, "key", f.next(f.accept("A"), "AA", 1).PartitionKey, new("A"))
}

func TestLargeMessagePassesThroughATopic(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{MaxMessageSizeInKilobytes: 100 << 10})
	r := f.subscribe("all", broker.SubscriptionConfig{})
	large := &sb.Message{MessageID: new("a"), Body: bodyOf("a", 5<<20)}
	f.sendMessage(large)
	if !bytes.Equal(f.next(r, "a", 1).Body, large.Body) {
		t.Fatal("the body changed on its way")
	}
}
