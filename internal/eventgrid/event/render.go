package event

import (
	"encoding/json"
	"errors"
	"strings"
)

// As returns the event in a delivery schema that [Schema.DeliversAs] allows.
func (e Event) As(schema Schema) Event {
	if schema != CloudEvents || e.Schema == CloudEvents {
		return e
	}
	var o object
	o.addString("specversion", "1.0")
	for _, a := range [][2]string{
		{"id", e.ID}, {"source", e.Source}, {"type", e.Type}, {"subject", e.Subject},
		{"time", e.root.member("eventTime").string()}, {"dataversion", e.DataVersion},
	} {
		if a[1] != "" {
			o.addString(a[0], a[1])
		}
	}
	if data := e.root.member("data"); data.kind() != kindNull {
		o.add("data", data.text)
	}
	return fromJSON(o.close())
}

// AsPublished is the reverse of [Event.As], for an event of a topic with that input schema.
func (e Event) AsPublished(input Schema) Event {
	if e.Schema == input {
		return e
	}
	f := Fields{ID: e.ID, Topic: e.Source, Subject: e.Subject, Type: e.Type, DataVersion: e.DataVersion, Time: e.root.member("time").string()}
	if data := e.root.member("data"); data != nil {
		f.Data = data.text
	}
	return New(f)
}

// Webhook returns the request that delivers events, of which there is at least
// one. It is an array, but for a lone CloudEvent where batching is off.
func Webhook(schema Schema, events []Event, batching bool) (contentType string, body []byte) {
	contentType = schema.ContentType()
	if schema == CloudEvents {
		if !batching && len(events) == 1 {
			return contentType, events[0].As(schema).JSON()
		}
		contentType = batchType + charset
	}
	body = []byte{'['}
	for i, e := range events {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(body, e.As(schema).JSON()...)
	}
	return contentType, append(body, ']')
}

// Extended returns the event's JSON with the members of more, a struct or a map,
// as a dead letter has them. They replace any of the same name.
func (e Event) Extended(more any) ([]byte, error) {
	text, err := json.Marshal(more)
	if err != nil {
		return nil, err
	}
	added := &node{text: text}
	if added.kind() != kindObject {
		return nil, errors.New("an event can be extended only by an object")
	}
	var o object
	for _, m := range e.root.children() {
		if added.member(m.name) == nil {
			o.add(m.name, m.text)
		}
	}
	for _, m := range added.children() {
		o.add(m.name, m.text)
	}
	return o.close(), nil
}

// Field returns the value at a path such as "subject" or "data.shop.id", as a
// dynamic delivery attribute carries it. Null, arrays and objects have none.
func (e Event) Field(path string) (value string, ok bool) {
	switch n := e.find(strings.Split(path, ".")); n.kind() {
	case kindString, kindNumber:
		return n.string(), true
	case kindBool:
		if n.string() == "true" {
			return "True", true
		}
		return "False", true
	}
	return "", false
}

// CheckPath returns an error for a path that no event can have.
func CheckPath(path string) error {
	first, _, nested := strings.Cut(path, ".")
	if strings.Contains("."+path+".", "..") || nested && !strings.EqualFold(first, "data") {
		return errors.New(`must name a field of the event, such as "subject", or a path into its data, such as "data.shop.id"`)
	}
	return nil
}

// synonyms lets a path use either schema's name for a field.
var synonyms = map[string]string{
	"eventid": "id",
	"topic":   "source", "source": "topic",
	"eventtype": "type", "type": "eventType",
	"eventtime": "time", "time": "eventTime",
}

func (e Event) find(path []string) *node {
	n := e.root.member(path[0])
	if other, ok := synonyms[strings.ToLower(path[0])]; ok && n == nil {
		n = e.root.member(other)
	}
	for _, name := range path[1:] {
		n = n.member(name)
	}
	return n
}
