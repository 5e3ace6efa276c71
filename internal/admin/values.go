package admin

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/payload"
)

// The typed values of SQL parameters and correlation properties.

const (
	pairName    = "KeyValueOfstringanyType"
	valuePrefix = "d6p1" // the JavaScript client cuts off exactly four characters
)

func describeValues(name string, values map[string]any) *node {
	if len(values) == 0 {
		return nil
	}
	pairs := branch(name)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		typ, text := formatValue(values[key])
		value := leaf("Value", text).typed(valuePrefix+":"+typ).with("xmlns:"+valuePrefix, "http://www.w3.org/2001/XMLSchema")
		pairs.children = append(pairs.children, branch(pairName, leaf("Key", key), value))
	}
	return pairs
}

// formatValue says "long" only when it must, because the Go and JavaScript
// clients cannot read it. A type that came by another door and that no admin
// client knows is shown as a string.
func formatValue(value any) (typ, text string) {
	switch v := value.(type) {
	case nil:
		return "string", ""
	case bool:
		return "boolean", strconv.FormatBool(v)
	case time.Time:
		return "dateTime", v.UTC().Format(time.RFC3339Nano)
	case time.Duration:
		return "duration", formatSignedDuration(v)
	case []byte:
		return "string", base64.StdEncoding.EncodeToString(v)
	case [16]byte:
		return "string", payload.FormatUUID(v)
	}
	switch v, text := reflect.ValueOf(value), fmt.Sprint(value); {
	case v.CanFloat():
		return "double", strings.NewReplacer("+Inf", "INF", "Inf", "INF").Replace(text)
	case v.CanInt() && v.Int() == int64(int32(v.Int())), v.CanUint() && v.Uint() <= math.MaxInt32:
		return "int", text
	case v.CanInt(), v.CanUint() && v.Uint() <= math.MaxInt64:
		return "long", text
	default:
		return "string", text
	}
}

func formatSignedDuration(d time.Duration) string {
	switch {
	case d == 0:
		return "PT0S"
	case d < 0:
		return "-" + manage.FormatDuration(d.Abs())
	}
	return manage.FormatDuration(d)
}

func readValues(n *node) (map[string]any, error) {
	pairs, err := n.each(pairName)
	if err != nil || len(pairs) == 0 {
		return nil, err
	}
	values := map[string]any{}
	for _, pair := range pairs {
		key, value := pair.child("Key").text(), pair.child("Value")
		if err := cmp.Or(pair.only("Key", "Value"), pair.plain("Key", "Value")); err != nil {
			return nil, err
		}
		if _, repeated := values[key]; repeated || key == "" || value == nil {
			return nil, badRequest("Each of the %s needs a Value, and a Key of its own: see '%.60s'.", n.name, key)
		}
		if values[key], err = parseValue(value); err != nil {
			return nil, badRequest("The value '%.60s' of '%.60s' is no valid '%.30s'. Use a string, int (32 bits), long, boolean, double, dateTime or duration.", value.text(), key, value.typ)
		}
	}
	return values, nil
}

func parseValue(n *node) (any, error) {
	switch n.typ {
	case "string", "":
		return n.text(), nil
	case "boolean":
		return n.boolean()
	case "int":
		i, err := strconv.ParseInt(n.word(), 10, 32)
		return int32(i), err
	case "long":
		return strconv.ParseInt(n.word(), 10, 64)
	case "double":
		return strconv.ParseFloat(n.word(), 64)
	case "dateTime":
		if t, err := time.Parse("2006-01-02T15:04:05", n.word()); err == nil {
			return t, nil
		}
		return time.Parse(time.RFC3339, n.word())
	case "duration":
		text, negative := strings.CutPrefix(n.word(), "-")
		d, err := manage.ParseDuration(text)
		if negative {
			d = -d
		}
		return d, err
	}
	return nil, errors.ErrUnsupported
}
