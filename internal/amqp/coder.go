package amqp

import (
	"bytes"
	"fmt"
	"math"
	"strings"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// The descriptors of the standard's composite types.
const (
	codeOpen           = 0x10
	codeBegin          = 0x11
	codeAttach         = 0x12
	codeFlow           = 0x13
	codeTransfer       = 0x14
	codeDisposition    = 0x15
	codeDetach         = 0x16
	codeEnd            = 0x17
	codeClose          = 0x18
	codeError          = 0x1d
	codeSource         = 0x28
	codeTarget         = 0x29
	codeCoordinator    = 0x30
	codeTransactional  = 0x34
	codeSASLMechanisms = 0x40
	codeSASLInit       = 0x41
	codeSASLOutcome    = 0x44
)

// codeOfName translates symbolic descriptors, which a peer may use instead.
var codeOfName = map[string]uint64{
	"amqp:open:list": codeOpen, "amqp:begin:list": codeBegin, "amqp:attach:list": codeAttach,
	"amqp:flow:list": codeFlow, "amqp:transfer:list": codeTransfer, "amqp:disposition:list": codeDisposition,
	"amqp:detach:list": codeDetach, "amqp:end:list": codeEnd, "amqp:close:list": codeClose,
	"amqp:error:list": codeError, "amqp:source:list": codeSource, "amqp:target:list": codeTarget,
	"amqp:coordinator:list": codeCoordinator, "amqp:transactional-state:list": codeTransactional,
	"amqp:received:list": uint64(Received), "amqp:accepted:list": uint64(Accepted),
	"amqp:rejected:list": uint64(Rejected), "amqp:released:list": uint64(Released),
	"amqp:modified:list": uint64(Modified), "amqp:declared:list": uint64(Declared),
	"amqp:sasl-mechanisms:list": codeSASLMechanisms, "amqp:sasl-init:list": codeSASLInit,
	"amqp:sasl-outcome:list": codeSASLOutcome,
}

// nameOf returns the standard's name for a performative.
func nameOf(p Performative) string {
	for name, code := range codeOfName {
		if code == p.descriptor() {
			return strings.Split(name, ":")[1]
		}
	}
	return "frame"
}

// A composite is a described list of fields.
type composite interface {
	descriptor() uint64

	// fields shows c every field, in wire order.
	fields(c *coder)
}

// A coder reads or writes the fields it is shown, so that each composite lists
// its fields once for both directions. It writes them all, trailing nulls too,
// because some clients index into the list without checking its length. When it
// reads, a missing field is a null and an extra one is ignored.
type coder struct {
	reading bool
	r       codec.Reader // the fields left to read; it also keeps a write's error
	out     []byte
	count   int // fields written to the current list
}

func (c *coder) startReading(b []byte) { c.reading, c.r = true, codec.NewReader(b) }

func (c *coder) failf(format string, args ...any) {
	c.r.Fail(fmt.Errorf("%w: %s", codec.ErrMalformed, fmt.Sprintf(format, args...)))
}

// put ends the writing of one field.
func (c *coder) put(out []byte) {
	c.out = out
	c.count++
}

// absent handles a null: it takes one if that is what comes next, or writes one
// if the field is unset.
func (c *coder) absent(unset bool) bool {
	if c.reading {
		return c.r.Null()
	}
	if unset {
		c.put(codec.AppendNull(c.out))
	}
	return unset
}

// required refuses a null for the field that comes next.
func (c *coder) required(name string) *coder {
	if c.reading && c.r.Type() == codec.TypeNull {
		c.failf("%s is missing", name)
	}
	return c
}

// unused stands for a field that is never set and never looked at.
func (c *coder) unused() {
	if !c.absent(true) {
		c.r.Skip()
	}
}

func (c *coder) readDescriptor() uint64 {
	code, name := c.r.Descriptor()
	if name != nil {
		return codeOfName[string(name)]
	}
	return code
}

// list reads the fields of v, whose descriptor has been read, or writes all of v.
func (c *coder) list(v composite) {
	if c.reading {
		fields := c.r.List()
		outer := c.r
		c.r = fields
		v.fields(c)
		outer.Fail(c.r.Err())
		c.r = outer
		return
	}
	outer, start := c.count, 0
	c.out, start = codec.BeginList(codec.AppendDescriptor(c.out, v.descriptor()))
	c.count = 0
	v.fields(c)
	c.out, c.count = codec.EndList(c.out, start, c.count), outer+1
}

// nested is a field that holds a composite, or nil.
func nested[T any, P interface {
	*T
	composite
}](c *coder, field *P) {
	if c.absent(*field == nil) {
		return
	}
	if c.reading {
		*field = new(T)
		if got, want := c.readDescriptor(), (*field).descriptor(); got != want {
			c.failf("expected the descriptor %#x, found %#x", want, got)
		}
	}
	c.list(*field)
}

func (c *coder) bool(v *bool) {
	if c.reading {
		*v = c.r.Bool()
	} else {
		c.put(codec.AppendBool(c.out, *v))
	}
}

// A number that is read as null takes its default.

func (c *coder) ubyte(v *uint8, byDefault uint8) {
	if c.reading {
		*v = uint8(c.number(math.MaxUint8, uint64(byDefault)))
	} else {
		c.put(codec.AppendUbyte(c.out, *v))
	}
}

func (c *coder) ushort(v *uint16, byDefault uint16) {
	if c.reading {
		*v = uint16(c.number(math.MaxUint16, uint64(byDefault)))
	} else {
		c.put(codec.AppendUshort(c.out, *v))
	}
}

func (c *coder) uint(v *uint32, byDefault uint32) {
	if c.reading {
		*v = uint32(c.number(math.MaxUint32, uint64(byDefault)))
	} else {
		c.put(codec.AppendUint(c.out, *v))
	}
}

func (c *coder) ulong(v *uint64) {
	if c.reading {
		*v = c.r.Uint(math.MaxUint64)
	} else {
		c.put(codec.AppendUlong(c.out, *v))
	}
}

func (c *coder) number(limit, byDefault uint64) uint64 {
	if c.r.Null() {
		return byDefault
	}
	return c.r.Uint(limit)
}

// Optional is a number that may be null.
type Optional[T uint16 | uint32] struct {
	Value T
	Set   bool
}

// Some returns v as an optional that is set.
func Some[T uint16 | uint32](v T) Optional[T] { return Optional[T]{v, true} }

func (c *coder) optionalUint(v *Optional[uint32]) {
	if !c.absent(!v.Set) {
		v.Set = true
		c.uint(&v.Value, 0)
	}
}

func (c *coder) optionalUshort(v *Optional[uint16]) {
	if !c.absent(!v.Set) {
		v.Set = true
		c.ushort(&v.Value, 0)
	}
}

func (c *coder) string(v *string) {
	if c.reading {
		*v = c.r.Text()
	} else {
		c.put(codec.AppendString(c.out, *v))
	}
}

// text is a string that is null when empty.
func (c *coder) text(v *string) {
	if !c.absent(*v == "") {
		c.string(v)
	}
}

func (c *coder) symbol(v *codec.Symbol) {
	if c.reading {
		*v = codec.Symbol(c.r.Bytes())
	} else {
		c.put(codec.AppendSymbol(c.out, *v))
	}
}

func (c *coder) optionalSymbol(v *codec.Symbol) {
	if !c.absent(*v == "") {
		c.symbol(v)
	}
}

// borrowed is a binary field that stays a part of the frame it was read from.
func (c *coder) borrowed(v *[]byte) {
	switch {
	case c.absent(*v == nil):
	case c.reading:
		*v = c.r.Bytes()
	default:
		c.put(codec.AppendBinary(c.out, *v))
	}
}

func (c *coder) binary(v *[]byte) {
	if c.borrowed(v); c.reading {
		*v = bytes.Clone(*v)
	}
}

func (c *coder) write(v any) {
	out, err := codec.Append(c.out, v)
	c.r.Fail(err)
	c.put(out)
}

func (c *coder) table(v *codec.Map) {
	switch {
	case c.absent(len(*v) == 0):
	case !c.reading:
		c.write(*v)
	case c.r.Type() != codec.TypeMap:
		c.failf("expected map, found %v", c.r.Type())
	default:
		*v, _ = c.r.Value().(codec.Map)
	}
}

// symbols is a "multiple" field: an array, or one symbol standing for itself.
func (c *coder) symbols(v *[]codec.Symbol) {
	if c.absent(len(*v) == 0) {
		return
	}
	if !c.reading {
		c.write(codec.ArrayOf(*v...))
		return
	}
	elems := []any{c.r.Value()}
	switch many := elems[0].(type) {
	case codec.Array:
		elems = many.Elems
	case codec.List:
		elems = many
	}
	for _, e := range elems {
		name, ok := codec.Text(e)
		if !ok {
			c.failf("expected symbol, found %v", codec.TypeOf(e))
			return
		}
		*v = append(*v, codec.Symbol(name))
	}
}
