package interop

import (
	"fmt"
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// beside creates another queue, and returns a client of it.
func (f *fixture) beside(name string, config broker.QueueConfig) *app {
	f.t.Helper()
	f.server.Queue(name, config)
	return connect(f.t, f.server.ConnectionString, name)
}

func TestForwardedMessagesArriveInOrder(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("direct")
	source := f.beside("source", broker.QueueConfig{ForwardTo: f.queue})
	source.send("a", "b", "c")
	a := f.receive(f.receiver(), "direct", "a", "b", "c")[1]
	equal(t, "sequence number", a.SequenceNumber, new(int64(2)))
	equal(t, "number that its sender was given", a.EnqueuedSequenceNumber, new(int64(1)))

	_, err := source.receiver().ReceiveMessages(f.ctx, 1, nil)
	wantCondition(t, err, amqp.ErrCondNotAllowed)
}

func TestSubscriptionForwardsIntoSessions(t *testing.T) {
	f := setUpTopic(t, broker.TopicConfig{})
	f.server.Queue(carts, withSessions)
	f.subscribe("onward", broker.SubscriptionConfig{ForwardTo: carts})
	f.sendToSession("A", "a1", "a2")
	target := connect(t, f.server.ConnectionString, carts)
	target.receive(target.acceptNext(), "a1", "a2")
}

func TestForwardedDeadLetterNamesItsSource(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	source := f.beside("source", broker.QueueConfig{LockDuration: lockDuration, ForwardDeadLetteredMessagesTo: f.queue})
	source.send("a")
	r := source.receiver()
	check(t, r.DeadLetterMessage(f.ctx, source.next(r, "a", 1), &sb.DeadLetterOptions{Reason: new("Unpaid")}))
	m := f.receive(f.receiver(), "a")[0]
	equal(t, "source", m.DeadLetterSource, new("source"))
	equal(t, "reason", m.DeadLetterReason, new("Unpaid"))
}

func TestMessageIsForwardedFourTimesAtMost(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	away := []*app{f.app} // away[n] is n hops from the end
	for n := range 5 {
		away = append(away, f.beside(fmt.Sprint("away-", n+1), broker.QueueConfig{ForwardTo: away[n].queue}))
	}
	away[5].send("five hops")
	away[4].send("four hops")
	equal(t, "reason", f.receive(away[1].deadLetterReceiver(), "five hops")[0].DeadLetterReason, new(broker.ReasonHopLimit))
	f.receive(f.receiver(), "four hops")
}

func TestMessageThatTheTargetRefusesIsDeadLetteredAtItsSource(t *testing.T) {
	f := setUp(t, broker.QueueConfig{SendDisabled: true})
	source := f.beside("source", broker.QueueConfig{ForwardTo: f.queue})
	source.send("a")
	equal(t, "reason", f.receive(source.deadLetterReceiver(), "a")[0].DeadLetterReason, new(broker.ReasonTargetDisabled))
}

// The SDK has no transactions, so the Go API makes the transfer.
func TestTransferDeadLetterQueueIsReceivedFrom(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	target := f.server.Queue("target", broker.QueueConfig{MaxSizeInMegabytes: 1})
	fifth := broker.Message{MessageID: "refused", Body: make([]byte, 200<<10)}
	for range 5 {
		_, err := target.Send(f.ctx, fifth)
		check(t, err)
	}
	f.send("a")
	received, err := f.api.Receive(f.ctx)
	check(t, err)
	var transaction actors.Transaction
	transaction.Complete(f.api, received)
	transaction.Send(target, fifth)
	check(t, transaction.Commit(f.ctx))

	r := f.receiverWith(sb.ReceiverOptions{SubQueue: sb.SubQueueTransfer})
	m := f.receive(r, "refused")[0]
	equal(t, "reason", m.DeadLetterReason, new(broker.ReasonTargetFull))
	check(t, r.CompleteMessage(f.ctx, m, nil))
	f.peek(r)
	f.peek(f.deadLetterReceiver())
}
