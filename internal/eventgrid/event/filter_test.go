package event

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func compile(t *testing.T, text string) (*Matcher, error) {
	t.Helper()
	var f Filter
	if err := json.Unmarshal([]byte(text), &f); err != nil {
		t.Fatal(err)
	}
	return f.Compile()
}

func matches(t *testing.T, filter string, e Event) bool {
	t.Helper()
	m, err := compile(t, filter)
	if err != nil {
		t.Fatalf("%s: %v", filter, err)
	}
	return m.Match(e)
}

func TestOperators(t *testing.T) {
	// Each letter of want is for one of these, as data.k. The last is in an array.
	values := []string{`4`, `5.0`, `6`, `"Abc"`, `"x"`, `true`, `null`, ``, `{}`, `[9, "abc", 5, true]`}
	for _, c := range [][3]string{
		{"NumberLessThan", `"value":5`, "y........."},
		{"NumberLessThanOrEquals", `"value":5`, "yy.......y"},
		{"NumberGreaterThan", `"value":5`, "..y......y"},
		{"NumberGreaterThanOrEquals", `"value":5`, ".yy......y"},
		{"NumberIn", `"values":[1,5]`, ".y.......y"},
		{"NumberNotIn", `"values":[1,5]`, "y.yyyyyyy."},
		{"NumberInRange", `"values":[[0,1],[5,6]]`, ".yy......y"},
		{"NumberNotInRange", `"values":[[0,1],[5,6]]`, "y..yyyyyy."},
		{"BoolEquals", `"value":true`, ".....y...y"},
		{"BoolEquals", `"value":false`, ".........."},
		{"StringIn", `"values":["aBC","4"]`, "...y.....y"},
		{"StringNotIn", `"values":["aBC"]`, "yyy.yyyyy."},
		{"StringContains", `"values":["q","B"]`, "...y.....y"},
		{"StringNotContains", `"values":["q","B"]`, "yyy.yy..y."},
		{"StringBeginsWith", `"values":["aB","c"]`, "...y.....y"},
		{"StringBeginsWith", `"values":["b"]`, ".........."},
		{"StringNotBeginsWith", `"values":["aB"]`, "yyy.yy..y."},
		{"StringEndsWith", `"values":["BC"]`, "...y.....y"},
		{"StringEndsWith", `"values":["b"]`, ".........."},
		{"StringNotEndsWith", `"values":["BC"]`, "yyy.yy..y."},
		{"IsNullOrUndefined", `"value":null`, "......yy.."},
		{"isnotnull", `"values":[]`, "yyyyyy..yy"},
	} {
		filter := fmt.Sprintf(`{"enableAdvancedFilteringOnArrays":true,"advancedFilters":[{"operatorType":%q,"key":"data.k",%s}]}`, c[0], c[1])
		got := ""
		for _, value := range values {
			data := "{}"
			if value != "" {
				data = `{"k":` + value + `}`
			}
			got += map[bool]string{true: "y", false: "."}[matches(t, filter, New(Fields{Data: []byte(data)}))]
		}
		if got != c[2] {
			t.Errorf("%s %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestFilters(t *testing.T) {
	e := parsed(t, cloud, structured, `{`+cloudHead+`,"subject":"/O/7.jpg","rank":5,"data":{"id":9007199254740993,"tags":["a"]}}`)
	advanced := func(operator, key, values string) string {
		return fmt.Sprintf(`{"advancedFilters":[{"operatorType":%q,"key":%q,"values":[%s]}]}`, operator, key, values)
	}
	for filter, want := range map[string]bool{
		`{}`:                                  true,
		`{"includedEventTypes":["x","paid"]}`: true,
		`{"includedEventTypes":["All"]}`:      true,
		`{"includedEventTypes":["Pai"]}`:      false,
		`{"subjectBeginsWith":"/o/","subjectEndsWith":".JPG"}`:      true,
		`{"subjectBeginsWith":"/o/","subjectEndsWith":".png"}`:      false,
		`{"subjectBeginsWith":"/o/","isSubjectCaseSensitive":true}`: false,
		`{"subjectBeginsWith":"/O/","isSubjectCaseSensitive":true}`: true,

		advanced("StringIn", "EventType", `"paid"`):         true,
		advanced("StringIn", "eventid", `"1"`):              true,
		advanced("StringIn", "rank", `"5"`):                 true,
		advanced("NumberIn", "rank", `5`):                   true,
		advanced("NumberIn", "data.id", `9007199254740993`): true,
		advanced("NumberIn", "data.id", `9007199254740992`): false,
		advanced("StringIn", "data.tags", `"a"`):            false,

		`{"advancedFilters":[{"operatorType":"IsNotNull","key":"id"},{"operatorType":"IsNotNull","key":"time"}]}`: false,
	} {
		if matches(t, filter, e) != want {
			t.Errorf("%s: want %v", filter, want)
		}
	}
	tagged := Condition{OperatorType: "StringIn", Key: "data.tags", Values: []json.RawMessage{[]byte(`"a"`)}}
	if m, err := (NamespaceFilter{Filters: []Condition{tagged}}).Compile(); err != nil || !m.Match(e) {
		t.Errorf("a namespace topic's filter did not look into an array: %v", err)
	}
}

func TestBadFiltersNameTheProperty(t *testing.T) {
	const good = `{"operatorType":"IsNotNull","key":"id"},`
	for condition, want := range map[string]string{
		`{"operatorType":"Like","key":"id"}`:                            `[1].operatorType: "Like" is not one of BoolEquals,`,
		`{"operatorType":"IsNotNull"}`:                                  "[1].key: must name",
		`{"operatorType":"IsNotNull","key":"shop.id"}`:                  "[1].key: must name",
		`{"operatorType":"IsNotNull","key":"id","value":1}`:             "[1].value: IsNotNull takes neither",
		`{"operatorType":"StringIn","key":"id","value":"a"}`:            "[1].values: StringIn takes a list",
		`{"operatorType":"BoolEquals","key":"id","values":[true]}`:      "[1].value: BoolEquals takes one",
		`{"operatorType":"BoolEquals","key":"id","value":"true"}`:       "[1].value: must be true or false",
		`{"operatorType":"NumberIn","key":"id","values":[1,null]}`:      "[1].values[1]: must be a number",
		`{"operatorType":"NumberInRange","key":"id","values":[[1]]}`:    "[1].values[0]: must be a range",
		`{"operatorType":"NumberInRange","key":"id","values":[[2, 1]]}`: "[1].values[0]: must give the lower",

		`{"operatorType":"StringIn","key":"id","values":["` + strings.Repeat("é", 513) + `"]}`: "[1].values[0]: must have at most 512",
		`{"operatorType":"NumberIn","key":"id","values":[` + strings.Repeat("1,", 25) + `1]}`:  ": has 26 values in all",
		strings.Repeat(good, 24) + `{}`: ": has 26 filters",
	} {
		if _, err := compile(t, `{"advancedFilters":[`+good+condition+`]}`); err == nil || !strings.HasPrefix(err.Error(), "advancedFilters"+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
