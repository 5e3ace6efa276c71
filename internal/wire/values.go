package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

// ValueTypes are the types of a typed value. The value is a string, but that of
// a list or a map holds further values. What has no other type is "amqp": its
// encoding, in base64.
const ValueTypes = "string, symbol, boolean, byte, short, int, long, ubyte, ushort, uint, ulong, float, double, timestamp, duration, uuid, binary, uri, list, map, amqp"

const (
	maxExact = 1<<53 - 1 // the largest whole number that JavaScript holds
	maxDepth = 30
)

type typed struct {
	Type  string `json:"type"`
	Value any    `json:"value"`
}

// PropertiesOf shows an application-properties section that is known to be valid.
func PropertiesOf(section []byte) Properties {
	entries, _ := codec.DecodeMap(section)
	if len(entries) == 0 {
		return nil
	}
	shown := make(Properties, len(entries))
	for _, e := range entries {
		name, isText := codec.Text(e.Key)
		if !isText {
			name = fmt.Sprintf("%s", e.Key)
		}
		shown[name] = ValueOf(e.Value)
	}
	return shown
}

// ValueOf shows one of the codec's values so that [ParseValue] gives it back.
func ValueOf(v any) json.RawMessage {
	text, _ := json.Marshal(show(v, maxDepth)) // show gives only what JSON holds
	return text
}

func show(v any, depth int) any {
	if shown, ok := showScalar(v); ok {
		return shown
	}
	if list, ok := v.(codec.List); ok && depth > 0 {
		shown := make([]any, len(list))
		for i := range list {
			shown[i] = show(list[i], depth-1)
		}
		return typed{"list", shown}
	}
	if m, ok := v.(codec.Map); ok && depth > 0 {
		shown := map[string]any{}
		for _, e := range m {
			if name, ok := e.Key.(string); ok && utf8.ValidString(name) {
				shown[name] = show(e.Value, depth-1)
			}
		}
		if len(shown) == len(m) {
			return typed{"map", shown}
		}
	}
	encoded, _ := codec.Append(nil, v) // it was decoded, so it encodes
	return typed{"amqp", encoded}
}

var integerNames = map[string]string{
	"int8": "byte", "int16": "short", "int32": "int", "uint8": "ubyte", "uint16": "ushort", "uint32": "uint", "uint64": "ulong",
}

func showScalar(v any) (shown any, ok bool) {
	switch v := v.(type) {
	case nil, bool:
		return v, true
	case string:
		return v, utf8.ValidString(v)
	case codec.Symbol:
		return typed{"symbol", v}, utf8.ValidString(string(v))
	case int64:
		if -maxExact <= v && v <= maxExact {
			return v, true
		}
		return typed{"long", strconv.FormatInt(v, 10)}, true
	case int8, int16, int32, uint8, uint16, uint32, uint64:
		return typed{integerNames[fmt.Sprintf("%T", v)], fmt.Sprint(v)}, true
	case float32:
		return typed{"float", fmt.Sprint(v)}, true
	case float64:
		if v == math.Trunc(v) || math.IsNaN(v) { // a whole one would come back as a long
			return typed{"double", fmt.Sprint(v)}, true
		}
		return v, true
	case time.Time:
		return typed{"timestamp", v.UTC().Format(time.RFC3339Nano)}, v.UTC().Year() >= 0 && v.UTC().Year() <= 9999
	case codec.UUID:
		return typed{"uuid", payload.FormatUUID(v)}, true
	case []byte:
		return typed{"binary", base64.StdEncoding.EncodeToString(v)}, true
	case codec.Described:
		name, _ := v.Descriptor.(codec.Symbol)
		if uri, ok := v.Value.(string); ok && name == payload.DescribesURI {
			return typed{"uri", uri}, utf8.ValidString(uri)
		}
		ticks, ok := v.Value.(int64)
		d := time.Duration(ticks) * payload.Tick
		return typed{"duration", d.String()}, ok && name == payload.DescribesDuration && int64(d/payload.Tick) == ticks
	}
	return nil, false
}

// Parse gives the properties as the codec's values. Its error is a [Refusal] that names field.
func (p Properties) Parse(field string) (map[string]any, error) {
	if len(p) == 0 {
		return nil, nil
	}
	values := make(map[string]any, len(p))
	for _, name := range slices.Sorted(maps.Keys(p)) {
		var err error
		if values[name], err = ParseValue(p[name]); err != nil {
			return nil, Invalid("%s: %.64q: %v", field, name, err)
		}
	}
	return values, nil
}

// ParseValue reads a plain or typed value as one of the codec's.
func ParseValue(text json.RawMessage) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var v any
	if err := decoder.Decode(&v); err != nil {
		return nil, err
	}
	return parse(v, maxDepth)
}

func parse(v any, depth int) (_ any, err error) {
	switch v := v.(type) {
	case json.Number:
		if strings.ContainsAny(string(v), ".eE") {
			return parseScalar("double", string(v))
		}
		return parseScalar("long", string(v))
	case []any:
		return parseCompound("list", v, depth)
	case map[string]any:
		kind, _ := v["type"].(string)
		value, has := v["value"]
		if kind == "" || !has || len(v) != 2 {
			return nil, errors.New(`an object must be {"type": ..., "value": ...}: for a map, write {"type": "map", "value": {...}}`)
		}
		switch value.(type) {
		case string, json.Number, bool:
			return parseScalar(kind, fmt.Sprint(value))
		}
		return parseCompound(kind, value, depth)
	}
	return v, nil
}

func parseCompound(kind string, v any, depth int) (_ any, err error) {
	if depth == 0 {
		return nil, fmt.Errorf("it nests more than %d deep: flatten it", maxDepth)
	}
	if items, ok := v.([]any); ok && kind == "list" {
		list := make(codec.List, len(items))
		for i := 0; i < len(items) && err == nil; i++ {
			list[i], err = parse(items[i], depth-1)
		}
		return list, err
	}
	members, ok := v.(map[string]any)
	if !ok || kind != "map" {
		return nil, fmt.Errorf("the value does not suit the type %.30q: a list has an array, a map an object, and the others a string", kind)
	}
	m := codec.Map{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		value, err := parse(members[name], depth-1)
		if err != nil {
			return nil, err
		}
		m = append(m, codec.Entry{Key: name, Value: value})
	}
	return m, nil
}

func signed[T int8 | int16 | int32 | int64](text string, bits int) (any, error) {
	n, err := strconv.ParseInt(text, 10, bits)
	return T(n), err
}

func unsigned[T uint8 | uint16 | uint32 | uint64](text string, bits int) (any, error) {
	n, err := strconv.ParseUint(text, 10, bits)
	return T(n), err
}

const inRange = "a number in its range"

var scalars = map[string]struct {
	parse   func(text string) (any, error)
	example string
}{
	"string":  {func(s string) (any, error) { return s, nil }, ""},
	"symbol":  {func(s string) (any, error) { return codec.Symbol(s), nil }, ""},
	"boolean": {func(s string) (any, error) { return strconv.ParseBool(s) }, "true or false"},
	"byte":    {func(s string) (any, error) { return signed[int8](s, 8) }, inRange},
	"short":   {func(s string) (any, error) { return signed[int16](s, 16) }, inRange},
	"int":     {func(s string) (any, error) { return signed[int32](s, 32) }, inRange},
	"long":    {func(s string) (any, error) { return signed[int64](s, 64) }, inRange},
	"ubyte":   {func(s string) (any, error) { return unsigned[uint8](s, 8) }, inRange},
	"ushort":  {func(s string) (any, error) { return unsigned[uint16](s, 16) }, inRange},
	"uint":    {func(s string) (any, error) { return unsigned[uint32](s, 32) }, inRange},
	"ulong":   {func(s string) (any, error) { return unsigned[uint64](s, 64) }, inRange},
	"double":  {func(s string) (any, error) { return strconv.ParseFloat(s, 64) }, inRange},
	"float": {func(s string) (any, error) {
		f, err := strconv.ParseFloat(s, 32)
		return float32(f), err
	}, inRange},
	"timestamp": {func(s string) (any, error) { return time.Parse(time.RFC3339, s) }, "2030-01-31T12:00:00Z"},
	"binary":    {func(s string) (any, error) { return base64.StdEncoding.DecodeString(s) }, "base64"},
	"uuid":      {func(s string) (any, error) { return ParseUUID(s) }, "32 hexadecimal digits"},
	"uri": {func(s string) (any, error) {
		return codec.Described{Descriptor: codec.Symbol(payload.DescribesURI), Value: s}, nil
	}, ""},
	"duration": {func(s string) (any, error) {
		d, err := time.ParseDuration(s) // which may be negative
		if err != nil {
			d, err = ParseDuration(s)
		}
		return codec.Described{Descriptor: codec.Symbol(payload.DescribesDuration), Value: int64(d / payload.Tick)}, err
	}, "90s, 3d or PT5M"},
	"amqp": {func(s string) (any, error) {
		encoded, err := base64.StdEncoding.DecodeString(s)
		v, rest, decodeErr := codec.Decode(encoded)
		if len(rest) > 0 {
			return nil, codec.ErrMalformed
		}
		return v, errors.Join(err, decodeErr)
	}, "one encoded AMQP value, in base64"},
}

func parseScalar(kind, text string) (any, error) {
	scalar, ok := scalars[kind]
	if !ok {
		return nil, fmt.Errorf("the type %.30q is unknown, or takes no such value: use one of %s", kind, ValueTypes)
	}
	v, err := scalar.parse(text)
	if err != nil {
		return nil, fmt.Errorf("%.60q is no %s: write it as %s", text, kind, scalar.example)
	}
	return v, nil
}

// ParseUUID reads a uuid or a lock token.
func ParseUUID(text string) (codec.UUID, error) {
	id, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	if err != nil || len(id) != len(codec.UUID{}) {
		return codec.UUID{}, hex.ErrLength
	}
	return codec.UUID(id), nil
}
