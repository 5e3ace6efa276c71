package interop

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"github.com/peeklock/peeklock/clockx"
)

const (
	// orders and carts are the plain queue and the session queue of every test.
	orders = "orders"
	carts  = "carts"

	// patience turns a hang into a failure. No passing test comes near it.
	patience = 2 * time.Minute
)

// noRetries makes each call one attempt, so that its error is the server's answer.
var noRetries = sb.RetryOptions{MaxRetries: -1}

// app is one SDK client, and so one connection, that uses one queue. Its methods
// end the test when a call fails, so they belong on the test's goroutine.
type app struct {
	t      *testing.T
	ctx    context.Context
	client *sb.Client
	queue  string
	sender *sb.Sender
}

func connect(t *testing.T, connectionString, queue string) *app {
	t.Helper()
	return connectWith(t, connectionString, queue, noRetries)
}

func connectWith(t *testing.T, connectionString, queue string, retries sb.RetryOptions) *app {
	t.Helper()
	client, err := sb.NewClientFromConnectionString(connectionString, &sb.ClientOptions{RetryOptions: retries})
	check(t, err)
	sender, err := client.NewSender(queue, nil)
	check(t, err)
	a := &app{t: t, ctx: patient(t), client: client, queue: queue, sender: sender}
	t.Cleanup(a.close)
	return a
}

// close ignores its error because many tests have ended the connection already.
func (a *app) close() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_ = a.client.Close(ctx)
}

// send sends one message for each id.
func (a *app) send(ids ...string) {
	a.t.Helper()
	for _, id := range ids {
		a.sendMessage(message(id))
	}
}

func (a *app) sendToSession(session string, ids ...string) {
	a.t.Helper()
	for _, id := range ids {
		a.sendMessage(sessionMessage(session, id))
	}
}

func (a *app) sendMessage(m *sb.Message) {
	a.t.Helper()
	check(a.t, a.sender.SendMessage(a.ctx, m, nil))
}

func (a *app) schedule(in time.Duration, messages ...*sb.Message) []int64 {
	a.t.Helper()
	numbers, err := a.sender.ScheduleMessages(a.ctx, messages, now().Add(in), nil)
	check(a.t, err)
	return numbers
}

func sendBatch(ctx context.Context, sender *sb.Sender, messages ...*sb.Message) error {
	batch, err := sender.NewMessageBatch(ctx, nil)
	if err != nil {
		return err
	}
	for _, m := range messages {
		if err := batch.AddMessage(m, nil); err != nil {
			return err
		}
	}
	return sender.SendMessageBatch(ctx, batch, nil)
}

func (a *app) receiver() *sb.Receiver { return a.receiverWith(sb.ReceiverOptions{}) }

func (a *app) deletingReceiver() *sb.Receiver {
	return a.receiverWith(sb.ReceiverOptions{ReceiveMode: sb.ReceiveModeReceiveAndDelete})
}

func (a *app) deadLetterReceiver() *sb.Receiver {
	return a.receiverWith(sb.ReceiverOptions{SubQueue: sb.SubQueueDeadLetter})
}

func (a *app) receiverWith(options sb.ReceiverOptions) *sb.Receiver {
	a.t.Helper()
	r, err := a.client.NewReceiverForQueue(a.queue, &options)
	check(a.t, err)
	return r
}

func (a *app) accept(session string) *sb.SessionReceiver {
	a.t.Helper()
	r, err := a.client.AcceptSessionForQueue(a.ctx, a.queue, session, nil)
	check(a.t, err)
	return r
}

func (a *app) acceptNext() *sb.SessionReceiver {
	a.t.Helper()
	r, err := a.client.AcceptNextSessionForQueue(a.ctx, a.queue, nil)
	check(a.t, err)
	return r
}

// receiver is what sb.Receiver and sb.SessionReceiver have in common.
type receiver interface {
	ReceiveMessages(context.Context, int, *sb.ReceiveMessagesOptions) ([]*sb.ReceivedMessage, error)
	ReceiveDeferredMessages(context.Context, []int64, *sb.ReceiveDeferredMessagesOptions) ([]*sb.ReceivedMessage, error)
	PeekMessages(context.Context, int, *sb.PeekMessagesOptions) ([]*sb.ReceivedMessage, error)
	CompleteMessage(context.Context, *sb.ReceivedMessage, *sb.CompleteMessageOptions) error
	AbandonMessage(context.Context, *sb.ReceivedMessage, *sb.AbandonMessageOptions) error
	DeferMessage(context.Context, *sb.ReceivedMessage, *sb.DeferMessageOptions) error
	DeadLetterMessage(context.Context, *sb.ReceivedMessage, *sb.DeadLetterOptions) error
}

// receiveExactly waits for n messages, and so leaves the link without credit. It
// asks in one call, because between calls the SDK releases what arrives, and later
// messages may then overtake those.
func receiveExactly(ctx context.Context, r receiver, n int) ([]*sb.ReceivedMessage, error) {
	got, err := r.ReceiveMessages(ctx, n, &sb.ReceiveMessagesOptions{TimeAfterFirstMessage: patience})
	if err == nil && len(got) < n {
		err = fmt.Errorf("the receive ended after %d of %d messages", len(got), n)
	}
	return got, err
}

// receive expects the next messages to have these ids.
func (a *app) receive(r receiver, want ...string) []*sb.ReceivedMessage {
	a.t.Helper()
	got, err := receiveExactly(a.ctx, r, len(want))
	if err != nil {
		a.t.Fatalf("received %q of %q: %v", idsOf(got), want, err)
	}
	equal(a.t, "received", idsOf(got), want)
	return got
}

// next expects the next message to have this id and delivery count.
func (a *app) next(r receiver, id string, count uint32) *sb.ReceivedMessage {
	a.t.Helper()
	m := a.receive(r, id)[0]
	equal(a.t, "delivery count of "+id, m.DeliveryCount, count)
	return m
}

// peek expects these ids to be all that r can see.
func (a *app) peek(r receiver, want ...string) []*sb.ReceivedMessage {
	a.t.Helper()
	got, err := r.PeekMessages(a.ctx, len(want)+10, &sb.PeekMessagesOptions{FromSequenceNumber: new(int64(0))})
	check(a.t, err)
	equal(a.t, "peeked", idsOf(got), want)
	return got
}

// fetch receives a deferred message by its number.
func (a *app) fetch(r receiver, deferred *sb.ReceivedMessage) *sb.ReceivedMessage {
	a.t.Helper()
	got, err := r.ReceiveDeferredMessages(a.ctx, []int64{*deferred.SequenceNumber}, nil)
	check(a.t, err)
	equal(a.t, "fetched", idsOf(got), []string{deferred.MessageID})
	return got[0]
}

func message(id string) *sb.Message {
	return &sb.Message{MessageID: &id, Body: []byte("body of " + id)}
}

func sessionMessage(session, id string) *sb.Message {
	m := message(id)
	m.SessionID = &session
	return m
}

func idsOf(messages []*sb.ReceivedMessage) []string {
	var ids []string
	for _, m := range messages {
		ids = append(ids, m.MessageID)
	}
	return ids
}

var endpoint = regexp.MustCompile(`Endpoint=sb://([^;/]+)`)

// through points a connection string at another address.
func through(addr, connectionString string) string {
	return endpoint.ReplaceAllString(connectionString, "Endpoint=sb://"+addr)
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

// now is the client's time, which advancing the server's clock does not move.
func now() time.Time { return clockx.Real().Now() }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// wantTime expects got to be d after some moment between start and now, give or
// take the wire's rounding.
func wantTime(t *testing.T, what string, got *time.Time, start time.Time, d time.Duration) {
	t.Helper()
	const rounding = 5 * time.Millisecond
	earliest, latest := start.Add(d-rounding), now().Add(d+rounding)
	if got == nil || got.Before(earliest) || got.After(latest) {
		t.Fatalf("%s is %v, want between %v and %v", what, got, earliest, latest)
	}
}

func wantCode(t *testing.T, err error, want sb.Code) {
	t.Helper()
	if e, ok := errors.AsType[*sb.Error](err); !ok || e.Code != want {
		t.Fatalf("got error %v, want the code %q", err, want)
	}
}

// wantCondition is for refusals that the SDK has no code for. It passes those on
// as AMQP errors only if it knows them to be final, and otherwise reconnects.
func wantCondition(t *testing.T, err error, want amqp.ErrCond) {
	t.Helper()
	if e, ok := errors.AsType[*amqp.Error](err); !ok || e.Condition != want {
		t.Fatalf("got error %v, want the condition %q", err, want)
	}
}
