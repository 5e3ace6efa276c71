package expr

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

const octetStream = "application/octet-stream"

func conversionFunctions() []*function {
	toBase64 := func(c *call) Value { return base64.StdEncoding.EncodeToString(c.content(0)) }
	fromBase64 := func(c *call) Value { return utf8Text(c.decodeBase64(c.text(0))) }
	return []*function{
		define("string", 1, 1, func(c *call) Value { return Text(c.args[0]) }),
		define("array", 1, 1, func(c *call) Value {
			if items, ok := c.args[0].([]Value); ok {
				return items
			}
			return c.args
		}),
		define("bool", 1, 1, toBool),
		define("int", 1, 1, func(c *call) Value { return c.result(toInteger(c.args[0])) }),
		define("isInt", 1, 1, func(c *call) Value {
			_, err := toInteger(c.text(0))
			return err == nil
		}),
		define("float", 1, 2, func(c *call) Value {
			culture := c.culture(1)
			if f, ok := asFloat(c.args[0]); ok {
				return f
			}
			return c.result(culture.ParseFloat(c.text(0)))
		}),
		define("isFloat", 1, 2, func(c *call) Value {
			_, err := c.culture(1).ParseFloat(c.text(0))
			return err == nil
		}),
		define("json", 1, 1, toJSON),
		define("parse", 1, 1, toJSON),
		define("base64", 1, 1, toBase64),
		define("encodeBase64", 1, 1, toBase64),
		define("base64ToString", 1, 1, fromBase64),
		define("decodeBase64", 1, 1, fromBase64),
		define("base64ToBinary", 1, 1, func(c *call) Value { return Binary(octetStream, c.decodeBase64(c.text(0))) }),
		define("binary", 1, 1, func(c *call) Value { return Binary(octetStream, c.content(0)) }),
	}
}

// content gives the bytes of a binary value, and the text of any other but null.
func (c *call) content(i int) []byte {
	if _, data, ok := AsBinary(c.args[i]); ok {
		return data
	}
	if c.args[i] == nil {
		c.wrongType(i, "a string, an object or an array", nil)
	}
	return []byte(Text(c.args[i]))
}

func (c *call) decodeBase64(text string) []byte {
	data, err := base64.StdEncoding.DecodeString(strings.NewReplacer(" ", "", "\t", "").Replace(text))
	c.check(err)
	return data
}

func toBool(c *call) Value {
	if f, ok := asFloat(boolAsNumber(c.args[0])); ok {
		return f != 0
	}
	switch text := as[string](c, 0, "a number, a boolean or a string", c.args[0]); strings.ToLower(strings.TrimSpace(text)) {
	case "true":
		return true
	case "false":
		return false
	default:
		return c.fail("'%s' cannot be converted to a boolean", clip(text))
	}
}

// toInteger never rounds: a fraction other than zero is refused.
func toInteger(v Value) (int64, error) {
	switch v := v.(type) {
	case int64:
		return v, nil
	case float64:
		if isWhole(v) {
			return int64(v), nil
		}
	case string:
		whole, fraction, _ := strings.Cut(strings.TrimSpace(v), ".")
		if n, err := strconv.ParseInt(whole, 10, 64); err == nil && strings.Trim(fraction, "0") == "" {
			return n, nil
		}
	}
	return 0, fmt.Errorf("the value '%s' of type '%s' cannot be converted to an integer", clip(Text(v)), TypeName(v))
}

func toJSON(c *call) Value {
	if c.args[0] == nil {
		return &Object{}
	}
	if _, data, ok := AsBinary(c.args[0]); ok {
		return c.result(Parse(data))
	}
	return c.result(Parse([]byte(c.text(0))))
}
