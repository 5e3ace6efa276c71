package actors_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func text(body string) broker.Message { return broker.Message{Body: []byte(body)} }

// exampleQueue starts a broker in memory, on a clock that stands still.
func exampleQueue(config broker.QueueConfig) (q *actors.Queue, clock *clockx.Mock, stop func()) {
	clock = clockx.NewMock()
	ns := must(actors.Open(ctx, actors.Options{Clock: clock}))
	return must(ns.CreateQueue(ctx, "orders", config)), clock, func() { check(ns.Close(ctx)) }
}

func Example() {
	ns := must(actors.Open(ctx, actors.Options{}))
	defer ns.Close(ctx)
	q := must(ns.CreateQueue(ctx, "orders", broker.QueueConfig{}))

	must(q.Send(ctx, broker.Message{Body: []byte("invoice"), ApplicationProperties: map[string]any{"total": 42}}))
	msg := must(q.Receive(ctx))
	fmt.Println(string(msg.Body), msg.ApplicationProperties["total"], msg.DeliveryCount)
	check(q.Complete(ctx, msg))
	// Output: invoice 42 1
}

func Example_lockExpiry() {
	q, clock, stop := exampleQueue(broker.QueueConfig{LockDuration: 10 * time.Second})
	defer stop()
	must(q.Send(ctx, text("invoice")))
	slow := must(q.Receive(ctx))

	clock.Advance(10 * time.Second)
	fmt.Println("delivery", must(q.Receive(ctx)).DeliveryCount)
	fmt.Println(q.Complete(ctx, slow))
	// Output:
	// delivery 2
	// complete on "orders": message lock lost: it expired, or the message was already settled
}

func ExampleQueue_RenewLock() {
	q, clock, stop := exampleQueue(broker.QueueConfig{LockDuration: 10 * time.Second})
	defer stop()
	must(q.Send(ctx, text("long job")))
	msg := must(q.Receive(ctx))

	must(q.RenewLock(ctx, msg, time.Minute))
	clock.Advance(59 * time.Second)
	fmt.Println(q.Complete(ctx, msg))
	// Output: <nil>
}

func ExampleQueue_DeadLetters() {
	q, _, stop := exampleQueue(broker.QueueConfig{MaxDeliveryCount: 2})
	defer stop()
	must(q.SendBatch(ctx, []broker.Message{text("poison"), text("nonsense")}))
	check(q.Abandon(ctx, must(q.Receive(ctx))))
	check(q.Abandon(ctx, must(q.Receive(ctx))))
	check(q.DeadLetter(ctx, must(q.Receive(ctx)), "BadJSON", "expected an object"))

	for _, msg := range must(q.DeadLetters().ReceiveBatch(ctx, actors.ReceiveOptions{Max: 10, Mode: broker.ReceiveAndDelete})) {
		fmt.Println(string(msg.Body), msg.DeliveryCount, msg.DeadLetterReason)
	}
	// Output:
	// poison 2 MaxDeliveryCountExceeded
	// nonsense 1 BadJSON
}

func Example_duplicateDetection() {
	q, clock, stop := exampleQueue(broker.QueueConfig{RequiresDuplicateDetection: true, DuplicateDetectionWindow: time.Minute})
	defer stop()
	for _, wait := range []time.Duration{0, 5 * time.Second, 65 * time.Second} {
		clock.Advance(wait)
		fmt.Printf("%+v\n", must(q.Send(ctx, broker.Message{MessageID: "order-7"})))
	}
	// Output:
	// {SequenceNumber:1 Duplicate:false}
	// {SequenceNumber:1 Duplicate:true}
	// {SequenceNumber:2 Duplicate:false}
}

func Example_timeToLive() {
	q, clock, stop := exampleQueue(broker.QueueConfig{DeadLetterOnExpiration: true})
	defer stop()
	must(q.Send(ctx, broker.Message{Body: []byte("quote"), TimeToLive: time.Hour}))
	clock.Advance(time.Hour)
	fmt.Println(must(q.DeadLetters().Receive(ctx)).DeadLetterReason)
	// Output: TTLExpiredException
}

func ExampleQueue_Schedule() {
	q, clock, stop := exampleQueue(broker.QueueConfig{})
	defer stop()
	friday := clock.Now().Add(72 * time.Hour)
	unwanted := must(q.Schedule(ctx, text("second thoughts"), friday))
	must(q.Schedule(ctx, text("reminder"), friday))
	check(q.CancelScheduled(ctx, unwanted.SequenceNumber))

	_, err := q.TryReceive(ctx)
	fmt.Println(errors.Is(err, broker.ErrNoMessage))
	clock.Advance(72 * time.Hour)
	fmt.Println(string(must(q.TryReceive(ctx)).Body))
	// Output:
	// true
	// reminder
}

func ExampleReceiver_Settle() {
	q, clock, stop := exampleQueue(broker.QueueConfig{})
	defer stop()
	must(q.Send(ctx, text("charge card")))
	check(q.Settle(ctx, broker.Settlement{
		Outcome:    broker.Abandon,
		Delay:      30 * time.Second,
		Properties: map[string]any{"lastError": "bank is down"},
	}, must(q.Receive(ctx))))

	fmt.Println("delayed:", must(q.Stats(ctx)).Delayed)
	clock.Advance(30 * time.Second)
	fmt.Println(must(q.Receive(ctx)).ApplicationProperties["lastError"])
	// Output:
	// delayed: 1
	// bank is down
}

func ExampleReceiver_ReceiveDeferred() {
	q, _, stop := exampleQueue(broker.QueueConfig{})
	defer stop()
	must(q.SendBatch(ctx, []broker.Message{text("shipped"), text("paid")}))
	early := must(q.Receive(ctx))
	check(q.Defer(ctx, early))

	fmt.Println(string(must(q.Receive(ctx)).Body))
	fmt.Println(string(must(q.ReceiveDeferred(ctx, broker.PeekLock, early.SequenceNumber))[0].Body))
	// Output:
	// paid
	// shipped
}

func ExampleReceiver_Peek() {
	q, clock, stop := exampleQueue(broker.QueueConfig{})
	defer stop()
	must(q.Send(ctx, text("now")))
	must(q.Schedule(ctx, text("later"), clock.Now().Add(time.Hour)))
	for _, msg := range must(q.Peek(ctx, 1, 10)) {
		fmt.Println(msg.SequenceNumber, string(msg.Body), msg.State)
	}
	// Output:
	// 1 now active
	// 2 later scheduled
}

func ExampleSession() {
	q, _, stop := exampleQueue(broker.QueueConfig{RequiresSession: true})
	defer stop()
	must(q.Send(ctx, broker.Message{SessionID: "cart-7", Body: []byte("add socks")}))

	session := must(q.AcceptNextSession(ctx))
	_, err := q.AcceptSession(ctx, "cart-7")
	fmt.Println(errors.Is(err, broker.ErrSessionCannotBeLocked))
	check(session.Complete(ctx, must(session.Receive(ctx))))
	check(session.SetState(ctx, []byte("1 item")))
	check(session.Close(ctx))

	fmt.Println(string(must(must(q.AcceptSession(ctx, "cart-7")).State(ctx))))
	// Output:
	// true
	// 1 item
}

func ExampleTopic() {
	ns := must(actors.Open(ctx, actors.Options{}))
	defer ns.Close(ctx)
	topic := must(ns.CreateTopic(ctx, "orders", broker.TopicConfig{}))
	must(topic.CreateSubscription(ctx, "audit", broker.SubscriptionConfig{}))
	review := must(topic.CreateSubscription(ctx, "review", broker.SubscriptionConfig{}, broker.Rule{
		Name:   "large",
		Filter: &broker.SQL{Expression: "total > 10000"},
		Action: &broker.SQL{Expression: "SET priority = 'high'"},
	}))

	for _, total := range []int{50, 25000} {
		must(topic.Send(ctx, broker.Message{ApplicationProperties: map[string]any{"total": total}}))
	}
	for _, s := range topic.Subscriptions() {
		fmt.Println(s.Name(), must(s.Stats(ctx)).Active)
	}
	fmt.Println(must(review.Receive(ctx)).ApplicationProperties)
	// Output:
	// orders/Subscriptions/audit 2
	// orders/Subscriptions/review 1
	// map[RuleName:large priority:high total:25000]
}

func ExampleTransaction() {
	ns := must(actors.Open(ctx, actors.Options{}))
	defer ns.Close(ctx)
	orders := must(ns.CreateQueue(ctx, "orders", broker.QueueConfig{}))
	invoices := must(ns.CreateQueue(ctx, "invoices", broker.QueueConfig{}))
	must(orders.Send(ctx, text("order 7")))

	// Either the order is done and its invoice is sent, or neither.
	order := must(orders.Receive(ctx))
	var tx actors.Transaction
	tx.Complete(orders, order)
	tx.Send(invoices, text("invoice for "+string(order.Body)))
	check(tx.Commit(ctx))

	fmt.Println(string(must(invoices.Receive(ctx)).Body))
	// Output: invoice for order 7
}

func Example_forwarding() {
	ns := must(actors.Open(ctx, actors.Options{}))
	defer ns.Close(ctx)
	triage := must(ns.CreateQueue(ctx, "triage", broker.QueueConfig{}))
	work := must(ns.CreateQueue(ctx, "work", broker.QueueConfig{ForwardDeadLetteredMessagesTo: "triage"}))
	inbox := must(ns.CreateQueue(ctx, "inbox", broker.QueueConfig{ForwardTo: "work"}))

	must(inbox.Send(ctx, text("nonsense")))
	check(work.DeadLetter(ctx, must(work.Receive(ctx)), "BadJSON", ""))
	msg := must(triage.Receive(ctx))
	fmt.Println(string(msg.Body), msg.DeadLetterSource, msg.DeadLetterReason)
	// Output: nonsense work BadJSON
}
