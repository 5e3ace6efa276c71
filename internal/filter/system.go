package filter

import (
	"encoding/hex"
	"math"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

// systemProperty is a name in the sys scope.
type systemProperty struct {
	name  string
	read  func(*view) value
	write func(*draft, value) error // nil if actions cannot set it
}

// The names are those of .NET's old BrokeredMessage, hence Label for the subject.
var systemProperties = []*systemProperty{
	textField("MessageId", codec.PropMessageID),
	textField("CorrelationId", codec.PropCorrelationID),
	textField("To", codec.PropTo),
	textField("ReplyTo", codec.PropReplyTo),
	textField("Label", codec.PropSubject),
	textField("SessionId", codec.PropGroupID),
	textField("ReplyToSessionId", codec.PropReplyToGroupID),
	textField("ContentType", codec.PropContentType),
	{name: "TimeToLive", read: (*view).timeToLive, write: (*draft).setTimeToLive},
	{name: "EnqueuedTimeUtc", read: func(m *view) value { return date(m.EnqueuedTime) }},
	{name: "ExpiresAtUtc", read: (*view).expiresAt},
	{name: "ScheduledEnqueueTimeUtc", read: (*view).scheduledAt},
	{name: "SequenceNumber", read: func(m *view) value { return signed(kindLong, m.SequenceNumber) }},
	{name: "Size", read: func(m *view) value { return signed(kindLong, int64(m.Size)) }},
	{name: "DeliveryCount", read: func(m *view) value { return signed(kindInt, int64(m.DeliveryCount)) }},
	annotation("PartitionKey", payload.PartitionKey),
	annotation("ViaPartitionKey", "x-opt-via-partition-key"),
	annotation("DeadLetterSource", "x-opt-deadletter-source"),
}

func textField(name string, index int) *systemProperty {
	return &systemProperty{
		name:  name,
		read:  func(m *view) value { return m.field(index) },
		write: func(d *draft, v value) error { return d.setField(index, v) },
	}
}

func annotation(name string, key codec.Symbol) *systemProperty {
	return &systemProperty{name: name, read: func(m *view) value { return m.annotation(key) }}
}

func findSystemProperty(name string) *systemProperty {
	for _, p := range systemProperties {
		if strings.EqualFold(p.name, name) {
			return p
		}
	}
	return nil
}

func systemNames(onlyWritable bool) string {
	var names []string
	for _, p := range systemProperties {
		if p.write != nil || !onlyWritable {
			names = append(names, p.name)
		}
	}
	return strings.Join(names, ", ")
}

func (p *systemProperty) eval(m *view) (value, error)  { return p.read(m), nil }
func (p *systemProperty) exists(m *view) (bool, error) { return !p.read(m).isNull(), nil }

// field reads the properties section. An id that was sent as a number, uuid or
// binary is the text that package payload gives for it.
func (m *view) field(index int) value {
	v := decode(m.fields[index])
	if v.kind == kindBinary {
		return text(hex.EncodeToString(v.bytes))
	}
	if s, ok := v.toText(); ok {
		return value{kind: kindString, bytes: s}
	}
	return v
}

func (m *view) timeToLive() value {
	if m.TimeToLive <= 0 || m.TimeToLive == math.MaxInt64 {
		return signed(kindDuration, math.MaxInt64) // unlimited
	}
	return signed(kindDuration, int64(m.TimeToLive/tick))
}

func (m *view) expiresAt() value {
	return value{kind: kindDate, magnitude: min(date(m.EnqueuedTime).magnitude+m.timeToLive().magnitude, lastDate)}
}

func (m *view) scheduledAt() value {
	v := m.annotation(payload.ScheduledEnqueueTime)
	if v.kind == kindLong { // the Python SDK, when it sends a received message again
		return date(time.UnixMilli(v.int64()))
	}
	return v
}
