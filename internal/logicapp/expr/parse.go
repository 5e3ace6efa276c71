package expr

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// CompileError says why a template cannot be run.
type CompileError struct {
	Path     string // of the string in the JSON
	Position int    // in the string, in characters from 1; 0 if the fault is not within a string
	Message  string
}

func (e *CompileError) Error() string {
	text := e.Message
	if e.Position > 0 {
		text = fmt.Sprintf("%s (at character %d)", text, e.Position)
	}
	if e.Path == "" {
		return text
	}
	return e.Path + ": " + text
}

// parser reads the expressions in one JSON string.
type parser struct {
	template   *Template
	path, text string
	at, start  int // start is where the outermost expression began
}

func (p *parser) fail(at int, format string, args ...any) error {
	return &CompileError{p.path, utf8.RuneCountInString(p.text[:at]) + 1, fmt.Sprintf(format, args...)}
}

func (p *parser) expected(what string) error {
	if p.at == len(p.text) {
		return p.fail(p.at, "expected %s, but the text ends", what)
	}
	found, _ := utf8.DecodeRuneInString(p.text[p.at:])
	return p.fail(p.at, "expected %s, but found %q", what, found)
}

// whole reads the string: one expression, or text with expressions in it.
func (p *parser) whole() (node, error) {
	if len(p.text) < 2 || p.text[0] != '@' || p.text[1] == '{' || strings.HasPrefix(p.text, "@@{") {
		return p.interpolated()
	}
	p.at = 1
	if p.text[1] == '@' {
		return literal{p.text[1:]}, nil
	}
	n, err := p.outermost()
	if err == nil && p.at < len(p.text) {
		err = p.expected("the end of the expression (there are no operators; write @{...} within text, and @@ for a leading @)")
	}
	return n, err
}

func (p *parser) interpolated() (node, error) {
	var parts interpolation
	var text strings.Builder
	for {
		before, _, found := strings.Cut(p.text[p.at:], "@{")
		if !found {
			text.WriteString(before)
			break
		}
		p.at += len(before) + len("@{")
		text.WriteString(before)
		if strings.HasSuffix(before, "@") {
			text.WriteByte('{')
			continue
		}
		n, err := p.outermost()
		if err != nil {
			return nil, err
		}
		if !p.take('}') {
			return nil, p.expected("'}'")
		}
		parts = append(parts, literal{text.String()}, n)
		text.Reset()
	}
	if parts == nil {
		return literal{text.String()}, nil
	}
	return append(parts, literal{text.String()}), nil
}

func (p *parser) outermost() (node, error) {
	p.start = p.at
	n, err := p.expression(0)
	if err == nil {
		err = p.checkLength()
	}
	return located{n, p.path, p.text[p.start:p.at]}, err
}

func (p *parser) checkLength() error {
	if n := p.at - p.start; n > maxExpression && (n > utf8.UTFMax*maxExpression || utf8.RuneCountInString(p.text[p.start:p.at]) > maxExpression) {
		return p.fail(p.start, "the expression is longer than %d characters", maxExpression)
	}
	return nil
}

func (p *parser) skipSpace() {
	p.at = len(p.text) - len(strings.TrimLeftFunc(p.text[p.at:], unicode.IsSpace))
}

func (p *parser) take(c byte) bool {
	p.skipSpace()
	if p.at == len(p.text) || p.text[p.at] != c {
		return false
	}
	p.at++
	return true
}

func (p *parser) name() string {
	p.skipSpace()
	from := p.at
	p.at = len(p.text) - len(strings.TrimLeftFunc(p.text[from:], func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_$-", r)
	}))
	return p.text[from:p.at]
}

func (p *parser) expression(depth int) (node, error) {
	if depth == MaxDepth {
		return nil, p.fail(p.at, "the expression is nested more than %d levels deep", MaxDepth)
	}
	n, err := p.operand(depth)
	for err == nil {
		if p.at-p.start > utf8.UTFMax*maxExpression {
			return nil, p.checkLength()
		}
		optional := p.take('?')
		var key node
		switch {
		case p.take('.'):
			name := p.name()
			if key = (literal{name}); name == "" {
				err = p.expected("a property name")
			}
		case p.take('['):
			if key, err = p.expression(depth + 1); err == nil && !p.take(']') {
				err = p.expected("']'")
			}
		case optional:
			err = p.expected("'.' or '[' after '?'")
		default:
			return n, nil
		}
		n = access{n, key, optional}
	}
	return nil, err
}

var (
	numberLiteral = regexp.MustCompile(`^[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?`)
	keywords      = map[string]Value{"true": true, "false": false, "null": nil}
)

func (p *parser) operand(depth int) (node, error) {
	if p.take('\'') {
		return p.quoted()
	}
	from := p.at
	if text := numberLiteral.FindString(p.text[from:]); text != "" {
		p.at += len(text)
		n, err := parseNumber(text)
		if err != nil {
			return nil, p.fail(from, "%v", err)
		}
		return literal{n}, nil
	}
	name := p.name()
	if name == "" {
		return nil, p.expected("a function, a number or text in single quotes")
	}
	if v, ok := keywords[strings.ToLower(name)]; ok {
		return literal{v}, nil
	}
	if !p.take('(') {
		return nil, p.expected(fmt.Sprintf("'(' after %.80q (text goes in single quotes)", name))
	}
	var args []node
	for !p.take(')') {
		if args != nil && !p.take(',') {
			return nil, p.expected("',' or ')'")
		}
		arg, err := p.expression(depth + 1)
		if err != nil {
			return nil, err
		}
		args = append(args, arg)
	}
	n, err := p.template.bind(name, args, p.path)
	if err != nil {
		return nil, p.fail(from, "%v", err)
	}
	return n, nil
}

func (p *parser) quoted() (node, error) {
	from := p.at
	for {
		end := strings.IndexByte(p.text[p.at:], '\'')
		if end < 0 {
			return nil, p.fail(from-1, "the text has no closing quote")
		}
		p.at += end + 1
		if !strings.HasPrefix(p.text[p.at:], "'") {
			return literal{strings.ReplaceAll(p.text[from:p.at-1], "''", "'")}, nil
		}
		p.at++
	}
}
