package filter

import (
	"encoding/binary"
	"math"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

// kind is a value's type. Actions keep types, so kinds that compare alike stay apart.
type kind uint8

const (
	kindNull kind = iota // also a missing property, and UNKNOWN
	kindBool

	kindByte // the numbers, in the order of promotion
	kindUbyte
	kindShort
	kindUshort
	kindInt
	kindUint
	kindLong
	kindUlong
	kindDecimal
	kindFloat
	kindDouble

	kindString
	kindSymbol
	kindChar
	kindURI

	kindDate
	kindDateOffset
	kindDuration
	kindGUID
	kindBinary
	kindOpaque // a list, a map or the like: it can be copied, but equals nothing
)

func (k kind) String() string {
	return [...]string{
		"null", "boolean", "byte", "ubyte", "short", "ushort", "int", "uint", "long", "ulong", "decimal", "float", "double",
		"string", "symbol", "char", "uri", "date", "date with offset", "duration", "guid", "binary", "compound",
	}[k]
}

func (k kind) isInteger() bool { return kindByte <= k && k <= kindUlong }
func (k kind) isNumber() bool  { return kindByte <= k && k <= kindDouble }

// .NET's descriptors for values that AMQP has no type for.
const (
	describesDuration   = payload.DescribesDuration
	describesDateOffset = payload.DescribesDateOffset
	describesURI        = payload.DescribesURI
)

// Dates and durations count ticks, as in .NET. Dates run from year 1 to 9999.
const (
	tick        = payload.Tick
	ticksPerMs  = int64(time.Millisecond / tick)
	ticksAt1970 = payload.TicksAt1970
	lastDate    = 3155378975999999999
)

// value is the result of an expression. Its bytes are borrowed from the message
// or the rule and never written.
type value struct {
	kind kind

	// Integers, booleans and ticks. A sign and a magnitude hold long and ulong
	// alike. Zero is never negative.
	negative  bool
	magnitude uint64

	float float64
	bytes []byte // text, binary and guids; the whole encoding of decimals and opaque values
}

var null value

func boolean(b bool) value {
	if b {
		return value{kind: kindBool, magnitude: 1}
	}
	return value{kind: kindBool}
}

func text(s string) value { return value{kind: kindString, bytes: []byte(s)} }

func signed(k kind, n int64) value {
	if n < 0 {
		return value{kind: k, negative: true, magnitude: -uint64(n)}
	}
	return value{kind: k, magnitude: uint64(n)}
}

// date gives the nearest time that a date can hold.
func date(t time.Time) value {
	switch {
	case t.Before(time.Time{}):
		return signed(kindDate, 0)
	case t.Year() > 9999:
		return signed(kindDate, lastDate)
	}
	return signed(kindDate, payload.Ticks(t))
}

func (v value) isNull() bool { return v.kind == kindNull }

// is reports whether v is that boolean. UNKNOWN is neither.
func (v value) is(b bool) bool { return v.kind == kindBool && (v.magnitude == 1) == b }

func (v value) int64() int64 {
	if v.negative {
		return -int64(v.magnitude)
	}
	return int64(v.magnitude)
}

// family gives one kind for all that can be compared with each other.
func (v value) family() kind {
	switch {
	case v.kind.isNumber():
		return kindDouble
	case kindString <= v.kind && v.kind <= kindURI:
		return kindString
	case v.kind == kindDateOffset:
		return kindDate
	}
	return v.kind
}

var kindOfType = [256]kind{
	codec.TypeByte: kindByte, codec.TypeShort: kindShort, codec.TypeInt: kindInt, codec.TypeLong: kindLong,
	codec.TypeUbyte: kindUbyte, codec.TypeUshort: kindUshort, codec.TypeUint: kindUint, codec.TypeUlong: kindUlong,
	codec.TypeString: kindString, codec.TypeSymbol: kindSymbol, codec.TypeBinary: kindBinary,
}

// decode reads one valid AMQP value, or nil as null. Only a char allocates.
func decode(encoded []byte) value {
	r := codec.NewReader(encoded)
	switch t := r.Type(); t {
	case codec.TypeNull:
		return null
	case codec.TypeBool:
		return boolean(r.Bool())
	case codec.TypeByte, codec.TypeShort, codec.TypeInt, codec.TypeLong:
		return signed(kindOfType[t], r.Int())
	case codec.TypeUbyte, codec.TypeUshort, codec.TypeUint, codec.TypeUlong:
		return value{kind: kindOfType[t], magnitude: r.Uint(math.MaxUint64)}
	case codec.TypeString, codec.TypeSymbol, codec.TypeBinary:
		return value{kind: kindOfType[t], bytes: r.Bytes()}
	case codec.TypeFloat:
		return value{kind: kindFloat, float: float64(math.Float32frombits(binary.BigEndian.Uint32(encoded[1:])))}
	case codec.TypeDouble:
		return value{kind: kindDouble, float: math.Float64frombits(binary.BigEndian.Uint64(encoded[1:]))}
	case codec.TypeChar:
		return value{kind: kindChar, bytes: utf8.AppendRune(nil, rune(binary.BigEndian.Uint32(encoded[1:])))}
	case codec.TypeTimestamp:
		return date(r.Time())
	case codec.TypeUUID:
		return value{kind: kindGUID, bytes: encoded[1:]}
	case codec.TypeDecimal32, codec.TypeDecimal64, codec.TypeDecimal128:
		if isUsableDecimal(encoded[1:]) {
			return value{kind: kindDecimal, bytes: encoded}
		}
	case codec.TypeDescribed:
		if v, ok := decodeDescribed(&r); ok {
			return v
		}
	}
	return value{kind: kindOpaque, bytes: encoded}
}

func decodeDescribed(r *codec.Reader) (v value, ok bool) {
	_, descriptor := r.Descriptor()
	switch t := r.Type(); {
	case string(descriptor) == describesDuration && t == codec.TypeLong:
		return signed(kindDuration, r.Int()), true
	case string(descriptor) == describesDateOffset && t == codec.TypeLong:
		return signed(kindDateOffset, min(max(r.Int(), 0), lastDate)), true
	case string(descriptor) == describesURI && t == codec.TypeString:
		return value{kind: kindURI, bytes: r.Bytes()}, true
	}
	return null, false
}

// amqp gives v as a codec value that shares no memory with it.
func (v value) amqp() any {
	switch n := v.int64(); v.kind {
	case kindBool:
		return v.is(true)
	case kindByte:
		return int8(n)
	case kindUbyte:
		return uint8(n)
	case kindShort:
		return int16(n)
	case kindUshort:
		return uint16(n)
	case kindInt:
		return int32(n)
	case kindUint:
		return uint32(n)
	case kindLong:
		return n
	case kindUlong:
		return v.magnitude
	case kindFloat:
		return float32(v.float)
	case kindDouble:
		return v.float
	case kindString:
		return string(v.bytes)
	case kindSymbol:
		return codec.Symbol(v.bytes)
	case kindChar:
		c, _ := utf8.DecodeRune(v.bytes)
		return codec.Char(c)
	case kindURI:
		return codec.Described{Descriptor: codec.Symbol(describesURI), Value: string(v.bytes)}
	case kindDate:
		return time.UnixMilli(n/ticksPerMs - ticksAt1970/ticksPerMs).UTC()
	case kindDateOffset:
		return codec.Described{Descriptor: codec.Symbol(describesDateOffset), Value: n}
	case kindDuration:
		return codec.Described{Descriptor: codec.Symbol(describesDuration), Value: n}
	case kindGUID:
		return codec.UUID(v.bytes)
	case kindBinary:
		return append([]byte{}, v.bytes...)
	}
	r := codec.NewReader(v.bytes) // null, a decimal or an opaque value
	return r.Value()
}
