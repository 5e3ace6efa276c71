package consumers

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/peeklock/peeklock/internal/eventgrid/event"
)

// Event is an event that Event Grid delivered, in either schema.
type Event struct {
	ID, Subject string
	Source      string    // "topic" in the Event Grid schema
	Type        string    // "eventType" in the Event Grid schema
	DataVersion string    // empty unless the event has one
	Time        time.Time // zero unless the event has one, in RFC 3339

	// Data is the JSON text of "data", or the bytes of a CloudEvent's "data_base64".
	Data []byte

	// JSON is the whole event as it came, with any extension attributes.
	JSON json.RawMessage
}

// splitEvents takes one event, or an array of them.
func splitEvents(body []byte) (events []json.RawMessage, err error) {
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		err = json.Unmarshal(body, &events)
	} else {
		events = make([]json.RawMessage, 1)
		err = json.Unmarshal(body, &events[0])
	}
	return events, err
}

// readEvent applies none of the rules of publishing: Azure's own events break them.
func readEvent(text json.RawMessage) (Event, error) {
	e, err := event.Read(text)
	if err != nil {
		return Event{}, err
	}
	if e.ID == "" || e.Source == "" || e.Type == "" {
		return Event{}, errors.New(`an event needs "id", "source" and "type", or in the Event Grid schema "id", "topic" and "eventType"`)
	}
	var data struct {
		JSON   json.RawMessage `json:"data"`
		Binary []byte          `json:"data_base64"`
	}
	if json.Unmarshal(text, &data) != nil {
		return Event{}, errors.New(`"data_base64" is not base64`)
	}
	out := Event{ID: e.ID, Subject: e.Subject, Source: e.Source, Type: e.Type, DataVersion: e.DataVersion, Data: data.JSON, JSON: text}
	if data.Binary != nil {
		out.Data = data.Binary
	}
	at, _ := e.Field("time")
	out.Time, _ = time.Parse(time.RFC3339, at)
	return out, nil
}

// key is kept in users' stores, so it must never change. It is a hash because a
// source may be longer than a key.
func (e Event) key() string {
	return fmt.Sprintf("event-%x", sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(e.Source), e.Source, e.ID)))
}
