package payload

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// The application properties that explain a dead letter.
const (
	DeadLetterReason      = "DeadLetterReason"
	DeadLetterDescription = "DeadLetterErrorDescription"
)

// .NET's descriptors for values that AMQP has no type for.
const (
	DescribesDuration   = "com.microsoft:timespan"
	DescribesDateOffset = "com.microsoft:datetime-offset"
	DescribesURI        = "com.microsoft:uri"
)

// .NET counts dates and durations in ticks, and dates from the year 1.
const (
	Tick        = 100 * time.Nanosecond
	TicksAt1970 = 621355968000000000
)

// AppendProperties appends Go values as an application-properties section, in
// name order. It appends nothing if there are none.
func AppendProperties(dst []byte, properties map[string]any) ([]byte, error) {
	if len(properties) == 0 {
		return dst, nil
	}
	dst, start := codec.BeginMap(codec.AppendDescriptor(dst, codec.SectionApplicationProperties))
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		var err error
		if dst, err = appendValue(codec.AppendString(dst, name), properties[name]); err != nil {
			return nil, fmt.Errorf("%.64q: %w", name, err)
		}
	}
	return codec.EndMap(dst, start, len(properties)), nil
}

// maxNesting is well inside the codec's bound, which also counts the sections
// around a value. What cannot be read back must not be stored.
const maxNesting = codec.MaxDepth / 2

var errTooDeep = fmt.Errorf("it nests more than %d deep: flatten it, or send it as bytes", maxNesting)

func appendValue(dst []byte, v any) ([]byte, error) {
	converted, err := toAMQP(v, maxNesting)
	if err != nil {
		return nil, err
	}
	if dst, err = codec.Append(dst, converted); err != nil {
		return nil, fmt.Errorf("a %T cannot be sent: use nil, a bool, number, string, []byte, [16]byte, time.Time or time.Duration, or an []any or map[string]any of those", v)
	}
	return dst, nil
}

// CloneProperties copies properties, so that a caller may reuse its own.
func CloneProperties(properties map[string]any) map[string]any {
	clone, _ := cloneValue(properties, maxNesting+1).(map[string]any)
	return clone
}

// cloneValue stops at a depth that will be refused anyway.
func cloneValue(v any, depth int) any {
	switch v := v.(type) {
	case []byte:
		return bytes.Clone(v)
	case []any:
		v = slices.Clone(v)
		for i := 0; depth > 0 && i < len(v); i++ {
			v[i] = cloneValue(v[i], depth-1)
		}
		return v
	case map[string]any:
		v = maps.Clone(v)
		for name := range v {
			if depth > 0 {
				v[name] = cloneValue(v[name], depth-1)
			}
		}
		return v
	}
	return v
}

// DecodeProperties gives an application-properties section as Go values, or nil if it has none.
func DecodeProperties(section []byte) map[string]any {
	var properties map[string]any
	r := codec.SectionReader(section)
	for entries := r.Map(); entries.More(); {
		if properties == nil {
			properties = map[string]any{}
		}
		name := entries.Text()
		properties[name] = fromAMQP(entries.Value())
	}
	return properties
}

// toAMQP takes Go values and the codec's, which may nest depth deep.
func toAMQP(v any, depth int) (any, error) {
	var inside []any
	switch v := v.(type) {
	case uint:
		return uint64(v), nil
	case [16]byte:
		return codec.UUID(v), nil
	case time.Duration:
		return codec.Described{Descriptor: codec.Symbol(DescribesDuration), Value: int64(v / Tick)}, nil
	case []any:
		return convertAll(v, depth)
	case map[string]any:
		names := slices.Sorted(maps.Keys(v))
		for _, name := range names {
			inside = append(inside, v[name])
		}
		values, err := convertAll(inside, depth)
		m := make(codec.Map, len(values))
		for i := range values {
			m[i] = codec.Entry{Key: names[i], Value: values[i]}
		}
		return m, err
	case codec.List:
		inside = v
	case codec.Array:
		inside = append([]any{v.Descriptor}, v.Elems...)
	case codec.Described:
		inside = []any{v.Descriptor, v.Value}
	case codec.Map:
		for _, e := range v {
			inside = append(inside, e.Key, e.Value)
		}
	default:
		return v, nil
	}
	_, err := convertAll(inside, depth) // the codec's own need only their depth checked
	return v, err
}

func convertAll(values []any, depth int) (list codec.List, err error) {
	if depth == 0 {
		return nil, errTooDeep
	}
	list = make(codec.List, len(values))
	for i := range values {
		if list[i], err = toAMQP(values[i], depth-1); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// fromAMQP gives a plain Go value where there is one. Other values keep their
// codec types, in which they can be sent on unharmed.
func fromAMQP(v any) any {
	switch v := v.(type) {
	case codec.Symbol:
		return string(v)
	case codec.UUID:
		return [16]byte(v)
	case codec.Array:
		return fromAMQP(codec.List(v.Elems))
	case codec.List:
		list := make([]any, len(v))
		for i := range v {
			list[i] = fromAMQP(v[i])
		}
		return list
	case codec.Map:
		m := make(map[string]any, len(v))
		for _, e := range v {
			name, isText := codec.Text(e.Key)
			if !isText {
				return v
			}
			m[name] = fromAMQP(e.Value)
		}
		return m
	case codec.Described:
		name, _ := v.Descriptor.(codec.Symbol)
		ticks, isTicks := v.Value.(int64)
		switch {
		case name == DescribesURI:
			return v.Value
		case name == DescribesDuration && isTicks && int64(time.Duration(ticks)*Tick/Tick) == ticks:
			return time.Duration(ticks) * Tick
		case name == DescribesDateOffset && isTicks:
			return time.UnixMicro((ticks - TicksAt1970) / 10).UTC()
		}
	}
	return v
}

// Ticks gives a time as .NET counts it.
func Ticks(t time.Time) int64 { return t.UnixMicro()*10 + TicksAt1970 }
