package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/wire"
)

// maxInput bounds a body or a line that is read into memory. No entity takes a larger message.
const maxInput = 160 << 20

type addressingField struct {
	flag  string
	value *string
}

func addressingOf(m *wire.Addressing) []addressingField {
	return []addressingField{
		{"message-id", &m.MessageID}, {"correlation-id", &m.CorrelationID}, {"session-id", &m.SessionID},
		{"subject", &m.Subject}, {"content-type", &m.ContentType}, {"to", &m.To},
		{"reply-to", &m.ReplyTo}, {"reply-to-session-id", &m.ReplyToSessionID},
	}
}

// messageFlags are the fields of a message. Their prefix tells an edit, or what
// a rule matches, from a command's other flags.
type messageFlags struct {
	wire.Message
	properties []string
}

func (f *messageFlags) add(flags *pflag.FlagSet, prefix, verb string) {
	for _, field := range addressingOf(&f.Addressing) {
		flags.StringVar(field.value, prefix+field.flag, "", verb+" this `TEXT` as \""+field.flag+"\"")
	}
	flags.StringArrayVar(&f.properties, prefix+"property", nil, verb+" the property `NAME=TEXT`, or NAME:=JSON for another type; repeatable")
}

func (f *messageFlags) message() (wire.Message, error) {
	m := f.Message
	for _, pair := range f.properties {
		name, text, ok := strings.Cut(pair, "=")
		name, typed := strings.CutSuffix(name, ":")
		value := json.RawMessage(text)
		switch {
		case !ok || name == "" || !utf8.ValidString(pair):
			return m, fmt.Errorf("%.60q is no property: write NAME=TEXT, or NAME:=JSON as in amount:=12", pair)
		case !typed:
			value, _ = json.Marshal(text) // a string always encodes
		case !json.Valid(value):
			return m, fmt.Errorf("%.60q has no JSON after := : for text, write %s=TEXT", pair, name)
		}
		if m.Properties == nil {
			m.Properties = wire.Properties{}
		}
		m.Properties[name] = value
	}
	return m, nil
}

func isZero(value any) bool { return reflect.ValueOf(value).IsZero() }

func setBody(m *wire.Message, body []byte) {
	if utf8.Valid(body) {
		m.Body = new(string(body))
	} else {
		m.BodyBase64 = body
	}
}

// open opens a file, or standard input for "-".
func (a *app) open(file string) (io.ReadCloser, error) {
	if file != "-" {
		return os.Open(file)
	}
	if a.isTerminal(a.cmd.InOrStdin()) {
		a.remark("Reading from the terminal until the end of input (Ctrl-D).")
	}
	return io.NopCloser(a.stdin()), nil
}

func (a *app) readBody(m *wire.Message, file string) error {
	source, err := a.open(file)
	if err != nil {
		return err
	}
	defer source.Close()
	body, err := io.ReadAll(io.LimitReader(source, maxInput+1))
	if len(body) > maxInput {
		return errors.New("the body is larger than any message can be: send a reference to it instead")
	}
	setBody(m, body)
	return err
}

// bodyText is a body for people.
func bodyText(m wire.Stored) string {
	switch {
	case m.Body != nil:
		return *m.Body
	case len(m.BodyBase64) > 0:
		return fmt.Sprintf("0x%x", m.BodyBase64)
	}
	return string(m.Value)
}

// ownProperties leaves out those that only repeat why a dead letter died.
func ownProperties(m wire.Stored) wire.Properties {
	own := maps.Clone(m.Properties)
	if m.DeadLetterReason+m.DeadLetterDescription != "" {
		delete(own, payload.DeadLetterReason)
		delete(own, payload.DeadLetterDescription)
	}
	return own
}

func (s *sheet) message(m wire.Stored) {
	s.field("sequence number", m.SequenceNumber)
	s.field("state", m.State)
	s.field("why", m.Diagnosis)
	s.field("undecodable", m.Undecodable)
	s.field("reason", m.DeadLetterReason)
	s.field("description", m.DeadLetterDescription)
	s.field("dead-lettered in", m.DeadLetterSource)
	s.field("contract version", m.ContractVersion)
	s.field("deliveries", m.DeliveryCount)
	s.field("enqueued", m.EnqueuedAt)
	s.field("scheduled for", m.ScheduledAt)
	s.field("delayed until", m.DelayedUntil)
	s.field("expires", m.ExpiresAt)
	s.field("locked by", m.LockedBy)
	s.field("locked until", m.LockedUntil)
	for _, field := range addressingOf(&m.Addressing) {
		s.field(strings.ReplaceAll(field.flag, "-", " "), *field.value)
	}
	s.field("partition key", m.PartitionKey)
	for _, name := range slices.Sorted(maps.Keys(ownProperties(m))) {
		s.row("property "+cut(name)+":", string(m.Properties[name]))
	}
	s.field("bytes", m.Size)
}

func (s *sheet) timelineAndBody(m wire.Stored) {
	if len(m.Timeline) > 0 {
		s.row("")
		s.heading("WHEN,WHAT,WHO,DETAIL")
		for _, event := range m.Timeline {
			s.row(event.At, event.Kind, event.Who, event.Detail)
		}
	}
	const shown = 4000
	body := bodyText(m)
	s.row("")
	for line := range strings.Lines(fmt.Sprintf("%.*s", shown, body)) {
		s.row(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
	if utf8.RuneCountInString(body) > shown {
		s.row("… --json gives the whole body.")
	}
}
