package config

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/payload"
)

// A correlation property or a SQL parameter has its JSON type. What JSON has no
// type for is written as {"Type": "dateTime", "Value": "2030-01-01T00:00:00Z"}.
var typedShape = newShape("a typed value", "Type", "Value")

// tick is the unit in which a duration is stored.
const tick = 100 * time.Nanosecond

// readValues reads an object whose keys are the user's own.
func (r *reader) readValues(v value) map[string]any {
	if !v.present() || v.blank() && v.kind != '{' {
		return nil
	} else if v.kind != '{' {
		r.fail(v.at, `%.60q must be an object: write it as {"name": "value"}`, v.key)
		return nil
	}
	var values map[string]any
	seen := members{}
	for _, n := range v.children {
		name := strings.ToLower(n.key) // filters ignore the case of names
		if r.put(seen, name, v.child(n)); seen[name].node != n {
			continue
		} else if values == nil {
			values = map[string]any{}
		}
		values[n.key] = r.readValue(v.child(n))
	}
	return values
}

func (r *reader) readValue(v value) any {
	name := fmt.Sprintf("%.60q", v.key)
	kind, content := "double", v
	switch v.kind {
	case '"':
		return v.text
	case 't', 'f':
		return v.kind == 't'
	case 'n':
		return nil
	case '0':
		if !strings.ContainsAny(v.text, ".eE") {
			kind = "long"
		} else if whole, fraction, _ := strings.Cut(v.text, "."); fraction == "0" && losesDigits(whole) {
			r.fail(v.at, "%s: a number with a point cannot hold all of these digits: write it without the point", name)
		}
	default:
		found := members{}
		if v.kind == '{' && len(v.children) == 2 {
			found = r.objectWith(v, typedShape, func(value) {})
		}
		if len(found) != 2 {
			r.fail(v.at, `%s holds a list or an object: write one string, number or boolean, or {"Type": ..., "Value": ...}. For one of several values, use SQL's IN`, name)
			return nil
		}
		if kind, content = fold(r.text(found["Type"])), found["Value"]; kind == "string" {
			return r.text(content)
		}
	}
	return convert(r, content, name, func(text string) (any, error) { return parseTyped(kind, text) })
}

func losesDigits(whole string) bool {
	f, _ := strconv.ParseFloat(whole, 64)
	return strconv.FormatFloat(f, 'f', 0, 64) != whole
}

// parseTime wants a zone, since the writer's may not be the server's.
func parseTime(text string) (time.Time, error) {
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = time.Parse("2006-01-02T15:04:05Z0700", text)
	}
	if t = t.UTC().Truncate(time.Millisecond); err == nil {
		_, err = t.MarshalText() // its zone may have moved it out of the years that can be written
	}
	return t, err
}

func parseTyped(kind, text string) (v any, err error) {
	var example string
	switch kind {
	case "boolean", "bool":
		return parseBool(text)
	case "duration", "timespan":
		d, err := parseDuration(text)
		return d.Truncate(tick), err
	case "int", "long":
		v, err = strconv.ParseInt(text, 10, 64)
		example = "42, within 64 bits"
	case "double":
		v, err = strconv.ParseFloat(text, 64)
		example = "1.5"
	case "datetime":
		v, err = parseTime(text)
		example = "2030-01-31T12:00:00Z, with the zone"
	case "binary":
		v, err = base64.StdEncoding.DecodeString(text)
		example = "base64"
	case "guid":
		var id []byte
		if id, err = hex.DecodeString(strings.ReplaceAll(text, "-", "")); err == nil && len(id) == 16 {
			return [16]byte(id), nil
		}
		err, example = hex.ErrLength, "32 hexadecimal digits"
	default:
		return nil, fmt.Errorf("the type %.30q is unknown: write string, int, long, double, boolean, dateTime, duration, guid or binary", kind)
	}
	if err != nil {
		return nil, fmt.Errorf("%.60q is no %s: write it as %s", text, kind, example)
	}
	return v, nil
}

func showValues(values map[string]any) (shown ordered, err error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		v, ok := showValue(values[name])
		if !ok {
			return nil, fmt.Errorf("%.60q is a %T, which a config file cannot hold: give the rule a simpler value", name, values[name])
		}
		shown = append(shown, pair{name, v})
	}
	return shown, nil
}

func showValue(v any) (shown any, ok bool) {
	typed := func(kind, text string) (any, bool) { return ordered{{"Type", kind}, {"Value", text}}, true }
	switch v := v.(type) {
	case nil, string, bool:
		return v, true
	case int, int8, int16, int32, int64, uint8, uint16, uint32:
		return json.Number(fmt.Sprint(v)), true
	case uint64:
		return json.Number(fmt.Sprint(v)), v <= math.MaxInt64
	case float32:
		return showValue(float64(v))
	case float64:
		text := strconv.FormatFloat(v, 'g', -1, 64)
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return typed("double", text)
		} else if !strings.ContainsAny(text, ".e") {
			text += ".0" // or it would be read as an integer, which divides differently
		}
		return json.Number(text), true
	case time.Time:
		return typed("dateTime", v.UTC().Format(time.RFC3339Nano))
	case time.Duration:
		if v <= 0 {
			return typed("duration", v.String())
		}
		return typed("duration", manage.FormatDuration(v))
	case [16]byte:
		return typed("guid", payload.FormatUUID(v))
	case []byte:
		return typed("binary", base64.StdEncoding.EncodeToString(v))
	}
	return nil, false
}
