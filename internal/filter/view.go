package filter

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// view is a message as rules see it: split once, with its values still encoded.
type view struct {
	Message
	annotations []byte
	fields      codec.Properties
	properties  []property
}

type property struct{ name, encoded []byte }

// split finds the parts of the message.
func (m *view) split() {
	sections, _ := codec.SplitMessage(m.Data) // payload.Parse has accepted it
	m.annotations, m.fields = sections.MessageAnnotations, sections.PropertyFields()
	m.properties = appendProperties(m.properties, sections.ApplicationProperties)
}

func appendProperties(dst []property, section []byte) []property {
	r := codec.SectionReader(section)
	for entries := r.Map(); entries.More(); {
		dst = append(dst, property{entries.Bytes(), entries.Raw()})
	}
	return dst
}

func sizeOf(properties []property) (size int) {
	for _, p := range properties {
		size += len(p.name) + len(p.encoded)
	}
	return size
}

// find gives the index of a property, or -1. Names ignore case, but among names
// that differ only in case the exact one wins, and then the first.
func (m *view) find(name []byte) int {
	found := -1
	for i, p := range m.properties {
		if bytes.Equal(p.name, name) {
			return i
		}
		if found < 0 && bytes.EqualFold(p.name, name) {
			found = i
		}
	}
	return found
}

// property gives an application property as encoded, or nil if it is missing.
func (m *view) property(name []byte) []byte {
	if i := m.find(name); i >= 0 {
		return m.properties[i].encoded
	}
	return nil
}

func (m *view) annotation(name codec.Symbol) value {
	r := codec.SectionReader(m.annotations)
	for entries := r.Map(); entries.More(); {
		key, encoded := codec.NewReader(entries.Raw()), entries.Raw()
		if string(key.Bytes()) == string(name) {
			return decode(encoded)
		}
	}
	return null
}

// appendFolded appends the one spelling that all names have which
// [bytes.EqualFold] finds equal to this one. For ASCII it is upper case.
func appendFolded(dst, name []byte) []byte {
	for len(name) > 0 {
		c, size := utf8.DecodeRune(name)
		name = name[size:]
		least := c
		switch {
		case 'a' <= c && c <= 'z':
			least -= 'a' - 'A'
		case c >= utf8.RuneSelf:
			for other := unicode.SimpleFold(c); other != c; other = unicode.SimpleFold(other) {
				least = min(least, other)
			}
		}
		dst = utf8.AppendRune(dst, least)
	}
	return dst
}

func fold(name string) string { return string(appendFolded(nil, []byte(name))) }
