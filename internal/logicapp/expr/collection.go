package expr

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	sequence   = "an array or a string"
	collection = "an object, an array or a string"
)

func collectionFunctions() []*function {
	return []*function{
		define("length", 1, 1, length).cheaply(),
		define("empty", 1, 1, empty).cheaply(),
		define("contains", 2, 2, contains),
		define("first", 1, 1, func(c *call) Value { return c.end(0, utf8.DecodeRuneInString) }).cheaply(),
		define("last", 1, 1, func(c *call) Value { return c.end(1, utf8.DecodeLastRuneInString) }).cheaply(),
		define("take", 2, 2, func(c *call) Value { head, _ := c.cut(c.args[0], c.count(0)); return head }),
		define("skip", 2, 2, func(c *call) Value { _, tail := c.cut(c.args[0], c.count(0)); return tail }),
		define("chunk", 2, 2, chunk),
		define("join", 2, 2, func(c *call) Value { return c.result(joinText(c.array(0), c.text(1))) }),
		define("createArray", 1, many, func(c *call) Value { return c.args }),
		define("range", 2, 2, integerRange),
		define("union", 2, many, func(c *call) Value { return c.combine(1) }),
		define("intersection", 2, many, func(c *call) Value { return c.combine(len(c.args)) }),
		define("sort", 1, 2, sortArray),
		define("reverse", 1, 1, func(c *call) Value {
			items := slices.Clone(c.array(0))
			slices.Reverse(items)
			return items
		}),
		define("addProperty", 3, 3, func(c *call) Value {
			if _, taken := c.object(0).Get(c.text(1)); taken {
				return c.fail("the property '%s' already exists", clip(c.text(1)))
			}
			return setProperty(c)
		}),
		define("setProperty", 3, 3, setProperty),
		define("removeProperty", 2, 2, func(c *call) Value {
			o := c.object(0).Clone()
			o.Delete(c.text(1))
			return o
		}),
	}
}

func length(c *call) Value {
	switch v := c.args[0].(type) {
	case string:
		return c.result(textLength(v), c.charge(v))
	case []Value:
		return int64(len(v))
	}
	return c.wrongType(0, sequence, c.args[0])
}

func empty(c *call) Value {
	switch v := c.args[0].(type) {
	case nil:
		return true
	case string:
		return v == ""
	case []Value:
		return len(v) == 0
	case *Object:
		return v.Len() == 0
	}
	return c.wrongType(0, collection, c.args[0])
}

func contains(c *call) Value {
	switch v := c.args[0].(type) {
	case string:
		return strings.Contains(v, c.text(1))
	case []Value:
		return slices.ContainsFunc(v, func(item Value) bool { return same(item, c.args[1]) })
	case *Object:
		return v.findExact(c.text(1)) >= 0
	}
	return c.wrongType(0, collection, c.args[0])
}

// end gives the first item or character for side 0, and the last for side 1.
func (c *call) end(side int, decode func(string) (rune, int)) Value {
	switch v := c.args[0].(type) {
	case string:
		if r, size := decode(v); size > 0 {
			return string(r)
		}
		return ""
	case []Value:
		if len(v) == 0 {
			return nil
		}
		return v[side*(len(v)-1)]
	}
	return c.wrongType(0, sequence, c.args[0])
}

// count reads the second argument.
func (c *call) count(least int64) int64 {
	n := c.integer(1)
	if n < least {
		c.fail("the count must be at least %d, but is %d", least, n)
	}
	return max(n, least)
}

// cut splits a string or an array after n items, or at its end.
func (c *call) cut(v Value, n int64) (head, tail Value) {
	switch v := v.(type) {
	case string:
		at := offset(v, n)
		return v[:at], v[at:]
	case []Value:
		at := min(n, int64(len(v)))
		return v[:at:at], slices.Clip(v[at:])
	}
	return c.wrongType(0, sequence, v), nil
}

func chunk(c *call) Value {
	chunks, size := []Value{}, c.count(1)
	for rest := c.args[0]; c.err == nil && rest != "" && !same(rest, []Value{}); {
		var head Value
		head, rest = c.cut(rest, size)
		if chunks = append(chunks, head); len(chunks) > MaxSize/valueCost {
			c.check(errSize)
		}
	}
	return chunks
}

func integerRange(c *call) Value {
	start, count := c.integer(0), c.count(0)
	if count > maxRange || start > math.MaxInt32-count || start < math.MinInt32 {
		return c.fail("the count must not exceed %d, and the integers must fit 32 bits", maxRange)
	}
	items := make([]Value, count)
	for i := range items {
		items[i] = start + int64(i)
	}
	return items
}

// combine keeps, once each, the items or properties that are in at least so many of the arguments.
func (c *call) combine(least int) Value {
	type tally struct{ arguments, latest int }
	seen := map[string]tally{}
	// reaches notes that argument i has the item, and reports whether that makes it enough.
	reaches := func(item string, i int) bool {
		t, known := seen[item]
		if known && t.latest == i {
			return false
		}
		seen[item] = tally{t.arguments + 1, i}
		return t.arguments+1 == least
	}
	if _, ok := c.args[0].(*Object); ok {
		o := &Object{}
		for i := range c.args {
			for key, v := range c.object(i).All() {
				if reaches(strings.ToUpper(key), i) || o.find(key) >= 0 {
					o.replace(key, v)
				}
			}
		}
		return o
	}
	items := []Value{}
	for n := range c.args {
		i := n
		if least > 1 {
			i = len(c.args) - 1 - n // the first array comes last, to give its order
		}
		for _, item := range as[[]Value](c, i, "an array, or an object if all are", c.args[i]) {
			if reaches(string(identity(nil, item)), i) {
				items = append(items, item)
			}
		}
	}
	return items
}

// identity appends bytes that are the same for values that are the same.
func identity(b []byte, v Value) []byte {
	switch v := v.(type) {
	case float64:
		if isWhole(v) {
			return strconv.AppendInt(b, int64(v), 10)
		}
	case []Value:
		b = append(b, '[')
		for _, item := range v {
			b = append(identity(b, item), ',')
		}
		return append(b, ']')
	case *Object:
		b = append(b, '{')
		for _, m := range slices.SortedFunc(slices.Values(v.list()), func(a, b member) int { return strings.Compare(a.key, b.key) }) {
			b = append(identity(appendString(b, m.key), m.value), ',')
		}
		return append(b, '}')
	}
	return appendJSON(b, v)
}

func sortArray(c *call) Value {
	items, by := c.array(0), c.optionalText(1)
	type keyed struct{ key, item Value }
	sorted := make([]keyed, len(items))
	for i, item := range items {
		key, found := item, true
		if len(c.args) > 1 {
			o, _ := item.(*Object)
			key, found = o.Get(by)
		}
		if !found {
			return c.fail("item %d has no property '%s'", i, clip(by))
		}
		sorted[i] = keyed{boolAsNumber(key), item}
		if c.compare(sorted[i].key, sorted[max(i-1, 0)].key); c.err != nil {
			return nil
		}
	}
	slices.SortStableFunc(sorted, func(a, b keyed) int { return c.compare(a.key, b.key) })
	items = make([]Value, len(sorted))
	for i, k := range sorted {
		items[i] = k.item
	}
	return items
}

func setProperty(c *call) Value {
	o := c.object(0).Clone()
	o.replace(c.text(1), c.args[2])
	return o
}

// replace sets the key that [Object.Get] would find, or adds it.
func (o *Object) replace(key string, v Value) {
	if i := o.find(key); i >= 0 {
		key = o.members[i].key
	}
	o.Set(key, v)
}
