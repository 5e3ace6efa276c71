package broker_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ExampleQueue() {
	q := must(broker.NewQueue(broker.QueueConfig{LockDuration: 10 * time.Second}))
	t0 := time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC)
	must(q.Send(t0, broker.Message{Body: []byte("invoice")}))

	for _, elapsed := range []time.Duration{0, 9 * time.Second, 10 * time.Second} {
		if d, err := q.Receive(t0.Add(elapsed), broker.Receiver{}); err != nil {
			fmt.Println(elapsed, err)
		} else {
			fmt.Println(elapsed, string(must(d.Decode()).Body), "delivery", d.DeliveryCount)
		}
	}
	// Output:
	// 0s invoice delivery 1
	// 9s no message is ready
	// 10s invoice delivery 2
}

func roundTrip(m broker.Message) *broker.ReceivedMessage {
	q := must(broker.NewQueue(broker.QueueConfig{}))
	must(q.Send(start, m))
	clear(m.Body) // the queue must have its own copy
	return must(must(q.Peek(start, 1, 1))[0].Decode())
}

func TestEveryFieldComesBack(t *testing.T) {
	message := func() broker.Message {
		return broker.Message{
			Body: []byte("body"), MessageID: "id", SessionID: "séance", CorrelationID: "c", Subject: "s", ContentType: "text/plain",
			To: "to", ReplyTo: "r", ReplyToSessionID: "rs", PartitionKey: "p",
			TimeToLive: 400 * 24 * time.Hour, ScheduledEnqueueTime: start.Add(time.Hour),
			ApplicationProperties: map[string]any{
				"nil": nil, "bool": true, "int8": int8(-1), "int32": int32(-2), "int64": int64(1) << 60, "uint16": uint16(3),
				"float32": float32(1.5), "float64": 2.5, "string": "text", "bytes": []byte{1}, "uuid": [16]byte{9},
				"time": start, "duration": 90 * time.Second, "": "no name",
				"nested": []any{map[string]any{"a": []any{time.Second, "b"}}},
			},
		}
	}
	if got := roundTrip(message()).Message; !reflect.DeepEqual(got, message()) {
		t.Errorf("got  %#v\nwant %#v", got, message())
	}
	if got := roundTrip(broker.Message{Value: "typed", EmptySessionID: true}); got.Value != "typed" || !got.EmptySessionID || len(got.MessageID) != 32 {
		t.Errorf("got %#v, want the value, the empty session id and a generated message id", got.Message)
	}
}

func nested(depth int) (v any) {
	v = time.Second
	for range depth {
		v = []any{v}
	}
	return v
}

func TestTheDeepestValueThatIsTakenComesBack(t *testing.T) {
	got := roundTrip(broker.Message{Value: nested(32), ApplicationProperties: map[string]any{"deep": nested(32)}})
	if !reflect.DeepEqual(got.Value, nested(32)) || !reflect.DeepEqual(got.ApplicationProperties["deep"], nested(32)) {
		t.Fatalf("got %v", got.Message)
	}
}

func wantField(t *testing.T, err, kind error, field string) {
	t.Helper()
	if e, ok := errors.AsType[*broker.FieldError](err); !ok || e.Field != field || !errors.Is(err, kind) {
		t.Errorf("got %v, want %v on %s", err, kind, field)
	}
}

func TestConfigsAreRefusedByField(t *testing.T) {
	const week = 7 * 24 * time.Hour
	for _, tc := range []struct {
		field  string
		config broker.QueueConfig
	}{
		{"LockDuration", broker.QueueConfig{LockDuration: 5*time.Minute + 1}},
		{"LockDuration", broker.QueueConfig{LockDuration: -1}},
		{"MaxDeliveryCount", broker.QueueConfig{MaxDeliveryCount: -1}},
		{"DuplicateDetectionWindow", broker.QueueConfig{RequiresDuplicateDetection: true, DuplicateDetectionWindow: week + 1}},
		{"DuplicateDetectionWindow", broker.QueueConfig{DuplicateDetectionWindow: time.Minute}},
		{"DefaultTimeToLive", broker.QueueConfig{DefaultTimeToLive: -1}},
		{"MaxSizeInMegabytes", broker.QueueConfig{MaxSizeInMegabytes: 81921}},
		{"MaxMessageSizeInKilobytes", broker.QueueConfig{MaxMessageSizeInKilobytes: 102401}},
	} {
		_, err := broker.NewQueue(tc.config)
		wantField(t, err, broker.ErrInvalidArgument, tc.field)
	}
	must(broker.NewQueue(broker.QueueConfig{
		LockDuration: 5 * time.Minute, RequiresDuplicateDetection: true, DuplicateDetectionWindow: week,
		MaxSizeInMegabytes: 81920, MaxMessageSizeInKilobytes: 102400,
	}))
}

func TestMessagesAreRefusedByFieldAndTakeTheirBatchAlong(t *testing.T) {
	endless := []any{nil}
	endless[0] = endless
	long, big := strings.Repeat("é", 129), strings.Repeat("x", 30<<10)
	for _, tc := range []struct {
		field   string
		kind    error
		message broker.Message
	}{
		{"MessageID", broker.ErrInvalidArgument, broker.Message{MessageID: long}},
		{"SessionID", broker.ErrInvalidArgument, broker.Message{SessionID: broker.SessionID(long)}},
		{"TimeToLive", broker.ErrInvalidArgument, broker.Message{TimeToLive: -1}},
		{"ScheduledEnqueueTime", broker.ErrInvalidArgument, broker.Message{ScheduledEnqueueTime: time.Unix(start.UnixMilli(), 0)}},
		{"Value", broker.ErrInvalidArgument, broker.Message{Body: []byte("a"), Value: "b"}},
		{"Value", broker.ErrInvalidArgument, broker.Message{Value: struct{}{}}},
		{"Value", broker.ErrInvalidArgument, broker.Message{Value: endless}},
		{"Value", broker.ErrInvalidArgument, broker.Message{Value: nested(33)}},
		{"ApplicationProperties", broker.ErrInvalidArgument, broker.Message{ApplicationProperties: map[string]any{"deep": nested(33)}}},
		{"ApplicationProperties", broker.ErrInvalidArgument, broker.Message{ApplicationProperties: map[string]any{"f": t}}},
		{"ApplicationProperties", broker.ErrMessageSizeExceeded, broker.Message{ApplicationProperties: map[string]any{"a": big + big}}},
		{"ApplicationProperties", broker.ErrMessageSizeExceeded, broker.Message{ApplicationProperties: map[string]any{"a": big, "b": big, "c": big}}},
		{"Body", broker.ErrMessageSizeExceeded, broker.Message{Body: make([]byte, 256<<10)}},
	} {
		q := must(broker.NewQueue(broker.QueueConfig{}))
		_, err := q.Send(start, broker.Message{MessageID: long[2:]}, tc.message)
		wantField(t, err, tc.kind, tc.field)
		if stats := q.Stats(start); stats != (broker.Stats{}) || !strings.HasPrefix(err.Error(), "message 2 of 2") {
			t.Errorf("after %v the queue has %+v", err, stats)
		}
	}
}

func TestARefusedSettlementKeepsTheLock(t *testing.T) {
	q := must(broker.NewQueue(broker.QueueConfig{}))
	must(q.Send(start, broker.Message{}))
	token := must(q.Receive(start, broker.Receiver{})).LockToken
	for field, s := range map[string]broker.Settlement{
		"Outcome":    {},
		"Delay":      {Outcome: broker.Defer, Delay: time.Second},
		"Reason":     {Outcome: broker.Abandon, Description: "why"},
		"Properties": {Outcome: broker.Abandon, Properties: map[string]any{"f": t}},
	} {
		wantField(t, q.Settle(start, token, s), broker.ErrInvalidArgument, field)
	}
	wantField(t, q.DeadLetter(start, token, "", strings.Repeat("x", 33<<10)), broker.ErrMessageSizeExceeded, "Properties")
	if err := q.Complete(start, token); err != nil {
		t.Fatal(err)
	}
}

func TestNames(t *testing.T) {
	for _, name := range []string{"a", "Orders.v2", "team/orders_eu-1", "a~b", "subscriptions", "billing/subscriptions", strings.Repeat("n", 260)} {
		if err := broker.ValidateName(name); err != nil {
			t.Errorf("%q: %v", name, err)
		}
	}
	for _, name := range []string{"", "-a", "a/", "a b", "é", "a/$management", "a//b", "a/../b", "t/Subscriptions/s", strings.Repeat("n", 261)} {
		wantField(t, broker.ValidateName(name), broker.ErrInvalidArgument, "Name")
	}
}
