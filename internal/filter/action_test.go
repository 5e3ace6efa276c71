package filter

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

func act(t *testing.T, action string) Copy {
	t.Helper()
	return routeOne(compile(t, Definition{Name: "r", SQL: sql("1=1"), Action: sql(action)}), sample(t))[0]
}

func sets(namesAndValues ...any) (m codec.Map) {
	for i := 0; i < len(namesAndValues); i += 2 {
		m = append(m, codec.Entry{Key: namesAndValues[i], Value: namesAndValues[i+1]})
	}
	return m
}

var actionCases = map[string]Edit{
	// Statements run in order, with or without separators.
	"SET a = 1 SET b = a + 1; set c = 'x', SET a = 3;": {Set: sets("b", int64(2), "c", "x", "a", int64(3))},
	"SET Color = 'blue'":                   {Set: sets("color", "blue")},
	"SET CorrelationId = 'x'":              {Set: sets("CorrelationId", "x")},
	"SET a = missing + 1 SET color = NULL": {Set: sets("a", nil, "color", nil)},
	"SET RuleName = 'forged'":              {},

	"REMOVE COLOR; REMOVE missing":  {Remove: []string{"color"}},
	"REMOVE twin SET a = TWIN":      {Set: sets("a", nil), Remove: []string{"TWIN", "twin"}},
	"SET a = 1 REMOVE A":            {},
	"REMOVE color SET color = 1":    {Set: sets("color", int64(1))},
	"REMOVE color SET Color = 'ok'": {Set: sets("Color", "ok"), Remove: []string{"color"}},

	// A new property has the type of its expression.
	"SET a = i8 SET b = u8 SET c = i16 SET d = u16 SET e = u32 SET f = u64 SET g = f32 SET h = yes": {Set: sets(
		"a", int8(-8), "b", uint8(200), "c", int16(-16), "d", uint16(60000), "e", uint32(3), "f", uint64(math.MaxUint64), "g", float32(0.1), "h", true)},
	"SET a = symbol SET b = char SET c = bytes SET d = id SET e = list SET f = d64 SET g = start": {Set: sets(
		"a", codec.Symbol("red"), "b", codec.Char('é'), "c", []byte{1, 2}, "d", codec.UUID(guid), "e", codec.List{"x"}, "f", decimalMinus7, "g", noon)},
	"SET a = +i8 SET b = u32 + u8 SET c = u32 + i8 SET d = f32 * 10 SET e = -(-price)": {Set: sets(
		"a", int32(-8), "b", uint32(203), "c", int64(-5), "d", float32(1), "e", decimal19point99)},
	"SET a = end - start": {Set: sets("a", described(describesDuration, int64(54e9)))},

	// An existing property keeps its type where the value converts.
	"SET quantity = quantity / 2":                     {Set: sets("quantity", int32(5))},
	"SET quantity = 3000000000":                       {Set: sets("quantity", int64(3e9))},
	"SET quantity = 2.5":                              {Set: sets("quantity", 2.5)},
	"SET quantity = '7'":                              {Set: sets("quantity", "7")},
	"SET half = 2":                                    {Set: sets("half", 2.0)},
	"SET price = 7":                                   {Set: sets("price", codec.Decimal128{0: 0x30, 1: 0x40, 15: 7})},
	"SET link = 'urn:x'":                              {Set: sets("link", described(describesURI, "urn:x"))},
	"SET wait = '1.0:0:1.5'":                          {Set: sets("wait", described(describesDuration, int64(864015e6)))},
	"SET end = '2026-03-01T13:00:00+01:00'":           {Set: sets("end", noon)},
	"SET end = 'soon'":                                {Set: sets("end", "soon")},
	"SET offset = start":                              {Set: sets("offset", described(describesDateOffset, payload.Ticks(noon)))},
	"SET id = '01000000-0000-0000-0000-000000000000'": {Set: sets("id", codec.UUID{1})},

	"SET sys.Label = 'new ' + sys.Label SET a = sys.label": {Set: sets("a", "new order"), Fields: map[int]any{codec.PropSubject: "new order"}},
	"SET sys.SessionId = quantity SET sys.To = NULL SET sys.ContentType = 'a/b'": {Fields: map[int]any{
		codec.PropGroupID: "10", codec.PropTo: nil, codec.PropContentType: codec.Symbol("a/b")}},
	"SET sys.TimeToLive = '0:2:0'":               {TimeToLive: 2 * time.Minute},
	"SET sys.TimeToLive = sys.TimeToLive + wait": {TimeToLive: 61 * time.Minute},
	"SET sys.TimeToLive = @forever":              {TimeToLive: math.MaxInt64},
}

func TestActions(t *testing.T) {
	for action, want := range actionCases {
		// Every action sets RuleName, in place of the sample's other spelling.
		want.Set = append(want.Set, codec.Entry{Key: "RuleName", Value: "r"})
		want.Remove = slices.Sorted(slices.Values(append(want.Remove, "rulename")))
		if got := act(t, action); got.Err != nil || !reflect.DeepEqual(*got.Edit, want) {
			t.Errorf("%s\n got %#v, %v\nwant %#v", action, got.Edit, got.Err, want)
		}
	}
}

func TestActionsThatFail(t *testing.T) {
	for action, want := range map[string]string{
		"SET a = 1 SET b = quantity / 0":             `the action of rule "r": division by zero`,
		"SET sys.MessageId = missing":                "sys.MessageId: a message must keep an id",
		"SET sys.SessionId = big":                    "above the limit of 128",
		"SET sys.Label = start":                      "a value of type date is not text",
		"SET sys.TimeToLive = 5":                     "must be a positive duration",
		"SET sys.TimeToLive = '-0:1'":                "must be a positive duration",
		"SET a = big SET b = big SET c = big":        "above the limit of 65536",
		strings.Repeat("SET color=color+color;", 32): "above the limit of 32768",
	} {
		if got := act(t, action); got.Edit != nil || got.Err == nil || !strings.Contains(got.Err.Error(), want) {
			t.Errorf("%s\n got %v, %v\nwant %s", action, got.Edit, got.Err, want)
		}
	}
}

func TestNewIDGivesARandomGUID(t *testing.T) {
	edit := act(t, "SET a = newid() SET b = NewId() SET sys.MessageId = a").Edit
	a, b := edit.Set[0].Value.(codec.UUID), edit.Set[1].Value.(codec.UUID)
	if a == b || a[6]>>4 != 4 || edit.Fields[codec.PropMessageID] != payload.FormatUUID(a) {
		t.Errorf("got %+v", edit)
	}
}
