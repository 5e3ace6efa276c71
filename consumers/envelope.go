package consumers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/peeklock/peeklock/broker"
)

// Envelope says what a message asks for, apart from its body. It travels as
// ordinary properties, so any SDK can write it and a subscription's rules can
// match it. Each field's comment begins with its application property.
type Envelope struct {
	// operationId names the work, and is the same in every message that asks for
	// it. It is required: at most 128 characters.
	OperationID string

	// messageType and contractVersion choose the handler. They are required: at
	// most 128 characters each. A version is text, so "1" and "1.0" differ.
	Type, Version string

	// This one is the message's own CorrelationID.
	CorrelationID string

	// authorizationRef says where the handler can look up who allowed the work.
	// Whoever can peek at the queue can read it, so it must not be a credential.
	AuthorizationRef string

	// payloadLocation says where a payload lies that is too large for the body.
	// The sender chose it, so a handler should check it before fetching.
	PayloadLocation string
}

const (
	operationProperty = "operationId"
	typeProperty      = "messageType"
	versionProperty   = "contractVersion" // the first name that the console and the dlq commands look for

	maxNameLength = 128 // as a MessageID's
)

type envelopeField struct {
	property string
	value    *string
	required bool
}

func (e *Envelope) fields() []envelopeField {
	return []envelopeField{
		{operationProperty, &e.OperationID, true}, {typeProperty, &e.Type, true}, {versionProperty, &e.Version, true},
		{"authorizationRef", &e.AuthorizationRef, false}, {"payloadLocation", &e.PayloadLocation, false},
	}
}

// Message returns a message with this envelope. Its MessageID is the operation's
// id, so that duplicate detection catches a repeated send.
func (e Envelope) Message(body []byte) (broker.Message, error) {
	m := broker.Message{Body: body, MessageID: e.OperationID, CorrelationID: e.CorrelationID, ApplicationProperties: map[string]any{}}
	for _, f := range e.fields() {
		if err := f.check(); err != nil {
			return broker.Message{}, err
		}
		if *f.value != "" {
			m.ApplicationProperties[f.property] = *f.value
		}
	}
	return m, nil
}

// ReadEnvelope returns a message's envelope. Its error is [Permanent], with the
// reason "MalformedEnvelope", and names the property at fault.
func ReadEnvelope(message *broker.ReceivedMessage) (Envelope, error) {
	e := Envelope{CorrelationID: message.CorrelationID}
	for _, f := range e.fields() {
		if err := f.read(message); err != nil {
			return Envelope{}, Permanent("MalformedEnvelope", err)
		}
	}
	return e, nil
}

// ByEnvelope is the [KeyFunc] that reads the envelope's operation id, so that an
// operation has its effect once, whichever version asks for it.
func ByEnvelope(message *broker.ReceivedMessage) (string, error) {
	e, err := ReadEnvelope(message)
	return e.OperationID, err
}

// read ignores the name's letter case, which a send over HTTP may not keep.
func (f envelopeField) read(message *broker.ReceivedMessage) (err error) {
	found := ""
	for name, value := range message.ApplicationProperties {
		if value == nil || !strings.EqualFold(name, f.property) {
			continue
		}
		if found != "" {
			return invalid(f.property, "the message has both %q and %q: keep one", min(name, found), max(name, found))
		}
		found = name
	}
	switch value := message.ApplicationProperties[found]; {
	case found == "":
	case f.property == operationProperty:
		*f.value, err = ByOperationID(found)(message)
	default:
		*f.value, err = f.text(value)
	}
	if err != nil {
		return err
	}
	return f.check()
}

func (f envelopeField) text(value any) (string, error) {
	switch value := value.(type) {
	case string:
		return value, nil
	case int, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64:
		if f.property == versionProperty {
			return fmt.Sprint(value), nil // as the console shows it
		}
	}
	return "", invalid(f.property, "it is a %T: send it as a string", value)
}

func (f envelopeField) check() error {
	switch length := utf8.RuneCountInString(*f.value); {
	case f.required && length == 0:
		return invalid(f.property, "it is missing or empty: every envelope needs this application property")
	case f.required && length > maxNameLength:
		return invalid(f.property, "it has %d characters: use at most %d", length, maxNameLength)
	}
	return nil
}

// Contract is one version of one type of message.
type Contract struct{ Type, Version string }

// Dispatch returns a handler that reads each message's [Envelope], and runs the
// handler of its contract. Keep an old version's handler for as long as such a
// message may be waiting, scheduled or replayed.
//
// Any other message is dead-lettered, with the reason "MalformedEnvelope",
// "UnknownMessageType" or "UnknownContractVersion", and a description that says
// what would have been accepted.
func Dispatch(handlers map[Contract]Handler) (Handler, error) {
	if len(handlers) == 0 {
		return nil, invalid("handlers", "there are none, so every message would be dead-lettered: add one for each type and version")
	}
	handlers = maps.Clone(handlers)
	versions := map[string][]string{}
	for c, handler := range handlers {
		if _, err := (Envelope{OperationID: "any", Type: c.Type, Version: c.Version}).Message(nil); err != nil {
			return nil, invalid("handlers", "no message can have type %.128q and version %.128q: %v", c.Type, c.Version, err)
		}
		if handler == nil {
			return nil, invalid("handlers", "that of %q version %q is nil: pass a function, or leave the contract out", c.Type, c.Version)
		}
		versions[c.Type] = append(versions[c.Type], c.Version)
	}
	return func(ctx context.Context, message *broker.ReceivedMessage) error {
		e, err := ReadEnvelope(message)
		if err != nil {
			return err
		}
		if handler, ok := handlers[Contract{e.Type, e.Version}]; ok {
			return handler(ctx, message)
		}
		const advice = "deploy a handler for it, and then replay the message"
		if known, ok := versions[e.Type]; ok {
			return Permanent("UnknownContractVersion",
				fmt.Errorf("%q has no handler for version %q, only for %q: %s", e.Type, e.Version, slices.Sorted(slices.Values(known)), advice))
		}
		return Permanent("UnknownMessageType",
			fmt.Errorf("there is no handler for type %q, only for %q: %s", e.Type, slices.Sorted(maps.Keys(versions)), advice))
	}, nil
}
