package filter

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// node is a part of a compiled expression. A condition evaluates to a boolean,
// or to null, which is the UNKNOWN of three-valued logic.
type node interface {
	eval(*view) (value, error)
}

// reference is a node that names a property.
type reference interface {
	node
	exists(*view) (bool, error)
}

type constant struct{ value value }

func (n *constant) eval(*view) (value, error) { return n.value, nil }

// userProperty is an application property. Only in property(…) is the name computed.
type userProperty struct{ name node }

// find returns the property's encoded value, or nil if it is missing.
func (n *userProperty) find(m *view) ([]byte, error) {
	name, err := n.name.eval(m)
	if err != nil || name.isNull() {
		return nil, err
	}
	if name.family() != kindString {
		return nil, fmt.Errorf("property() takes a name, not a value of type %v", name.kind)
	}
	return m.property(name.bytes), nil
}

func (n *userProperty) eval(m *view) (value, error) {
	encoded, err := n.find(m)
	return decode(encoded), err
}

func (n *userProperty) exists(m *view) (bool, error) {
	encoded, err := n.find(m)
	return encoded != nil, err
}

type newID struct{}

func (newID) eval(*view) (value, error) {
	id := make([]byte, 16)
	binary.BigEndian.PutUint64(id, rand.Uint64())
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // version 4: random
	return value{kind: kindGUID, bytes: id}, nil
}

type sign struct {
	op      byte
	operand node
}

func (n *sign) eval(m *view) (value, error) {
	v, err := n.operand.eval(m)
	if err != nil || v.isNull() {
		return null, err
	}
	return applySign(n.op, v)
}

type arithmetic struct {
	op          byte
	left, right node
}

func (n *arithmetic) eval(m *view) (value, error) {
	a, b, err := evalBoth(m, n.left, n.right)
	if err != nil || a.isNull() || b.isNull() {
		return null, err
	}
	return calculate(n.op, a, b)
}

type comparison struct {
	accepts     order
	left, right node
}

// comparators gives the outcomes for which each operator is true.
var comparators = map[string]order{
	"=": equal, "<>": notEqual, "!=": notEqual,
	"<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

func (n *comparison) eval(m *view) (value, error) {
	a, b, err := evalBoth(m, n.left, n.right)
	if err != nil || a.isNull() || b.isNull() {
		return null, err
	}
	if n.accepts != equal && n.accepts != notEqual && !ordered(a, b) {
		return null, fmt.Errorf("values of type %v and %v have no order", a.kind, b.kind)
	}
	return boolean(compare(a, b)&n.accepts != 0), nil
}

func evalBoth(m *view, left, right node) (a, b value, err error) {
	if a, err = left.eval(m); err == nil {
		b, err = right.eval(m)
	}
	return a, b, err
}

type in struct {
	left  node
	items []node
}

func (n *in) eval(m *view) (value, error) {
	left, err := n.left.eval(m)
	if err != nil || left.isNull() {
		return null, err
	}
	result := boolean(false)
	for _, item := range n.items {
		switch v, err := item.eval(m); {
		case err != nil:
			return null, err
		case v.isNull():
			result = null
		case compare(left, v) == equal:
			return boolean(true), nil
		}
	}
	return result, nil
}

type exists struct{ property reference }

func (n exists) eval(m *view) (value, error) {
	found, err := n.property.exists(m)
	return boolean(found), err
}

type isNull struct{ property reference }

func (n isNull) eval(m *view) (value, error) {
	v, err := n.property.eval(m)
	return boolean(v.isNull()), err
}

type not struct{ condition node }

func (n not) eval(m *view) (value, error) {
	v, err := n.condition.eval(m)
	if err != nil || v.isNull() {
		return null, err
	}
	return boolean(v.is(false)), nil
}

// logic is AND or OR. They differ only in the operand that decides the result
// alone: false for AND and true for OR.
type logic struct {
	decisive    bool
	left, right node
}

func (n *logic) eval(m *view) (value, error) {
	a, err := n.left.eval(m)
	if err != nil || a.is(n.decisive) {
		return a, err
	}
	b, err := n.right.eval(m)
	if err != nil || b.is(n.decisive) || b.isNull() {
		return b, err
	}
	return a, nil
}
