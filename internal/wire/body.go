package wire

import (
	"strings"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// Cut shortens text to whole characters within limit bytes.
func Cut(text string, limit int) string { return strings.ToValidUTF8(text[:min(len(text), limit)], "") }

// ShowBytes sets the body to at most limit bytes, and reports whether it was longer.
func (m *Message) ShowBytes(body []byte, limit int) (truncated bool) {
	if shown := body[:min(len(body), limit)]; utf8.Valid(body) {
		m.Body = new(Cut(string(shown), limit))
	} else {
		m.BodyBase64 = shown
	}
	return len(body) > limit
}

// ShowValue is [Message.ShowBytes] for a body that is a value or a sequence. It cuts
// text and binary short, and leaves out any other value that is too long.
func (m *Message) ShowValue(sections codec.Sections, limit int) (truncated bool) {
	var value any
	var sequence codec.List
	for kind, content := range sections.BodySections() {
		r := codec.NewReader(content)
		if value = r.Value(); kind == codec.SectionSequence {
			items, _ := value.(codec.List)
			sequence = append(sequence, items...)
			value = sequence
		}
	}
	switch v := value.(type) {
	case string:
		if truncated = len(v) > limit; truncated {
			value = Cut(v, limit)
		}
	case []byte:
		value, truncated = v[:min(len(v), limit)], len(v) > limit
	default:
		if len(sections.Body) > limit {
			return true
		}
	}
	m.Value = ValueOf(value)
	return truncated
}
