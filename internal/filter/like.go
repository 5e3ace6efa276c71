package filter

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

type like struct {
	text, pattern node
	escape        node    // nil for none
	fixed         pattern // compiled once, unless it depends on the message
}

// pattern holds literal characters and the two wildcards. Nil is UNKNOWN.
type pattern []rune

const (
	anyRun rune = -1 - iota // %
	anyOne                  // _
	noEscape
)

func (n *like) eval(m *view) (value, error) {
	v, err := n.text.eval(m)
	p := n.fixed
	if err == nil && p == nil {
		p, err = n.compile(m)
	}
	if err != nil || v.isNull() || p == nil {
		return null, err
	}
	if v.family() != kindString {
		return null, fmt.Errorf("LIKE tests a string, not a value of type %v", v.kind)
	}
	return boolean(p.matches(v.bytes)), nil
}

func (n *like) compile(m *view) (pattern, error) {
	escape := noEscape
	if n.escape != nil {
		v, err := n.escape.eval(m)
		if err != nil || v.isNull() {
			return nil, err
		}
		if v.family() != kindString || utf8.RuneCount(v.bytes) != 1 {
			return nil, errors.New("ESCAPE takes a string of one character, such as '!'")
		}
		escape, _ = utf8.DecodeRune(v.bytes)
	}
	v, err := n.pattern.eval(m)
	if err != nil || v.isNull() {
		return nil, err
	}
	if v.family() != kindString || utf8.RuneCount(v.bytes) > maxExpression {
		return nil, fmt.Errorf("the pattern of LIKE must be a string of at most %d characters", maxExpression)
	}
	return compilePattern(string(v.bytes), escape)
}

func compilePattern(source string, escape rune) (pattern, error) {
	p := make(pattern, 0, len(source))
	escaped := false
	for _, c := range source {
		switch {
		case escaped:
			escaped = false
		case c == escape:
			escaped = true
			continue
		case c == '%':
			c = anyRun
		case c == '_':
			c = anyOne
		}
		p = append(p, c)
	}
	if escaped {
		return nil, errors.New("the pattern of LIKE ends in its escape character: double it to match it")
	}
	return p, nil
}

// matches takes at most len(p) × len(text) steps. After a mismatch only the
// latest % takes another character: whatever an earlier one could take, it can too.
func (p pattern) matches(text []byte) bool {
	next := 0
	afterRun, runEnd := -1, text
	for len(text) > 0 {
		c, size := utf8.DecodeRune(text)
		switch {
		case next < len(p) && p[next] == anyRun:
			if next++; next == len(p) {
				return true
			}
			afterRun, runEnd = next, text
		case next < len(p) && (p[next] == c || p[next] == anyOne):
			next, text = next+1, text[size:]
		case afterRun >= 0:
			_, size = utf8.DecodeRune(runEnd)
			runEnd = runEnd[size:]
			next, text = afterRun, runEnd
		default:
			return false
		}
	}
	for next < len(p) && p[next] == anyRun {
		next++
	}
	return next == len(p)
}
