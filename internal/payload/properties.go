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
	timespan       codec.Symbol = "com.microsoft:timespan"
	dateTimeOffset codec.Symbol = "com.microsoft:datetime-offset"
	uri            codec.Symbol = "com.microsoft:uri"

	tick        = 100 * time.Nanosecond
	ticksAt1970 = 621355968000000000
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
		if dst, err = codec.Append(codec.AppendString(dst, name), toAMQP(properties[name])); err != nil {
			return nil, fmt.Errorf("%q is a %T: use nil, a bool, number, string, []byte, [16]byte, time.Time or time.Duration", name, properties[name])
		}
	}
	return codec.EndMap(dst, start, len(properties)), nil
}

// CloneProperties copies properties, so that a caller may reuse its own.
func CloneProperties(properties map[string]any) map[string]any {
	clone := maps.Clone(properties)
	for name, v := range clone {
		if b, ok := v.([]byte); ok {
			clone[name] = bytes.Clone(b)
		}
	}
	return clone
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

func toAMQP(v any) any {
	switch v := v.(type) {
	case uint:
		return uint64(v)
	case [16]byte:
		return codec.UUID(v)
	case time.Duration:
		return codec.Described{Descriptor: timespan, Value: int64(v / tick)}
	}
	return v
}

// fromAMQP gives a plain Go value where there is one. Other values keep their
// codec types, in which they can be sent on unharmed.
func fromAMQP(v any) any {
	switch v := v.(type) {
	case codec.Symbol:
		return string(v)
	case codec.UUID:
		return [16]byte(v)
	case codec.Described:
		name, _ := v.Descriptor.(codec.Symbol)
		ticks, isTicks := v.Value.(int64)
		switch {
		case name == uri:
			return v.Value
		case name == timespan && isTicks && int64(time.Duration(ticks)*tick/tick) == ticks:
			return time.Duration(ticks) * tick
		case name == dateTimeOffset && isTicks:
			return time.UnixMicro((ticks - ticksAt1970) / 10).UTC()
		}
	}
	return v
}

// Ticks gives a time as .NET counts it.
func Ticks(t time.Time) int64 { return t.UnixMicro()*10 + ticksAt1970 }
