package codec

import (
	"math"
	"time"
)

// Reader is a cursor over encoded values. Only Value and Text allocate; slices
// that it returns are parts of the input.
//
// Each call takes one value. A null reads as the zero value, and so does
// anything past the end, because a list may leave out its trailing fields. The
// first error sticks and ends the input, so check Err once, after the last read.
type Reader struct {
	b    []byte
	left int // values left; negative when only the bytes limit them
	err  error
}

// NewReader returns a reader over the values in b.
func NewReader(b []byte) Reader { return Reader{b: b, left: -1} }

// Err returns the first error met.
func (r *Reader) Err() error { return r.err }

// Fail ends the input with err, unless err is nil or an error came before. It
// carries a nested reader's error up to its parent.
func (r *Reader) Fail(err error) {
	if err != nil && r.err == nil {
		*r = Reader{err: err}
	}
}

// More reports whether a value is left.
func (r *Reader) More() bool {
	if r.left > 0 && len(r.b) == 0 {
		r.Fail(errTruncated)
	}
	return r.left != 0 && len(r.b) > 0
}

// Rest returns the bytes not yet read.
func (r *Reader) Rest() []byte { return r.b }

// Type returns the type of the next value without taking it.
func (r *Reader) Type() Type {
	if !r.More() {
		return TypeNull
	}
	return typeOfCode[r.b[0]]
}

// Null takes the next value only if it is null, and reports whether it was.
func (r *Reader) Null() bool {
	if !r.More() {
		return true
	}
	if Type(r.b[0]) != TypeNull {
		return false
	}
	r.advance(r.b[1:], nil)
	return true
}

func (r *Reader) advance(rest []byte, err error) {
	r.b = rest
	r.left--
	r.Fail(err)
}

// Raw takes the next value's whole encoding, or nil past the end. It goes by
// sizes and does not look inside lists, maps and arrays.
func (r *Reader) Raw() []byte {
	if !r.More() {
		return nil
	}
	all, rest := r.b, r.b
	var err error
	for values := 1; values > 0 && err == nil; values-- {
		switch {
		case len(rest) == 0:
			err = errTruncated
		case Type(rest[0]) == TypeDescribed:
			rest = rest[1:]
			values += 2 // the descriptor and the value
		default:
			_, rest, err = cut(rest[0], rest[1:])
		}
	}
	if r.advance(rest, err); err != nil {
		return nil
	}
	size := len(all) - len(rest)
	return all[:size:size]
}

// Skip passes over the next value.
func (r *Reader) Skip() { r.Raw() }

// Value takes the next value as [Decode] does.
func (r *Reader) Value() any {
	if !r.More() {
		return nil
	}
	v, rest, err := Decode(r.b)
	r.advance(rest, err)
	return v
}

// take takes a value of one of the given types. It gives a null for anything else.
func (r *Reader) take(types ...Type) (code byte, body []byte) {
	if r.Null() {
		return byte(TypeNull), nil
	}
	code = r.b[0]
	for _, t := range types {
		if t == typeOfCode[code] {
			body, rest, err := cut(code, r.b[1:])
			if r.advance(rest, err); err != nil {
				return byte(TypeNull), nil
			}
			return code, body
		}
	}
	r.Fail(malformed("expected %v, found %v", types[0], typeOfCode[code]))
	return byte(TypeNull), nil
}

// Bool takes a boolean.
func (r *Reader) Bool() bool { return boolean(r.take(TypeBool)) }

// Uint takes an unsigned integer of any width that is at most limit.
func (r *Reader) Uint(limit uint64) uint64 {
	_, body := r.take(TypeUint, TypeUlong, TypeUbyte, TypeUshort)
	n := unsigned(body)
	if n > limit {
		r.Fail(malformed("the number %d is above its limit of %d", n, limit))
		return 0
	}
	return n
}

// Uint32 takes an unsigned integer of any width that fits 32 bits.
func (r *Reader) Uint32() uint32 { return uint32(r.Uint(math.MaxUint32)) }

// Int takes a signed integer of any width.
func (r *Reader) Int() int64 {
	_, body := r.take(TypeLong, TypeInt, TypeShort, TypeByte)
	return signed(body)
}

// Time takes a timestamp. A null is the zero time.
func (r *Reader) Time() time.Time {
	if _, body := r.take(TypeTimestamp); body != nil {
		return timestamp(body)
	}
	return time.Time{}
}

// UUID takes a uuid.
func (r *Reader) UUID() (u UUID) {
	_, body := r.take(TypeUUID)
	copy(u[:], body)
	return u
}

// Bytes takes the content of a string, symbol or binary value. Only a null is nil.
func (r *Reader) Bytes() []byte {
	_, body := r.take(TypeString, TypeSymbol, TypeBinary)
	return body
}

// Text is Bytes as a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Descriptor takes the descriptor of a described value and leaves the value to
// be read next. A numeric descriptor comes back as code, a symbolic one as name.
func (r *Reader) Descriptor() (code uint64, name []byte) {
	if t := r.Type(); t != TypeDescribed {
		r.Fail(malformed("expected %v, found %v", TypeDescribed, t))
		return 0, nil
	}
	d := NewReader(r.b[1:])
	format, body := d.take(TypeUlong, TypeSymbol)
	r.b = d.b
	if r.Fail(d.err); len(r.b) == 0 {
		r.Fail(errTruncated)
	}
	if typeOfCode[format] == TypeSymbol {
		return 0, body
	}
	return unsigned(body), nil
}

// List takes a list and returns a reader over its elements, which starts with
// any error that r has.
func (r *Reader) List() Reader { return r.elements(TypeList) }

// Map is List for a map: its reader gives a key, then that key's value.
func (r *Reader) Map() Reader { return r.elements(TypeMap) }

func (r *Reader) elements(t Type) Reader {
	code, body := r.take(t)
	if Type(code) == TypeNull {
		return Reader{err: r.err}
	}
	count, elems, err := cutCount(code, body)
	r.Fail(err)
	return Reader{b: elems, left: count, err: err}
}
