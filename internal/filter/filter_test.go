package filter

import (
	"encoding/hex"
	"errors"
	"math"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	guid = [16]byte{0: 0xab, 15: 1}

	// IEEE 754 encodings, worked out from the standard's layout.
	decimal19point99 = codec.Decimal128(unhex("303c00000000000000000000000007cf"))
	decimalMinus7    = codec.Decimal64(unhex("b1c0000000000007"))
	decimal9999999   = codec.Decimal32(unhex("6cb8967f")) // the large form
)

func unhex(s string) []byte {
	b, err := hex.DecodeString(s)
	if err != nil {
		panic(err)
	}
	return b
}

func described(descriptor codec.Symbol, v any) codec.Described {
	return codec.Described{Descriptor: descriptor, Value: v}
}

func encode(t testing.TB, f payload.Fields) Message {
	t.Helper()
	e, err := payload.Encode(&f)
	if err != nil {
		t.Fatal(err)
	}
	return Message{Data: e.Data, Size: 321, SequenceNumber: 42, EnqueuedTime: noon, TimeToLive: f.TimeToLive}
}

// sample is the message that the tables of cases are about.
func sample(t testing.TB) Message {
	return encode(t, payload.Fields{
		MessageID: "m-1", CorrelationID: "c-1", Subject: "order", ContentType: "text/plain", To: "store5",
		SessionID: "s-1", HasSession: true, ReplyToSessionID: "s-2", PartitionKey: "s-1",
		TimeToLive: time.Hour, ScheduledAt: noon,
		Properties: map[string]any{
			"color": "red", "digits": "11", "percent": "50%", "größe": "äöü", "pointer": "color", "empty": "",
			"twin": 1, "TWIN": 2, "a b": 1, "a]b": 2, `a"b`: 3, "and": 4, "p": 5, "sys": 6, "it's": "it's",
			"yes": true, "nothing": nil, "rulename": "mine",
			"i8": int8(-8), "u8": uint8(200), "i16": int16(-16), "u16": uint16(60000), "quantity": int32(10), "u32": uint32(3),
			"i32max": int32(math.MaxInt32), "i32min": int32(math.MinInt32), "i64": int64(1<<53 + 1), "u64": uint64(math.MaxUint64),
			"f32": float32(0.1), "half": 0.5, "nan": math.NaN(),
			"price": decimal19point99, "d64": decimalMinus7, "d32": decimal9999999,
			"dnan": codec.Decimal32{0x7c}, "dtiny": codec.Decimal128{15: 1},
			"symbol": codec.Symbol("red"), "char": codec.Char('é'), "bytes": []byte{1, 2}, "id": guid, "list": codec.List{"x"},
			"start": noon, "end": noon.Add(90 * time.Minute), "wait": time.Minute,
			"offset": described(describesDateOffset, payload.Ticks(noon)), "link": described(describesURI, "https://example.com/"),
			"big": strings.Repeat("a", 20<<10),
		},
	})
}

var parameters = map[string]any{
	"@name": "color", "ten": 10, "@noon": noon, "@hour": time.Hour, "@id": guid, "@bytes": []byte{1, 2}, "@null": nil,
	"@forever": described(describesDuration, int64(math.MaxInt64)), "@price": decimal19point99,
}

func compile(t testing.TB, d Definition) *Rule {
	t.Helper()
	rule, err := Compile(d)
	if err != nil {
		t.Fatal(err)
	}
	return rule
}

func sql(expression string) *SQL { return &SQL{expression, parameters} }

func routeOne(rule *Rule, m Message) []Copy {
	return NewRouter([]Subscription{{Rules: []*Rule{rule}, DeadLetterErrors: true}}).Route(m, nil)
}

// verdict tells false from UNKNOWN as a user can: by negating the filter.
func verdict(t *testing.T, expression string, m Message) string {
	t.Helper()
	copies := routeOne(compile(t, Definition{Name: "r", SQL: sql(expression)}), m)
	switch {
	case len(copies) == 1 && copies[0].Err != nil:
		return copies[0].Err.Error()
	case len(copies) == 1:
		return "true"
	case len(routeOne(compile(t, Definition{SQL: sql("NOT (" + expression + ")")}), m)) == 1:
		return "false"
	}
	return "unknown"
}

// filterCases lists filters under their verdict on the sample, or a part of their error.
var filterCases = map[string]map[string][]string{
	"names": {
		"true": {
			"color = 'red'", "COLOR = 'red'", "User.color = 'red'", "GRÖßE = 'äöü'", "[a b] = 1", "[a]]b] = 2", `"a""b" = 3`,
			"[and] = 4", "p = 5", "sys = 6", "user.[a b] = 1", "twin = 1 AND TWIN = 2", "Twin = 2", `"color" = color`,
			"property('color') = 'red'", "p(@name) = 'red'", "P(pointer) = 'red'", "p('co' + 'lor') = 'red'",
		},
		"unknown":                 {"missing = 1", "MessageId = 'm-1'", "p('sys.Label') = 'order'", "p(missing) = 1"},
		"property() takes a name": {"p(1) = 1", "EXISTS(p(1))"},
	},
	"literals and parameters": {
		"true": {
			"[it's] = 'it''s'", "empty = ''", "half = 0.5", "half = .5", "half = 5E-1", "1.5e3 = 1500", "yes = TRUE", "yes <> false",
			"-9223372036854775808 < 9223372036854775807", "quantity = @ten", "quantity = @TEN", "id = @id", "bytes = @bytes",
		},
		"unknown": {"nothing = NULL", "color <> NULL", "color = @null"},
	},
	"system properties": {
		"true": {
			"sys.MessageId = 'm-1'", "SYS.correlationid = 'c-1'", "sys.Label = 'order'", "sys.To = 'store5'", "sys.[SessionId] = 's-1'",
			"sys.ReplyToSessionId = 's-2'", "sys.ContentType = 'text/plain'", "sys.PartitionKey = 's-1'", "sys.Size = 321",
			"sys.SequenceNumber = 42", "sys.DeliveryCount = 0", "sys.TimeToLive = @hour", "sys.EnqueuedTimeUtc = @noon",
			"sys.ScheduledEnqueueTimeUtc = @noon", "sys.ExpiresAtUtc = @noon + @hour", "EXISTS(sys.Label)",
			"sys.ReplyTo IS NULL", "sys.ViaPartitionKey IS NULL", "sys.DeadLetterSource IS NULL", "NOT EXISTS(sys.ReplyTo)",
		},
		"unknown": {"sys.ReplyTo <> 'x'"},
	},
	"comparison": {
		"true": {
			"quantity > 9", "quantity >= 10", "quantity < 11", "quantity <= 10", "quantity <> 9", "quantity != 9", "i16 < i8", "i8 < 0",
			"color > 'Red'", "symbol = color", "char = 'é'", "link = 'https://example.com/'", "digits <> 11", "nan <> nan",
		},
		"false":         {"quantity > 10", "quantity < 10", "color = 'Red'", "digits = 11", "yes = 1", "nan = nan", "nan < 1", "nan >= 1", "list = list", "newid() = newid()"},
		"unknown":       {"missing <> 1", "1 < missing", "nothing > 'a'"},
		"have no order": {"digits > 10", "yes > FALSE", "id < @id", "start > wait", "dnan > 0", "dtiny > 0"},
	},
	"arithmetic": {
		"true": {
			"1 + 2 * 3 = 7", "(1 + 2) * 3 = 9", "10 - 3 - 2 = 5", "quantity-1 = 9", "7 / 2 = 3", "-7 / 2 = -3", "-7 % 3 = -1", "7 % -3 = 1",
			"7 / 2.0 = 3.5", "7.5 % 2 = 1.5", "half * 3 - half = 1", "- -quantity = +quantity", "-half = -0.5", "i8 * i16 = 128", "i8 + 8 = 0",
			"color + '-' + symbol = 'red-red'", "'n' + i8 + u8 + half + yes + f32 + price = 'n-82000.5True0.119.99'", "1e20 + '' = '1E+20'",
		},
		"unknown":             {"missing + 1 = 1", "-missing = 1", "color + NULL = 'red'", "missing / 0 = 1"},
		"division by zero":    {"quantity / 0 = 1", "1 % 0 = 1", "half / 0 = 1", "price / 0 = 1"},
		"does not apply":      {"digits * 2 = 22", "-color = 1", "yes + 1 = 2", "start + start = start", "color + start = ''"},
		"a joined string has": {"big + big = ''"},
	},
	"promotion": {
		"true": {
			"u8 + u8 = 400", "u16 + u16 = 120000", "u32 + i8 = -5", "u32 - quantity = -7", "-u32 = -3", "i32max + 1 = 2147483648",
			"u64 > 9223372036854775807", "u64 > -1", "u64 - 1 < u64", "i64 <> 9007199254740992", "i64 = 9007199254740992.0",
			"f32 <> 0.1", "f32 * quantity = 1", "price * 100 = 1999", "price = 19.99", "price = @price", "price > 19", "d64 = -7", "d32 = 9999999",
			"price + d64 - 12 < 1", "-price % 2 * 100 = -199", "(d64 / 3 * 3) <> d64", "d64 / 2 = -3.5",
		},
		"not fit the type int":     {"i32max + quantity > 0", "-i32min > 0", "u16 * u16 > 0"},
		"not fit the type uint":    {"u32 - u8 < 0"},
		"not fit the type long":    {"9223372036854775807 + 1 > 0", "-9223372036854775808 / -1 > 0", "i64 * i64 > 0", "-u64 < 0"},
		"not fit the type ulong":   {"u64 + 1 > 0", "1 - u64 < 0"},
		"not fit the type float":   {"f32 * u64 * u64 * u64 > 0"},
		"not fit the type double":  {"1e308 * 10 > 0"},
		"not fit the type decimal": {"price * u64 * u64 > 0"},
	},
	"dates and durations": {
		"true": {
			"start = @noon", "end > start", "offset = start", "end - start > @hour", "start - end < -@hour", "end - @hour > start",
			"wait + start < end", "wait + @hour > @hour", "wait < @forever",
		},
		"not fit the type date":     {"start + @forever > start"},
		"not fit the type duration": {"wait + @forever > wait"},
	},
	"LIKE": {
		"true": {
			"color LIKE 'red'", "color like 'r%'", "color LIKE '%e%'", "color LIKE 'r_d'", "color LIKE 'red%%'", "größe LIKE '___'", "empty LIKE '%'", "empty LIKE ''",
			"color NOT LIKE 'b%'", "percent LIKE '50!%' ESCAPE '!'", "percent LIKE '50%%' ESCAPE '%'", "'a!' LIKE 'a!!' ESCAPE '!'", "'501' LIKE percent",
			"color LIKE 'éred' ESCAPE char",
		},
		"false": {
			"color LIKE 'R%'", "color LIKE 're'", "color LIKE 'ed'", "color LIKE 'r.d'", "empty LIKE '_'", "'501' LIKE '50!%' ESCAPE '!'",
			"big LIKE '" + strings.Repeat("%a", 400) + "b'", // for ever, if each % were retried
		},
		"unknown":             {"missing LIKE '%'", "missing NOT LIKE 'a'", "color LIKE missing", "color LIKE NULL", "color LIKE '%' ESCAPE missing"},
		"LIKE tests a string": {"quantity LIKE '1%'"},
		"at most 1024":        {"color LIKE big", "color LIKE quantity"},
		"of one character":    {"color LIKE '%' ESCAPE color"},
	},
	"IN, IS NULL and EXISTS": {
		"true": {
			"color IN ('blue', 'red')", "quantity IN('a', 5 * 2.0)", "color NOT IN ('blue')", "color IN (missing, 'red')",
			"missing IS NULL", "nothing IS NULL", "color IS NOT NULL", "EXISTS(color)", "exists (nothing)", "EXISTS(p(pointer))",
		},
		"false":   {"color IN ('blue')", "color IS NULL", "nothing IS NOT NULL", "EXISTS(missing)"},
		"unknown": {"missing IN (1)", "missing NOT IN (1)", "color NOT IN ('blue', NULL)"},
	},
	"logic": {
		"true": {
			"1=1", "1=1 AND 1=1", "1=1 OR x=1", "x=1 OR 1=1", "1=0 OR 1=1", "NOT 1=0", "NOT NOT 1=1", "((1=1))", "(1) = (1)",
			"1=1 OR 1=0 AND 1=0", "NOT 1=1 OR 1=1", "1=1 OR 1/0=1",
		},
		"false":            {"1=0", "1=0 AND x=1", "x=1 AND 1=0", "1=1 AND 1=0", "1=0 OR 1=0", "(1=1 OR 1=0) AND 1=0", "1=0 AND 1/0=1"},
		"unknown":          {"1=1 AND x=1", "x=1 AND 1=1", "1=0 OR x=1", "x=1 OR 1=0", "x=1 AND x=1", "x=1 OR x=1", "NOT x=1"},
		"division by zero": {"1/0=1 OR 1=1", "x=1 AND 1/0=1"},
	},
}

func TestFilters(t *testing.T) {
	m := sample(t)
	for topic, verdicts := range filterCases {
		t.Run(topic, func(t *testing.T) {
			for want, expressions := range verdicts {
				for _, expression := range expressions {
					if got := verdict(t, expression, m); got != want && (!strings.Contains(want, " ") || !strings.Contains(got, want)) {
						t.Errorf("%s\n got %s\nwant %s", expression, got, want)
					}
				}
			}
		})
	}
}

func TestIDsOfOtherTypesReadAsTheirReceiverSeesThem(t *testing.T) {
	for _, id := range []any{uint64(7), codec.UUID(guid), []byte{0xca, 0xfe}} {
		field, _ := codec.Append(nil, id)
		properties := codec.Properties{codec.PropMessageID: field}
		e, err := payload.Parse(codec.AppendBinary(codec.AppendDescriptor(properties.Append(nil), codec.SectionData), nil))
		if err != nil {
			t.Fatal(err)
		}
		for _, d := range []Definition{{SQL: sql("sys.MessageId = '" + e.MessageID + "'")}, {Correlation: &Correlation{MessageID: e.MessageID}}} {
			if len(routeOne(compile(t, d), Message{Data: e.Data})) != 1 {
				t.Errorf("the %T id does not match %q", id, e.MessageID)
			}
		}
	}
}

func TestAMessageWithoutATimeToLiveNeverExpires(t *testing.T) {
	if got := verdict(t, "sys.TimeToLive = @forever AND sys.ExpiresAtUtc > @noon + @hour", encode(t, payload.Fields{})); got != "true" {
		t.Error(got)
	}
}

func TestLikeAgreesWithARegularExpression(t *testing.T) {
	translate := strings.NewReplacer("%", ".*", "_", ".")
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(alphabet []rune) (s string) {
		for range random.IntN(9) {
			s += string(alphabet[random.IntN(len(alphabet))])
		}
		return s
	}
	for range 2000 {
		source, subject := draw([]rune("aé%_")), draw([]rune("aé"))
		p, _ := compilePattern(source, noEscape)
		if want := regexp.MustCompile("^" + translate.Replace(source) + "$").MatchString(subject); p.matches([]byte(subject)) != want {
			t.Fatalf("%q LIKE %q: want %v", subject, source, want)
		}
	}
}

func TestTrueAndFalseFiltersNeverReadTheMessage(t *testing.T) {
	r := NewRouter([]Subscription{{Rules: []*Rule{compile(t, Definition{SQL: sql("1=1")}), compile(t, Definition{SQL: sql("1=0")})}}})
	if r.reads || len(r.scan) != 1 {
		t.Errorf("reads = %v, and %d rules are tried", r.reads, len(r.scan))
	}
}

func TestRefusals(t *testing.T) {
	filter := func(expression string) Definition { return Definition{SQL: sql(expression)} }
	action := func(expression string) Definition { return Definition{SQL: sql("1=1"), Action: sql(expression)} }
	with := func(parameters map[string]any) Definition { return Definition{SQL: &SQL{"1=1", parameters}} }
	huge := strings.Repeat("a", maxValues+1)
	for _, c := range []struct {
		definition Definition
		want       string
	}{
		{filter(""), "SQL, at character 1: expected a value or a property name, found the end"},
		{filter("größe = "), "SQL, at character 8: expected a value"},
		{filter("größe == 1"), `SQL, at character 8: expected a value or a property name, found "="`},
		{filter("a = 'red"), "SQL, at character 5: this ' is never closed"},
		{filter("[a = 1"), "SQL, at character 1: this [ is never closed: add a ]"},
		{filter("_a = 1"), `SQL, at character 1: unexpected "_"`},
		{filter("a = 1 b"), "SQL, at character 7: expected an operator or the end"},
		{filter("a < b < c"), "SQL, at character 7: expected an operator or the end"},
		{filter("(a = 1"), `SQL, at character 6: expected ")"`},
		{filter("urgent"), "SQL, at character 1: expected a condition"},
		{filter("a = 1 AND TRUE"), "SQL, at character 11: expected a condition"},
		{filter("1 + (a = 1) = 2"), "SQL, at character 5: expected a value, found a condition"},
		{filter("like = 1"), `SQL, at character 1: expected a value, found the keyword "like": write [like]`},
		{filter("a NOT 1"), "SQL, at character 7: expected IN or LIKE"},
		{filter("a IN ()"), "SQL, at character 7: expected a value"},
		{filter("a + 1 IS NULL"), "SQL, at character 1: IS NULL tests a property"},
		{filter("EXISTS('a')"), "SQL, at character 8: EXISTS tests a property"},
		{filter("sys.Subject = 'a'"), `SQL, at character 5: there is no system property "Subject": use one of MessageId,`},
		{filter("order.id = 1"), `SQL, at character 1: there is no scope "order"`},
		{filter("len(a) = 1"), `SQL, at character 1: there is no function "len"`},
		{filter("a = @b"), "SQL, at character 5: @b has no value"},
		{filter("a = 9223372036854775808"), "SQL, at character 5: 9223372036854775808 does not fit"},
		{filter("a = 1e999"), "SQL, at character 5: 1e999 is too large"},
		{filter("a LIKE 1"), "SQL, at character 8: the pattern of LIKE must be a string"},
		{filter("a LIKE 'a!' ESCAPE '!'"), "SQL, at character 8: the pattern of LIKE ends in its escape"},
		{filter("a LIKE 'a' ESCAPE '!!'"), "SQL, at character 8: ESCAPE takes a string of one character"},
		{filter("a = '" + strings.Repeat("é", 1019) + "'"), "SQL, at character 1025: the text has 1025 characters"},
		{filter(strings.Repeat("(", 200)), "SQL, at character 130: the expression nests more than 128 deep"},
		{action(" "), "Action, at character 1: expected SET or REMOVE"},
		{action("SET a = 1, b = 2"), "Action, at character 12: expected SET or REMOVE"},
		{action("SET a"), `Action, at character 5: expected "="`},
		{action("SET 1 = 1"), "Action, at character 5: expected a property name"},
		{action("SET sys.Size = 1"), "Action, at character 5: an action cannot change sys.Size"},
		{action("SET sys.Color = 1"), "Action, at character 9: there is no system property"},
		{action("REMOVE sys.Label"), "Action, at character 8: REMOVE is for application properties"},
		{action(strings.Repeat("SET a = 1;", 33)), "Action, at character 321: an action has at most 32 statements"},
		{with(map[string]any{"@a": struct{}{}}), `SQL.Parameters: "@a": a struct {}`},
		{with(map[string]any{"@a": codec.List{}}), `SQL.Parameters: "@a" is a list value that rules cannot compare`},
		{with(map[string]any{"@a": 1, "A": 2}), `SQL.Parameters: "A" is given twice`},
		{with(map[string]any{"@a": huge}), "SQL.Parameters: they take 65544 bytes"},
		{Definition{}, "SQL: a rule has one filter"},
		{Definition{SQL: sql("1=1"), Correlation: &Correlation{To: "a"}}, "SQL: a rule has one filter"},
		{Definition{Correlation: &Correlation{}}, "Correlation: the filter is empty"},
		{Definition{Correlation: &Correlation{To: huge}}, "Correlation: its values take 65537 bytes"},
	} {
		rule, err := Compile(c.definition)
		var refusal *Error
		if rule != nil || !errors.As(err, &refusal) || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("\n got %v\nwant %s", err, c.want)
		}
	}
}

func TestExpressionsAtTheLimitsAreAccepted(t *testing.T) {
	compile(t, Definition{SQL: sql("a = '" + strings.Repeat("é", 1018) + "'"), Action: sql(strings.Repeat("SET a = 1;", 32))})
	compile(t, Definition{SQL: sql(strings.Repeat("(", 128) + "a = 1" + strings.Repeat(")", 128))})
}
