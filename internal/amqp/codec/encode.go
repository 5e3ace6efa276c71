package codec

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"
)

var be = binary.BigEndian

// Append appends the encoding of v, which is of a type that [Decode] returns,
// or an int (written as a long), or an []any (a list). On an error it returns
// dst as it was.
func Append(dst []byte, v any) ([]byte, error) {
	out, err := appendValue(dst, v, 0)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// appendValue writes the shortest encoding of v.
func appendValue(dst []byte, v any, depth int) ([]byte, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	switch v := v.(type) {
	case bool:
		return AppendBool(dst, v), nil
	case uint32:
		return AppendUint(dst, v), nil
	case uint64:
		return AppendUlong(dst, v), nil
	case int32:
		return AppendInt(dst, v), nil
	case int64:
		return AppendLong(dst, v), nil
	case Described:
		dst, err := appendValue(append(dst, byte(TypeDescribed)), v.Descriptor, depth+1)
		if err != nil {
			return nil, err
		}
		return appendValue(dst, v.Value, depth+1)
	}
	start := len(dst)
	dst, err := appendWide(dst, v, depth)
	if err != nil {
		return nil, err
	}
	return shrink(dst, start), nil
}

// appendWide writes the widest encoding of v, which all values of its type share.
func appendWide(dst []byte, v any, depth int) ([]byte, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	switch v := v.(type) {
	case nil:
		return AppendNull(dst), nil
	case bool:
		if v {
			return append(dst, byte(TypeBool), 1), nil
		}
		return append(dst, byte(TypeBool), 0), nil
	case uint8:
		return AppendUbyte(dst, v), nil
	case uint16:
		return AppendUshort(dst, v), nil
	case uint32:
		return append32(dst, TypeUint, v), nil
	case uint64:
		return append64(dst, TypeUlong, v), nil
	case int8:
		return append(dst, byte(TypeByte), byte(v)), nil
	case int16:
		return be.AppendUint16(append(dst, byte(TypeShort)), uint16(v)), nil
	case int32:
		return append32(dst, TypeInt, uint32(v)), nil
	case int64:
		return append64(dst, TypeLong, uint64(v)), nil
	case int:
		return append64(dst, TypeLong, uint64(v)), nil
	case float32:
		return append32(dst, TypeFloat, math.Float32bits(v)), nil
	case float64:
		return append64(dst, TypeDouble, math.Float64bits(v)), nil
	case Char:
		return append32(dst, TypeChar, uint32(v)), nil
	case time.Time:
		return AppendTimestamp(dst, v), nil
	case UUID:
		return AppendUUID(dst, v), nil
	case Decimal32:
		return append(append(dst, byte(TypeDecimal32)), v[:]...), nil
	case Decimal64:
		return append(append(dst, byte(TypeDecimal64)), v[:]...), nil
	case Decimal128:
		return append(append(dst, byte(TypeDecimal128)), v[:]...), nil
	case []byte:
		return append(append32(dst, TypeBinary, uint32(len(v))), v...), nil
	case string:
		return append(append32(dst, TypeString, uint32(len(v))), v...), nil
	case Symbol:
		return append(append32(dst, TypeSymbol, uint32(len(v))), v...), nil
	case List:
		return appendList(dst, v, depth)
	case []any:
		return appendList(dst, v, depth)
	case Map:
		return appendMap(dst, v, depth)
	case Array:
		return appendArray(dst, v, depth)
	}
	return nil, fmt.Errorf("cannot encode a Go %T here: AMQP has no such type", v)
}

func appendList(dst []byte, list []any, depth int) (_ []byte, err error) {
	dst, start := begin(dst, TypeList)
	for _, v := range list {
		if dst, err = appendValue(dst, v, depth+1); err != nil {
			return nil, err
		}
	}
	return end(dst, start, len(list)), nil
}

func appendMap(dst []byte, m Map, depth int) (_ []byte, err error) {
	dst, start := begin(dst, TypeMap)
	for _, e := range m {
		if dst, err = appendValue(dst, e.Key, depth+1); err != nil {
			return nil, err
		}
		if dst, err = appendValue(dst, e.Value, depth+1); err != nil {
			return nil, err
		}
	}
	return end(dst, start, 2*len(m)), nil
}

func appendArray(dst []byte, a Array, depth int) (_ []byte, err error) {
	if a.Type == TypeDescribed || a.Type == TypeInvalid || typeOfCode[a.Type] != a.Type {
		return nil, fmt.Errorf("cannot encode an array without an element type: set Array.Type")
	}
	if a.Type == TypeNull && len(a.Elems) > maxEmptyElems {
		return nil, fmt.Errorf("cannot encode an array of more than %d nulls", maxEmptyElems)
	}
	dst, start := begin(dst, TypeArray)
	if a.Descriptor != nil {
		if dst, err = appendValue(append(dst, byte(TypeDescribed)), a.Descriptor, depth+1); err != nil {
			return nil, err
		}
	}
	dst = append(dst, byte(a.Type))
	for _, v := range a.Elems {
		at := len(dst)
		if dst, err = appendWide(dst, v, depth+1); err != nil {
			return nil, err
		}
		if got := Type(dst[at]); got != a.Type {
			return nil, fmt.Errorf("cannot encode a %v in an array of %v", got, a.Type)
		}
		dst = slices.Delete(dst, at, at+1) // the elements share one format code
	}
	return end(dst, start, len(a.Elems)), nil
}

// A wide list, map or array opens with its code, its size and its count.
const wideHeader = 1 + 4 + 4

func begin(dst []byte, t Type) ([]byte, int) {
	return append(dst, byte(t), 0, 0, 0, 0, 0, 0, 0, 0), len(dst)
}

func end(dst []byte, start, count int) []byte {
	be.PutUint32(dst[start+1:], uint32(len(dst)-start-5))
	be.PutUint32(dst[start+5:], uint32(count))
	return dst
}

// shrink rewrites the wide value at dst[start:] in its narrow form, if it has
// one and fits it.
func shrink(dst []byte, start int) []byte {
	v := dst[start:]
	switch t := Type(v[0]); {
	case t == TypeList && len(v) == wideHeader:
		return append(dst[:start], codeList0)
	case t >= TypeList && len(v)-wideHeader < math.MaxUint8:
		return append(append(dst[:start], v[0]-narrow, byte(len(v)-wideHeader+1), v[8]), v[wideHeader:]...)
	case t >= TypeBinary && t < TypeList && len(v)-5 <= math.MaxUint8:
		return append(append(dst[:start], v[0]-narrow, v[4]), v[5:]...)
	}
	return dst
}

// BeginList opens a list. Append its elements, then pass start to [EndList].
func BeginList(dst []byte) (out []byte, start int) { return begin(dst, TypeList) }

// EndList closes the list opened at start, which has count elements.
func EndList(dst []byte, start, count int) []byte { return shrink(end(dst, start, count), start) }

// BeginMap opens a map. Append each key and its value, then pass start to [EndMap].
func BeginMap(dst []byte) (out []byte, start int) { return begin(dst, TypeMap) }

// EndMap closes the map opened at start, which has that many key-value pairs.
func EndMap(dst []byte, start, entries int) []byte { return EndList(dst, start, 2*entries) }

// AppendDescriptor makes the value appended next a described one.
func AppendDescriptor(dst []byte, code uint64) []byte {
	return AppendUlong(append(dst, byte(TypeDescribed)), code)
}

// AppendNull appends a null.
func AppendNull(dst []byte) []byte { return append(dst, byte(TypeNull)) }

// AppendBool appends a boolean.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, codeTrue)
	}
	return append(dst, codeFalse)
}

// AppendUbyte appends a ubyte.
func AppendUbyte(dst []byte, v uint8) []byte { return append(dst, byte(TypeUbyte), v) }

// AppendUshort appends a ushort.
func AppendUshort(dst []byte, v uint16) []byte {
	return be.AppendUint16(append(dst, byte(TypeUshort)), v)
}

// AppendUint appends a uint.
func AppendUint(dst []byte, v uint32) []byte {
	switch {
	case v == 0:
		return append(dst, codeUint0)
	case v <= math.MaxUint8:
		return append(dst, codeSmallUint, byte(v))
	}
	return append32(dst, TypeUint, v)
}

// AppendUlong appends a ulong.
func AppendUlong(dst []byte, v uint64) []byte {
	switch {
	case v == 0:
		return append(dst, codeUlong0)
	case v <= math.MaxUint8:
		return append(dst, codeSmallUlong, byte(v))
	}
	return append64(dst, TypeUlong, v)
}

// AppendInt appends an int.
func AppendInt(dst []byte, v int32) []byte {
	if v == int32(int8(v)) {
		return append(dst, codeSmallInt, byte(v))
	}
	return append32(dst, TypeInt, uint32(v))
}

// AppendLong appends a long.
func AppendLong(dst []byte, v int64) []byte {
	if v == int64(int8(v)) {
		return append(dst, codeSmallLong, byte(v))
	}
	return append64(dst, TypeLong, uint64(v))
}

// AppendTimestamp appends a timestamp, which keeps whole milliseconds.
func AppendTimestamp(dst []byte, v time.Time) []byte {
	return append64(dst, TypeTimestamp, uint64(v.UnixMilli()))
}

// AppendUUID appends a uuid.
func AppendUUID(dst []byte, v UUID) []byte { return append(append(dst, byte(TypeUUID)), v[:]...) }

// AppendBinary appends a binary value.
func AppendBinary(dst, v []byte) []byte { return append(appendSize(dst, TypeBinary, len(v)), v...) }

// AppendString appends a string.
func AppendString(dst []byte, v string) []byte {
	return append(appendSize(dst, TypeString, len(v)), v...)
}

// AppendSymbol appends a symbol.
func AppendSymbol(dst []byte, v Symbol) []byte {
	return append(appendSize(dst, TypeSymbol, len(v)), v...)
}

func appendSize(dst []byte, t Type, size int) []byte {
	if size <= math.MaxUint8 {
		return append(dst, byte(t-narrow), byte(size))
	}
	return append32(dst, t, uint32(size))
}

func append32(dst []byte, t Type, v uint32) []byte { return be.AppendUint32(append(dst, byte(t)), v) }
func append64(dst []byte, t Type, v uint64) []byte { return be.AppendUint64(append(dst, byte(t)), v) }
