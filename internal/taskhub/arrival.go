package taskhub

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
	"github.com/peeklock/peeklock/internal/depot"
)

// unusable is why a message is dead-lettered.
type unusable struct{ reason, description string }

// enveloped is the input of a run whose message has an envelope.
type enveloped struct {
	OperationID      string          `json:"operationId"`
	Type             string          `json:"messageType"`
	Version          string          `json:"contractVersion"`
	CorrelationID    string          `json:"correlationId,omitempty"`
	AuthorizationRef string          `json:"authorizationRef,omitempty"`
	PayloadLocation  string          `json:"payloadLocation,omitempty"`
	Body             json.RawMessage `json:"body"`
}

// runOf returns what to ship to the intake for a message.
func (b *binding) runOf(m *broker.ReceivedMessage) (run broker.Message, _ *unusable) {
	s := b.settings
	a := arrival{ID: s.IDPrefix + m.MessageID, Name: s.Orchestration, Version: s.Version, TraceParent: traceParentOf(m), Trigger: trigger{
		Binding: b.name, Entity: s.Source, MessageID: m.MessageID, SequenceNumber: int64(m.SequenceNumber), Enqueued: m.EnqueuedTime,
	}}
	if err := cmp.Or(checkName("it", m.MessageID), checkID(a.ID)); err != nil {
		return run, &unusable{"InvalidInstanceId", "the message's id cannot name a run: " + err.Error()}
	}
	e, malformed := consumers.ReadEnvelope(m)
	switch {
	case s.ContractVersions == nil:
	case malformed != nil:
		return run, &unusable{"MalformedEnvelope", malformed.Error()}
	case !slices.Contains(s.ContractVersions, e.Version):
		return run, &unusable{"UnknownContractVersion",
			fmt.Sprintf("binding %q does not take version %q, only %.40q: add it, and then replay the message", b.name, e.Version, s.ContractVersions)}
	}
	input, err := inputOf(m)
	if err == nil && malformed == nil {
		a.Trigger.Operation = e.OperationID
		input, err = json.Marshal(enveloped{e.OperationID, e.Type, e.Version, e.CorrelationID, e.AuthorizationRef, e.PayloadLocation, input})
	}
	if err != nil {
		return run, &unusable{"InvalidInput", err.Error()}
	}
	if err := checkSize("the input", len(input)); err != nil {
		return run, &unusable{"InputTooLarge", err.Error()}
	}
	about, _ := json.Marshal(a) // texts, numbers and one of the broker's times
	return broker.Message{To: depot.Address(b.intake), Body: input, ApplicationProperties: map[string]any{arrivalProperty: string(about)}}, nil
}

// inputOf returns JSON, which is what the SDKs read: other text becomes a string.
func inputOf(m *broker.ReceivedMessage) ([]byte, error) {
	body := m.Body
	if text, ok := m.Value.(string); ok {
		body = []byte(text)
	} else if m.Value != nil {
		return nil, errors.New("the body is an AMQP value that is no string: send JSON or text")
	}
	switch mediaType, _, _ := mime.ParseMediaType(m.ContentType); {
	case len(body) == 0:
		return nil, nil
	case !utf8.Valid(body):
		return nil, errors.New("the body is not UTF-8: send JSON or text, with binary data as base64 or by its location")
	case json.Valid(body):
		return body, nil
	case strings.HasSuffix(mediaType, "json"):
		return nil, errors.New("the content type says JSON, and the body is not: correct one of them")
	}
	return json.Marshal(string(body))
}

// traceParentOf reads the W3C trace context that Azure's SDKs write.
func traceParentOf(m *broker.ReceivedMessage) string {
	const length = 55
	for _, name := range []string{"traceparent", "Diagnostic-Id"} {
		if text, _ := m.ApplicationProperties[name].(string); len(text) == length && strings.HasPrefix(text, "00-") {
			return text
		}
	}
	return ""
}
