package interop

import (
	"bytes"
	"fmt"
	"math"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"github.com/peeklock/peeklock/broker"
)

var someTime = time.Date(2031, 4, 5, 6, 7, 8, 9e6, time.UTC)

// fullMessage sets every field but the scheduled time.
func fullMessage() *sb.Message {
	return &sb.Message{
		Body:                  []byte("\x00\xffinvoice"),
		MessageID:             new("id-é-世界"),
		CorrelationID:         new("correlation"),
		ContentType:           new("application/octet-stream"),
		Subject:               new("subject"),
		To:                    new("to"),
		ReplyTo:               new("reply-to"),
		ReplyToSessionID:      new("reply-session"),
		SessionID:             new("key"),
		PartitionKey:          new("key"),
		TimeToLive:            new(time.Hour),
		ApplicationProperties: map[string]any{"region": "north"},
	}
}

func TestSendNumbersMessagesInOrder(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	start := now()
	f.send("a", "b", "c")
	for i, m := range f.receive(f.receiver(), "a", "b", "c") {
		equal(t, "sequence number", *m.SequenceNumber, int64(i+1))
		equal(t, "delivery count", m.DeliveryCount, 1)
		equal(t, "state", m.State, sb.MessageStateActive)
		wantTime(t, "enqueued time", m.EnqueuedTime, start, 0)
		wantTime(t, "lock's end", m.LockedUntil, start, lockDuration)
	}
}

func TestSendBatch(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	var ids []string
	var messages []*sb.Message
	for i := range 300 {
		m := message(fmt.Sprint("m", i))
		m.ApplicationProperties = map[string]any{"index": int64(i)}
		ids, messages = append(ids, *m.MessageID), append(messages, m)
	}
	check(t, sendBatch(f.ctx, f.sender, messages...))
	for i, m := range f.receive(f.receiver(), ids...) {
		equal(t, "body", m.Body, messages[i].Body)
		equal(t, "properties", m.ApplicationProperties, messages[i].ApplicationProperties)
	}
}

func TestBatchFilledToTheAdvertisedLimitIsAccepted(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	batch, err := f.sender.NewMessageBatch(f.ctx, nil)
	check(t, err)
	for _, size := range []int{10_000, 100, 1} {
		for err = nil; err == nil; {
			err = batch.AddMessage(&sb.Message{Body: make([]byte, size)}, nil)
		}
		equal(t, "why the batch is full", err, sb.ErrMessageTooLarge)
	}
	check(t, f.sender.SendMessageBatch(f.ctx, batch, nil))
	f.wantCounts(broker.Counts{Active: int(batch.NumMessages())})
}

func TestEveryFieldRoundTrips(t *testing.T) {
	sends := map[string]func(*app, *sb.Message){
		"alone":      (*app).sendMessage,
		"in a batch": func(a *app, m *sb.Message) { check(a.t, sendBatch(a.ctx, a.sender, m)) },
	}
	for name, send := range sends {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, broker.QueueConfig{})
			r, sent := f.receiver(), fullMessage()
			send(f.app, sent)
			equal(t, "peeked", f.peek(r, *sent.MessageID)[0].Message(), sent)
			equal(t, "received", f.next(r, *sent.MessageID, 1).Message(), sent)
		})
	}
}

func TestMessageWithoutAnIDIsGivenOne(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.sendMessage(&sb.Message{})
	f.sendMessage(&sb.Message{})
	r := f.receiver()
	got, err := receiveExactly(f.ctx, r, 2)
	check(t, err)
	if got[0].MessageID == "" || got[0].MessageID == got[1].MessageID {
		t.Fatalf("ids are %q, want two different ones", idsOf(got))
	}
	check(t, r.AbandonMessage(f.ctx, got[0], nil))
	f.next(r, got[0].MessageID, 2)
}

func TestEveryPropertyTypeRoundTrips(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	sent := message("a")
	sent.ApplicationProperties = map[string]any{
		"nil": nil, "true": true, "false": false,
		"int8": int8(math.MinInt8), "int16": int16(math.MinInt16), "int32": int32(math.MinInt32), "int64": int64(math.MinInt64),
		"uint8": uint8(math.MaxUint8), "uint16": uint16(math.MaxUint16), "uint32": uint32(math.MaxUint32), "uint64": uint64(math.MaxUint64),
		"small int32": int32(1), "small int64": int64(1), "zero uint32": uint32(0), "zero uint64": uint64(0),
		"float32": float32(1.5), "float64": math.Pi,
		"string": "héllo", "empty": "", "bytes": []byte{0, 1, 255},
		"uuid": amqp.UUID{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
		"time": someTime,
	}
	f.sendMessage(sent)
	r := f.receiver()
	m := f.next(r, "a", 1)
	equal(t, "properties", inUTC(m.ApplicationProperties), sent.ApplicationProperties)

	// Changing one property makes the server write the section again.
	check(t, r.AbandonMessage(f.ctx, m, &sb.AbandonMessageOptions{PropertiesToModify: map[string]any{"string": "changed"}}))
	sent.ApplicationProperties["string"] = "changed"
	equal(t, "properties after a change", inUTC(f.next(r, "a", 2).ApplicationProperties), sent.ApplicationProperties)
}

// inUTC makes times comparable: the wire carries no zone.
func inUTC(properties map[string]any) map[string]any {
	for name, value := range properties {
		if t, ok := value.(time.Time); ok {
			properties[name] = t.UTC()
		}
	}
	return properties
}

func TestEveryBodyKindRoundTrips(t *testing.T) {
	bodies := map[string]sb.AMQPAnnotatedMessageBody{
		"data":             {Data: [][]byte{[]byte("one")}},
		"data in sections": {Data: [][]byte{[]byte("one"), []byte("two")}},
		"data over frames": {Data: [][]byte{bytes.Repeat([]byte("0123456789"), 25_000)}},
		"string value":     {Value: "text"},
		"number value":     {Value: int32(7)},
		"binary value":     {Value: []byte{1, 2}},
		"list value":       {Value: []any{"a", int64(1), true}},
		"array value":      {Value: []int64{1, 1 << 40}},
		"map value":        {Value: map[string]any{"outer": map[string]any{"inner": 2.5}}},
		"sequences":        {Sequence: [][]any{{"a", int64(1)}, {false}}},
	}
	for name, body := range bodies {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, broker.QueueConfig{})
			sent := &sb.AMQPAnnotatedMessage{Body: body, Properties: &sb.AMQPAnnotatedMessageProperties{MessageID: "a"}}
			check(t, f.sender.SendAMQPAnnotatedMessage(f.ctx, sent, nil))
			r := f.receiver()
			equal(t, "peeked body", f.peek(r, "a")[0].RawAMQPMessage.Body, body)
			equal(t, "received body", f.next(r, "a", 1).RawAMQPMessage.Body, body)
		})
	}
}

func TestAMQPSectionsRoundTrip(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	sent := &sb.AMQPAnnotatedMessage{
		Header: &sb.AMQPAnnotatedMessageHeader{Durable: true, Priority: 7, TTL: time.Hour, DeliveryCount: 5},
		Properties: &sb.AMQPAnnotatedMessageProperties{
			MessageID: amqp.UUID{1, 2, 3}, CorrelationID: uint64(42), UserID: []byte("ann"),
			ContentEncoding: new("gzip"), GroupSequence: new(uint32(3)), CreationTime: &someTime,
		},
		MessageAnnotations: map[any]any{"x-mine": "kept", "x-opt-sequence-number": int64(99)},
		Body:               sb.AMQPAnnotatedMessageBody{Value: "text"},
		Footer:             map[any]any{"signature": "abc"},
	}
	check(t, f.sender.SendAMQPAnnotatedMessage(f.ctx, sent, nil))
	got, err := receiveExactly(f.ctx, f.receiver(), 1)
	check(t, err)
	raw := got[0].RawAMQPMessage

	// The delivery count, the sequence number and both ends of its life are the server's to set.
	equal(t, "header", *raw.Header, sb.AMQPAnnotatedMessageHeader{Durable: true, Priority: 7, TTL: time.Hour})
	equal(t, "sequence number", *got[0].SequenceNumber, 1)
	equal(t, "life", raw.Properties.AbsoluteExpiryTime.Sub(*raw.Properties.CreationTime), time.Hour)
	raw.Properties.AbsoluteExpiryTime, raw.Properties.CreationTime = nil, &someTime
	equal(t, "properties", raw.Properties, sent.Properties)
	equal(t, "annotation", raw.MessageAnnotations["x-mine"], "kept")
	equal(t, "footer", raw.Footer, sent.Footer)
}

func TestDuplicatesAreDroppedWithinTheWindow(t *testing.T) {
	f := setUp(t, broker.QueueConfig{RequiresDuplicateDetection: true, DuplicateDetectionWindow: time.Hour})
	r := f.receiver()
	f.send("a")
	check(t, r.CompleteMessage(f.ctx, f.next(r, "a", 1), nil))

	f.advance(50 * time.Minute)
	f.send("a")
	f.schedule(day, message("a"))
	check(t, sendBatch(f.ctx, f.sender, message("b"), message("a"), message("b")))
	f.peek(r, "b")

	f.advance(20 * time.Minute)
	f.send("a", "b")
	f.peek(r, "b", "a")
}

func TestMessagesWithoutAnIDAreNeverDuplicates(t *testing.T) {
	f := setUp(t, broker.QueueConfig{RequiresDuplicateDetection: true})
	f.sendMessage(&sb.Message{Body: []byte("same")})
	f.sendMessage(&sb.Message{Body: []byte("same")})
	f.wantCounts(broker.Counts{Active: 2})
}
