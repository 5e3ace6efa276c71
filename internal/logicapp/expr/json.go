package expr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/logicapp/dotnet"
)

// JSON holds a value in a struct that encoding/json reads or writes.
type JSON struct{ Value Value }

// MarshalJSON is [Marshal].
func (j JSON) MarshalJSON() ([]byte, error) { return Marshal(j.Value), nil }

// UnmarshalJSON is [Parse], for what was stored: it leaves room for the objects that wrap a value, and takes any size.
func (j *JSON) UnmarshalJSON(data []byte) (err error) {
	j.Value, err = parseJSON(data, maxParseDepth, math.MaxInt)
	return err
}

// MarshalJSON is [Marshal].
func (o *Object) MarshalJSON() ([]byte, error) { return Marshal(o), nil }

// UnmarshalJSON reads an object as [JSON] does.
func (o *Object) UnmarshalJSON(data []byte) error {
	var j JSON
	if err := j.UnmarshalJSON(data); err != nil || j.Value == nil {
		return err
	}
	read, ok := j.Value.(*Object)
	if !ok {
		return fmt.Errorf("expected a JSON object, not a value of type '%s'", TypeName(j.Value))
	}
	*o = *read
	return nil
}

// Parse reads JSON. A number with no point or exponent is an integer, if it fits 64 bits.
func Parse(data []byte) (Value, error) {
	return parseJSON(bytes.TrimPrefix(data, []byte("\uFEFF")), MaxDepth, MaxSize)
}

type jsonReader struct {
	*json.Decoder
	room int
}

func parseJSON(data []byte, depth, size int) (Value, error) {
	r := jsonReader{json.NewDecoder(bytes.NewReader(data)), size}
	r.UseNumber()
	v, err := r.value(depth)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && len(bytes.Trim(data[r.InputOffset():], " \t\r\n")) > 0 {
		err = errors.New("there is more text after the value")
	}
	if err != nil {
		return nil, fmt.Errorf("invalid JSON near byte %d: %w", r.InputOffset(), err)
	}
	return v, nil
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.Token()
	text, _ := token.(string)
	if r.room -= valueCost + len(text); r.room < 0 {
		return nil, errSize
	}
	return token, err
}

func (r *jsonReader) value(depth int) (Value, error) {
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Number:
		return parseNumber(string(token))
	case json.Delim:
		switch {
		case depth == 0:
			return nil, errDepth
		case token == '[':
			return r.array(depth - 1)
		}
		return r.object(depth - 1)
	}
	return token, nil
}

func (r *jsonReader) array(depth int) (Value, error) {
	items := []Value{}
	for r.More() {
		item, err := r.value(depth)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := r.Token()
	return items, err
}

func (r *jsonReader) object(depth int) (Value, error) {
	o := &Object{}
	for r.More() {
		token, err := r.token()
		if err != nil {
			return nil, err
		}
		value, err := r.value(depth)
		if err != nil {
			return nil, err
		}
		key, _ := token.(string)
		o.Set(key, value)
	}
	_, err := r.Token()
	return o, err
}

func parseNumber(text string) (Value, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return nil, fmt.Errorf("the number %.40s is out of range", text)
	}
	return f, nil
}

// Marshal writes compact JSON, in which a float always has a point or an exponent.
func Marshal(v Value) []byte { return appendJSON(nil, v) }

func appendJSON(b []byte, v Value) []byte {
	switch v := v.(type) {
	case string:
		return appendString(b, v)
	case int64:
		return strconv.AppendInt(b, v, 10)
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return append(b, "null"...)
		}
		text := dotnet.Float(v)
		if !strings.ContainsAny(text, ".E") {
			text += ".0"
		}
		return append(b, text...)
	case []Value:
		b = append(b, '[')
		for i, item := range v {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendJSON(b, item)
		}
		return append(b, ']')
	case *Object:
		b = append(b, '{')
		for i, m := range v.list() {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendJSON(append(appendString(b, m.key), ':'), m.value)
		}
		return append(b, '}')
	}
	// Null and booleans.
	data, err := json.Marshal(v)
	if err != nil {
		return append(b, "null"...)
	}
	return append(b, data...)
}

// appendString leaves <, > and & as they are, as Azure's string() does and encoding/json does not.
func appendString(b []byte, s string) []byte {
	b = append(b, '"')
	for _, r := range s {
		if r >= ' ' && r != '"' && r != '\\' {
			b = utf8.AppendRune(b, r)
		} else if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
			b = append(b, '\\', `"\bfnrt`[i])
		} else {
			b = fmt.Appendf(b, `\u%04x`, r)
		}
	}
	return append(b, '"')
}
