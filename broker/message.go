package broker

import (
	"cmp"
	"fmt"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// SequenceNumber is a message's place in its queue. Numbers start at 1 and are never reused.
type SequenceNumber int64

// SessionID names a session. Ids are case-sensitive.
type SessionID string

// LockToken proves that its bearer has a message or a session locked.
type LockToken [16]byte

func (t LockToken) String() string { return payload.FormatUUID(t) }

// Message is what a sender sends. Sending copies it.
type Message struct {
	Body []byte

	// Value is a typed AMQP body in place of Body: anything that an application
	// property can be. Most messages have none.
	Value any

	// MessageID is what duplicate detection compares: at most 128 characters. A
	// message without one is never a duplicate, and arrives with a random one.
	MessageID string

	// SessionID is required on a queue with sessions, and only carried along on
	// others: at most 128 characters.
	SessionID SessionID

	// EmptySessionID says that an empty SessionID is meant as an id, which Service
	// Bus allows, and not as "none".
	EmptySessionID bool

	// These are carried along, and mean nothing to a queue. Rules can match them.
	CorrelationID, Subject, ContentType string
	To, ReplyTo, ReplyToSessionID       string

	// PartitionKey matters only with EnablePartitioning, where it must agree with
	// SessionID: at most 128 characters.
	PartitionKey string

	// TimeToLive is how long the message may wait once it is enqueued. Zero, or
	// more than the queue's default, means that default. As in Azure, a message that
	// expires takes along all that wait in line in its session.
	TimeToLive time.Duration

	// ScheduledEnqueueTime, if it is in the future, keeps the message out of the
	// queue until then. It then joins the back, with a new sequence number.
	ScheduledEnqueueTime time.Time

	// ApplicationProperties holds nil, bools, numbers, strings, []byte, uuids as
	// [16]byte, time.Time and time.Duration, and []any and map[string]any of those,
	// 32 deep: 32 KB each and 64 KB in all. An int arrives as an int64, and a time
	// in whole milliseconds. An AMQP value that Go has no type for, such as a
	// decimal, arrives as an opaque one that can be sent on.
	ApplicationProperties map[string]any
}

// Receipt is the queue's answer to one sent message.
type Receipt struct {
	SequenceNumber SequenceNumber

	// Duplicate says that the message was dropped. SequenceNumber is then the
	// one that the original was given.
	Duplicate bool
}

// State is where a message stands in its queue.
type State uint8

// The states of a message. A locked message keeps the one that it was locked in.
const (
	StateActive State = iota
	StateDeferred
	StateScheduled
)

func (s State) String() string {
	if names := [...]string{"active", "deferred", "scheduled"}; int(s) < len(names) {
		return names[s]
	}
	return fmt.Sprintf("State(%d)", uint8(s))
}

// DeliveryInfo is what the queue says about a message that it hands out or shows.
type DeliveryInfo struct {
	SequenceNumber SequenceNumber
	State          State

	// EnqueuedSequenceNumber is the number that the message's sender was given,
	// if it was sent to a topic or has been forwarded. Otherwise it is zero.
	EnqueuedSequenceNumber SequenceNumber

	// DeliveryCount is 1 on the first delivery, and one more after each abandon,
	// deferral or lost lock. A peek shows the deliveries so far. In the dead-letter
	// queue it stays what it was when the message went there.
	DeliveryCount int

	EnqueuedTime time.Time
	ExpiresAt    time.Time // zero if it never does
	Size         int       // in bytes, as sent

	// These are zero unless the message was received with PeekLock.
	LockToken   LockToken
	LockedUntil time.Time
}

// Delivery is a message as it leaves a [Queue], with its content not yet decoded.
type Delivery struct {
	DeliveryInfo

	body, changes journal.Blob
	failures      uint32
	cause         journal.Cause
	session       SessionID
}

// ReceivedMessage is a decoded [Delivery]. It belongs to its receiver.
type ReceivedMessage struct {
	Message
	DeliveryInfo

	// These explain a dead letter. They are in ApplicationProperties too.
	DeadLetterReason, DeadLetterDescription string

	// DeadLetterSource is the queue or subscription that forwarded it as a dead letter.
	DeadLetterSource string
}

// Decode returns the message with its content. It fails only on damaged data.
func (d *Delivery) Decode() (*ReceivedMessage, error) {
	f, err := ContentOf(d).Decode()
	if err != nil {
		return nil, fmt.Errorf("message %d cannot be decoded: %w", d.SequenceNumber, err)
	}
	m := &ReceivedMessage{DeliveryInfo: d.DeliveryInfo, Message: Message{
		Body: f.Body, Value: f.Value, MessageID: f.MessageID,
		SessionID: SessionID(f.SessionID), EmptySessionID: f.HasSession && f.SessionID == "",
		CorrelationID: f.CorrelationID, Subject: f.Subject, ContentType: f.ContentType,
		To: f.To, ReplyTo: f.ReplyTo, ReplyToSessionID: f.ReplyToSessionID, PartitionKey: f.PartitionKey,
		ScheduledEnqueueTime: f.ScheduledAt, ApplicationProperties: f.Properties,
	}}
	if !d.ExpiresAt.IsZero() {
		m.TimeToLive = d.ExpiresAt.Sub(d.EnqueuedTime)
	}
	m.EnqueuedSequenceNumber = cmp.Or(SequenceNumber(f.Origin.SequenceNumber), d.EnqueuedSequenceNumber)
	m.DeadLetterSource = f.Origin.DeadLetterSource
	m.DeadLetterReason, _ = f.Properties[payload.DeadLetterReason].(string)
	m.DeadLetterDescription, _ = f.Properties[payload.DeadLetterDescription].(string)
	return m, nil
}

func (m *Message) envelope() (payload.Envelope, error) {
	switch {
	case m.TimeToLive < 0:
		return payload.Envelope{}, invalid("TimeToLive", "%v is negative: use zero for the queue's default", m.TimeToLive)
	case m.Value != nil && len(m.Body) > 0:
		return payload.Envelope{}, invalid("Value", "a message has one body: set Body or Value, not both")
	}
	e, err := payload.Encode(&payload.Fields{
		Body: m.Body, Value: m.Value, MessageID: m.MessageID,
		SessionID: string(m.SessionID), HasSession: m.SessionID != "" || m.EmptySessionID,
		CorrelationID: m.CorrelationID, Subject: m.Subject, ContentType: m.ContentType,
		To: m.To, ReplyTo: m.ReplyTo, ReplyToSessionID: m.ReplyToSessionID, PartitionKey: m.PartitionKey,
		TimeToLive: m.TimeToLive, ScheduledAt: m.ScheduledEnqueueTime, Properties: m.ApplicationProperties,
	})
	if err != nil {
		return payload.Envelope{}, invalid(err.Field, "%v", err.Err)
	}
	return e, nil
}
