package filter

import (
	"encoding/hex"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/payload"
)

// convert gives v the kind of the property that it replaces, where it can.
// Otherwise v stays as it is.
func convert(v value, to kind) value {
	converted, ok := v, false
	switch {
	case v.kind == to:
	case v.kind.isNumber() && to.isNumber():
		converted, ok = convertNumber(v, to)
	case v.family() == kindDate && (to == kindDate || to == kindDateOffset):
		converted.kind, ok = to, true
	case v.family() == kindString:
		converted, ok = convertText(v, to)
	}
	if !ok {
		return v
	}
	return converted
}

// convertNumber follows C#'s implicit conversions. It also narrows an integer
// that fits, as C# does a constant, since any sum with a literal is a long.
func convertNumber(v value, to kind) (value, bool) {
	switch {
	case v.kind.isInteger() && to.isInteger():
		converted, err := integer(to, v.negative, v.magnitude)
		return converted, err == nil
	case v.kind.isInteger() && to == kindDecimal:
		converted, err := decimal(v.toRational())
		return converted, err == nil
	case v.kind.isInteger(), v.kind == kindFloat && to == kindDouble:
		return value{kind: to, float: v.toFloat(to)}, true
	}
	return null, false
}

var (
	guidText     = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
	durationText = regexp.MustCompile(`^(-?)(?:(\d{1,7})\.)?([01]?\d|2[0-3]):([0-5]?\d)(?::([0-5]?\d)(?:\.(\d{1,7}))?)?$`)
)

// convertText reads the types that the language has no literal for.
func convertText(v value, to kind) (value, bool) {
	s := string(v.bytes)
	switch to {
	case kindString, kindURI:
		return value{kind: to, bytes: v.bytes}, true
	case kindGUID:
		id, _ := hex.DecodeString(strings.ReplaceAll(s, "-", ""))
		return value{kind: to, bytes: id}, guidText.MatchString(s)
	case kindDuration:
		return parseDuration(s)
	case kindDate, kindDateOffset:
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
			if t, err := time.Parse(layout, s); err == nil {
				return convert(date(t), to), true
			}
		}
	}
	return null, false
}

// parseDuration reads .NET's form: [-][days.]hours:minutes[:seconds[.fraction]].
func parseDuration(s string) (value, bool) {
	parts := durationText.FindStringSubmatch(s)
	if parts == nil {
		return null, false
	}
	parts[6] = (parts[6] + "0000000")[:7]
	var ticks uint64
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second, tick} {
		n, _ := strconv.ParseUint(parts[2+i], 10, 64) // a part left out is 0
		ticks += n * uint64(unit/tick)
	}
	v, err := integer(kindDuration, parts[1] == "-", ticks)
	return v, err == nil
}

// toText writes a value as C# does when joining it to a string. Dates, durations
// and binary values have no one text.
func (v value) toText() ([]byte, bool) {
	switch {
	case v.family() == kindString:
		return v.bytes, true
	case v.is(true):
		return []byte("True"), true
	case v.is(false):
		return []byte("False"), true
	case v.negative && v.kind.isInteger():
		return strconv.AppendInt(nil, v.int64(), 10), true
	case v.kind.isInteger():
		return strconv.AppendUint(nil, v.magnitude, 10), true
	case v.kind == kindFloat:
		return formatFloat(v.float, 32), true
	case v.kind == kindDouble:
		return formatFloat(v.float, 64), true
	case v.kind == kindDecimal:
		r := v.toRational()
		places, _ := r.FloatPrec()
		return []byte(r.FloatString(places)), true
	case v.kind == kindGUID:
		return []byte(payload.FormatUUID([16]byte(v.bytes))), true
	}
	return nil, false
}

func formatFloat(f float64, bits int) []byte {
	if size := math.Abs(f); size >= 1e15 || size < 1e-4 && size != 0 {
		return strconv.AppendFloat(nil, f, 'E', -1, bits)
	}
	return strconv.AppendFloat(nil, f, 'f', -1, bits)
}
