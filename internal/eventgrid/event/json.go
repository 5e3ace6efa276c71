package event

import (
	"bytes"
	"encoding/json"
	"strings"
	"sync"
)

// node is a value within text that json.Valid has passed. It is taken apart
// only when a path leads into it, and only once, however many filters ask. A
// nil node is a value that is absent.
type node struct {
	name string // within its object
	text []byte

	once  sync.Once
	parts []*node
}

type kind byte

const (
	kindNull kind = iota // or absent
	kindString
	kindNumber
	kindBool
	kindArray
	kindObject
)

func (n *node) kind() kind {
	if n == nil {
		return kindNull
	}
	switch n.text[0] {
	case 'n':
		return kindNull
	case '"':
		return kindString
	case 't', 'f':
		return kindBool
	case '[':
		return kindArray
	case '{':
		return kindObject
	}
	return kindNumber
}

// string returns a string's value, the text of a number or boolean, or nothing.
func (n *node) string() string {
	switch n.kind() {
	case kindString:
		return unquote(n.text)
	case kindNumber, kindBool:
		return string(n.text)
	}
	return ""
}

// children returns the members of an object, or the elements of an array.
func (n *node) children() []*node {
	if n.kind() < kindArray {
		return nil
	}
	n.once.Do(func() {
		for part := range n.each {
			n.parts = append(n.parts, part)
		}
	})
	return n.parts
}

// each is children for a caller that may stop early. It keeps nothing.
func (n *node) each(yield func(*node) bool) {
	rest := n.text[1 : len(n.text)-1]
	next := func() []byte {
		rest = bytes.TrimLeft(rest, space+",:")
		length, _ := measure(rest)
		value := rest[:length:length]
		rest = rest[length:]
		return value
	}
	for text := next(); len(text) > 0; text = next() {
		part := &node{text: text}
		if n.kind() == kindObject {
			part.name, part.text = unquote(text), next()
		}
		if !yield(part) {
			return
		}
	}
}

// member finds an object's member by its exact name, or else in any case.
func (n *node) member(name string) (found *node) {
	if n.kind() != kindObject {
		return nil
	}
	for _, m := range n.children() {
		if m.name == name {
			return m
		}
		if found == nil && strings.EqualFold(m.name, name) {
			found = m
		}
	}
	return found
}

// measure returns the length of the value that text starts with, and how deep it nests.
func measure(text []byte) (length, deepest int) {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		default:
			if depth > 0 {
				continue
			}
			if end := bytes.IndexAny(text, space+","); end >= 0 {
				return end, 0
			}
			return len(text), 0
		}
		if depth == 0 {
			return i + 1, deepest
		}
	}
	return 0, 0
}

const space = " \t\r\n"

func trim(text []byte) []byte { return bytes.Trim(text, space) }

func unquote(text []byte) (s string) {
	if bytes.IndexByte(text, '\\') < 0 {
		return string(text[1 : len(text)-1])
	}
	_ = json.Unmarshal(text, &s) // it is a valid string
	return s
}

// object writes a JSON object from values that are JSON already.
type object struct{ bytes.Buffer }

func (o *object) add(name string, value []byte) {
	o.key(name)
	o.Write(value)
}

func (o *object) addString(name, value string) {
	o.key(name)
	o.quote(value)
}

func (o *object) key(name string) {
	if o.Len() == 0 {
		o.WriteByte('{')
	} else {
		o.WriteByte(',')
	}
	o.quote(name)
	o.WriteByte(':')
}

func (o *object) quote(s string) {
	encoder := json.NewEncoder(o)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string always encodes
	o.Truncate(o.Len() - len("\n"))
}

func (o *object) close() []byte {
	if o.Len() == 0 {
		o.WriteByte('{')
	}
	o.WriteByte('}')
	return o.Bytes()
}
