package admin

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Bounds of a request's description, in either encoding.
const (
	maxDepth = 16
	maxNodes = 20_000
)

// node is an XML element or a JSON member. In a request its value is text.
type node struct {
	name     string
	typ      string   // its xsi:type, without a prefix in a request
	attrs    []string // more names and values, in a reply
	value    any
	children []*node
}

func leaf(name string, value any) *node { return &node{name: name, value: value} }

// branch leaves out the children that are nil.
func branch(name string, children ...*node) *node {
	return &node{name: name, children: slices.DeleteFunc(children, func(n *node) bool { return n == nil })}
}

// optional is nil for empty text.
func optional(name, text string) *node {
	if text == "" {
		return nil
	}
	return leaf(name, text)
}

func (n *node) with(attrs ...string) *node {
	n.attrs = append(n.attrs, attrs...)
	return n
}

func (n *node) typed(typ string) *node {
	n.typ = typ
	return n
}

// text is empty for a node that is absent.
func (n *node) text() string {
	if n == nil || n.value == nil {
		return ""
	}
	if t, ok := n.value.(time.Time); ok {
		return t.UTC().Format(time.RFC3339Nano)
	}
	return fmt.Sprint(n.value)
}

func (n *node) word() string { return strings.TrimSpace(n.text()) }

func (n *node) blank() bool { return n == nil || len(n.children) == 0 && n.word() == "" }

func (n *node) boolean() (bool, error) {
	b, err := strconv.ParseBool(n.word())
	if err != nil {
		return false, n.invalid("Use true or false.")
	}
	return b, nil
}

func (n *node) invalid(advice string, args ...any) error {
	return badRequest("The value '%.60s' of %.60s is invalid. %s", n.word(), n.name, fmt.Sprintf(advice, args...))
}

// child returns the first child with a name, in any letter case.
func (n *node) child(name string) *node {
	if n == nil {
		return nil
	}
	for _, child := range n.children {
		if strings.EqualFold(child.name, name) {
			return child
		}
	}
	return nil
}

// only refuses a child that has another name and says something, and one that is repeated.
func (n *node) only(names ...string) error {
	if n == nil {
		return nil
	}
	if n.word() != "" {
		return n.invalid("It takes %s.", strings.Join(names, ", "))
	}
	for _, child := range n.children {
		known := slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, child.name) })
		switch {
		case known && n.child(child.name) != child:
			return badRequest("%.60s has %s twice. Keep one.", n.name, child.name)
		case !known && !child.blank():
			return unsupported(fmt.Sprintf("%.60s in %.60s", child.name, n.name), "Remove it, or check its spelling.")
		}
	}
	return nil
}

// each returns the children, which must all have one name.
func (n *node) each(name string) ([]*node, error) {
	if n == nil {
		return nil, nil
	}
	if n.word() != "" || slices.ContainsFunc(n.children, func(child *node) bool { return child.name != name }) {
		return nil, badRequest("%.60s may hold only %s elements.", n.name, name)
	}
	return n.children, nil
}

// plain refuses children of the named nodes, where text is expected.
func (n *node) plain(names ...string) error {
	for _, name := range names {
		if child := n.child(name); child != nil && len(child.children) > 0 {
			return badRequest("%s must be plain text.", name)
		}
	}
	return nil
}

func errTooComplex() error {
	return badRequest("The description is nested more than %d deep, or has more than %d parts.", maxDepth, maxNodes)
}
