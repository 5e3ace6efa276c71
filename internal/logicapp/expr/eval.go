package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// EvalError says why a template has no value. Its text may quote values, so it is as secret as they are.
type EvalError struct {
	Path, Expression string
	Err              error
}

func (e *EvalError) Error() string {
	text := "Unable to process the template language expression"
	if e.Expression != "" {
		text += fmt.Sprintf(" '%s'", clip(e.Expression))
	}
	if e.Path != "" {
		text += " at " + e.Path
	}
	return fmt.Sprintf("%s: %v.", text, e.Err)
}

func (e *EvalError) Unwrap() error { return e.Err }

// locate says where an error arose, unless it says so already.
func locate(err error, path, expression string) error {
	if _, ok := errors.AsType[*EvalError](err); ok || err == nil {
		return err
	}
	return &EvalError{path, expression, err}
}

// clip shortens users' text for a message.
func clip(text string) string {
	if short := fmt.Sprintf("%.200s", text); len(short) < len(text) {
		return short + "..."
	}
	return text
}

// evaluation is one call of [Template.Eval].
type evaluation struct {
	Context
	work int
}

// charge counts a value against the limits.
func (e *evaluation) charge(v Value) error {
	size, err := measure(v, 0, 0)
	if e.work += size; e.work > maxWork {
		return errWork
	}
	return err
}

type node interface {
	eval(*evaluation) (Value, error)
}

type literal struct{ value Value }

func (n literal) eval(*evaluation) (Value, error) { return n.value, nil }

type located struct {
	node
	path, source string
}

func (n located) eval(e *evaluation) (Value, error) {
	v, err := n.node.eval(e)
	return v, locate(err, n.path, n.source)
}

type array []node

func (n array) eval(e *evaluation) (Value, error) { return e.all(n) }

func (e *evaluation) all(nodes []node) (_ []Value, err error) {
	values := make([]Value, len(nodes))
	for i, n := range nodes {
		if values[i], err = n.eval(e); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// object is keys and values in turn.
type object []node

func (n object) eval(e *evaluation) (Value, error) {
	values, err := e.all(n)
	if err != nil {
		return nil, err
	}
	o := &Object{}
	for pair := range slices.Chunk(values, 2) {
		if err := e.charge(pair[0]); err != nil {
			return nil, err
		}
		key := Text(pair[0])
		if o.findExact(key) >= 0 {
			return nil, fmt.Errorf("the object has the property '%s' twice", clip(key))
		}
		o.Set(key, pair[1])
	}
	return o, nil
}

type interpolation []node

func (n interpolation) eval(e *evaluation) (Value, error) {
	values, err := e.all(n)
	if err == nil {
		err = e.charge(values)
	}
	if err != nil {
		return nil, err
	}
	return joinText(values, "")
}

func joinText(values []Value, separator string) (Value, error) {
	texts := make([]string, len(values))
	size := -len(separator)
	for i, v := range values {
		texts[i] = Text(v)
		if size += len(separator) + len(texts[i]); size > MaxSize {
			return nil, errSize
		}
	}
	return strings.Join(texts, separator), nil
}

type access struct {
	from, key node
	optional  bool
}

func (n access) eval(e *evaluation) (Value, error) {
	from, err := n.from.eval(e)
	if err != nil {
		return nil, err
	}
	key, err := n.key.eval(e)
	if err == nil {
		err = e.charge(key)
	}
	if err != nil || from == nil && n.optional {
		return nil, err
	}
	switch from := from.(type) {
	case *Object:
		name, ok := key.(string)
		if !ok {
			return nil, fmt.Errorf("an object's property cannot be selected by a value of type '%s'", TypeName(key))
		}
		if v, ok := from.Get(name); ok || n.optional {
			return v, nil
		}
		return nil, fmt.Errorf("property '%s' doesn't exist, available properties are '%s'", clip(name), clip(strings.Join(from.Keys(), ", ")))
	case []Value:
		i, ok := key.(int64)
		switch {
		case !ok:
			return nil, fmt.Errorf("property '%s' cannot be selected: array elements can only be selected using an integer index", clip(Text(key)))
		case i >= 0 && i < int64(len(from)):
			return from[i], nil
		case n.optional:
			return nil, nil
		}
		return nil, fmt.Errorf("array index '%d' is outside the bounds of an array of length %d", i, len(from))
	}
	return nil, fmt.Errorf("property '%s' cannot be selected: property selection is not supported on values of type '%s'", clip(Text(key)), TypeName(from))
}

type application struct {
	function *function
	args     []node
}

func (n application) eval(e *evaluation) (_ Value, err error) {
	f := n.function
	c := &call{evaluation: e, name: f.name, nodes: n.args}
	if !f.lazy {
		if c.args, err = e.all(n.args); err != nil {
			return nil, err
		}
	}
	if !f.cheap {
		for _, arg := range c.args {
			if err := e.charge(arg); err != nil {
				return nil, err
			}
		}
	}
	v := f.run(c)
	if c.err == nil && !f.cheap {
		c.err = e.charge(v)
	}
	return v, c.err
}
