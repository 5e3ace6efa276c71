package servicebus

import (
	"math"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// arguments is the body of a management request. SDKs differ in the widths of
// their integers, and in lists against arrays, so any of them will do. The
// first error sticks: read all, then check err.
type arguments struct {
	values codec.Map
	err    error
}

// kind is a type that an argument may have.
type kind[T any] struct {
	name string
	from func(any) (T, bool)
}

var (
	anInteger = kind[int64]{"an integer", asInteger}
	aCount    = kind[int]{"an integer", asCount}
	aTime     = kind[time.Time]{"a timestamp", is[time.Time]}
	aString   = kind[string]{"a string", codec.Text}
	aBool     = kind[bool]{"a boolean", is[bool]}
	aBinary   = kind[[]byte]{"binary", is[[]byte]}
	aMap      = kind[codec.Map]{"a map", is[codec.Map]}

	lockTokens = listOf("an array of uuids", func(v any) (broker.LockToken, bool) {
		token, ok := v.(codec.UUID)
		return broker.LockToken(token), ok
	})
	sequenceNumbers = listOf("an array of longs", func(v any) (broker.SequenceNumber, bool) {
		n, ok := asInteger(v)
		return broker.SequenceNumber(n), ok
	})
	encodedMessages = listOf("a list of maps, each with a binary 'message'", func(v any) ([]byte, bool) {
		entry, _ := v.(codec.Map)
		message, _ := entry.Get("message")
		return is[[]byte](message)
	})
)

// optional returns an argument, and whether it was given. Null counts as not given.
func optional[T any](a *arguments, name string, k kind[T]) (value T, given bool) {
	raw, _ := a.values.Get(name)
	if raw == nil {
		return value, false
	}
	if value, given = k.from(raw); !given && a.err == nil {
		a.err = errArgument("The request's '%s' must be %s.", name, k.name)
	}
	return value, given
}

func required[T any](a *arguments, name string, k kind[T]) T {
	value, given := optional(a, name, k)
	if !given && a.err == nil {
		a.err = errArgument("The request needs '%s', as %s.", name, k.name)
	}
	return value
}

func is[T any](v any) (T, bool) {
	t, ok := v.(T)
	return t, ok
}

func listOf[T any](name string, element func(any) (T, bool)) kind[[]T] {
	return kind[[]T]{name, func(v any) ([]T, bool) {
		elements, ok := v.(codec.List)
		if array, isArray := v.(codec.Array); isArray {
			elements, ok = array.Elems, true
		}
		list := make([]T, len(elements))
		for i := 0; ok && i < len(list); i++ {
			list[i], ok = element(elements[i])
		}
		return list, ok
	}}
}

// asCount is asInteger for a number that the queue bounds anyway.
func asCount(v any) (int, bool) {
	n, ok := asInteger(v)
	return int(min(max(n, math.MinInt32), math.MaxInt32)), ok
}

func asInteger(v any) (int64, bool) {
	switch n := v.(type) {
	case int8:
		return int64(n), true
	case int16:
		return int64(n), true
	case int32:
		return int64(n), true
	case int64:
		return n, true
	case uint8:
		return int64(n), true
	case uint16:
		return int64(n), true
	case uint32:
		return int64(n), true
	case uint64:
		return int64(min(n, math.MaxInt64)), true
	}
	return 0, false
}
