//go:build matrix

package interop

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"
)

// This file is the Go SDK's part in the matrix that ../README.md describes.

const (
	matrixText = "héllo ✓"
	matrixEnd  = "end"
)

var (
	matrixData = sb.AMQPAnnotatedMessageBody{Data: [][]byte{{0x00, 0x01, 0xfe, 0xff}}}
	matrixTime = time.Date(2024, 2, 29, 1, 2, 3, 4e6, time.UTC)

	matrixBodies = map[string]sb.AMQPAnnotatedMessageBody{
		"body-data":         matrixData,
		"body-value-string": {Value: matrixText},
		"body-value-map":    {Value: map[string]any{"a": int64(1), "b": "x"}},
		"body-sequence":     {Sequence: [][]any{{int64(1), "two", 3.5}}},
	}
	matrixProperties = map[string]any{
		"string": matrixText, "bool": true, "null": nil,
		"byte": int8(-7), "short": int16(-300), "int": int32(-70_000), "long": int64(1 << 40),
		"ubyte": uint8(200), "ushort": uint16(60_000), "uint": uint32(4_000_000_000), "ulong": uint64(1 << 41),
		"float": float32(1.5), "double": 0.1,
		"timestamp": matrixTime,
		"uuid":      amqp.UUID{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
		"binary":    []byte{0x00, 0xff},
	}
	// The SDK reads these into a type that it does not export, and so cannot write them.
	matrixDescribed = map[string]described{
		"timespan":        {"com.microsoft:timespan", int64(90 * 10_000_000)},
		"uri":             {"com.microsoft:uri", "https://example.test/a"},
		"datetime-offset": {"com.microsoft:datetime-offset", matrixTime.UnixMilli()*10_000 + 621_355_968_000_000_000},
	}
)

type described struct {
	descriptor string
	value      any
}

func matrixFields() *sb.Message {
	return &sb.Message{
		MessageID: new("fields"), Body: matrixData.Data[0],
		Subject: new("s"), ContentType: new("text/plain"), CorrelationID: new("c"), To: new("t"), ReplyTo: new("r"),
		SessionID: new("k"), PartitionKey: new("k"), ReplyToSessionID: new("rs"), TimeToLive: new(time.Hour),
	}
}

func (a *app) sendMatrix() {
	send := func(id string, body sb.AMQPAnnotatedMessageBody, properties map[string]any) {
		check(a.t, a.sender.SendAMQPAnnotatedMessage(a.ctx, &sb.AMQPAnnotatedMessage{
			Properties: &sb.AMQPAnnotatedMessageProperties{MessageID: id}, Body: body, ApplicationProperties: properties,
		}, nil))
	}
	for id, body := range matrixBodies {
		send(id, body, nil)
	}
	for id, p := range matrixProperties {
		send(id, matrixData, map[string]any{"p": p})
	}
	a.sendMessage(matrixFields())
	a.send(matrixEnd)
}

// checkMatrix returns the ids that it has checked.
func (a *app) checkMatrix(topic, subscription string) (ids []string) {
	r, err := a.client.NewReceiverForSubscription(topic, subscription, &sb.ReceiverOptions{ReceiveMode: sb.ReceiveModeReceiveAndDelete})
	check(a.t, err)
	for {
		got, err := receiveExactly(a.ctx, r, 1)
		check(a.t, err)
		if got[0].MessageID == matrixEnd {
			return ids
		}
		checkMatrixCase(a.t, got[0])
		ids = append(ids, got[0].MessageID)
	}
}

func checkMatrixCase(t *testing.T, m *sb.ReceivedMessage) {
	id := m.MessageID
	if want, ok := matrixBodies[id]; ok {
		equal(t, id, withLongs(m.RawAMQPMessage.Body), want)
		return
	}
	equal(t, "body of "+id, m.RawAMQPMessage.Body, matrixData)
	if id == "fields" {
		got := m.Message()
		got.ApplicationProperties = nil // absent or empty, as the sender likes
		equal(t, id, got, matrixFields())
	} else if want, ok := matrixDescribed[id]; ok {
		p := reflect.ValueOf(m.ApplicationProperties["p"])
		equal(t, "kind of "+id, p.Kind(), reflect.Struct)
		equal(t, id, described{fmt.Sprint(p.FieldByName("Descriptor")), p.FieldByName("Value").Interface()}, want)
	} else if want, ok := matrixProperties[id]; ok {
		equal(t, id, inUTC(m.ApplicationProperties), map[string]any{"p": want})
	} else {
		t.Fatalf("unknown id %q", id)
	}
}

// withLongs widens the whole numbers in a body, whose width each SDK chooses itself.
func withLongs(body sb.AMQPAnnotatedMessageBody) sb.AMQPAnnotatedMessageBody {
	widen := func(v any) any {
		switch v := v.(type) {
		case int32:
			return int64(v)
		case uint32:
			return int64(v)
		}
		return v
	}
	if entries, ok := body.Value.(map[string]any); ok {
		for key, v := range entries {
			entries[key] = widen(v)
		}
	}
	for _, sequence := range body.Sequence {
		for i, v := range sequence {
			sequence[i] = widen(v)
		}
	}
	return body
}
