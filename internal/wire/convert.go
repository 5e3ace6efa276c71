package wire

import (
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/payload"
)

// Parse gives the message as the broker takes it. Its error is a [Refusal].
func (m *Message) Parse() (out broker.Message, err error) {
	out = broker.Message{
		Body: m.BodyBase64, MessageID: m.MessageID, CorrelationID: m.CorrelationID, SessionID: broker.SessionID(m.SessionID),
		Subject: m.Subject, ContentType: m.ContentType, To: m.To, ReplyTo: m.ReplyTo, ReplyToSessionID: m.ReplyToSessionID,
		PartitionKey: m.PartitionKey, ScheduledEnqueueTime: m.ScheduledAt,
	}
	switch {
	case m.Body != nil && m.BodyBase64 != nil, m.hasValue() && (m.Body != nil || m.BodyBase64 != nil):
		return out, Invalid("a message has one body: give body, bodyBase64 or value")
	case strings.ContainsFunc(m.ContentType, func(r rune) bool { return r < ' ' || r > '~' }):
		return out, Invalid("contentType: it must be printable ASCII")
	case m.Body != nil:
		out.Body = []byte(*m.Body)
	case m.hasValue():
		if out.Value, err = ParseValue(m.Value); err != nil {
			return out, Invalid("value: %v", err)
		}
	}
	if m.TimeToLive != "" {
		if out.TimeToLive, err = ParseDuration(m.TimeToLive); err != nil {
			return out, Invalid("timeToLive: %v", err)
		} else if out.TimeToLive == manage.Forever {
			out.TimeToLive = 0
		}
	}
	out.ApplicationProperties, err = m.Properties.Parse("properties")
	return out, err
}

// HasBody reports whether any of the three bodies is given.
func (m *Message) HasBody() bool { return m.Body != nil || m.BodyBase64 != nil || m.hasValue() }

// hasValue takes null as absent, as for any other field.
func (m *Message) hasValue() bool { return m.Value != nil && string(m.Value) != "null" }

// Parse gives the rule as the broker takes it. Its error is a [Refusal].
func (r *Rule) Parse() (out broker.Rule, err error) {
	out.Name = r.Name
	if (r.Filter == nil) == (r.Correlation == nil) {
		return out, Invalid("rule %.60q: it has one filter: give either filter or correlation", r.Name)
	}
	if out.Filter, err = r.Filter.parse("filter"); err != nil {
		return out, err
	}
	if out.Action, err = r.Action.parse("action"); err != nil {
		return out, err
	}
	if c := r.Correlation; c != nil {
		out.Correlation = &broker.CorrelationFilter{
			MessageID: c.MessageID, CorrelationID: c.CorrelationID, SessionID: c.SessionID, Subject: c.Subject,
			ContentType: c.ContentType, To: c.To, ReplyTo: c.ReplyTo, ReplyToSessionID: c.ReplyToSessionID,
		}
		out.Correlation.Properties, err = c.Properties.Parse("correlation.properties")
	}
	return out, err
}

func (s *SQL) parse(field string) (*broker.SQL, error) {
	if s == nil {
		return nil, nil
	}
	parameters, err := s.Parameters.Parse(field + ".parameters")
	return &broker.SQL{Expression: s.Expression, Parameters: parameters}, err
}

// RuleOf shows a rule that the broker has.
func RuleOf(r broker.Rule) Rule {
	values := func(v map[string]any) Properties {
		section, _ := payload.AppendProperties(nil, v) // they were stored this way
		return PropertiesOf(section)
	}
	sql := func(s *broker.SQL) *SQL {
		if s == nil {
			return nil
		}
		return &SQL{s.Expression, values(s.Parameters)}
	}
	out := Rule{Name: r.Name, Filter: sql(r.Filter), Action: sql(r.Action)}
	if c := r.Correlation; c != nil {
		out.Correlation = &Correlation{Addressing{
			MessageID: c.MessageID, CorrelationID: c.CorrelationID, SessionID: c.SessionID, Subject: c.Subject,
			ContentType: c.ContentType, To: c.To, ReplyTo: c.ReplyTo, ReplyToSessionID: c.ReplyToSessionID,
		}, values(c.Properties)}
	}
	return out
}
