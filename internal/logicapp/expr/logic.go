package expr

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

func logicFunctions() []*function {
	return []*function{
		define("equals", 2, 2, func(c *call) Value { return Equal(c.args[0], c.args[1]) }),
		comparison("less", -1),
		comparison("lessOrEquals", -1, 0),
		comparison("greater", 1),
		comparison("greaterOrEquals", 1, 0),
		define("not", 1, 1, func(c *call) Value { return !c.truth(0) }).lazily(),
		define("and", 1, many, func(c *call) Value { return !c.reaches(false) }).lazily(),
		define("or", 1, many, func(c *call) Value { return c.reaches(true) }).lazily(),
		define("if", 3, 3, func(c *call) Value {
			if c.truth(0) {
				return c.force(1)
			}
			return c.force(2)
		}).lazily(),
		define("coalesce", 1, many, func(c *call) Value {
			for _, v := range c.args {
				if v != nil {
					return v
				}
			}
			return nil
		}).cheaply(),
	}
}

// reaches evaluates the arguments until one is the given boolean.
func (c *call) reaches(stop bool) bool {
	for i := range c.nodes {
		if c.truth(i) == stop {
			return true
		}
	}
	return false
}

func comparison(name string, orders ...int) *function {
	return define(name, 2, 2, func(c *call) Value { return slices.Contains(orders, c.compare(c.args[0], c.args[1])) })
}

// compare orders two numbers or two strings.
func (c *call) compare(a, b Value) int {
	if a, ok := a.(string); ok {
		if b, ok := b.(string); ok {
			return compareText(a, b)
		}
	}
	order, ok := compareNumbers(a, b)
	if !ok {
		c.fail("it compares two numbers or two strings, but the values are of type '%s' and '%s'", TypeName(a), TypeName(b))
	}
	return order
}

// compareText is alphabetical, as .NET's cultures are: case only breaks a tie, with lower case first.
func compareText(a, b string) int {
	tie := strings.Compare(b, a)
	for a != "" && b != "" {
		x, sizeA := utf8.DecodeRuneInString(a)
		y, sizeB := utf8.DecodeRuneInString(b)
		if order := cmp.Compare(unicode.ToLower(x), unicode.ToLower(y)); order != 0 {
			return order
		}
		a, b = a[sizeA:], b[sizeB:]
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), tie)
}

func compareNumbers(a, b Value) (order int, ok bool) {
	if x, y, ok := integers(a, b); ok {
		return cmp.Compare(x, y), true
	}
	x, okA := asFloat(a)
	y, okB := asFloat(b)
	return cmp.Compare(x, y), okA && okB
}
