package marshal

import (
	"fmt"
	"hash/crc32"
	"math"
	"reflect"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// coder writes and reads the values of one type. It is given addressable ones,
// and reads only into zero ones.
type coder struct {
	wire  protowire.Type
	write func(dst []byte, v reflect.Value) ([]byte, error)
	read  func(b []byte, v reflect.Value, r *room) (rest []byte, err error)
}

// coderOf works out once how a type crosses. The type must not contain itself.
func coderOf(t reflect.Type) coder {
	if c, ok := specialCoder(t); ok {
		return c
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		return numberCoder(
			func(v reflect.Value) uint64 { return protowire.EncodeBool(v.Bool()) },
			func(v reflect.Value, n uint64) bool { v.SetBool(n == 1); return n <= 1 })
	case zero.CanInt():
		return numberCoder(
			func(v reflect.Value) uint64 { return protowire.EncodeZigZag(v.Int()) },
			func(v reflect.Value, n uint64) bool {
				v.SetInt(protowire.DecodeZigZag(n))
				return v.Int() == protowire.DecodeZigZag(n)
			})
	case zero.CanUint():
		return numberCoder(reflect.Value.Uint, func(v reflect.Value, n uint64) bool { v.SetUint(n); return v.Uint() == n })
	case zero.CanFloat():
		return numberCoder(
			func(v reflect.Value) uint64 { return math.Float64bits(v.Float()) },
			func(v reflect.Value, n uint64) bool { v.SetFloat(math.Float64frombits(n)); return true })
	case t.Kind() == reflect.String:
		c := bytesCoder(func(v reflect.Value, b []byte) bool { v.SetString(string(b)); return true })
		c.write = func(dst []byte, v reflect.Value) ([]byte, error) { return protowire.AppendString(dst, v.String()), nil }
		return c
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return bytesCoder(func(v reflect.Value, b []byte) bool { v.SetBytes(b); return true })
	case t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		return bytesCoder(func(v reflect.Value, b []byte) bool { copy(v.Bytes(), b); return len(b) == v.Len() })
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return listCoder(t)
	case t.Kind() == reflect.Map:
		return mapCoder(t)
	case t.Kind() == reflect.Pointer:
		return pointerCoder(t)
	case t.Kind() == reflect.Struct:
		return structCoder(t)
	}
	return refusal(fmt.Errorf("a %s has no form between nodes: give it one in package marshal", t))
}

func refusal(err error) coder {
	return coder{
		protowire.BytesType,
		func([]byte, reflect.Value) ([]byte, error) { return nil, err },
		func([]byte, reflect.Value, *room) ([]byte, error) { return nil, err },
	}
}

func numberCoder(get func(reflect.Value) uint64, set func(reflect.Value, uint64) (fits bool)) coder {
	return coder{
		protowire.VarintType,
		func(dst []byte, v reflect.Value) ([]byte, error) { return protowire.AppendVarint(dst, get(v)), nil },
		func(b []byte, v reflect.Value, _ *room) ([]byte, error) {
			n, rest, err := cutVarint(b)
			if err == nil && !set(v, n) {
				return nil, fmt.Errorf("it does not fit a %s", v.Type())
			}
			return rest, err
		},
	}
}

func bytesCoder(set func(reflect.Value, []byte) (fits bool)) coder {
	return coder{
		protowire.BytesType,
		func(dst []byte, v reflect.Value) ([]byte, error) { return protowire.AppendBytes(dst, v.Bytes()), nil },
		func(b []byte, v reflect.Value, _ *room) ([]byte, error) {
			inside, rest, err := cutBytes(b)
			if err == nil && !set(v, inside) {
				return nil, fmt.Errorf("%d bytes are no %s", len(inside), v.Type())
			}
			return rest, err
		},
	}
}

func pointerCoder(t reflect.Type) coder {
	elem := coderOf(t.Elem())
	return coder{
		elem.wire,
		func(dst []byte, v reflect.Value) ([]byte, error) {
			if v.IsNil() { // a field would have been left out
				return nil, fmt.Errorf("a list or a map holds a nil %s", t)
			}
			return elem.write(dst, v.Elem())
		},
		func(b []byte, v reflect.Value, r *room) ([]byte, error) {
			v.Set(reflect.New(t.Elem()))
			return elem.read(b, v.Elem(), r)
		},
	}
}

func listCoder(t reflect.Type) coder {
	item := coderOf(t.Elem())
	write := func(dst []byte, v reflect.Value) (_ []byte, err error) {
		dst, start := beginList(dst, v.Len())
		for i := range v.Len() {
			if dst, err = item.write(dst, v.Index(i)); err != nil {
				return nil, err
			}
		}
		return end(dst, start), nil
	}
	read := func(b []byte, v reflect.Value, r *room) ([]byte, error) {
		n, items, rest, err := r.cutList(b, t.Elem().Size())
		switch {
		case err != nil:
			return nil, err
		case t.Kind() == reflect.Slice:
			v.Grow(max(n, 1)) // an empty one is not nil
			v.SetLen(n)
		case n != t.Len():
			return nil, fmt.Errorf("%d items are no %s", n, t)
		}
		for i := range n {
			if items, err = item.read(items, v.Index(i), r); err != nil {
				return nil, err
			}
		}
		return endOfList(items, rest)
	}
	return coder{protowire.BytesType, write, read}
}

func mapCoder(t reflect.Type) coder {
	key, value := coderOf(t.Key()), coderOf(t.Elem())
	write := func(dst []byte, v reflect.Value) (_ []byte, err error) {
		dst, start := beginList(dst, v.Len())
		k, e := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for entry := v.MapRange(); entry.Next(); {
			k.SetIterKey(entry)
			e.SetIterValue(entry)
			if dst, err = key.write(dst, k); err != nil {
				return nil, err
			}
			if dst, err = value.write(dst, e); err != nil {
				return nil, err
			}
		}
		return end(dst, start), nil
	}
	read := func(b []byte, v reflect.Value, r *room) ([]byte, error) {
		n, items, rest, err := r.cutList(b, t.Key().Size()+t.Elem().Size())
		if err != nil {
			return nil, err
		}
		v.Set(reflect.MakeMap(t))
		for range n {
			k, e := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			if items, err = key.read(items, k, r); err != nil {
				return nil, err
			}
			if items, err = value.read(items, e, r); err != nil {
				return nil, err
			}
			v.SetMapIndex(k, e)
		}
		return endOfList(items, rest)
	}
	return coder{protowire.BytesType, write, read}
}

type field struct {
	name   string
	index  int
	number protowire.Number
	coder
}

func numberOf(name string) protowire.Number {
	return protowire.Number(crc32.ChecksumIEEE([]byte(name))%uint32(protowire.MaxValidNumber)) + 1
}

func fieldsOf(t reflect.Type) (fields []field) {
	for f := range t.Fields() {
		switch {
		case f.IsExported():
			fields = append(fields, field{f.Name, f.Index[0], numberOf(f.Name), coderOf(f.Type)})
		case f.Type.Size() > 0:
			err := fmt.Errorf("it is not exported: give %s a stand-in in package marshal", t)
			fields = append(fields, field{f.Name, f.Index[0], numberOf(f.Name), refusal(err)})
		}
	}
	return fields
}

func structCoder(t reflect.Type) coder {
	fields := fieldsOf(t)
	numbers := make([]protowire.Number, len(fields))
	for i, f := range fields {
		numbers[i] = f.number
	}
	write := func(dst []byte, v reflect.Value) (_ []byte, err error) {
		dst, start := begin(dst)
		for i := range fields {
			f := &fields[i]
			if value := v.Field(f.index); !value.IsZero() {
				if dst, err = f.write(protowire.AppendTag(dst, f.number, f.wire), value); err != nil {
					return nil, fmt.Errorf("%s: %w", f.name, err)
				}
			}
		}
		return end(dst, start), nil
	}
	read := func(b []byte, v reflect.Value, r *room) ([]byte, error) {
		b, rest, err := cutBytes(b)
		for err == nil && len(b) > 0 {
			number, wire, size := protowire.ConsumeTag(b)
			if size < 0 {
				return nil, errMalformed
			}
			if i := slices.Index(numbers, number); i < 0 {
				b, err = skip(b[size:], wire)
			} else {
				b, err = fields[i].readInto(v, b[size:], wire, r)
			}
		}
		return rest, err
	}
	return coder{protowire.BytesType, write, read}
}

func (f *field) readInto(parent reflect.Value, b []byte, wire protowire.Type, r *room) ([]byte, error) {
	v := parent.Field(f.index)
	if wire != f.wire || !v.IsZero() { // of another type, or given twice
		return nil, fmt.Errorf("%s: %w", f.name, errMalformed)
	}
	rest, err := f.read(b, v, r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.name, err)
	}
	return rest, nil
}

// skip passes over a field of a newer release.
func skip(b []byte, wire protowire.Type) (rest []byte, err error) {
	switch wire {
	case protowire.VarintType:
		_, rest, err = cutVarint(b)
	case protowire.BytesType:
		_, rest, err = cutBytes(b)
	default:
		err = errMalformed
	}
	return rest, err
}
