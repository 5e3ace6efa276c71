package filter

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind uint8

const (
	tokenEnd       tokenKind = iota
	tokenSymbol              // an operator or punctuation
	tokenKeyword             // reserved, in any case
	tokenName                // bare, [bracketed] or "quoted"
	tokenParameter           // its text has no @
	tokenString
	tokenNumber
)

type token struct {
	kind tokenKind
	text string // without quotes and escapes
	at   int    // index of its first character
}

var (
	keywords = []string{"AND", "ESCAPE", "EXISTS", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "REMOVE", "SET", "TRUE"}
	symbols  = []string{"<>", "<=", ">=", "!=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ",", ";", "."} // longest first
)

// is reports whether t is the given symbol or keyword.
func (t token) is(text string) bool {
	return (t.kind == tokenSymbol || t.kind == tokenKeyword) && strings.EqualFold(t.text, text)
}

func (t token) String() string {
	switch t.kind {
	case tokenEnd:
		return "the end of the text"
	case tokenString:
		return "a string"
	case tokenParameter:
		return "@" + t.text
	}
	return strconv.Quote(t.text)
}

// lexer holds one token of lookahead. Its first error sticks and ends the input,
// so the parser unwinds without checking after each step.
type lexer struct {
	field string
	text  []rune
	at    int
	token token
	err   error
}

func (l *lexer) fail(at int, problem string) {
	if l.err == nil {
		l.err = &Error{Field: l.field, Position: max(1, min(at+1, len(l.text))), Problem: problem}
	}
	l.at, l.token = len(l.text), token{at: len(l.text)}
}

// next takes the current token and scans the one after it.
func (l *lexer) next() token {
	taken := l.token
	l.skip(unicode.IsSpace)
	start := l.at
	if kind, text := l.scan(); l.err == nil {
		l.token = token{kind, text, start}
	}
	return taken
}

func (l *lexer) scan() (tokenKind, string) {
	switch c := l.peek(0); {
	case l.at == len(l.text):
		return tokenEnd, ""
	case c == '\'':
		return tokenString, l.quoted('\'')
	case c == '"':
		return tokenName, l.quoted('"')
	case c == '[':
		return tokenName, l.quoted(']')
	case c == '@' && inName(l.peek(1)):
		l.at++
		return tokenParameter, l.skip(inName)
	case isDigit(c), c == '.' && isDigit(l.peek(1)):
		return tokenNumber, l.number()
	case unicode.IsLetter(c):
		word := l.skip(inName)
		if slices.Contains(keywords, fold(word)) {
			return tokenKeyword, word
		}
		return tokenName, word
	}
	ahead := string(l.text[l.at:min(l.at+2, len(l.text))])
	for _, symbol := range symbols {
		if strings.HasPrefix(ahead, symbol) {
			l.at += len(symbol)
			return tokenSymbol, symbol
		}
	}
	l.fail(l.at, "unexpected "+strconv.Quote(string(l.peek(0)))+": put text in 'single quotes' and an unusual property name in [brackets]")
	return tokenEnd, ""
}

// quoted scans up to the closing character, which stands for itself when doubled.
func (l *lexer) quoted(closing rune) string {
	start := l.at
	var text strings.Builder
	for l.at++; l.at < len(l.text); l.at++ {
		if l.peek(0) == closing {
			if l.at++; l.peek(0) != closing {
				return text.String()
			}
		}
		text.WriteRune(l.peek(0))
	}
	l.fail(start, "this "+string(l.text[start])+" is never closed: add a "+string(closing))
	return ""
}

func (l *lexer) number() string {
	start := l.at
	l.skip(isDigit)
	if l.peek(0) == '.' {
		l.at++
		l.skip(isDigit)
	}
	if c := l.peek(0); c == 'e' || c == 'E' {
		if signed := l.peek(1) == '+' || l.peek(1) == '-'; isDigit(l.peek(1)) || signed && isDigit(l.peek(2)) {
			l.at += 2
			l.skip(isDigit)
		}
	}
	return string(l.text[start:l.at])
}

func (l *lexer) peek(ahead int) rune {
	if l.at+ahead >= len(l.text) {
		return -1
	}
	return l.text[l.at+ahead]
}

// skip passes over a run of characters and returns it.
func (l *lexer) skip(in func(rune) bool) string {
	start := l.at
	for in(l.peek(0)) {
		l.at++
	}
	return string(l.text[start:l.at])
}

func isDigit(c rune) bool { return '0' <= c && c <= '9' }

func inName(c rune) bool { return c == '_' || unicode.IsLetter(c) || unicode.IsDigit(c) }
