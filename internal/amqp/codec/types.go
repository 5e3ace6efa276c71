// Package codec encodes and decodes the AMQP 1.0 type system and splits
// messages into their sections. It does no I/O.
//
// [Decode] and [Append] convert between bytes and Go values, and keep every
// value's type on a round trip. [Reader] and the typed appenders do the same
// work without allocating, for hot paths.
//
// Work and memory are proportional to the bytes given, whatever they claim.
package codec

import (
	"errors"
	"fmt"
)

const (
	// MaxDepth is how deep lists, maps, arrays and described values may nest.
	MaxDepth = 64

	// maxEmptyElems bounds an array whose elements take no bytes (null, true,
	// zero). Ten bytes could otherwise claim four billion of them.
	maxEmptyElems = 16

	// MaxElements is how many elements all the lists, maps and arrays of one
	// value or message may have. A byte of input can cost tens once decoded.
	// Described values count too.
	MaxElements = 1 << 21

	// maxEmptyTotal is how many of those may take no bytes, or many small arrays
	// would do what one large one may not.
	maxEmptyTotal = 256
)

// ErrMalformed is wrapped by every error about bytes that cannot be decoded.
var ErrMalformed = errors.New("malformed AMQP data")

var (
	errTruncated = malformed("a value is cut short")
	errTooDeep   = malformed("values nest more than %d deep", MaxDepth)
	errTooMany   = malformed("it has more than %d elements in all; split it, or send it as binary", MaxElements)
	errTooEmpty  = malformed("its arrays have more than %d elements that take no bytes; use lists", maxEmptyTotal)
)

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// The AMQP types that Go has no type for. The others are nil, bool, the sized
// integers and floats, string, []byte (binary) and time.Time (timestamp).
type (
	// Symbol is a name from a constrained domain, such as an annotation's key.
	Symbol string
	// UUID is in RFC 4122 byte order.
	UUID [16]byte
	// Char is one Unicode code point.
	Char rune
	// Decimal32 is an IEEE 754 decimal, kept as its bytes.
	Decimal32 [4]byte
	// Decimal64 is an IEEE 754 decimal, kept as its bytes.
	Decimal64 [8]byte
	// Decimal128 is an IEEE 754 decimal, kept as its bytes.
	Decimal128 [16]byte
	// List is a sequence of values of any types.
	List []any
	// Map keeps its entries in wire order. Keys may be of any type.
	Map []Entry
)

// Entry is one key and value of a [Map].
type Entry struct{ Key, Value any }

// Get returns the value of the first entry whose key is the string or symbol
// name. Clients disagree on which of the two a key is.
func (m Map) Get(name string) (any, bool) {
	for _, e := range m {
		if key, ok := Text(e.Key); ok && key == name {
			return e.Value, true
		}
	}
	return nil, false
}

// Text returns v if it is a string or a symbol.
func Text(v any) (string, bool) {
	switch v := v.(type) {
	case string:
		return v, true
	case Symbol:
		return string(v), true
	}
	return "", false
}

// Array is a sequence of values of one type.
type Array struct {
	Type       Type
	Descriptor any // describes every element; nil for none
	Elems      []any
}

// ArrayOf makes an array whose element type is T's, even with no elements.
func ArrayOf[T any](elems ...T) Array {
	var zero T
	a := Array{Type: TypeOf(zero), Elems: make([]any, len(elems))}
	for i, e := range elems {
		a.Elems[i] = e
	}
	return a
}

// Described is a value with a descriptor, usually a uint64 or a [Symbol], that
// says what it means.
type Described struct{ Descriptor, Value any }

// Type is an AMQP type. Its value is the format code of its widest encoding.
type Type byte

// The AMQP types.
const (
	TypeDescribed  Type = 0x00
	TypeNull       Type = 0x40
	TypeUbyte      Type = 0x50
	TypeByte       Type = 0x51
	TypeBool       Type = 0x56
	TypeUshort     Type = 0x60
	TypeShort      Type = 0x61
	TypeUint       Type = 0x70
	TypeInt        Type = 0x71
	TypeFloat      Type = 0x72
	TypeChar       Type = 0x73
	TypeDecimal32  Type = 0x74
	TypeUlong      Type = 0x80
	TypeLong       Type = 0x81
	TypeDouble     Type = 0x82
	TypeTimestamp  Type = 0x83
	TypeDecimal64  Type = 0x84
	TypeDecimal128 Type = 0x94
	TypeUUID       Type = 0x98
	TypeBinary     Type = 0xb0
	TypeString     Type = 0xb1
	TypeSymbol     Type = 0xb3
	TypeList       Type = 0xd0
	TypeMap        Type = 0xd1
	TypeArray      Type = 0xf0
	TypeInvalid    Type = 0xff
)

// The format codes of the narrower encodings.
const (
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeUlong0     = 0x44
	codeList0      = 0x45
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeSmallInt   = 0x54
	codeSmallLong  = 0x55

	// narrow is what a sized type's code falls by when its size takes one byte.
	narrow = 0x10
)

var typeNames = map[Type]string{
	TypeDescribed: "described value", TypeNull: "null", TypeBool: "boolean",
	TypeUbyte: "ubyte", TypeUshort: "ushort", TypeUint: "uint", TypeUlong: "ulong",
	TypeByte: "byte", TypeShort: "short", TypeInt: "int", TypeLong: "long",
	TypeFloat: "float", TypeDouble: "double", TypeChar: "char", TypeTimestamp: "timestamp",
	TypeDecimal32: "decimal32", TypeDecimal64: "decimal64", TypeDecimal128: "decimal128",
	TypeUUID: "uuid", TypeBinary: "binary", TypeString: "string", TypeSymbol: "symbol",
	TypeList: "list", TypeMap: "map", TypeArray: "array",
}

func (t Type) String() string {
	if name, ok := typeNames[t]; ok {
		return name
	}
	return "unknown type"
}

// typeOfCode gives the type that each format code encodes.
var typeOfCode = func() (types [256]Type) {
	for code := range types {
		types[code] = TypeInvalid
	}
	for t := range typeNames {
		types[t] = t
		if t >= TypeBinary {
			types[t-narrow] = t
		}
	}
	types[codeTrue], types[codeFalse] = TypeBool, TypeBool
	types[codeUint0], types[codeSmallUint] = TypeUint, TypeUint
	types[codeUlong0], types[codeSmallUlong] = TypeUlong, TypeUlong
	types[codeSmallInt], types[codeSmallLong] = TypeInt, TypeLong
	types[codeList0] = TypeList
	return types
}()

// TypeOf returns the type that [Append] writes v as, or TypeInvalid if it cannot.
func TypeOf(v any) Type {
	if _, ok := v.(Array); ok {
		return TypeArray // even the zero Array, which cannot be written
	}
	b, err := Append(nil, v)
	if err != nil {
		return TypeInvalid
	}
	return typeOfCode[b[0]]
}
