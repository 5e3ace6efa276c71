package payload

import (
	"math"
	"time"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// Fields is a message as Go values. It has the fields of broker.Message, with a
// plain string for the session id.
type Fields struct {
	Body  []byte
	Value any

	MessageID, CorrelationID, Subject, ContentType string
	To, ReplyTo, ReplyToSessionID, PartitionKey    string

	SessionID  string
	HasSession bool

	TimeToLive  time.Duration
	ScheduledAt time.Time

	Properties map[string]any

	Origin Origin // set by Decode alone
}

// FieldError names the field of [Fields] that could not be encoded.
type FieldError struct {
	Field string
	Err   error
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Err.Error() }

// Encode copies f into an envelope. Its times are exact, though the encoded
// ones are whole milliseconds.
func Encode(f *Fields) (Envelope, *FieldError) {
	b := make([]byte, 0, len(f.Body)+len(f.MessageID)+len(f.SessionID)+96+32*len(f.Properties))
	if f.TimeToLive > 0 {
		header := codec.Header{codec.HeaderTTL: codec.AppendUint(nil, TTL(f.TimeToLive))}
		b = header.Append(b)
	}
	b = f.appendProperties(f.appendAnnotations(b))

	start := len(b)
	b, err := AppendProperties(b, f.Properties)
	if err != nil {
		return Envelope{}, &FieldError{"ApplicationProperties", err}
	}
	sizes := Measure(b[start:])

	if f.Value == nil {
		b = codec.AppendBinary(codec.AppendDescriptor(b, codec.SectionData), f.Body)
	} else if b, err = appendValue(codec.AppendDescriptor(b, codec.SectionValue), f.Value); err != nil {
		return Envelope{}, &FieldError{"Value", err}
	}
	return Envelope{
		Data: b, Size: len(b), Properties: sizes,
		MessageID: f.MessageID, SessionID: f.SessionID, HasSession: f.HasSession, PartitionKey: f.PartitionKey,
		TimeToLive: f.TimeToLive, ScheduledAt: f.ScheduledAt,
	}, nil
}

// TTL gives a positive duration as a header's ttl, which ends at 49 days.
func TTL(d time.Duration) uint32 { return uint32(min(max(d.Milliseconds(), 1), math.MaxUint32)) }

func (f *Fields) appendAnnotations(b []byte) []byte {
	if f.ScheduledAt.IsZero() && f.PartitionKey == "" {
		return b
	}
	b, start := codec.BeginMap(codec.AppendDescriptor(b, codec.SectionMessageAnnotations))
	count := 0
	if !f.ScheduledAt.IsZero() {
		b = codec.AppendTimestamp(codec.AppendSymbol(b, ScheduledEnqueueTime), f.ScheduledAt)
		count++
	}
	if f.PartitionKey != "" {
		b = codec.AppendString(codec.AppendSymbol(b, PartitionKey), f.PartitionKey)
		count++
	}
	return codec.EndMap(b, start, count)
}

// texts lines up the text fields with their places in the properties section.
func (f *Fields) texts() [len(codec.Properties{})]*string {
	return [...]*string{
		codec.PropMessageID:      &f.MessageID,
		codec.PropTo:             &f.To,
		codec.PropSubject:        &f.Subject,
		codec.PropReplyTo:        &f.ReplyTo,
		codec.PropCorrelationID:  &f.CorrelationID,
		codec.PropContentType:    &f.ContentType,
		codec.PropGroupID:        &f.SessionID,
		codec.PropReplyToGroupID: &f.ReplyToSessionID,
	}
}

func (f *Fields) appendProperties(b []byte) []byte {
	b, start := codec.BeginList(codec.AppendDescriptor(b, codec.SectionProperties))
	texts := f.texts()
	for i, text := range texts {
		switch {
		case i == codec.PropMessageID && *text == "":
			b = appendNewID(b)
		case i == codec.PropGroupID && f.HasSession:
			b = codec.AppendString(b, *text)
		case text == nil || *text == "":
			b = codec.AppendNull(b)
		case i == codec.PropContentType:
			b = codec.AppendSymbol(b, codec.Symbol(*text))
		default:
			b = codec.AppendString(b, *text)
		}
	}
	return codec.EndList(b, start, len(texts))
}

// Decode gives the content as Go values that share no memory with it. It leaves
// out the time to live, since the queue knows the effective one.
func (c Content) Decode() (Fields, error) {
	sections, err := c.Sections()
	if err != nil {
		return Fields{}, err
	}
	var f Fields
	properties := sections.PropertyFields()
	for i, text := range f.texts() {
		if text != nil && properties[i] != nil {
			*text = fieldText(properties[i])
		}
	}
	f.HasSession = properties[codec.PropGroupID] != nil
	key := annotation(sections.MessageAnnotations, PartitionKey)
	f.PartitionKey = key.Text()
	f.Properties = DecodeProperties(sections.ApplicationProperties)
	f.Origin = OriginOf(sections)

	var sequence []any
	for kind, content := range sections.BodySections() {
		r := codec.NewReader(content)
		switch kind {
		case codec.SectionData:
			f.Body = append(f.Body, content...)
		case codec.SectionValue:
			f.Value = fromAMQP(r.Value())
		case codec.SectionSequence:
			items, _ := fromAMQP(r.Value()).([]any)
			sequence = append(sequence, items...)
			f.Value = sequence
		}
	}
	f.ScheduledAt, err = scheduledAt(sections.MessageAnnotations)
	return f, err
}
