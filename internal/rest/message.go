package rest

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/broker"
)

const (
	brokerHeader = "BrokerProperties"

	// defaultType is what Azure says of a message that has no content type.
	defaultType = "application/atom+xml;type=entry;charset=utf-8"

	// noExpiry is the TimeToLive of a message that has none: .NET's largest TimeSpan.
	noExpiry = 922337203685.47754
)

// readBrokerProperties sets what a sender may set. Like Azure, it passes over
// other keys, so that a received header can be sent on as it is.
func readBrokerProperties(text []byte, m *broker.Message, lead time.Duration) error {
	var p struct {
		MessageID, CorrelationID, Label, ContentType string
		To, ReplyTo, ReplyToSessionID, PartitionKey  string
		SessionID                                    *broker.SessionID
		TimeToLive                                   json.Number
		ScheduledEnqueueTimeUtc                      string
	}
	if len(text) > 0 {
		err := json.Unmarshal(text, &p)
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return errBadRequest("BrokerProperties has %s of the wrong type: write TimeToLive as a number, and the others as strings.", wrong.Field)
		} else if err != nil || !utf8.Valid(text) {
			return errBadRequest(`BrokerProperties must be a JSON object in UTF-8, such as {"MessageId":"a","TimeToLive":60}.`)
		}
	}
	m.MessageID, m.CorrelationID, m.Subject, m.ContentType = p.MessageID, p.CorrelationID, p.Label, cmp.Or(p.ContentType, m.ContentType)
	m.To, m.ReplyTo, m.ReplyToSessionID, m.PartitionKey = p.To, p.ReplyTo, p.ReplyToSessionID, p.PartitionKey
	if p.SessionID != nil {
		m.SessionID, m.EmptySessionID = *p.SessionID, *p.SessionID == ""
	}
	if !isPlain(m.ContentType) {
		return errBadRequest("The content type must be printable ASCII.")
	}
	if p.TimeToLive != "" {
		seconds, _ := p.TimeToLive.Float64() // too large a number is infinite
		if seconds <= 0 {
			return errBadRequest("TimeToLive must be a positive number of seconds. Leave it out for the entity's default.")
		} else if life := seconds * float64(time.Second); life < math.MaxInt64 {
			m.TimeToLive = max(time.Duration(life), time.Millisecond)
		}
	}
	if p.ScheduledEnqueueTimeUtc != "" {
		at, ok := parseTime(strings.TrimSpace(p.ScheduledEnqueueTimeUtc))
		if !ok {
			return errBadRequest(`ScheduledEnqueueTimeUtc is no time: write it as "Sun, 06 Nov 1994 08:49:37 GMT" or "1994-11-06T08:49:37Z".`)
		} else if !at.IsZero() {
			m.ScheduledEnqueueTime = at.Add(lead)
		}
	}
	return nil
}

func parseTime(text string) (time.Time, bool) {
	for _, layout := range [...]string{http.TimeFormat, time.RFC3339, "2006-01-02T15:04:05", "1/2/2006 3:04:05 PM"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func brokerPropertiesOf(m *broker.ReceivedMessage, lead time.Duration) string {
	p := map[string]any{
		"DeliveryCount": m.DeliveryCount, "SequenceNumber": m.SequenceNumber, "EnqueuedSequenceNumber": m.EnqueuedSequenceNumber,
		"EnqueuedTimeUtc": m.EnqueuedTime.Add(-lead), "MessageId": m.MessageID, "State": "Active", "TimeToLive": noExpiry,
	}
	for name, text := range map[string]string{
		"CorrelationId": m.CorrelationID, "Label": m.Subject, "To": m.To, "ReplyTo": m.ReplyTo,
		"ReplyToSessionId": m.ReplyToSessionID, "PartitionKey": m.PartitionKey, "DeadLetterSource": m.DeadLetterSource,
	} {
		if text != "" {
			p[name] = text
		}
	}
	if m.SessionID != "" || m.EmptySessionID {
		p["SessionId"] = m.SessionID
	}
	if !isPlain(m.ContentType) {
		p["ContentType"] = m.ContentType
	}
	if m.TimeToLive > 0 {
		p["TimeToLive"] = m.TimeToLive
	}
	if !m.ScheduledEnqueueTime.IsZero() {
		p["ScheduledEnqueueTimeUtc"] = m.ScheduledEnqueueTime.Add(-lead)
	}
	if m.LockToken != (broker.LockToken{}) {
		p["LockToken"], p["LockedUntilUtc"] = m.LockToken.String(), m.LockedUntil.Add(-lead)
	}
	return headerJSON(p)
}

// bodyOf gives an AMQP value as its text or its bytes, or else as JSON.
func bodyOf(m *broker.Message) (body []byte, contentType string) {
	switch value := m.Value.(type) {
	case nil:
		body, contentType = m.Body, defaultType
	case []byte:
		body, contentType = value, defaultType
	case string:
		body, contentType = []byte(value), "text/plain; charset=utf-8"
	default:
		body, contentType = toJSON(value), "application/json"
	}
	if m.ContentType != "" && isPlain(m.ContentType) {
		contentType = m.ContentType
	}
	return body, contentType
}

// isPlain reports whether text can be a header's value as it is.
func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}
