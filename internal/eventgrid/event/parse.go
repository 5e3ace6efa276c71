package event

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// The limits of one request. Sizes are in bytes, as published.
const (
	MaxBody            = 1_536_000
	MaxSize            = 1<<20 + 1<<10 // of one event: Azure's "1 MB" has a little slack
	MaxEvents          = 5000
	MaxNamespaceEvents = 1000
	MaxDepth           = 128 // of arrays and objects in one event
)

// Every error of [Input.Parse] is the publisher's. These two have a status of their own.
var (
	ErrTooLarge   = errors.New("too large")
	ErrOtherTopic = errors.New("names another topic")
)

// Input is what a topic accepts.
type Input struct {
	Schema Schema
	// Topic is the topic's resource id, which ends in its name. Events of the
	// Event Grid schema are stamped with it.
	Topic     string
	MaxEvents int // zero means [MaxEvents]
}

// Parse returns the events of a request to publish. If one is bad it returns
// none, and an error that names the event, counted from 0, and the field.
func (in Input) Parse(header http.Header, body []byte) ([]Event, error) {
	if len(body) > MaxBody {
		return nil, fmt.Errorf("the request is %w: send at most %d bytes at a time", ErrTooLarge, MaxBody)
	}
	if in.Schema == CloudEvents {
		return in.parseCloudEvents(header, body)
	}
	root, err := document(body)
	if err != nil {
		return nil, err
	}
	if root.kind() != kindArray {
		return nil, errors.New("the body must be a JSON array of events, even for one: this topic's input schema is " + string(EventGrid))
	}
	return in.parseBatch(root, in.gridEvent)
}

// document checks a body once, so that nothing after it meets bad JSON.
func document(body []byte) (*node, error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if !utf8.Valid(body) {
		return nil, errors.New("the body is not UTF-8")
	}
	if json.Valid(body) {
		return &node{text: trim(body)}, nil
	}
	err := json.Unmarshal(body, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("the body is not JSON, at byte %d: %w", syntax.Offset, err)
	}
	return nil, fmt.Errorf("the body is not JSON: %w", err)
}

func (in Input) parseBatch(array *node, read func(*node) (Event, error)) ([]Event, error) {
	most := in.MaxEvents
	if most == 0 {
		most = MaxEvents
	}
	var events []Event
	for element := range array.each {
		if len(events) == most {
			return nil, fmt.Errorf("the batch is %w: send at most %d events at a time", ErrTooLarge, most)
		}
		e, err := parseOne(element, read)
		if err != nil {
			return nil, fmt.Errorf("events[%d]: %w", len(events), err)
		}
		events = append(events, e)
	}
	if len(events) == 0 {
		return nil, errors.New("the batch is empty: send at least one event")
	}
	return events, nil
}

func parseOne(n *node, read func(*node) (Event, error)) (Event, error) {
	if n.kind() != kindObject {
		return Event{}, errors.New("an event must be a JSON object")
	}
	if err := checkSize(len(n.text)); err != nil {
		return Event{}, err
	}
	seen := map[string]bool{}
	for _, m := range n.children() {
		folded := strings.ToLower(m.name)
		if seen[folded] {
			return Event{}, fmt.Errorf("%.64q is given twice", m.name)
		}
		seen[folded] = true
		if err := checkDepth(m.name, m.text); err != nil {
			return Event{}, err
		}
	}
	return read(n)
}

func checkSize(size int) error {
	if size > MaxSize {
		return fmt.Errorf("the event is %w, at %d bytes: the most is %d", ErrTooLarge, size, MaxSize)
	}
	return nil
}

func checkDepth(field string, text []byte) error {
	if _, depth := measure(text); depth > MaxDepth {
		return fmt.Errorf("%.64q nests %d deep: the most is %d", field, depth, MaxDepth)
	}
	return nil
}

var gridFields = []string{"id", "topic", "subject", "eventType", "eventTime", "dataVersion", "metadataVersion", "data"}

func (in Input) gridEvent(n *node) (Event, error) {
	if n.member("specversion") != nil {
		return Event{}, fmt.Errorf(`"specversion" marks a CloudEvent, and this topic's input schema is %s: publish it to a topic of %s`, EventGrid, CloudEvents)
	}
	for _, m := range n.children() {
		if !slices.ContainsFunc(gridFields, func(name string) bool { return strings.EqualFold(name, m.name) }) {
			return Event{}, fmt.Errorf(`%.64q is not a field of the Event Grid schema: move it into "data"`, m.name)
		}
		if k := m.kind(); k > kindNumber && !strings.EqualFold(m.name, "data") {
			return Event{}, fmt.Errorf("%q must be a string", m.name)
		}
	}
	if err := require(n, "id", "subject", "eventType", "eventTime"); err != nil {
		return Event{}, err
	}
	if v := n.member("metadataVersion").string(); v != "" && v != "1" {
		return Event{}, errors.New(`"metadataVersion" must be "1", or be left out`)
	}
	// The rest of an id that was written for Azure cannot be ours, so the name decides.
	if t := n.member("topic").string(); t != "" && !strings.EqualFold(path.Base(t), path.Base(in.Topic)) {
		return Event{}, fmt.Errorf(`"topic" %w, %.256q: leave it out, since domains are not supported`, ErrOtherTopic, t)
	}
	at, err := timestamp("eventTime", n.member("eventTime").string())
	if err != nil {
		return Event{}, err
	}
	f := Fields{
		ID: n.member("id").string(), Topic: in.Topic, Subject: n.member("subject").string(),
		Type: n.member("eventType").string(), Time: at, DataVersion: n.member("dataVersion").string(),
	}
	if data := n.member("data"); data != nil {
		f.Data = data.text
	}
	return New(f), nil
}

func require(n *node, names ...string) error {
	for _, name := range names {
		if strings.TrimSpace(n.member(name).string()) == "" {
			return fmt.Errorf("%q is required, and must not be blank", name)
		}
	}
	return nil
}

// timestamp leaves RFC 3339 as it is. The looser forms, which shells and Azure's
// quickstarts produce, are rewritten, because subscribers' SDKs cannot read them.
func timestamp(field, text string) (string, error) {
	if _, err := time.Parse(time.RFC3339, text); err == nil {
		return text, nil
	}
	iso := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateOnly} {
		if t, err := time.Parse(layout, iso); err == nil {
			return t.Format(time.RFC3339Nano), nil
		}
	}
	return "", fmt.Errorf("%q must be a time such as 2030-01-02T15:04:05Z, not %.64q", field, text)
}
