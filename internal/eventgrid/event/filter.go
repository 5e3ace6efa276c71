package event

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Azure's limits for one subscription.
const (
	maxConditions = 25
	maxValues     = 25 // of all conditions together
	maxCharacters = 512
)

// Filter is the "filter" of a custom topic's subscription, in Azure's JSON. An
// event must pass every part, so the zero Filter passes all.
type Filter struct {
	IncludedEventTypes              []string    `json:"includedEventTypes,omitempty"`
	SubjectBeginsWith               string      `json:"subjectBeginsWith,omitempty"`
	SubjectEndsWith                 string      `json:"subjectEndsWith,omitempty"`
	IsSubjectCaseSensitive          bool        `json:"isSubjectCaseSensitive,omitempty"`
	EnableAdvancedFilteringOnArrays bool        `json:"enableAdvancedFilteringOnArrays,omitempty"`
	AdvancedFilters                 []Condition `json:"advancedFilters,omitempty"`
}

// NamespaceFilter is the "filtersConfiguration" of a namespace topic's
// subscription. It always looks into arrays.
type NamespaceFilter struct {
	IncludedEventTypes []string    `json:"includedEventTypes,omitempty"`
	Filters            []Condition `json:"filters,omitempty"`
}

// Condition is one advanced filter.
type Condition struct {
	OperatorType string            `json:"operatorType"`
	Key          string            `json:"key"`
	Value        json.RawMessage   `json:"value,omitempty"`
	Values       []json.RawMessage `json:"values,omitempty"`
}

// Matcher is a compiled filter, which goroutines may share. A nil one passes all.
type Matcher struct {
	types          []string // none means all
	prefix, suffix string
	caseSensitive  bool
	arrays         bool
	tests          []test
}

// Compile checks the filter. An error starts with the property at fault.
func (f Filter) Compile() (*Matcher, error) {
	m := &Matcher{prefix: f.SubjectBeginsWith, suffix: f.SubjectEndsWith, caseSensitive: f.IsSubjectCaseSensitive, arrays: f.EnableAdvancedFilteringOnArrays}
	if !m.caseSensitive {
		m.prefix, m.suffix = fold(m.prefix), fold(m.suffix)
	}
	return m.compile(f.IncludedEventTypes, "advancedFilters", f.AdvancedFilters)
}

// Compile is as [Filter.Compile].
func (f NamespaceFilter) Compile() (*Matcher, error) {
	return (&Matcher{arrays: true}).compile(f.IncludedEventTypes, "filters", f.Filters)
}

func (m *Matcher) compile(types []string, property string, conditions []Condition) (*Matcher, error) {
	for i, t := range types {
		if strings.TrimSpace(t) == "" || utf8.RuneCountInString(t) > maxCharacters {
			return nil, fmt.Errorf("includedEventTypes[%d]: must have 1 to %d characters", i, maxCharacters)
		}
	}
	if !containsFold(types, "All") {
		m.types = slices.Clone(types)
	}
	if len(conditions) > maxConditions {
		return nil, fmt.Errorf("%s: has %d filters, and the most is %d", property, len(conditions), maxConditions)
	}
	values := 0
	for i, c := range conditions {
		t, err := c.compile()
		if err != nil {
			return nil, fmt.Errorf("%s[%d].%w", property, i, err)
		}
		m.tests = append(m.tests, t)
		values += len(t.operands)
	}
	if values > maxValues {
		return nil, fmt.Errorf("%s: has %d values in all, and the most is %d", property, values, maxValues)
	}
	return m, nil
}

// Match reports whether the event passes.
func (m *Matcher) Match(e Event) bool {
	if m == nil {
		return true
	}
	if len(m.types) > 0 && !containsFold(m.types, e.Type) {
		return false
	}
	subject := e.Subject
	if !m.caseSensitive && (m.prefix != "" || m.suffix != "") {
		subject = fold(subject)
	}
	if !strings.HasPrefix(subject, m.prefix) || !strings.HasSuffix(subject, m.suffix) {
		return false
	}
	return !slices.ContainsFunc(m.tests, func(t test) bool { return !t.passes(e, m.arrays) })
}

func containsFold(list []string, s string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, s) })
}

// fold goes to upper case, as .NET does where it ignores case.
func fold(s string) string { return strings.ToUpper(s) }
