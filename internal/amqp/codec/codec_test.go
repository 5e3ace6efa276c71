package codec_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	. "github.com/peeklock/peeklock/internal/amqp/codec" //nolint:revive // the tables are made of its type names
)

func unhex(s string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func encode(t testing.TB, values ...any) (b []byte) {
	t.Helper()
	for _, v := range values {
		var err error
		if b, err = Append(b, v); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

func decode(t *testing.T, b []byte) any {
	t.Helper()
	v, rest, err := Decode(b)
	if err != nil || len(rest) > 0 {
		t.Fatalf("decoding %x left %x: %v", b, rest, err)
	}
	return v
}

// vectors has each value's encoding, then others that mean the same.
var vectors = []struct {
	value any
	hex   []string
}{
	{nil, []string{"40"}},
	{true, []string{"41", "5601"}},
	{false, []string{"42", "5600"}},
	{uint8(200), []string{"50c8"}},
	{uint16(258), []string{"600102"}},
	{uint32(0), []string{"43", "5200", "7000000000"}},
	{uint32(255), []string{"52ff"}},
	{uint32(256), []string{"7000000100"}},
	{uint64(0), []string{"44", "5300"}},
	{uint64(255), []string{"53ff"}},
	{uint64(math.MaxUint64), []string{"80ffffffffffffffff"}},
	{int8(-2), []string{"51fe"}},
	{int16(-2), []string{"61fffe"}},
	{int32(-128), []string{"5480", "71ffffff80"}},
	{int32(128), []string{"7100000080"}},
	{int64(-1), []string{"55ff"}},
	{int64(math.MinInt64), []string{"818000000000000000"}},
	{float32(1), []string{"723f800000"}},
	{float64(-2), []string{"82c000000000000000"}},
	{Char('😀'), []string{"730001f600"}},
	{Decimal32{1, 2, 3, 4}, []string{"7401020304"}},
	{Decimal64{7: 1}, []string{"840000000000000001"}},
	{Decimal128{0: 1}, []string{"9401000000000000000000000000000000"}},
	{UUID{15: 1}, []string{"9800000000000000000000000000000001"}},
	{time.Date(2011, 7, 26, 18, 21, 3, 521e6, time.UTC), []string{"830000013167adb8a1"}},
	{time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), []string{"830000e677d21fdc00"}},
	{[]byte{}, []string{"a000", "b000000000"}},
	{"é", []string{"a102c3a9", "b100000002c3a9"}},
	{Symbol("a"), []string{"a30161", "b30000000161"}},
	{strings.Repeat("a", 255), []string{"a1ff" + strings.Repeat("61", 255)}},
	{strings.Repeat("a", 256), []string{"b100000100" + strings.Repeat("61", 256)}},
	{List(nil), []string{"45", "c00100", "d00000000400000000"}},
	{List{true, nil}, []string{"c003024140"}},
	{List(make([]any, 254)), []string{"c0fffe" + strings.Repeat("40", 254)}},
	{List(make([]any, 255)), []string{"d000000103000000ff" + strings.Repeat("40", 255)}},
	{Map(nil), []string{"c10100"}},
	{Map{{Key: Symbol("b"), Value: nil}, {Key: List(nil), Value: true}}, []string{"c10704a30162404541"}},
	{Array{Type: TypeUUID}, []string{"e0020098"}},
	{Array{Type: TypeNull}, []string{"e0020040", "e00100"}},
	{ArrayOf[uint32](1, 2), []string{"e00a02700000000100000002", "e00402520102"}},
	{ArrayOf(true, true), []string{"e00402560101", "e0020241"}},
	{ArrayOf[Symbol]("a"), []string{"e00701b30000000161", "f000000007 00000001 a30161"}},
	{ArrayOf(List{true}), []string{"e00b01d0 00000005 00000001 41", "e00501c0020141"}},
	{ArrayOf(ArrayOf[uint8](7)), []string{"e00c01f0 00000006 00000001 5007"}},
	{Array{Type: TypeUbyte, Descriptor: uint64(9), Elems: []any{uint8(1)}}, []string{"e006010053095001"}},
	{Array{Type: TypeList, Descriptor: Symbol("d")}, []string{"e00600 00a30164 d0"}},
	{Described{Descriptor: Symbol("d"), Value: Described{Descriptor: uint64(1), Value: nil}}, []string{"00a30164 00530140"}},
}

func TestKnownEncodings(t *testing.T) {
	for _, v := range vectors {
		equal(t, encode(t, v.value), unhex(v.hex[0]))
		for _, h := range v.hex {
			b := unhex(h)
			equal(t, decode(t, b), v.value)
			r := NewReader(append(bytes.Clone(b), 0x41))
			equal(t, r.Raw(), b)
			for n := range len(b) {
				if _, _, err := Decode(b[:n]); !errors.Is(err, ErrMalformed) {
					t.Errorf("%x, cut from %x, gave %v", b[:n], b, err)
				}
			}
		}
	}
}

func TestTypedAppendersAgreeWithAppend(t *testing.T) {
	long := strings.Repeat("x", 256)
	b, list := BeginList(AppendDescriptor(nil, 7))
	b = AppendBinary(AppendSymbol(AppendString(b, long), "s"), []byte(long[1:]))
	b, entries := BeginMap(b)
	b = EndList(EndMap(AppendNull(AppendLong(b, 1)), entries, 1), list, 4)
	equal(t, b, encode(t, Described{Descriptor: uint64(7), Value: List{long, Symbol("s"), []byte(long[1:]), Map{{Key: int64(1)}}}}))
}

func TestMalformedValuesAreRefused(t *testing.T) {
	for name, h := range map[string]string{
		"unknown code":            "57 00",
		"size past the end":       "b0 ffffffff 00",
		"count past the size":     "d0 00000004 ffffffff",
		"bytes after the last":    "c0 03 01 40 40",
		"key without value":       "c1 02 01 40",
		"billions of nulls":       "f0 00000005 ffffffff 40",
		"17 empty lists":          "e0 02 11 45",
		"empty elements, padding": "e0 06 12 40 00000000",
		"array without a type":    "e0 01 01",
		"array described twice":   "e0 06 00 0044 0044 40",
		"array described by null": "e0 04 00 0040 40",
		"endless descriptors":     strings.Repeat("00", 1<<20),
	} {
		_, _, err := Decode(unhex(h))
		_, errValidate := Validate(unhex(h))
		if !errors.Is(err, ErrMalformed) || !errors.Is(errValidate, ErrMalformed) {
			t.Errorf("%s: Decode gave %v and Validate %v", name, err, errValidate)
		}
	}
}

func TestNestingIsBoundedBothWays(t *testing.T) {
	var v any
	for range MaxDepth {
		v = List{v}
	}
	deepest := encode(t, v)
	equal(t, decode(t, deepest), v)
	if _, err := Append(nil, List{v}); err == nil {
		t.Error("one level more was encoded")
	}
	b, start := BeginList(nil)
	if _, _, err := Decode(EndList(append(b, deepest...), start, 1)); err == nil {
		t.Error("one level more was decoded")
	}
}

func TestWhatCannotBeEncodedLeavesTheBufferAlone(t *testing.T) {
	for _, v := range []any{
		struct{}{}, List{1, uint(1)}, Array{}, Array{Type: TypeInt, Elems: []any{int64(1)}},
		Array{Type: TypeNull, Elems: make([]any, 17)}, Array{Type: TypeList, Elems: []any{Described{}}},
	} {
		if b, err := Append([]byte("kept"), v); err == nil || string(b) != "kept" {
			t.Errorf("%#v gave %q, %v", v, b, err)
		}
	}
}

func TestMapGetMatchesStringsAndSymbols(t *testing.T) {
	m := Map{{Key: []byte("a"), Value: 0}, {Key: "a", Value: 1}, {Key: Symbol("b"), Value: nil}}
	for key, want := range map[string][]any{"a": {1, true}, "b": {nil, true}, "c": {nil, false}} {
		v, ok := m.Get(key)
		equal(t, []any{v, ok}, want)
	}
}

func TestReader(t *testing.T) {
	when := time.UnixMilli(5).UTC()
	outer := NewReader(encode(t,
		Described{Descriptor: uint64(7), Value: List{true, uint8(3), int16(-4), Symbol("s"), when, UUID{1}, nil, List{1}, Map{{Key: "k", Value: 1.5}}}},
		"after"))
	code, _ := outer.Descriptor()
	r := outer.List()
	equal(t, []any{code, r.Bool(), r.Uint32(), r.Int(), r.Text(), r.Time(), r.UUID(), r.Time()},
		[]any{uint64(7), true, uint32(3), int64(-4), "s", when, UUID{1}, time.Time{}})
	r.Skip()
	entries := r.Map()
	equal(t, []any{entries.Text(), entries.Value(), entries.More()}, []any{"k", 1.5, false})
	equal(t, []any{r.Null(), r.Uint32(), r.Bytes(), r.Err()}, []any{true, uint32(0), []byte(nil), nil}) // past the end
	equal(t, outer.Text(), "after")
}

func TestAReadersFirstErrorSticks(t *testing.T) {
	for want, v := range map[string]any{"expected uint, found string": "s", "above its limit": uint64(1 << 32)} {
		r := NewReader(encode(t, v, true))
		equal(t, []any{r.Uint32(), r.Bool(), r.More()}, []any{uint32(0), false, false})
		if list := r.List(); list.Err() == nil || !strings.Contains(list.Err().Error(), want) {
			t.Errorf("got %v, want %q", list.Err(), want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, v := range vectors {
		for _, h := range v.hex {
			f.Add(unhex(h))
		}
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		v, rest, err := Decode(b)
		if _, errValidate := Validate(b); (err == nil) != (errValidate == nil) {
			t.Fatalf("Decode gave %v but Validate %v", err, errValidate)
		}
		r := NewReader(b)
		if raw := r.Raw(); err == nil {
			equal(t, raw, b[:len(b)-len(rest)])
			once := encode(t, v)
			equal(t, encode(t, decode(t, once)), once) // by bytes, since NaN is not equal to itself
		}
	})
}
