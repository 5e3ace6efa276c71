package marshal

import (
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/journal"
)

// filler gives each field a value of its own, unexported ones too, so that one
// that is dropped or taken for another shows.
type filler struct {
	t testing.TB
	n int

	// hollow leaves numbers and strings zero, and makes lists and maps empty but not
	// nil. Lists of structs keep an item, for what is inside.
	hollow bool
}

func filled[T any](t testing.TB) *T {
	v := new(T)
	(&filler{t: t}).fill(reflect.ValueOf(v).Elem())
	return v
}

func (f *filler) fill(v reflect.Value) {
	v = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
	f.n++
	if f.fillSpecial(v.Addr().Interface()) {
		return
	}
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			f.fill(v.Field(i))
		}
	case kind == reflect.Slice, kind == reflect.Array:
		if kind == reflect.Slice {
			n := 2
			if f.hollow && v.Type().Elem().Kind() != reflect.Struct {
				n = 0
			}
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			f.fill(v.Index(i))
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		if !f.hollow {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			f.fill(key)
			f.fill(value)
			v.SetMapIndex(key, value)
		}
	case f.hollow:
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(fmt.Sprint("not UTF-8 \xff", f.n))
	case v.CanInt():
		v.SetInt(-int64(f.n))
	case v.CanUint():
		v.SetUint(uint64(f.n%255 + 1))
	case v.CanFloat():
		v.SetFloat(float64(f.n) / 7)
	default:
		f.t.Fatalf("a %s cannot be filled: teach package marshal and this test about it", v.Type())
	}
}

func (f *filler) fillSpecial(p any) bool {
	switch p := p.(type) {
	case *time.Time:
		if !f.hollow {
			*p = time.Unix(int64(f.n)<<28, int64(f.n)).UTC()
		}
	case *error:
		if !f.hollow {
			*p = sentinels[f.n%len(sentinels)].err
		}
	case *atomic.Int64:
		p.Store(int64(f.n))
	case *journal.Blob:
		var data []byte
		f.fill(reflect.ValueOf(&data).Elem())
		*p = journal.BlobOf(data)
	case *eventlog.Batch:
		event := codec.AppendBinary(codec.AppendDescriptor(nil, codec.SectionData), fmt.Append(nil, f.n))
		b, err := eventlog.NewBatch("key", event, event)
		if b.Partition = f.n; err != nil {
			f.t.Fatal(err)
		}
		for field, value := range reflect.ValueOf(b).Fields() {
			if value.IsZero() {
				f.t.Fatalf("this test leaves Batch.%s zero", field.Name)
			}
		}
		*p = b
	case *map[string]any:
		if *p = everyValue(); f.hollow {
			clear(*p)
		}
	default:
		return false
	}
	return true
}

func everyValue() map[string]any {
	return map[string]any{
		"nil": nil, "bool": true, "string": "s", "": "", "bytes": []byte{1},
		"int": -1, "int8": int8(-2), "int16": int16(-3), "int32": int32(-4), "int64": int64(-5),
		"uint": uint(1), "uint8": uint8(2), "uint16": uint16(3), "uint32": uint32(4), "uint64": uint64(5),
		"float32": float32(1.5), "float64": 2.5, "uuid": [16]byte{1}, "duration": time.Nanosecond,
		"time": time.Date(9999, 12, 31, 23, 59, 59, 999999999, time.UTC), "zero time": time.Time{},
		"list":   []any{1, []any{}, map[string]any{"in": time.Hour}},
		"symbol": codec.Symbol("s"), "AMQP uuid": codec.UUID{2}, "array": codec.ArrayOf[int32](1, 2),
		"AMQP list": codec.List{"a"}, "AMQP map": codec.Map{{Key: int32(1), Value: "one"}},
		"uri": codec.Described{Descriptor: codec.Symbol("com.microsoft:uri"), Value: "urn:a"},
	}
}

func wrappedFieldError() error {
	return fmt.Errorf("rule: %w", errors.Join(broker.FieldErrorOf("Body", "too long", true), journal.ErrConflict))
}
