package expr

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"strconv"
	"strings"
)

var defaultPorts = map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443", "ftp": "21"}

func uriFunctions() []*function {
	encode := func(c *call) Value { return strings.ReplaceAll(url.QueryEscape(Text(c.args[0])), "+", "%20") }
	decode := func(c *call) Value { return utf8Text(unescape(c.text(0))) }
	toBinary := func(c *call) Value { return Binary(c.dataURI()) }
	return []*function{
		define("uriComponent", 1, 1, encode),
		define("encodeUriComponent", 1, 1, encode),
		define("uriComponentToString", 1, 1, decode),
		define("decodeUriComponent", 1, 1, decode),
		define("uriComponentToBinary", 1, 1, func(c *call) Value { return Binary(octetStream, unescape(c.text(0))) }),
		define("dataUri", 1, 1, func(c *call) Value {
			contentType, _, _ := AsBinary(c.args[0])
			return "data:" + cmp.Or(contentType, "text/plain;charset=utf-8") + ";base64," + base64.StdEncoding.EncodeToString(c.content(0))
		}),
		define("dataUriToBinary", 1, 1, toBinary),
		define("decodeDataUri", 1, 1, toBinary),
		define("dataUriToString", 1, 1, func(c *call) Value {
			_, data := c.dataURI()
			return utf8Text(data)
		}),
		uriPart("uriScheme", func(u *url.URL) Value { return u.Scheme }),
		uriPart("uriHost", func(u *url.URL) Value { return strings.ToLower(strings.TrimSuffix(u.Host, ":"+u.Port())) }),
		uriPart("uriPath", func(u *url.URL) Value { return cmp.Or(u.EscapedPath(), "/") }),
		uriPart("uriPathAndQuery", func(u *url.URL) Value { return u.RequestURI() }),
		uriPart("uriQuery", func(u *url.URL) Value { return (&url.URL{RawQuery: u.RawQuery}).String() }),
		uriPart("uriPort", func(u *url.URL) Value {
			if port, err := strconv.ParseInt(cmp.Or(u.Port(), defaultPorts[u.Scheme]), 10, 64); err == nil {
				return port
			}
			return int64(-1)
		}),
	}
}

// unescape leaves a % that starts no escape as it is, as .NET does.
func unescape(text string) []byte {
	data := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if longer, err := hex.AppendDecode(data, []byte(text[i+1:i+3])); err == nil {
				data, i = longer, i+2
				continue
			}
		}
		data = append(data, text[i])
	}
	return data
}

func (c *call) dataURI() (contentType string, data []byte) {
	head, content, found := strings.Cut(c.text(0), ",")
	head, prefixed := strings.CutPrefix(head, "data:")
	if !found || !prefixed {
		c.fail("the value is no data URI, such as data:text/plain;base64,aGk=")
	}
	head, encoded := strings.CutSuffix(head, ";base64")
	if data = unescape(content); encoded {
		data = c.decodeBase64(string(data))
	}
	return cmp.Or(head, "text/plain"), data
}

func uriPart(name string, part func(*url.URL) Value) *function {
	return define(name, 1, 1, func(c *call) Value {
		u, err := url.Parse(strings.TrimSpace(c.text(0)))
		if err != nil || !u.IsAbs() {
			return c.fail("the value is no well-formed absolute URI") // not quoted, as it may hold a key
		}
		return part(u)
	})
}
