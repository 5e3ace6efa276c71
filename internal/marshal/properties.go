package marshal

import (
	"fmt"
	"reflect"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// A property's value starts with one of these. The stored form of properties
// would not do: reading it turns a symbol into a string, and an array into a list.
const (
	valueAMQP = iota // a value of the codec's, in its encoding
	valueInt
	valueUint
	valueDuration
	valueTime
	valueUUID
	valueList
	valueMap
)

// maxDepth is past what an actor accepts, so that the refusal is the actor's own.
const maxDepth = codec.MaxDepth

var (
	anySize    = reflect.TypeFor[any]().Size()
	errTooDeep = fmt.Errorf("it nests more than %d deep: flatten it, or send it as bytes", maxDepth)
)

func writeProperties(dst []byte, v reflect.Value) ([]byte, error) {
	dst, err := appendMap(dst, v.Interface().(map[string]any), maxDepth)
	if err != nil {
		return nil, &broker.FieldError{Field: "Properties", Problem: err.Error()}
	}
	return dst, nil
}

func readProperties(b []byte, v reflect.Value, r *room) ([]byte, error) {
	m, rest, err := r.cutMap(b, maxDepth)
	v.Set(reflect.ValueOf(m))
	return rest, err
}

func appendMap(dst []byte, m map[string]any, depth int) (_ []byte, err error) {
	dst, start := beginList(dst, len(m))
	for name, v := range m {
		if dst, err = appendValue(protowire.AppendString(dst, name), v, depth); err != nil {
			if depth == maxDepth {
				err = fmt.Errorf("%.64q: %w", name, err)
			}
			return nil, err
		}
	}
	return end(dst, start), nil
}

func appendValue(dst []byte, v any, depth int) (_ []byte, err error) {
	if depth < 0 {
		return nil, errTooDeep
	}
	switch v := v.(type) {
	case int:
		return protowire.AppendVarint(append(dst, valueInt), protowire.EncodeZigZag(int64(v))), nil
	case uint:
		return protowire.AppendVarint(append(dst, valueUint), uint64(v)), nil
	case time.Duration:
		return protowire.AppendVarint(append(dst, valueDuration), protowire.EncodeZigZag(int64(v))), nil
	case time.Time:
		return appendTime(append(dst, valueTime), v), nil
	case [16]byte:
		return append(append(dst, valueUUID), v[:]...), nil
	case map[string]any:
		return appendMap(append(dst, valueMap), v, depth-1)
	case []any:
		dst, start := beginList(append(dst, valueList), len(v))
		for _, item := range v {
			if dst, err = appendValue(dst, item, depth-1); err != nil {
				return nil, err
			}
		}
		return end(dst, start), nil
	}
	return codec.Append(append(dst, valueAMQP), v)
}

func (r *room) cutMap(b []byte, depth int) (map[string]any, []byte, error) {
	n, items, rest, err := r.cutList(b, 2*anySize)
	if err != nil {
		return nil, nil, err
	}
	m := map[string]any{}
	for range n {
		name, value, err := cutBytes(items)
		if err != nil {
			return nil, nil, err
		}
		if m[string(name)], items, err = r.cutValue(value, depth); err != nil {
			return nil, nil, err
		}
	}
	rest, err = endOfList(items, rest)
	return m, rest, err
}

func (r *room) cutValues(b []byte, depth int) ([]any, []byte, error) {
	n, items, rest, err := r.cutList(b, anySize)
	if err != nil {
		return nil, nil, err
	}
	list := make([]any, n)
	for i := range list {
		if list[i], items, err = r.cutValue(items, depth); err != nil {
			return nil, nil, err
		}
	}
	rest, err = endOfList(items, rest)
	return list, rest, err
}

func (r *room) cutValue(b []byte, depth int) (v any, rest []byte, err error) {
	switch {
	case depth < 0:
		return nil, nil, errTooDeep
	case len(b) == 0:
		return nil, nil, errMalformed
	}
	switch kind, b := b[0], b[1:]; kind {
	case valueAMQP:
		return codec.Decode(b)
	case valueInt:
		n, rest, err := cutVarint(b)
		return int(protowire.DecodeZigZag(n)), rest, err
	case valueUint:
		n, rest, err := cutVarint(b)
		return uint(n), rest, err
	case valueDuration:
		n, rest, err := cutVarint(b)
		return time.Duration(protowire.DecodeZigZag(n)), rest, err
	case valueTime:
		return cutTime(b)
	case valueUUID:
		if len(b) >= 16 {
			return [16]byte(b), b[16:], nil
		}
	case valueList:
		return r.cutValues(b, depth-1)
	case valueMap:
		return r.cutMap(b, depth-1)
	}
	return nil, nil, errMalformed
}
