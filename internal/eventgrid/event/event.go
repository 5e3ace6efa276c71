// Package event is what Event Grid knows of an event: its two schemas, its
// stored form, and the filters that choose it. It does no I/O.
//
// An event is kept as JSON text, and its data is never decoded and encoded
// again, so every number and escape arrives as it was published.
package event

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Schema is the shape of an event, by Azure's name for it.
type Schema string

// The schemas that are served.
const (
	EventGrid   Schema = "EventGridSchema"
	CloudEvents Schema = "CloudEventSchemaV1_0"
)

// ParseSchema reads a schema's name in any case.
func ParseSchema(name string) (Schema, error) {
	for _, s := range []Schema{EventGrid, CloudEvents} {
		if strings.EqualFold(name, string(s)) {
			return s, nil
		}
	}
	if strings.EqualFold(name, "CustomEventSchema") || strings.EqualFold(name, "CustomInputSchema") {
		return "", fmt.Errorf("%s is not supported: use %s or %s", name, EventGrid, CloudEvents)
	}
	return "", fmt.Errorf("%.64q is not a schema: use %s or %s", name, EventGrid, CloudEvents)
}

// DeliversAs returns an error unless events of schema s can leave in schema out.
func (s Schema) DeliversAs(out Schema) error {
	if s == CloudEvents && out != CloudEvents {
		return fmt.Errorf("a topic of CloudEvents cannot deliver in %s, which has no place for extensions: use %s", out, CloudEvents)
	}
	return nil
}

// ContentType labels one event of the schema, as the body of a message.
func (s Schema) ContentType() string {
	if s == CloudEvents {
		return structuredType + charset
	}
	return "application/json" + charset
}

const (
	structuredType = "application/cloudevents+json"
	batchType      = "application/cloudevents-batch+json"
	charset        = "; charset=utf-8"
)

// Event is one event. It does not change, and goroutines may share it. Its
// fields are there to be read: [Event.JSON] is the event.
type Event struct {
	Schema      Schema
	ID          string
	Source      string // "topic" in the Event Grid schema
	Type        string
	Subject     string
	DataVersion string // of the Event Grid schema, also once it has become a CloudEvent

	root *node
}

// JSON returns the event as one JSON object, which is also its stored form.
// The caller must not change it.
func (e Event) JSON() []byte { return e.root.text }

// Read is the reverse of [Event.JSON], and keeps stored. It applies none of the
// rules of publishing, so that what was once accepted can always be read.
func Read(stored []byte) (Event, error) {
	stored = trim(stored)
	if !json.Valid(stored) || stored[0] != '{' {
		return Event{}, errors.New("the body is not an event: it must be one JSON object")
	}
	return fromJSON(stored), nil
}

func fromJSON(text []byte) Event {
	root := &node{text: text}
	e := Event{Schema: EventGrid, root: root}
	if root.member("specversion") != nil {
		e.Schema = CloudEvents
	}
	for name, to := range map[string]*string{"id": &e.ID, "subject": &e.Subject, "dataVersion": &e.DataVersion} {
		*to = root.member(name).string()
	}
	if e.Schema == CloudEvents {
		e.Source, e.Type = root.member("source").string(), root.member("type").string()
	} else {
		e.Source, e.Type = root.member("topic").string(), root.member("eventType").string()
	}
	return e
}

// Fields are the parts of an event that the server raises itself.
type Fields struct {
	ID, Topic, Subject, Type, DataVersion string

	Time string          // in RFC 3339
	Data json.RawMessage // valid JSON, or nothing for null
}

// New makes an event of the Event Grid schema. It has all eight fields, because
// the JavaScript SDK refuses one that lacks any.
func New(f Fields) Event {
	var o object
	o.addString("id", f.ID)
	o.addString("topic", f.Topic)
	o.addString("subject", f.Subject)
	o.addString("eventType", f.Type)
	o.addString("eventTime", f.Time)
	o.addString("dataVersion", f.DataVersion)
	o.addString("metadataVersion", "1")
	if len(f.Data) == 0 {
		f.Data = []byte("null")
	}
	o.add("data", f.Data)
	return fromJSON(o.close())
}
