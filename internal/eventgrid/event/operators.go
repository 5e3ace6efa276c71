package event

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// operator is one of Azure's advanced operators.
type operator struct {
	takes   kind   // of operand; kindArray is a range of numbers, and kindNull is none
	list    bool   // it has "values", not "value"
	hit     tester // nil where any value is a hit
	negated bool   // it passes when nothing hits
	missing bool   // whether it passes when the key is absent or null
}

type tester func(v, operand scalar) bool

var operators = map[string]operator{
	"NumberLessThan":            {takes: kindNumber, hit: ordered(-1)},
	"NumberLessThanOrEquals":    {takes: kindNumber, hit: ordered(-1, 0)},
	"NumberGreaterThan":         {takes: kindNumber, hit: ordered(1)},
	"NumberGreaterThanOrEquals": {takes: kindNumber, hit: ordered(0, 1)},
	"NumberIn":                  {takes: kindNumber, list: true, hit: ordered(0)},
	"NumberNotIn":               {takes: kindNumber, list: true, hit: ordered(0), negated: true, missing: true},
	"NumberInRange":             {takes: kindArray, list: true, hit: within},
	"NumberNotInRange":          {takes: kindArray, list: true, hit: within, negated: true, missing: true},
	"BoolEquals":                {takes: kindBool, hit: same},
	"StringIn":                  {takes: kindString, list: true, hit: same},
	"StringNotIn":               {takes: kindString, list: true, hit: same, negated: true, missing: true},
	"StringContains":            {takes: kindString, list: true, hit: textual(strings.Contains)},
	"StringNotContains":         {takes: kindString, list: true, hit: textual(strings.Contains), negated: true},
	"StringBeginsWith":          {takes: kindString, list: true, hit: textual(strings.HasPrefix)},
	"StringNotBeginsWith":       {takes: kindString, list: true, hit: textual(strings.HasPrefix), negated: true},
	"StringEndsWith":            {takes: kindString, list: true, hit: textual(strings.HasSuffix)},
	"StringNotEndsWith":         {takes: kindString, list: true, hit: textual(strings.HasSuffix), negated: true},
	"IsNotNull":                 {},
	"IsNullOrUndefined":         {negated: true, missing: true},
}

func ordered(wanted ...int) tester {
	return func(v, operand scalar) bool { return slices.Contains(wanted, v.number.compare(operand.number)) }
}

func within(v, operand scalar) bool {
	return v.number.compare(operand.number) >= 0 && v.number.compare(operand.upTo) <= 0
}

func same(v, operand scalar) bool { return v.text == operand.text }

func textual(f func(s, part string) bool) tester {
	return func(v, operand scalar) bool { return f(v.text, operand.text) }
}

// scalar is a value made ready to compare.
type scalar struct {
	text         string // folded
	number, upTo number
}

// number keeps whole numbers apart, since ids past 2^53 differ where their floats do not.
type number struct {
	float   float64
	whole   int64
	isWhole bool
}

func numberOf(n *node) number {
	float, _ := strconv.ParseFloat(string(n.text), 64) // one too great is infinite, and still in order
	whole, err := strconv.ParseInt(string(n.text), 10, 64)
	return number{float, whole, err == nil}
}

func (a number) compare(b number) int {
	if a.isWhole && b.isWhole {
		return cmp.Compare(a.whole, b.whole)
	}
	return cmp.Compare(a.float, b.float)
}

// test is a compiled [Condition].
type test struct {
	operator
	path     []string
	operands []scalar
}

func (c Condition) compile() (test, error) {
	names := slices.Sorted(maps.Keys(operators))
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, c.OperatorType) })
	if i < 0 {
		return test{}, fmt.Errorf("operatorType: %.64q is not one of %s", c.OperatorType, strings.Join(names, ", "))
	}
	if err := CheckPath(c.Key); err != nil {
		return test{}, fmt.Errorf("key: %w", err)
	}
	t := test{operator: operators[names[i]], path: strings.Split(c.Key, ".")}
	hasValue := len(c.Value) > 0 && string(c.Value) != "null"
	given := c.Values
	switch {
	case t.takes == kindNull && (hasValue || len(given) > 0):
		return test{}, fmt.Errorf(`value: %s takes neither "value" nor "values"`, names[i])
	case t.list && (hasValue || len(given) == 0):
		return test{}, fmt.Errorf(`values: %s takes a list of at least one in "values", and no "value"`, names[i])
	case t.takes != kindNull && !t.list && (!hasValue || len(given) > 0):
		return test{}, fmt.Errorf(`value: %s takes one "value", and no "values"`, names[i])
	case hasValue:
		given = []json.RawMessage{c.Value}
	}
	for j, text := range given {
		operand, err := t.operand(trim(text))
		if err != nil && t.list {
			return test{}, fmt.Errorf("values[%d]: %w", j, err)
		} else if err != nil {
			return test{}, fmt.Errorf("value: %w", err)
		}
		t.operands = append(t.operands, operand)
	}
	return t, nil
}

var operandWords = map[kind]string{
	kindString: "a string", kindNumber: "a number", kindBool: "true or false", kindArray: "a range of two numbers, such as [1, 9]",
}

func (o operator) operand(text []byte) (scalar, error) {
	n := &node{text: text}
	wrong := errors.New("must be " + operandWords[o.takes])
	if !json.Valid(text) || n.kind() != o.takes {
		return scalar{}, wrong
	}
	if o.takes != kindArray {
		if utf8.RuneCountInString(n.string()) > maxCharacters {
			return scalar{}, fmt.Errorf("must have at most %d characters", maxCharacters)
		}
		s, _ := o.read(n, false)
		return s, nil
	}
	ends := n.children()
	if len(ends) != 2 || ends[0].kind() != kindNumber || ends[1].kind() != kindNumber {
		return scalar{}, wrong
	}
	s := scalar{number: numberOf(ends[0]), upTo: numberOf(ends[1])}
	if s.number.compare(s.upTo) > 0 {
		return scalar{}, errors.New("must give the lower number first")
	}
	return s, nil
}

// read returns n if it is of the type that the operator tests. Azure lets a
// string operator test an extension attribute of any type.
func (o operator) read(n *node, attribute bool) (scalar, bool) {
	switch k := n.kind(); {
	case k == kindNumber && (o.takes == kindNumber || o.takes == kindArray):
		return scalar{number: numberOf(n)}, true
	case k < kindArray && (k == o.takes || attribute && o.takes == kindString):
		return scalar{text: fold(n.string())}, true
	}
	return scalar{}, false
}

func (t test) passes(e Event, arrays bool) bool {
	n := e.find(t.path)
	switch {
	case n.kind() == kindNull:
		return t.missing
	case t.hit == nil:
		return !t.negated
	}
	values := []*node{n}
	if arrays && n.kind() == kindArray {
		values = n.children()
	}
	attribute := !strings.EqualFold(t.path[0], "data")
	return t.negated != slices.ContainsFunc(values, func(n *node) bool {
		v, ok := t.read(n, attribute)
		return ok && slices.ContainsFunc(t.operands, func(operand scalar) bool { return t.hit(v, operand) })
	})
}
