package codec

import (
	"math"
	"time"
)

// Decode decodes the first value in b and returns the bytes after it. The value
// shares no memory with b. Strings are taken as they come, valid UTF-8 or not.
func Decode(b []byte) (v any, rest []byte, err error) {
	return walker{build: true, met: new(tally)}.value(b)
}

// Validate checks the first value in b as [Decode] does, without allocating,
// and returns the bytes after it.
func Validate(b []byte) (rest []byte, err error) {
	return new(tally).validate(b)
}

// A tally counts elements against their limits, over one walk or several.
type tally struct{ elements, empty int }

func (t *tally) validate(b []byte) (rest []byte, err error) {
	_, rest, err = walker{met: t}.value(b)
	return rest, err
}

func (t *tally) add(elements int) error {
	if t.elements += elements; t.elements > MaxElements {
		return errTooMany
	}
	return nil
}

func (t *tally) addEmpty(elements int) error {
	if elements > maxEmptyElems {
		return malformed("an array claims %d elements in no bytes; the limit is %d", elements, maxEmptyElems)
	}
	if t.empty += elements; t.empty > maxEmptyTotal {
		return errTooEmpty
	}
	return nil
}

// A walker visits a value and all that it holds. Decoding and validating are
// the same walk, so they cannot disagree about what is well formed.
type walker struct {
	build bool // make Go values; otherwise every value comes back nil
	depth int
	met   *tally
}

func (w walker) inner() walker { return walker{w.build, w.depth + 1, w.met} }

func (w walker) value(b []byte) (any, []byte, error) {
	if len(b) == 0 {
		return nil, nil, errTruncated
	}
	return w.valueAfter(b[0], b[1:])
}

// valueAfter walks a value whose format code has been read.
func (w walker) valueAfter(code byte, b []byte) (v any, rest []byte, err error) {
	if w.depth > MaxDepth {
		return nil, nil, errTooDeep
	}
	t := typeOfCode[code]
	if t == TypeDescribed {
		return w.described(b)
	}
	body, rest, err := cut(code, b)
	switch {
	case err != nil:
	case t == TypeList || t == TypeMap:
		v, err = w.compound(code, body)
	case t == TypeArray:
		v, err = w.array(code, body)
	case w.build:
		v = scalar(code, body)
	}
	return v, rest, err
}

func (w walker) described(b []byte) (any, []byte, error) {
	if err := w.met.add(2); err != nil {
		return nil, nil, err
	}
	descriptor, b, err := w.inner().value(b)
	if err != nil {
		return nil, nil, err
	}
	v, b, err := w.inner().value(b)
	if err != nil || !w.build {
		return nil, b, err
	}
	return Described{descriptor, v}, b, nil
}

// count is cutCount for elements that are about to be walked.
func (w walker) count(code byte, body []byte) (int, []byte, error) {
	count, b, err := cutCount(code, body)
	if err != nil {
		return 0, nil, err
	}
	return count, b, w.met.add(count)
}

func (w walker) compound(code byte, body []byte) (any, error) {
	count, b, err := w.count(code, body)
	if err != nil {
		return nil, err
	}
	var elems []any // grown as they prove to exist: nested counts could each claim the whole input
	for range count {
		var v any
		if v, b, err = w.inner().value(b); err != nil {
			return nil, err
		}
		if w.build {
			elems = append(elems, v)
		}
	}
	if len(b) > 0 {
		return nil, malformed("a %v has %d bytes after its last element", typeOfCode[code], len(b))
	}
	if !w.build {
		return nil, nil
	}
	if typeOfCode[code] == TypeList {
		return List(elems), nil
	}
	var m Map
	for i := 0; i < len(elems); i += 2 {
		m = append(m, Entry{elems[i], elems[i+1]})
	}
	return m, nil
}

func (w walker) array(code byte, body []byte) (any, error) {
	count, b, err := w.count(code, body)
	if err != nil {
		return nil, err
	}
	var a Array
	if len(b) > 1 && Type(b[0]) == TypeDescribed {
		if Type(b[1]) == TypeNull {
			return nil, malformed("an array's descriptor is null")
		}
		if a.Descriptor, b, err = w.inner().value(b[1:]); err != nil {
			return nil, err
		}
	}
	elemCode := byte(TypeNull) // some encoders give an empty array no element type
	if len(b) > 0 {
		elemCode, b = b[0], b[1:]
	} else if count > 0 {
		return nil, errTruncated
	}
	if a.Type = typeOfCode[elemCode]; a.Type == TypeInvalid || a.Type == TypeDescribed {
		return nil, malformed("an array's elements have the format code %#02x", elemCode)
	}
	if len(b) == 0 {
		if err := w.met.addEmpty(count); err != nil {
			return nil, err
		}
	}
	for range count {
		before := len(b)
		var v any
		if v, b, err = w.inner().valueAfter(elemCode, b); err != nil {
			return nil, err
		}
		if before > 0 && len(b) == before {
			break // elements of no width will never use up the bytes
		}
		if w.build {
			a.Elems = append(a.Elems, v)
		}
	}
	if len(b) > 0 {
		return nil, malformed("an array has %d bytes after its last element", len(b))
	}
	if !w.build {
		return nil, nil
	}
	return a, nil
}

// cut splits what follows a format code into the value's bytes, without any
// size prefix, and the rest. The code's upper half says how wide the value is.
func cut(code byte, b []byte) (body, rest []byte, err error) {
	if typeOfCode[code] == TypeInvalid {
		return nil, nil, malformed("unknown format code %#02x", code)
	}
	var size uint64
	switch category := code >> 4; {
	case category == 0x4:
	case category <= 0x9:
		size = 1 << (category - 0x5)
	default:
		if size, b, err = cutNumber(code, b); err != nil {
			return nil, nil, err
		}
	}
	if size > uint64(len(b)) {
		return nil, nil, errTruncated
	}
	return b[:size:size], b[size:], nil
}

// cutNumber takes a size or a count: four bytes for a wide code, else one.
func cutNumber(code byte, b []byte) (uint64, []byte, error) {
	switch wide := code&narrow != 0; {
	case wide && len(b) >= 4:
		return uint64(be.Uint32(b)), b[4:], nil
	case !wide && len(b) >= 1:
		return uint64(b[0]), b[1:], nil
	}
	return 0, nil, errTruncated
}

// cutCount takes the element count from the body of a list, map or array.
func cutCount(code byte, body []byte) (int, []byte, error) {
	if code == codeList0 {
		return 0, nil, nil
	}
	count, elems, err := cutNumber(code, body)
	switch {
	case err != nil:
		return 0, nil, err
	case count > uint64(len(elems))+maxEmptyElems:
		return 0, nil, malformed("a %v claims %d elements in %d bytes", typeOfCode[code], count, len(elems))
	case typeOfCode[code] == TypeMap && count%2 != 0:
		return 0, nil, malformed("a map has a key without a value")
	}
	return int(count), elems, nil
}

func scalar(code byte, body []byte) any {
	switch typeOfCode[code] {
	case TypeBool:
		return boolean(code, body)
	case TypeUbyte:
		return body[0]
	case TypeUshort:
		return uint16(unsigned(body))
	case TypeUint:
		return uint32(unsigned(body))
	case TypeUlong:
		return unsigned(body)
	case TypeByte:
		return int8(body[0])
	case TypeShort:
		return int16(signed(body))
	case TypeInt:
		return int32(signed(body))
	case TypeLong:
		return signed(body)
	case TypeFloat:
		return math.Float32frombits(be.Uint32(body))
	case TypeDouble:
		return math.Float64frombits(be.Uint64(body))
	case TypeChar:
		return Char(be.Uint32(body))
	case TypeTimestamp:
		return timestamp(body)
	case TypeUUID:
		return UUID(body)
	case TypeDecimal32:
		return Decimal32(body)
	case TypeDecimal64:
		return Decimal64(body)
	case TypeDecimal128:
		return Decimal128(body)
	case TypeBinary:
		return append([]byte{}, body...)
	case TypeString:
		return string(body)
	case TypeSymbol:
		return Symbol(body)
	}
	return nil
}

func boolean(code byte, body []byte) bool { return code == codeTrue || unsigned(body) != 0 }

func timestamp(body []byte) time.Time { return time.UnixMilli(signed(body)).UTC() }

func unsigned(body []byte) (n uint64) {
	for _, c := range body {
		n = n<<8 | uint64(c)
	}
	return n
}

func signed(body []byte) int64 {
	unused := 64 - 8*len(body)
	return int64(unsigned(body)<<unused) >> unused
}
