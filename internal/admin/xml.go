package admin

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"strings"
)

// parseXML reads a document by local names alone, since each SDK has its own prefixes.
func parseXML(body []byte) (*node, error) {
	decoder := xml.NewDecoder(bytes.NewReader(body))
	decoder.CharsetReader = func(charset string, r io.Reader) (io.Reader, error) {
		if strings.EqualFold(charset, "utf8") || strings.EqualFold(charset, "us-ascii") {
			return r, nil
		}
		return nil, errors.New("use UTF-8")
	}
	type element struct {
		*node
		text  []byte
		isNil bool
	}
	open, count := []element{{node: &node{}}}, 0
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && len(open[0].children) == 1 {
			return open[0].children[0], nil
		} else if err != nil {
			line, column := decoder.InputPos() // its own text may quote a key
			return nil, badRequest("The body is not one well-formed XML document in UTF-8: see line %d, column %d.", line, column)
		}
		switch last := &open[len(open)-1]; token := token.(type) {
		case xml.StartElement:
			if count++; len(open) > maxDepth || count > maxNodes {
				return nil, errTooComplex()
			}
			typ := attribute(token, "type")
			n := &node{name: token.Name.Local, typ: typ[strings.LastIndexByte(typ, ':')+1:]}
			open = append(open, element{node: n, isNil: attribute(token, "nil") == "true"})
		case xml.CharData:
			last.text = append(last.text, token...)
		case xml.EndElement:
			if open = open[:len(open)-1]; !last.isNil {
				last.value = string(last.text)
				open[len(open)-1].children = append(open[len(open)-1].children, last.node)
			}
		case xml.Directive:
			return nil, unsupported("A document type declaration", "Remove it.")
		}
	}
}

func attribute(element xml.StartElement, name string) string {
	for _, attr := range element.Attr {
		if attr.Name.Local == name && attr.Name.Space != "xmlns" {
			return attr.Value
		}
	}
	return ""
}

// appendXML writes by hand, because the JavaScript client needs Azure's very
// prefixes, which encoding/xml cannot be made to choose.
func (n *node) appendXML(b []byte) []byte {
	b = append(append(b, '<'), n.name...)
	if n.typ != "" {
		b = appendAttribute(b, "i:type", n.typ)
	}
	for i := 0; i < len(n.attrs); i += 2 {
		b = appendAttribute(b, n.attrs[i], n.attrs[i+1])
	}
	b = appendText(append(b, '>'), n.text())
	for _, child := range n.children {
		b = child.appendXML(b)
	}
	return append(append(append(b, "</"...), n.name...), '>')
}

func appendAttribute(b []byte, name, value string) []byte {
	b = append(append(append(b, ' '), name...), `="`...)
	return append(appendText(b, value), '"')
}

// appendText writes U+FFFD for a character that XML cannot hold. It leaves
// apostrophes alone, as Azure does: Go's errors quote the body as it came.
func appendText(b []byte, text string) []byte {
	for _, r := range text {
		switch {
		case r == '&':
			b = append(b, "&amp;"...)
		case r == '<':
			b = append(b, "&lt;"...)
		case r == '>':
			b = append(b, "&gt;"...)
		case r == '"':
			b = append(b, "&quot;"...)
		case r == '\r':
			b = append(b, "&#xD;"...)
		case r < ' ' && r != '\t' && r != '\n', r == 0xFFFE, r == 0xFFFF:
			b = append(b, "\uFFFD"...)
		default:
			b = append(b, string(r)...)
		}
	}
	return b
}
