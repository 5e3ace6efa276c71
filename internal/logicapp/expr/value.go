// Package expr is the expression language of Logic Apps: its values, its templates and its functions.
// It is pure: whatever an expression knows of a run, the time or chance comes through a [Context].
package expr

import (
	"encoding/base64"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/internal/logicapp/dotnet"
)

// Value is nil, a bool, an int64, a finite float64, a string, a []Value or an *Object.
// Values share their parts, so one must not be changed once it has been handed on.
type Value = any

// Object is a JSON object that keeps the order of its keys. A nil *Object reads as an empty one.
type Object struct {
	members []member
	// Both are nil while the object is small. folded gives the first key of each spelling.
	exact, folded map[string]int
}

type member struct {
	key   string
	value Value
}

// indexFrom is the size from which an object is no longer searched from end to end.
const indexFrom = 16

// NewObject makes an object of keys and values in turn. An int becomes an int64.
func NewObject(pairs ...any) *Object {
	o := &Object{}
	for pair := range slices.Chunk(pairs, 2) {
		key, value := pair[0].(string), pair[1]
		if n, ok := value.(int); ok {
			value = int64(n)
		}
		o.Set(key, value)
	}
	return o
}

func (o *Object) list() []member {
	if o == nil {
		return nil
	}
	return o.members
}

// Len is the number of keys.
func (o *Object) Len() int { return len(o.list()) }

func (o *Object) findExact(key string) int {
	if o.Len() < indexFrom {
		return slices.IndexFunc(o.list(), func(m member) bool { return m.key == key })
	}
	if i, ok := o.exact[key]; ok {
		return i
	}
	return -1
}

func (o *Object) find(key string) int {
	if i := o.findExact(key); i >= 0 {
		return i
	}
	if o.Len() < indexFrom {
		return slices.IndexFunc(o.list(), func(m member) bool { return strings.EqualFold(m.key, key) })
	}
	if i, ok := o.folded[strings.ToUpper(key)]; ok {
		return i
	}
	return -1
}

// Get gives the value of key, or else of the first key that differs from it only in case.
func (o *Object) Get(key string) (Value, bool) {
	if i := o.find(key); i >= 0 {
		return o.members[i].value, true
	}
	return nil, false
}

// Set adds or replaces exactly this key: JSON may hold two keys that differ only in case.
func (o *Object) Set(key string, value Value) {
	if i := o.findExact(key); i >= 0 {
		o.members[i].value = value
		return
	}
	o.members = append(o.members, member{key, value})
	o.index()
}

// index brings the maps up to date with the members that were appended.
func (o *Object) index() {
	if len(o.members) < indexFrom {
		return
	}
	if o.exact == nil {
		o.exact, o.folded = map[string]int{}, map[string]int{}
	}
	for i := len(o.exact); i < len(o.members); i++ {
		key := o.members[i].key
		o.exact[key] = i
		upper := strings.ToUpper(key)
		if _, taken := o.folded[upper]; !taken {
			o.folded[upper] = i
		}
	}
}

// Delete removes the key that [Object.Get] would find.
func (o *Object) Delete(key string) {
	if i := o.find(key); i >= 0 {
		*o = Object{members: slices.Delete(o.members, i, i+1)}
		o.index()
	}
}

// Clone copies the object, but not its values.
func (o *Object) Clone() *Object {
	c := &Object{members: slices.Clone(o.list())}
	c.index()
	return c
}

// Keys lists the keys in order.
func (o *Object) Keys() []string {
	keys := make([]string, o.Len())
	for i, m := range o.list() {
		keys[i] = m.key
	}
	return keys
}

// All gives the keys and values in order.
func (o *Object) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for _, m := range o.list() {
			if !yield(m.key, m.value) {
				return
			}
		}
	}
}

// Field follows keys through objects. It gives nil where there is no such key.
func Field(v Value, path ...string) Value {
	for _, key := range path {
		o, _ := v.(*Object)
		v, _ = o.Get(key)
	}
	return v
}

// Binary is Azure's envelope for content that is neither text nor JSON.
func Binary(contentType string, data []byte) *Object {
	return NewObject("$content-type", contentType, "$content", base64.StdEncoding.EncodeToString(data))
}

// AsBinary opens what [Binary] makes.
func AsBinary(v Value) (contentType string, data []byte, ok bool) {
	contentType, typed := Field(v, "$content-type").(string)
	content, filled := Field(v, "$content").(string)
	if !typed || !filled {
		return "", nil, false
	}
	data, err := base64.StdEncoding.DecodeString(content)
	if err != nil {
		return "", nil, false
	}
	return contentType, data, true
}

// TypeName is the name that Azure's messages give to a value's type.
func TypeName(v Value) string {
	switch v.(type) {
	case nil:
		return "Null"
	case bool:
		return "Boolean"
	case int64:
		return "Integer"
	case float64:
		return "Float"
	case string:
		return "String"
	case []Value:
		return "Array"
	case *Object:
		return "Object"
	}
	return fmt.Sprintf("%T", v)
}

// Text is a value as interpolation and string() write it.
func Text(v Value) string {
	switch v := v.(type) {
	case nil:
		return ""
	case string:
		return v
	case bool:
		if v {
			return "True"
		}
		return "False"
	case float64:
		return dotnet.Float(v)
	}
	if _, data, ok := AsBinary(v); ok {
		return utf8Text(data)
	}
	return string(Marshal(v))
}

// utf8Text replaces bad bytes, which would not survive being stored as JSON.
func utf8Text(data []byte) string { return strings.ToValidUTF8(string(data), "\uFFFD") }

// Equal is equals(): numbers are compared by value, true is 1 and false is 0, and strings keep their case.
func Equal(a, b Value) bool { return same(boolAsNumber(a), boolAsNumber(b)) }

func boolAsNumber(v Value) Value {
	switch v {
	case true:
		return int64(1)
	case false:
		return int64(0)
	}
	return v
}

func same(a, b Value) bool {
	switch a := a.(type) {
	case int64, float64:
		order, ok := compareNumbers(a, b)
		return ok && order == 0
	case []Value:
		b, ok := b.([]Value)
		return ok && slices.EqualFunc(a, b, same)
	case *Object:
		b, ok := b.(*Object)
		return ok && a.Len() == b.Len() && !slices.ContainsFunc(a.list(), func(m member) bool {
			i := b.findExact(m.key)
			return i < 0 || !same(m.value, b.members[i].value)
		})
	}
	return a == b
}
