package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/internal/jsonfile"
)

// value is a node with its place. Without a node it is absent, or null.
type value struct {
	*node
	at place
}

func (v value) present() bool { return v.node != nil }

func (v value) child(n *node) value {
	v.node, v.at.line = n, n.line
	return v
}

// about names the entity for the problems in v.
func (v value) about(format string, args ...any) value {
	v.at.entity = fmt.Sprintf(format, args...)
	return v
}

// list returns an array's elements. A lone value is a list of one, as PowerShell writes it.
func (v value) list() (elements []value) {
	if !v.present() {
		return nil
	} else if v.kind != '[' {
		return []value{v}
	}
	for _, n := range v.children {
		if n.kind != 'n' {
			elements = append(elements, v.child(n))
		}
	}
	return elements
}

// peekName finds an object's name ahead of its other keys, whose problems mention it.
func (v value) peekName() string {
	for _, n := range v.children {
		if fold(n.key) == "name" && n.kind != 'n' {
			return strings.TrimSpace(n.text)
		}
	}
	return strings.TrimSpace(v.text)
}

// blank reports whether a value says nothing, as in a template that is not filled in.
func (n *node) blank() bool {
	if n.kind == '{' || n.kind == '[' {
		return !slices.ContainsFunc(n.children, func(c *node) bool { return !c.blank() })
	}
	return n.kind == 'n' || strings.TrimSpace(n.text) == ""
}

func (n *node) equal(other *node) bool {
	return n.kind == other.kind && n.text == other.text &&
		slices.EqualFunc(n.children, other.children, func(a, b *node) bool { return a.key == b.key && a.equal(b) })
}

func fold(key string) string { return jsonfile.Fold(key) }

// shape is the keys that one kind of object has.
type shape struct {
	name  string            // such as "a queue"
	keys  []string          // by their proper names
	index map[string]string // from every folded spelling to the proper name
}

// newShape takes each key as its proper name, then any other spellings after "|".
func newShape(name string, keys ...string) *shape {
	s := &shape{name: name, index: map[string]string{}}
	for _, key := range keys {
		spellings := strings.Split(key, "|")
		s.keys = append(s.keys, spellings[0])
		for _, spelling := range spellings {
			s.index[fold(spelling)] = spellings[0]
		}
	}
	return s
}

func (s *shape) has(key string) bool { return s.index[fold(key)] != "" }

// nearest returns the key that was probably meant, or "".
func (s *shape) nearest(key string) string { return jsonfile.Nearest(key, s.keys) }

// advise gives the cause and the fix for a key that the shape lacks.
func (s *shape) advise(key string) string {
	var homes []string
	for kind, entity := range entityShapes {
		if properties := propertiesShapes[kind]; s == entity && properties.has(key) {
			return fmt.Sprintf(`%.60q stands beside "Name": move it into "Properties"`, key)
		} else if s == properties && entity.has(key) {
			return fmt.Sprintf(`%.60q stands in "Properties": move it beside "Name"`, key)
		}
	}
	for _, other := range homesOfKeys {
		if other.has(key) {
			homes = append(homes, other.name)
		}
	}
	if len(homes) > 0 && fold(key) != "name" {
		return fmt.Sprintf("%.60q does not belong in %s: remove it, or move it to %s", key, s.name, strings.Join(homes, " or "))
	} else if nearest := s.nearest(key); nearest != "" {
		return fmt.Sprintf("%.60q is unknown in %s: did you mean %q?", key, s.name, nearest)
	} else if len(s.keys) > 10 || len(s.keys) == 1 {
		return fmt.Sprintf("%.60q is unknown in %s: remove it", key, s.name)
	}
	return fmt.Sprintf("%.60q is unknown in %s: remove it, or use one of %s", key, s.name, strings.Join(s.keys, ", "))
}

// members is an object's values, by their keys' proper names.
type members map[string]value

// object is for a section that has no effect, and warns of the members that its shape lacks.
func (r *reader) object(v value, s *shape) {
	r.objectWith(v, s, func(stray value) { r.ignore(stray, s) })
}

func (r *reader) ignore(stray value, s *shape) {
	advice := ""
	if r.warnings < maxProblems { // or nobody will read it, and it is not cheap
		advice = s.advise(stray.key)
	}
	r.warn(stray.at, "ignored, since %s", advice)
}

// objectWith returns the members that a shape knows, and hands over the others.
func (r *reader) objectWith(v value, s *shape, unknown func(value)) members {
	found := members{}
	if !v.present() || v.blank() && v.kind != '{' {
		return found
	} else if v.kind != '{' {
		r.fail(v.at, "%s must be an object: write it between { and }, with keys such as %q", s.name, s.keys[0])
		return found
	}
	for _, n := range v.children {
		switch name := s.index[fold(n.key)]; {
		case n.kind == 'n' || jsonfile.IsRemark(n.key):
		case name == "" && r.errors > maxProblems: // the start is refused, and the list is full
		case name == "":
			unknown(v.child(n))
		default:
			r.put(found, name, v.child(n))
		}
	}
	return found
}

// put refuses two values for a key, since JSON readers differ in which they take.
func (r *reader) put(found members, name string, v value) {
	switch first := found[name]; {
	case !first.present():
		found[name] = v
	case first.equal(v.node):
		r.warn(v.at, "%.60q is given on line %d too: remove one", name, first.line)
	default:
		r.fail(v.at, "%.60q is given on line %d too, with another value: keep one", name, first.line)
	}
}
