package rest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

// Each application property is a header, whose value is JSON in ASCII. Those
// that cannot be one, which Azure drops, travel together in one more header.

const (
	extraHeader = "Peeklock-Properties"

	maxPropertyHeaders = 64        // Python's HTTP client gives up at 100 in all
	maxPropertyText    = 512 << 10 // more than the broker's limit, however it is escaped
)

var (
	headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	number     = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

	// requestHeader matches what a client or a proxy adds by itself. It makes no
	// property, or receivers would be handed senders' credentials.
	requestHeader = regexp.MustCompile(`(?i)^(` +
		`(accept|access-control|if|proxy|sec|x-forwarded|x-ms)-.*|content-(encoding|language|length|md5|range|type)|` +
		`servicebus.*authorization|accept|authorization|brokerproperties|cache-control|connection|cookie|date|dnt|expect|` +
		`forwarded|host|http2-settings|keep-alive|max-forwards|origin|peeklock-properties|postman-token|pragma|range|` +
		`referer|te|trailer|transfer-encoding|upgrade|user-agent|via|x-real-ip)$`)

	// responseHeader matches what else a client, a proxy or a browser would act on.
	responseHeader = regexp.MustCompile(`(?i)^(` +
		`(cross-origin|x-accel)-.*|content-(disposition|location|security-policy.*)|alt-svc|clear-site-data|etag|expires|` +
		`last-modified|link|location|nel|refresh|report-to|retry-after|server|set-cookie2?|strict-transport-security|vary|` +
		`www-authenticate|x-content-type-options|x-frame-options|x-sendfile)$`)
)

func readPropertyHeaders(header http.Header) (map[string]any, error) {
	properties := map[string]any{}
	for name, values := range header {
		if requestHeader.MatchString(name) {
			continue
		}
		text := strings.Join(values, ",")
		if !utf8.ValidString(text) {
			return nil, errBadRequest(`The header %.64q is not UTF-8. Write it in quotes, with \u escapes.`, name)
		}
		properties[name] = parseHeaderValue(text)
	}
	extra, err := readPropertyObject(extraHeader, []byte(header.Get(extraHeader)))
	maps.Copy(properties, extra)
	return properties, err
}

// parseHeaderValue infers a type as Azure does. Its reference refuses text
// without quotes, but its examples send some, so that is a string too.
func parseHeaderValue(text string) any {
	switch {
	case len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"':
		inner := text[1 : len(text)-1]
		if t, err := time.Parse(http.TimeFormat, inner); err == nil {
			return t
		}
		_ = json.Unmarshal([]byte(text), &inner) // what is not JSON only loses its quotes
		return inner
	case text == "true" || text == "false":
		return text == "true"
	case number.MatchString(text):
		return parseNumber(text)
	}
	return text
}

func parseNumber(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return f
	}
	return text
}

func readPropertyObject(name string, text []byte) (properties map[string]any, err error) {
	if len(text) == 0 {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if len(text) > maxPropertyText || !utf8.Valid(text) || !json.Valid(text) || decoder.Decode(&properties) != nil {
		return nil, errBadRequest("%s must be a JSON object in UTF-8, of up to %d bytes.", name, maxPropertyText)
	}
	typeNumbers(properties)
	return properties, nil
}

// typeNumbers makes each number in decoded JSON an int64 or a float64, in place.
func typeNumbers(v any) any {
	switch v := v.(type) {
	case json.Number:
		return parseNumber(v.String())
	case []any:
		for i := range v {
			v[i] = typeNumbers(v[i])
		}
	case map[string]any:
		for name := range v {
			v[name] = typeNumbers(v[name])
		}
	}
	return v
}

func writePropertyHeaders(header http.Header, properties map[string]any) {
	extra, written := map[string]any{}, map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		value, folded := headerJSON(properties[name]), strings.ToLower(name)
		isScalar := !strings.ContainsAny(value[:1], "[{n")
		isFree := headerName.MatchString(name) && !requestHeader.MatchString(name) && !responseHeader.MatchString(name)
		if !isScalar || !isFree || written[folded] || len(written) == maxPropertyHeaders {
			extra[name] = properties[name]
			continue
		}
		if strings.Trim(value, "-0123456789") == "" && isFloat(properties[name]) {
			value += ".0" // so that it is a double again when it is sent on
		}
		header[name], written[folded] = []string{value}, true // not Set, which would change the name's case
	}
	if len(extra) > 0 {
		header.Set(extraHeader, headerJSON(extra))
	}
}

func isFloat(v any) bool {
	switch v.(type) {
	case float32, float64:
		return true
	}
	return false
}

// headerJSON is JSON in printable ASCII, so that no text can end a header or be misread in it.
func headerJSON(v any) string {
	var out strings.Builder
	for _, r := range string(toJSON(v)) {
		if r <= '~' {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func toJSON(v any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(plain(v)) // plain leaves nothing that it could refuse
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// plain turns a message's value into one that JSON has, by Azure's rules where it has any.
func plain(v any) any {
	switch v := v.(type) {
	case time.Time:
		return v.UTC().Format(http.TimeFormat)
	case time.Duration:
		return v.Seconds()
	case [16]byte:
		return payload.FormatUUID(v)
	case codec.UUID:
		return payload.FormatUUID(v)
	case codec.Char:
		return string(rune(v))
	case float32:
		return finite(v, float64(v))
	case float64:
		return finite(v, v)
	case codec.Described:
		return plain(v.Value)
	case codec.Array:
		return plain(v.Elems)
	case codec.List:
		return plain([]any(v))
	case []any:
		list := make([]any, len(v))
		for i := range v {
			list[i] = plain(v[i])
		}
		return list
	case codec.Map:
		object := make(map[string]any, len(v))
		for _, e := range v {
			object[fmt.Sprint(plain(e.Key))] = plain(e.Value)
		}
		return object
	case map[string]any:
		object := make(map[string]any, len(v))
		for name := range v {
			object[name] = plain(v[name])
		}
		return object
	}
	return v
}

func finite(v any, f float64) any {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return fmt.Sprint(f)
	}
	return v
}
