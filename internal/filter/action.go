package filter

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// ruleName is the property that tells a receiver which rule's action made a copy.
const ruleName = "RuleName"

// Edit is what an action changes in its copy of a message. It shares no memory
// with the message. Names are spelled as the message spells them, and none is
// in both Set and Remove.
type Edit struct {
	Set        codec.Map     // application properties, with RuleName last
	Remove     []string      // application properties
	Fields     map[int]any   // codec values by codec.Prop index; nil clears one
	TimeToLive time.Duration // 0 if unchanged
}

// statement is a SET, or a REMOVE if it has no value.
type statement struct {
	target reference
	value  node
}

// draft is a private copy of a view, in which each statement sees what the ones
// before it did. It records the same changes as an Edit.
type draft struct {
	view
	original *view
	edit     *Edit
}

func (r *Rule) runAction(m *view) (*Edit, error) {
	d := &draft{view: *m, original: m, edit: &Edit{}}
	d.properties = slices.Clone(m.properties)
	for _, s := range r.action {
		if err := d.run(s); err != nil {
			return nil, err
		}
	}
	if size := sizeOf(d.properties); size > max(maxValues, sizeOf(m.properties)) {
		return nil, fmt.Errorf("the application properties would take %d bytes, above the limit of %d", size, maxValues)
	}
	d.remove([]byte(ruleName)) // in any spelling
	d.record(ruleName, r.name)
	return d.edit, nil
}

func (d *draft) run(s statement) error {
	var v value
	var err error
	if s.value != nil {
		if v, err = s.value.eval(&d.view); err != nil {
			return err
		}
	}
	if system, ok := s.target.(*systemProperty); ok {
		if err := system.write(d, v); err != nil {
			return fmt.Errorf("sys.%s: %w", system.name, err)
		}
		return nil
	}
	name, err := s.target.(*userProperty).name.eval(&d.view)
	if err != nil {
		return err
	}
	if s.value == nil {
		d.remove(name.bytes)
		return nil
	}
	return d.set(name.bytes, v)
}

func (d *draft) set(name []byte, v value) error {
	i := d.find(name)
	if i < 0 {
		i, d.properties = len(d.properties), append(d.properties, property{name: name})
	}
	p := &d.properties[i]
	result := convert(v, decode(p.encoded).kind).amqp()
	var err error
	if p.encoded, err = codec.Append(nil, result); err != nil {
		return fmt.Errorf("%q: %w", name, err)
	}
	if size := len(p.name) + len(p.encoded); size > maxValue {
		return fmt.Errorf("%q would take %d bytes, above the limit of %d", name, size, maxValue)
	}
	d.record(string(p.name), result)
	return nil
}

// record puts a property last in the edit, in place of any earlier change to it.
func (d *draft) record(name string, v any) {
	e := d.edit
	e.Remove = slices.DeleteFunc(e.Remove, func(removed string) bool { return removed == name })
	e.Set = slices.DeleteFunc(e.Set, func(set codec.Entry) bool { return set.Key == name })
	e.Set = append(e.Set, codec.Entry{Key: name, Value: v})
}

// remove drops a property in all its spellings, so that none is left to be read.
func (d *draft) remove(name []byte) {
	named := func(p property) bool { return bytes.EqualFold(p.name, name) }
	d.properties = slices.DeleteFunc(d.properties, named)

	e := d.edit
	e.Set = slices.DeleteFunc(e.Set, func(set codec.Entry) bool { return bytes.EqualFold([]byte(set.Key.(string)), name) })
	for _, p := range d.original.properties {
		if named(p) {
			e.Remove = append(e.Remove, string(p.name))
		}
	}
	slices.Sort(e.Remove)
	e.Remove = slices.Compact(e.Remove)
}

func (d *draft) setField(index int, v value) error {
	s, isText := v.toText()
	var result any
	switch {
	case v.isNull() && index == codec.PropMessageID:
		return errors.New("a message must keep an id, and the value is null")
	case v.isNull():
		d.fields[index] = nil
	case !isText:
		return fmt.Errorf("a value of type %v is not text", v.kind)
	case (index == codec.PropMessageID || index == codec.PropGroupID) && utf8.RuneCount(s) > maxID:
		return fmt.Errorf("the value has %d characters, above the limit of %d", utf8.RuneCount(s), maxID)
	case len(s) > maxValue:
		return fmt.Errorf("the value has %d bytes, above the limit of %d", len(s), maxValue)
	case index == codec.PropContentType:
		result, d.fields[index] = codec.Symbol(s), codec.AppendSymbol(nil, codec.Symbol(s))
	default:
		result, d.fields[index] = string(s), codec.AppendString(nil, string(s))
	}
	if d.edit.Fields == nil {
		d.edit.Fields = map[int]any{}
	}
	d.edit.Fields[index] = result
	return nil
}

func (d *draft) setTimeToLive(v value) error {
	if v = convert(v, kindDuration); v.kind != kindDuration || v.int64() <= 0 {
		return errors.New("the value must be a positive duration, or text such as '1.12:00:00' for a day and a half")
	}
	d.TimeToLive = math.MaxInt64
	if ticks := time.Duration(v.int64()); ticks <= math.MaxInt64/tick {
		d.TimeToLive = ticks * tick
	}
	d.edit.TimeToLive = d.TimeToLive
	return nil
}
