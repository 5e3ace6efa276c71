package expr

import (
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/google/uuid"
)

func textFunctions() []*function {
	return []*function{
		define("concat", 1, many, func(c *call) Value { return c.result(joinText(c.args, "")) }),
		mapping("toLower", strings.ToLower),
		mapping("toUpper", strings.ToUpper),
		mapping("trim", strings.TrimSpace),
		define("startsWith", 2, 2, func(c *call) Value { return strings.HasPrefix(c.folded(0), c.folded(1)) }),
		define("endsWith", 2, 2, func(c *call) Value { return strings.HasSuffix(c.folded(0), c.folded(1)) }),
		define("indexOf", 2, 2, func(c *call) Value { return c.search(1) }),
		define("lastIndexOf", 2, 2, func(c *call) Value { return c.search(-1) }),
		define("nthIndexOf", 3, 3, func(c *call) Value { return c.search(c.integer(2)) }),
		define("substring", 2, 3, substring),
		define("slice", 2, 3, slice),
		define("replace", 3, 3, replace),
		define("split", 2, 2, split),
		define("guid", 0, 1, guid),
		define("formatNumber", 2, 3, func(c *call) Value {
			if n, ok := c.args[0].(int64); ok {
				return c.result(c.culture(2).FormatInt(n, c.text(1)))
			}
			return c.result(c.culture(2).FormatFloat(c.number(0, c.args[0]), c.text(1)))
		}),
	}
}

func mapping(name string, change func(string) string) *function {
	return define(name, 1, 1, func(c *call) Value { return change(c.text(0)) })
}

func (c *call) folded(i int) string { return strings.ToUpper(c.text(i)) }

// textLength counts as .NET does, in units of UTF-16.
func textLength(s string) (n int64) {
	for _, r := range s {
		n += int64(utf16.RuneLen(r))
	}
	return n
}

// offset is where in s the nth unit of UTF-16 is. A character of two units is never cut: it goes with the first.
func offset(s string, n int64) int {
	for i, r := range s {
		if n <= 0 {
			return i
		}
		n -= int64(utf16.RuneLen(r))
	}
	return len(s)
}

// search finds the nth occurrence without regard to case, from the end if n is negative.
func (c *call) search(n int64) Value {
	text, sought := c.folded(0), c.folded(1)
	switch {
	case n == 0:
		return c.fail("the occurrence must not be 0")
	case sought == "" && n < 0:
		return max(textLength(text)-1, 0)
	case sought == "":
		return int64(0)
	}
	at := -1
	for end := len(text); n != 0 && c.check(c.charge(sought)); {
		if n > 0 {
			next := strings.Index(text[at+1:], sought)
			if next < 0 {
				return int64(-1)
			}
			at, n = at+1+next, n-1
			continue
		}
		if at = strings.LastIndex(text[:end], sought); at < 0 {
			return int64(-1)
		}
		end, n = at+len(sought)-1, n+1
	}
	return textLength(text[:max(at, 0)])
}

func substring(c *call) Value {
	text, start := c.text(0), c.integer(1)
	size := textLength(text)
	count := size - start
	if len(c.args) > 2 {
		count = c.integer(2)
	}
	if start < 0 || count < 0 || count > size-start {
		return c.fail("'start index' and 'length' must be non-negative integers, and their sum must be no larger than the length of the string, %d", size)
	}
	return text[offset(text, start):offset(text, start+count)]
}

func slice(c *call) Value {
	text := c.text(0)
	at := func(i int) int {
		if i >= len(c.args) {
			return len(text)
		}
		n := c.integer(i)
		if n < 0 {
			n += textLength(text)
		}
		return offset(text, n)
	}
	start := at(1)
	return text[start:max(start, at(2))]
}

func replace(c *call) Value {
	text, old, with := c.text(0), c.text(1), c.text(2)
	if old == "" {
		return c.fail("the text to replace must not be empty")
	}
	if int64(len(text))+int64(strings.Count(text, old))*int64(len(with)-len(old)) > MaxSize {
		return c.result(nil, errSize)
	}
	return strings.ReplaceAll(text, old, with)
}

func split(c *call) Value {
	text, separator := c.text(0), c.text(1)
	if separator == "" {
		return []Value{text}
	}
	count := strings.Count(text, separator) + 1
	if count > MaxSize/valueCost {
		return c.result(nil, errSize)
	}
	parts := make([]Value, 0, count)
	for part := range strings.SplitSeq(text, separator) {
		parts = append(parts, part)
	}
	return parts
}

func guid(c *call) Value {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:8], c.Random())
	binary.BigEndian.PutUint64(id[8:], c.Random())
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // version 4
	switch format := c.optionalText(0); strings.ToUpper(format) {
	case "", "D":
		return id.String()
	case "N":
		return fmt.Sprintf("%x", id[:])
	case "B":
		return "{" + id.String() + "}"
	case "P":
		return "(" + id.String() + ")"
	case "X":
		return fmt.Sprintf("{%#x,%#x,%#x,{%s}}", id[:4], id[4:6], id[6:8], strings.ReplaceAll(fmt.Sprintf("% #x", id[8:]), " ", ","))
	default:
		return c.fail("'%s' is no format of a GUID: use N, D, B, P or X", clip(format))
	}
}
