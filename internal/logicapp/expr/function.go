package expr

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/peeklock/peeklock/internal/jsonfile"
)

// many is the most arguments of a function that takes any number.
const many = math.MaxInt

type function struct {
	name        string
	least, most int
	run         func(*call) Value
	kind        Kind // what it reads of the run, if anything
	lazy        bool // it evaluates its own arguments
	cheap       bool // its work does not grow with its arguments or its result
}

func define(name string, least, most int, run func(*call) Value) *function {
	return &function{name: name, least: least, most: most, run: run}
}

func (f *function) lazily() *function {
	f.lazy = true
	return f.cheaply()
}

func (f *function) cheaply() *function {
	f.cheap = true
	return f
}

// functions are by name in lower case.
var functions = sync.OnceValue(func() map[string]*function {
	byName := map[string]*function{}
	for _, f := range slices.Concat(contextFunctions(), logicFunctions(), mathFunctions(), textFunctions(),
		collectionFunctions(), conversionFunctions(), uriFunctions(), timeFunctions()) {
		byName[strings.ToLower(f.name)] = f
	}
	return byName
})

// unsupported are Azure's other functions.
var unsupported = []string{
	"xml", "xpath", "decimal", "encodeXmlName", "decodeXmlName", "encodeXmlValue", "decodeXmlValue",
	"formatTimeSpan", "mergeObjects", "strongEquals", "trimByteOrderMark", "pow",
	"formDataValue", "formDataMultiValues", "triggerFormDataValue", "triggerFormDataMultiValues", "multipartBody", "triggerMultipartBody",
}

func findFunction(name string, args int) (*function, error) {
	f := functions()[strings.ToLower(name)]
	switch {
	case f == nil && slices.ContainsFunc(unsupported, func(s string) bool { return strings.EqualFold(s, name) }):
		return nil, fmt.Errorf("the function '%s' is not supported", name)
	case f == nil:
		if meant := functions()[jsonfile.Nearest(name, slices.Sorted(maps.Keys(functions())))]; meant != nil {
			return nil, fmt.Errorf("the template function '%s' is not defined or not valid: did you mean '%s'?", clip(name), meant.name)
		}
		return nil, fmt.Errorf("the template function '%s' is not defined or not valid", clip(name))
	case args >= f.least && args <= f.most:
		return f, nil
	}
	want := fmt.Sprintf("%d to %d", f.least, f.most)
	switch f.most {
	case f.least:
		want = fmt.Sprint(f.least)
	case many:
		want = fmt.Sprint("at least ", f.least)
	}
	return nil, fmt.Errorf("the function '%s' expects %s parameter(s), but is given %d", f.name, want, args)
}

// call is a function's view of its arguments. It keeps the first error, after which the result is
// dropped, so a function reads all its arguments and then goes on with their zero values.
type call struct {
	*evaluation
	name  string
	nodes []node
	args  []Value
	err   error
}

// check keeps an error, and reports whether all is still well.
func (c *call) check(err error) bool {
	if err != nil && c.err == nil {
		c.err = fmt.Errorf("the template language function '%s' failed: %w", c.name, err)
	}
	return c.err == nil
}

func (c *call) fail(format string, args ...any) Value {
	c.check(fmt.Errorf(format, args...))
	return nil
}

func (c *call) result(v Value, err error) Value {
	c.check(err)
	return v
}

func (c *call) wrongType(i int, want string, v Value) Value {
	if c.err == nil {
		c.err = fmt.Errorf("the template language function '%s' expects parameter %d to be %s, but the provided value is of type '%s'", c.name, i+1, want, TypeName(v))
	}
	return nil
}

// force evaluates an argument of a lazy function.
func (c *call) force(i int) (v Value) {
	if c.err == nil {
		v, c.err = c.nodes[i].eval(c.evaluation)
	}
	return v
}

func as[T any](c *call, i int, want string, v Value) T {
	typed, ok := v.(T)
	if !ok {
		c.wrongType(i, want, v)
	}
	return typed
}

func (c *call) text(i int) string    { return as[string](c, i, "a string", c.args[i]) }
func (c *call) integer(i int) int64  { return as[int64](c, i, "an integer", c.args[i]) }
func (c *call) array(i int) []Value  { return as[[]Value](c, i, "an array", c.args[i]) }
func (c *call) object(i int) *Object { return as[*Object](c, i, "an object", c.args[i]) }
func (c *call) truth(i int) bool     { return as[bool](c, i, "a boolean", c.force(i)) }

// optionalText gives "" for an argument that is left out.
func (c *call) optionalText(i int) string {
	if i >= len(c.args) {
		return ""
	}
	return c.text(i)
}
