package expr

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// world answers a lookup from a key such as "variables/n".
type world struct {
	known  *Object
	random uint64
}

func (w *world) Lookup(kind Kind, name string) (Value, error) {
	if v, ok := w.known.Get(string(kind) + "/" + name); ok {
		return v, nil
	}
	return nil, fmt.Errorf("%s %q: %w", kind, name, errMissing)
}

func (*world) Now() time.Time {
	return time.Date(2025, 9, 25, 7, 18, 31, 338479799, time.FixedZone("", 2*60*60))
}

func (w *world) Random() uint64 {
	w.random += 0x9e3779b97f4a7c15
	return w.random
}

var errMissing = errors.New("no such thing")

func parsed(t testing.TB, text string) Value {
	t.Helper()
	v, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%.100s: %v", text, err)
	}
	return v
}

func newWorld(t testing.TB) *world {
	return &world{known: parsed(t, `{
		"variables/n": 2, "variables/list": [3, 1, 2], "variables/who": {"Name": "Ada", "tags": ["x"]},
		"parameters/p": "text", "appsetting/k": "v", "workflow/": {"run": {"name": "r1"}}, "listCallbackUrl/": "callback",
		"trigger/": {"outputs": {"headers": {"Content-Type": "a/b"}, "body": {"id": 7, "none": null}}},
		"actions/Get": {"status": "Succeeded", "outputs": {"statusCode": 200, "body": [1.5]}}, "actions/Skipped": {"status": "Skipped"},
		"action/": {"name": "Self"}, "item/": "inner", "items/Outer": "outer", "iterationIndexes/Until": 4, "result/Scope": [{"name": "A"}]
	}`).(*Object)}
}

func evaluate(w *world, v Value) (Value, error) {
	template, err := Compile(v, "inputs")
	if err != nil {
		return nil, err
	}
	return template.Eval(w)
}

// results has an expression on each line, and then its value as JSON, or "!" and a part of its error.
const results = `
variables('n') => 2
PARAMETERS ( 'p' ) => "text"
concat(appsetting('k'), workflow().run.name, listCallbackUrl(), action().name) => "vr1callbackSelf"
createArray(item(), items('Outer'), iterationIndexes('Until'), result('Scope')[0].name) => ["inner","outer",4,"A"]
createArray(body('Get'), actionBody('Get'), outputs('Get').statusCode, actionOutputs('Get').statusCode) => [[1.5],[1.5],200,200]
createArray(actions('Skipped').status, body('Skipped')) => ["Skipped",null]
createArray(trigger().outputs.body.id, triggerBody()['ID'], triggerOutputs()['headers']['content-type']) => [7,7,"a/b"]
variables(variables('n')) => !expects parameter 1 to be a string, but the provided value is of type 'Integer'
triggerBody()?.absent?['deeper']?[0] => null
triggerBody()?.absent.deeper => !not supported on values of type 'Null'
triggerBody().absent => !property 'absent' doesn't exist, available properties are 'id, none'
triggerBody()[0] => !of type 'Integer'
parameters('p')?.length => !not supported on values of type 'String'
variables('list')[variables('n')] => 2
variables('list')?[3] => null
variables('list')[3] => !array index '3' is outside
variables('list')[-1] => !array index '-1' is outside
variables('list')?['a'] => !integer index
createArray('it''s', '', -1, .5, 1e3, TRUE, null, 9223372036854775808) => ["it's","",-1,0.5,1000.0,true,null,9.223372036854776E+18]

createArray(equals(true, 1), equals(false, 0), equals(1, 1.0), equals(null, null)) => [true,true,true,true]
createArray(equals('a', 'A'), equals('1', 1), equals(null, ''), equals(true, 2)) => [false,false,false,false]
equals(json('{"a":[1],"b":2}'), json('{"b":2.0,"a":[1]}')) => true
equals(9007199254740993, 9007199254740992) => false
createArray(greater(10, 5.5), greater('apple', 'Banana'), greaterOrEquals(5, 5), less('a', 'A'), lessOrEquals('apply', 'apple')) => [true,false,true,true,false]
less(1, '2') => !'Integer' and 'String'
greater(null, 0) => !'Null' and 'Integer'
createArray(and(true), and(true, false), or(false, true), or(false, false), not(false)) => [true,false,true,false,true]
createArray(if(true, 1, div(1, 0)), and(false, div(1, 0)), or(true, div(1, 0))) => [1,false,true]
if('true', 1, 2) => !to be a boolean
createArray(coalesce(null, '', 'a'), coalesce(null, null)) => ["",null]

createArray(add(1, 1.5), sub(10.3, .3), mul(1.5, 2), mul(2, 3)) => [2.5,10.0,3.0,6]
createArray(div(11, 5), div(-11, 5), div(11, 5.0), mod(-5, 2), mod(4, -3), mod(5.5, 2)) => [2,-2,2.2,-1,1,1.5]
div(1.0, 0) => !divide by zero
mod(1, 0) => !divide by zero
add(9223372036854775807, 1) => !overflows
div(-9223372036854775808, -1) => !overflows
mul(1e308, 10) => !overflows
add('1', 1) => !of type 'String'
createArray(min(2, 1.5, 3), max(variables('list')), rand(4, 5), rand(3, 3)) => [1.5,3,4,3]
max(json('[]')) => !empty
min('a', 'b') => !of type 'String'
rand(2, 1) => !greater than the maximum

concat('a', 1, 2.0, true, null, json('{"k":"<é>"}')) => "a12True{\"k\":\"<é>\"}"
createArray(toLower('ÀB'), toUpper('àb'), trim('  a b ')) => ["àb","ÀB","a b"]
toLower(null) => !of type 'Null'
createArray(startsWith('Hello', 'hE'), endsWith('Hello', 'LO'), contains('Hello', 'hE'), replace('aAa', 'a', 'b')) => [true,true,false,"bAb"]
createArray(indexOf('héllo wörld', 'WÖ'), indexOf('a', 'b'), indexOf('a', ''), indexOf('😀ıa', 'a')) => [6,-1,0,3]
createArray(lastIndexOf('ab ab', 'AB'), lastIndexOf('', 'a'), lastIndexOf('', ''), lastIndexOf('abc', '')) => [3,-1,0,2]
createArray(nthIndexOf('a.b.c', '.', 2), nthIndexOf('a.b.c', '.', 3), nthIndexOf('a.b.c', '.', -2), nthIndexOf('aaa', 'aa', 2)) => [3,-1,1,1]
nthIndexOf('a', 'a', 0) => !must not be 0
createArray(substring('hello world', 6, 5), substring('héllo', 2), substring('ab', 2), substring('😀ab', 2, 1)) => ["world","llo","","a"]
substring('abc', 1, 3) => !no larger than the length
substring('abc', 1, 9223372036854775807) => !no larger than the length
substring('abc', 4) => !no larger than the length
createArray(slice('abcde', 2), slice('abcde', 30), slice('abcde', 4, 2), slice('abcde', -2), slice('abcde', 1, -1), slice('abcde', -9, 20)) => ["cde","","","de","bcd","abcde"]
replace('a', '', 'b') => !must not be empty
createArray(split('a__b', '_'), split('a', ' '), split('', ','), split('ab', '')) => [["a","","b"],["a"],[""],["ab"]]
guid('Q') => !no format of a GUID
createArray(formatNumber(1234567890, '#,##0.00', 'is-IS'), formatNumber(17.35, 'C2'), formatNumber(17.35, 'C2', 'is-is')) => ["1.234.567.890,00","$17.35","17,35 kr"]
formatNumber(1, 'N', 'ja-JP') => !the locale 'ja-JP' is not supported
formatNumber('1', 'N') => !of type 'String'

createArray(length('é😀'), length(variables('list'))) => [3,3]
length(null) => !of type 'Null'
createArray(empty(null), empty(''), empty(json('[]')), empty(json('{}')), empty(' ')) => [true,true,true,true,false]
empty(0) => !of type 'Integer'
createArray(contains(variables('list'), 1.0), contains(variables('list'), '1'), contains(variables('who'), 'Name'), contains(variables('who'), 'x')) => [true,false,true,false]
createArray(first('éa'), last('a😀'), first(variables('list')), last(variables('list')), first(json('[]')), last('')) => ["é","😀",3,2,null,""]
createArray(take('abcde', 3), skip('abcde', 3), take(variables('list'), 9), skip(variables('list'), 1), skip(variables('list'), 9)) => ["abc","de",[3,1,2],[1,2],[]]
take('a', -1) => !at least 0
createArray(chunk('abcde', 2), chunk(range(1, 3), 2), chunk('', 1)) => [["ab","cd","e"],[[1,2],[3]],[]]
chunk('a', 0) => !at least 1
chunk(1, 1) => !of type 'Integer'
join(createArray('a', 1, null), ', ') => "a, 1, "
createArray(range(-1, 3), range(5, 0), length(range(0, 100000))) => [[-1,0,1],[],100000]
range(0, 100001) => !must not exceed 100000
range(2147483647, 1) => !32 bits
union(createArray(1, 2, 2, '1'), createArray(2.0, 10)) => [1,2,"1",10]
union(json('[{"a":1,"b":2}]'), json('[{"b":2,"a":1}]')) => [{"a":1,"b":2}]
union(json('{"a":1,"b":2}'), json('{"A":3,"c":4}')) => {"a":3,"b":2,"c":4}
union(json('[]'), json('{}')) => !of type 'Object'
intersection(createArray(1, 2, 3, 1), createArray(101, 2, 1, 3, 3), createArray(6, 2, 1)) => [1,2]
intersection(json('{"a":1,"b":2}'), json('{"b":3,"c":4}')) => {"b":3}
createArray(sort(variables('list')), reverse(variables('list')), variables('list')) => [[1,2,3],[2,1,3],[3,1,2]]
sort(createArray('b', 'C', 'a')) => ["a","b","C"]
sort(json('[{"k":2},{"k":1,"n":1},{"K":1}]'), 'k') => [{"k":1,"n":1},{"K":1},{"k":2}]
sort(createArray(1, 'a')) => !two numbers or two strings
sort(json('[{}]'), 'k') => !no property 'k'
addProperty(json('{"a":1}'), 'b', null) => {"a":1,"b":null}
addProperty(variables('who'), 'name', 1) => !already exists
createArray(setProperty(variables('who'), 'name', 1).Name, removeProperty(variables('who'), 'TAGS'), variables('who')) => [1,{"Name":"Ada"},{"Name":"Ada","tags":["x"]}]

createArray(string(null), string(false), string(1.0), string(1e15), string(0.00001), string(json('[1.0, true]'))) => ["","False","1","1E+15","1E-05","[1.0,true]"]
createArray(array('a'), array(variables('list'))) => [["a"],[3,1,2]]
createArray(bool(-1), bool(0), bool('True'), bool('false'), bool(true)) => [true,false,true,false,true]
bool('yes') => !cannot be converted
createArray(int(' -10 '), int(2.0), int('3.00'), isInt('10'), isInt('1.5'), isInt('')) => [-10,2,3,true,false,false]
int(1.5) => !cannot be converted
int('9223372036854775808') => !cannot be converted
createArray(float(1), float('10,000.333'), float('10.000,333', 'de-DE'), float('12345,6,78,-'), float('1 000,5', 'fr-FR')) => [1.0,10000.333,10000.333,-12345678.0,1000.5]
createArray(isFloat('1e3'), isFloat('NaN'), isFloat('1e999'), isFloat('-1-'), isFloat('1.5', 'fr-FR')) => [true,false,false,false,false]
createArray(json('[1, 2.0]'), parse('"a"'), json(null), json(binary('{"a":1}'))) => [[1,2.0],"a",{},{"a":1}]
json('{') => !invalid JSON
createArray(base64('hello'), encodeBase64(json('{}')), base64ToString('aGVs bG8='), decodeBase64('/w==')) => ["aGVsbG8=","e30=","hello","�"]
base64ToBinary('/w==') => {"$content-type":"application/octet-stream","$content":"/w=="}
createArray(base64(base64ToBinary('/w==')), string(binary('hi'))) => ["/w==","hi"]
base64ToString('a') => !illegal base64
base64(null) => !of type 'Null'
createArray(uriComponent('a b+/é~'), encodeURIComponent(encodeURIComponent('a/b')), uriComponent(5)) => ["a%20b%2B%2F%C3%A9~","a%252Fb","5"]
createArray(decodeUriComponent('%C3%A9+%zz%2'), uriComponentToString('%0A'), base64(uriComponentToBinary('%ff'))) => ["é+%zz%2","\n","/w=="]
createArray(dataUri('hello'), dataUriToString('data:,a%20b'), dataUri(dataUriToBinary('data:image/png;base64,/w=='))) => ["data:text/plain;charset=utf-8;base64,aGVsbG8=","a b","data:image/png;base64,/w=="]
decodeDataUri('hello') => !no data URI
createArray(uriScheme('HTTPS://h'), uriHost('https://H.test:8080/a'), uriPort('https://h:8080'), uriPort('https://h')) => ["https","h.test",8080,443]
createArray(uriPath('https://h'), uriQuery('https://h/a?b=c'), uriQuery('https://h'), uriPathAndQuery('https://h/a?b=c#d')) => ["/","?b=c","","/a?b=c"]
uriHost('/a') => !absolute URI

createArray(utcNow(), utcNow('u')) => ["2025-09-25T05:18:31.3384797Z","2025-09-25 05:18:31Z"]
createArray(getFutureTime(5, 'Day', 'd'), getPastTime(1, 'year', 'd')) => ["9/30/2025","9/25/2024"]
addSeconds('2018-03-15T00:00:30Z', -5) => "2018-03-15T00:00:25.0000000Z"
addMinutes('2018-03-15T00:10:00', 10) => "2018-03-15T00:20:00.0000000"
addHours('2018-03-15T13:00:00+02:00', 1) => "2018-03-15T12:00:00.0000000+00:00"
addDays('1899-12-30', 45000, 'yyyy-MM-dd') => "2023-03-15"
createArray(addToTime('2024-01-31', 1, 'Month', 'd'), subtractFromTime('2024-02-29', 1, 'Year', 'd'), addToTime('2024-01-01', 2, 'Week', 'd')) => ["2/29/2024","2/28/2023","1/15/2024"]
addDays('9999-12-31', 1) => !outside the years
addSeconds(utcNow(), 9223372036854775807) => !outside the years
addDays('soon', 1) => !ISO 8601
addDays(utcNow(), '1') => !to be an integer
addToTime(utcNow(), 1, 'Fortnight') => !'Fortnight' is no time unit
createArray(startOfHour('2018-03-15T13:30:30Z'), startOfDay('2018-03-15T13:30:30Z', 's'), startOfMonth('2018-03-15T13:30:30Z', 's')) => ["2018-03-15T13:00:00.0000000Z","2018-03-15T00:00:00","2018-03-01T00:00:00"]
createArray(dayOfWeek('2018-03-15'), dayOfMonth('2018-03-15'), dayOfYear('2018-03-15')) => [4,15,74]
createArray(ticks('0001-01-01'), ticks('1970-01-01T00:00:00Z'), ticks('9999-12-31T23:59:59.9999999')) => [0,621355968000000000,3155378975999999999]
createArray(dateDifference('2015-02-08', '2018-07-30'), dateDifference('2020-01-01T01:02:03.5Z', '2020-01-01')) => ["1268.00:00:00","-01:02:03.5000000"]
createArray(formatDateTime('03/15/2018'), formatDateTime('01/31/2016', 'dddd MMMM d', 'fr-fr')) => ["2018-03-15T00:00:00.0000000","dimanche janvier 31"]
createArray(parseDateTime('20/10/2014', 'fr-fr'), parseDateTime('21052019', 'fr-fr', 'ddMMyyyy')) => ["2014-10-20T00:00:00.0000000","2019-05-21T00:00:00.0000000"]
convertFromUtc('2018-01-01T08:00:00.0000000Z', 'Pacific Standard Time') => "2018-01-01T00:00:00.0000000"
convertToUtc('01/01/2018 00:00:00', 'Pacific Standard Time') => "2018-01-01T08:00:00.0000000Z"
convertTimeZone('2018-07-01T12:00:00', 'w europe standard time', 'India Standard Time', 'HH:mm') => "15:30"
convertToUtc('2019-11-03T01:30:00', 'Central Standard Time', 't') => "7:30 AM"
convertToUtc('2019-03-10T02:30:00', 'Central Standard Time') => !skip the time
convertToUtc(utcNow(), 'Central Standard Time') => !must be 'UTC'
convertFromUtc(utcNow(), 'Mars') => !the time zone 'Mars' is not known
`

func TestFunctions(t *testing.T) {
	for line := range strings.Lines(results) {
		source, want, ok := strings.Cut(strings.TrimSpace(line), " => ")
		if !ok {
			continue
		}
		v, err := evaluate(newWorld(t), "@"+source)
		if part, fails := strings.CutPrefix(want, "!"); fails && (err == nil || !strings.Contains(err.Error(), part)) ||
			!fails && (err != nil || string(Marshal(v)) != want) {
			t.Errorf("%s\n got %s, %v\nwant %s", source, Marshal(v), err, want)
		}
	}
}

func TestEveryFunctionHasAResult(t *testing.T) {
	lower := strings.ReplaceAll(strings.ToLower(results), " (", "(")
	for name := range functions() {
		if !regexp.MustCompile(`\b` + name + `\(`).MatchString(lower) {
			t.Errorf("%s is not tested", name)
		}
	}
}

// Functions go on after a bad argument, so each must bear every type in every place.
func TestNoArgumentsCauseAPanic(t *testing.T) {
	values := []Value{nil, true, int64(-1), 0.5, "a", []Value{nil}, NewObject("a", 1)}
	for _, f := range functions() {
		var try func(args []node)
		try = func(args []node) {
			if len(args) >= f.least {
				template := &Template{root: application{f, args}}
				if v, err := template.Eval(&world{}); err != nil && v != nil {
					t.Errorf("%s%v gives both %v and %v", f.name, args, v, err)
				}
			}
			for i := 0; len(args) < min(f.most, max(f.least, 3)) && i < len(values); i++ {
				try(append(args, literal{values[i]}))
			}
		}
		try(nil)
	}
}

func TestChanceComesFromTheContext(t *testing.T) {
	for format, want := range map[string]string{
		"":  "9e3779b9-7f4a-4c15-bc6e-f372fe94f82a",
		"N": "9e3779b97f4a4c15bc6ef372fe94f82a",
		"b": "{9e3779b9-7f4a-4c15-bc6e-f372fe94f82a}",
		"P": "(9e3779b9-7f4a-4c15-bc6e-f372fe94f82a)",
		"X": "{0x9e3779b9,0x7f4a,0x4c15,{0xbc,0x6e,0xf3,0x72,0xfe,0x94,0xf8,0x2a}}",
	} {
		if got, err := evaluate(&world{}, "@guid('"+format+"')"); got != want {
			t.Errorf("guid(%q) = %v, %v; want %s", format, got, err, want)
		}
	}
	w, seen := &world{}, map[Value]bool{}
	for range 100 {
		v, _ := evaluate(w, "@rand(-1, 2)")
		seen[v] = true
	}
	if len(seen) != 3 || !seen[int64(-1)] || !seen[int64(0)] || !seen[int64(1)] {
		t.Errorf("rand(-1, 2) gave %v", seen)
	}
}

func TestTheManualNamesEveryFunction(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/expressions.md")
	if err != nil {
		t.Fatal(err)
	}
	names := slices.Clone(unsupported)
	for _, f := range functions() {
		names = append(names, f.name)
	}
	for _, name := range names {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/expressions.md lacks %s", name)
		}
	}
}
