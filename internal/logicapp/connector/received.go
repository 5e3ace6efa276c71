package connector

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/payload"
)

// show gives an array for a batch, and otherwise the one message.
func (r *request) show(messages []*broker.ReceivedMessage) expr.Value {
	items := make([]expr.Value, len(messages))
	for i, m := range messages {
		if r.Managed {
			items[i] = showManaged(m)
		} else {
			items[i] = showBuiltIn(m)
		}
	}
	if !r.Batch {
		return items[0]
	}
	return items
}

func showBuiltIn(m *broker.ReceivedMessage) *expr.Object {
	o := expr.NewObject(
		"contentData", contentOf(m), "userProperties", valueOf(m.ApplicationProperties), "messageId", m.MessageID,
		"lockToken", m.LockToken.String(), "deliveryCount", m.DeliveryCount, "sequenceNumber", int64(m.SequenceNumber),
		"enqueuedSequenceNumber", int64(m.EnqueuedSequenceNumber), "enqueuedTimeUtc", valueOf(m.EnqueuedTime), "lockedUntilUtc", valueOf(m.LockedUntil),
	)
	for pair := range slices.Chunk([]string{
		"contentType", m.ContentType, "sessionId", string(m.SessionID), "correlationId", m.CorrelationID, "label", m.Subject,
		"to", m.To, "replyTo", m.ReplyTo, "replyToSession", m.ReplyToSessionID, "deadletterSource", m.DeadLetterSource,
		"deadLetterReason", m.DeadLetterReason, "deadLetterErrorDescription", m.DeadLetterDescription,
	}, 2) {
		o.Set(pair[0], orNull(pair[1]))
	}
	o.Set("scheduledEnqueueTimeUtc", valueOf(m.ScheduledEnqueueTime))
	if o.Set("timeToLive", nil); m.TimeToLive > 0 {
		o.Set("timeToLive", formatTimeSpan(m.TimeToLive))
	}
	return o
}

// showManaged gives every property as text, and the broker's own among them, as Azure does.
func showManaged(m *broker.ReceivedMessage) *expr.Object {
	properties := expr.NewObject()
	for _, name := range slices.Sorted(maps.Keys(m.ApplicationProperties)) {
		properties.Set(name, expr.Text(valueOf(m.ApplicationProperties[name])))
	}
	for name, v := range expr.NewObject(
		"DeliveryCount", m.DeliveryCount, "SequenceNumber", int64(m.SequenceNumber), "EnqueuedTimeUtc", valueOf(m.EnqueuedTime),
		"LockedUntilUtc", valueOf(m.LockedUntil), "LockToken", m.LockToken.String(), "MessageId", m.MessageID, "Size", m.Size,
	).All() {
		properties.Set(name, expr.Text(v))
	}
	var life expr.Value
	if m.TimeToLive > 0 {
		life = fmt.Sprint(int64(m.TimeToLive / tick))
	}
	return expr.NewObject(
		"ContentData", base64.StdEncoding.EncodeToString(bytesOf(m)), "ContentType", orNull(m.ContentType), "ContentTransferEncoding", "Base64",
		"Properties", properties, "MessageId", m.MessageID, "To", orNull(m.To), "ReplyTo", orNull(m.ReplyTo), "ReplyToSessionId", orNull(m.ReplyToSessionID),
		"Label", orNull(m.Subject), "ScheduledEnqueueTimeUtc", valueOf(m.ScheduledEnqueueTime), "SessionId", orNull(string(m.SessionID)),
		"CorrelationId", orNull(m.CorrelationID), "SequenceNumber", int64(m.SequenceNumber), "LockToken", m.LockToken.String(), "TimeToLive", life,
	)
}

func orNull(text string) expr.Value {
	if text == "" {
		return nil
	}
	return text
}

// bytesOf gives an AMQP value as its text or its bytes, or else as JSON.
func bytesOf(m *broker.ReceivedMessage) []byte {
	switch v := m.Value.(type) {
	case nil:
		return m.Body
	case []byte:
		return v
	case string:
		return []byte(v)
	}
	return expr.Marshal(valueOf(m.Value))
}

// contentOf parses a body that says it is JSON, and is. Any other is text, or else binary content.
func contentOf(m *broker.ReceivedMessage) expr.Value {
	body := bytesOf(m)
	if !utf8.Valid(body) {
		return expr.Binary(cmp.Or(m.ContentType, "application/octet-stream"), body)
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if mediaType, _, _ := strings.Cut(strings.ToLower(m.ContentType), ";"); strings.HasSuffix(strings.TrimSpace(mediaType), "json") {
		// The firing around it adds three levels.
		if parsed, err := expr.Parse(body); err == nil && expr.Check([]expr.Value{[]expr.Value{[]expr.Value{parsed}}}) == nil {
			return parsed
		}
	}
	return string(body)
}

// valueOf converts what an application property can be.
func valueOf(v any) expr.Value {
	switch v := v.(type) {
	case nil, bool, string:
		return v
	case []byte:
		return base64.StdEncoding.EncodeToString(v)
	case [16]byte:
		return payload.FormatUUID(v)
	case time.Duration:
		return formatTimeSpan(v)
	case time.Time:
		if v.IsZero() {
			return nil
		}
		return expr.FormatTime(v)
	case []any:
		items := make([]expr.Value, len(v))
		for i := range v {
			items[i] = valueOf(v[i])
		}
		return items
	case map[string]any:
		o := expr.NewObject()
		for _, name := range slices.Sorted(maps.Keys(v)) {
			o.Set(name, valueOf(v[name]))
		}
		return o
	}
	switch n := reflect.ValueOf(v); {
	case n.CanInt():
		return n.Int()
	case n.CanUint() && n.Uint() <= math.MaxInt64:
		return int64(n.Uint())
	case n.CanFloat() && !math.IsNaN(n.Float()) && !math.IsInf(n.Float(), 0):
		f, _ := expr.Parse(fmt.Append(nil, v)) // by its digits, or a float32 would gain some
		return f
	}
	return fmt.Sprint(v)
}
