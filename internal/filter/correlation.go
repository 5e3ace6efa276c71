package filter

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"math"
	"slices"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// correlation is an AND of terms.
type correlation struct {
	terms  []term
	hashes []uint64 // of the terms, sorted and distinct: the filter's path in the index
}

// term says that a field, or the application property of that name, has a value.
type term struct {
	field int // a codec.Prop index, or applicationProperty
	name  []byte
	value value // canonical
}

const applicationProperty = len(codec.Properties{})

// texts lines up the text fields with their places in the properties section.
func (c *Correlation) texts() [applicationProperty]string {
	return [...]string{
		codec.PropMessageID:      c.MessageID,
		codec.PropTo:             c.To,
		codec.PropSubject:        c.Subject,
		codec.PropReplyTo:        c.ReplyTo,
		codec.PropCorrelationID:  c.CorrelationID,
		codec.PropContentType:    c.ContentType,
		codec.PropGroupID:        c.SessionID,
		codec.PropReplyToGroupID: c.ReplyToSessionID,
	}
}

func compileCorrelation(definition *Correlation) (*correlation, error) {
	properties, err := encodeValues("Correlation.Properties", definition.Properties)
	if err != nil {
		return nil, err
	}
	c, size := &correlation{}, sizeOf(properties)
	for field, s := range definition.texts() {
		if size += len(s); s != "" {
			c.terms = append(c.terms, term{field: field, value: text(s)})
		}
	}
	for _, p := range properties {
		c.terms = append(c.terms, p.term())
	}
	switch {
	case len(c.terms) == 0:
		return nil, &Error{Field: "Correlation", Problem: "the filter is empty: set a field or a property, or use the SQL filter 1=1 for every message"}
	case size > maxValues:
		return nil, &Error{Field: "Correlation", Problem: fmt.Sprintf("its values take %d bytes: keep them within %d", size, maxValues)}
	}
	for _, t := range c.terms {
		c.hashes = append(c.hashes, t.hash())
	}
	slices.Sort(c.hashes)
	c.hashes = slices.Compact(c.hashes)
	return c, nil
}

func (p property) term() term {
	return term{applicationProperty, p.name, canonical(decode(p.encoded))}
}

func (c *correlation) eval(m *view) (value, error) {
	for _, t := range c.terms {
		if !t.holds(m) {
			return boolean(false), nil
		}
	}
	return boolean(true), nil
}

func (t term) holds(m *view) bool {
	if t.field != applicationProperty {
		return identical(t.value, m.field(t.field))
	}
	encoded := m.property(t.name)
	return encoded != nil && identical(t.value, canonical(decode(encoded)))
}

// canonical gives one form to values that a correlation filter finds equal.
// Numbers go by value, because SDKs differ in the types they give them. SQL's
// promotion would not do for an index: it rounds, so it is not transitive.
func canonical(v value) value {
	if v.kind == kindDecimal {
		if r := v.toRational(); r.IsInt() && r.Num().BitLen() <= 64 {
			return value{kind: kindLong, negative: r.Sign() < 0, magnitude: r.Abs(r).Num().Uint64()}
		}
	}
	switch {
	case v.kind.isInteger():
		v.kind = kindLong
	case v.kind.isNumber():
		f := v.toFloat(kindDouble)
		if size := math.Abs(f); size == math.Trunc(size) && size < 1<<64 {
			return value{kind: kindLong, negative: f < 0, magnitude: uint64(size)}
		}
		return value{kind: kindDouble, float: f}
	default:
		v.kind = v.family()
	}
	return v
}

func identical(a, b value) bool {
	return a.kind == b.kind && a.negative == b.negative && a.magnitude == b.magnitude &&
		a.float == b.float && bytes.Equal(a.bytes, b.bytes)
}

var seed = maphash.MakeSeed()

// hash is the same for a filter's term and for a message's term that satisfies it.
func (t term) hash() uint64 {
	v := t.value
	key := append(make([]byte, 0, 128), byte(t.field), byte(v.kind))
	key = binary.LittleEndian.AppendUint64(key, uint64(v.int64())^math.Float64bits(v.float))
	key = binary.LittleEndian.AppendUint64(key, maphash.Bytes(seed, v.bytes))
	return maphash.Bytes(seed, appendFolded(key, t.name))
}
