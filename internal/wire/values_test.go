package wire

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

var shownValues = map[string]any{
	`null`: nil, `true`: true, `"a"`: "a", `-9007199254740991`: int64(-maxExact), `0.5`: 0.5,

	`{"type":"long","value":"9007199254740992"}`:                     int64(maxExact + 1),
	`{"type":"byte","value":"-8"}`:                                   int8(-8),
	`{"type":"ushort","value":"8"}`:                                  uint16(8),
	`{"type":"ulong","value":"18446744073709551615"}`:                uint64(math.MaxUint64),
	`{"type":"float","value":"0.1"}`:                                 float32(0.1),
	`{"type":"double","value":"2"}`:                                  2.0,
	`{"type":"double","value":"-Inf"}`:                               math.Inf(-1),
	`{"type":"symbol","value":"s"}`:                                  codec.Symbol("s"),
	`{"type":"timestamp","value":"1970-01-01T00:00:00.005Z"}`:        time.UnixMilli(5),
	`{"type":"uuid","value":"01000000-0000-0000-0000-000000000000"}`: codec.UUID{1},
	`{"type":"binary","value":""}`:                                   []byte{},
	`{"type":"duration","value":"-1s"}`:                              codec.Described{Descriptor: codec.Symbol(payload.DescribesDuration), Value: int64(-1e7)},
	`{"type":"list","value":[1,{"type":"map","value":{"a":null}}]}`:  codec.List{int64(1), codec.Map{{Key: "a"}}},
	`{"type":"amqp","value":"oQH/"}`:                                 "\xff",
	`{"type":"amqp","value":"g3//////////"}`:                         time.UnixMilli(math.MaxInt64),
}

func encoded(v any) []byte {
	b, _ := codec.Append(nil, v)
	return b
}

func TestValuesKeepTheirTypes(t *testing.T) {
	for text, v := range shownValues {
		back, err := ParseValue(json.RawMessage(text))
		if got := string(ValueOf(v)); got != text || err != nil || !bytes.Equal(encoded(back), encoded(v)) {
			t.Errorf("%s: shown as %s, and read as %#v, %v", text, got, back, err)
		}
	}
}

func TestBadValues(t *testing.T) {
	for text, mention := range map[string]string{
		`{"a":1}`: `"type": "map"`, `{"type":"money","value":"1"}`: "unknown", `{"type":"int","value":[]}`: "does not suit", `1e999`: "range",
		`99999999999999999999`: "range", `{"type":"uuid","value":"1"}`: "hexadecimal", `{"type":"amqp","value":"QEA="}`: "one encoded",
		strings.Repeat("[", 31) + strings.Repeat("]", 31): "deep",
	} {
		if _, err := ParseValue(json.RawMessage(text)); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%s: got %v, want %q", text, err, mention)
		}
	}
}

func FuzzAnyValueCanBeShownAndReadBack(f *testing.F) {
	for _, v := range shownValues {
		f.Add(encoded(v))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, _, err := codec.Decode(data)
		if err != nil {
			return
		}
		text := ValueOf(v)
		if back, err := ParseValue(text); err != nil || !bytes.Equal(ValueOf(back), text) {
			t.Fatalf("%s came back as %#v, %v", text, back, err)
		}
	})
}
