package dotnet

import (
	"fmt"
	"regexp"
	"strings"
)

var exponentMark = regexp.MustCompile(`^[eE][-+]?0+`)

// numberPattern is one section of a custom numeric format.
type numberPattern struct {
	pieces          []numberPiece
	whole, fraction string // the 0s and #s on each side of the point
	pointed         bool
	grouped         bool
	scientific      bool
	commas          int // since the last digit
	scale           int // the power of ten that the number is multiplied by
}

type numberPiece struct {
	role byte // 'w' a whole digit, 'f' a digit of the fraction, '.' the point, 'e' the exponent, 0 text
	text string
}

func readNumberPatterns(format string) ([]*numberPattern, error) {
	sections := []*numberPattern{{}}
	for format != "" {
		p := sections[len(sections)-1]
		text, size, err := literalAt(format)
		switch mark := exponentMark.FindString(format); {
		case err != nil:
			return nil, err
		case size > 0:
			p.pieces = append(p.pieces, numberPiece{0, text})
		case mark != "":
			p.pieces, p.scientific, size = append(p.pieces, numberPiece{'e', mark}), true, len(mark)
		case strings.HasPrefix(format, "‰"):
			p.pieces, p.scale, size = append(p.pieces, numberPiece{0, "‰"}), p.scale+3, len("‰")
		case format[0] == ';':
			sections = append(sections, &numberPattern{})
		default:
			p.add(format[:1])
		}
		format = format[max(size, 1):]
	}
	return sections, nil
}

func (p *numberPattern) add(char string) {
	piece := numberPiece{0, char}
	switch digit := char == "0" || char == "#"; {
	case digit && p.pointed:
		p.fraction, piece.role = p.fraction+char, 'f'
	case digit:
		p.grouped, p.commas = p.grouped || p.commas > 0, 0
		p.whole, piece.role = p.whole+char, 'w'
	case char == "." && !p.pointed:
		p.pointed, piece.role = true, '.'
	case char == "," && !p.pointed && p.whole != "":
		p.commas++
		return
	case char == "." || char == ",":
		return
	case char == "%":
		p.scale += 2
	}
	p.pieces = append(p.pieces, piece)
}

// fit scales and rounds a number for the pattern. Commas just before the point each divide by a thousand.
func (p *numberPattern) fit(d decimal) (_ decimal, exponent int) {
	d = d.shift(p.scale - 3*p.commas)
	if !p.scientific || d.zero() {
		return d.round(d.point + len(p.fraction)), 0
	}
	d = d.round(len(p.whole) + len(p.fraction))
	exponent = d.point - len(p.whole)
	return d.shift(-exponent), exponent
}

// customNumber picks among the sections for positive numbers, negative numbers and zero.
func (c *Culture) customNumber(d decimal, negative bool, format string) (string, error) {
	sections, err := readNumberPatterns(format)
	if err != nil {
		return "", err
	}
	section := func(i int) *numberPattern {
		if i < len(sections) && sections[i].pieces != nil {
			return sections[i]
		}
		return sections[0]
	}
	p, sign := section(0), ""
	if negative {
		if p = section(1); p == section(0) {
			sign = "-"
		}
	}
	d, exponent := p.fit(d)
	if d.zero() {
		p, sign = section(2), ""
	}
	return sign + p.write(c, d, exponent), nil
}

func (p *numberPattern) write(c *Culture, d decimal, exponent int) string {
	whole, fraction := d.split(len(strings.TrimLeft(p.whole, "#")), len(strings.TrimRight(p.fraction, "#")))
	var b strings.Builder
	places := len(p.whole)
	// The first place takes all the digits that have none of their own.
	writeWhole := func() {
		for len(whole) > places {
			b.WriteByte(whole[0])
			if whole = whole[1:]; p.grouped && whole != "" && len(whole)%3 == 0 {
				b.WriteString(c.group)
			}
		}
	}
	for _, piece := range p.pieces {
		switch piece.role {
		case 'w':
			places--
			writeWhole()
		case '.':
			if writeWhole(); fraction != "" {
				b.WriteString(c.point)
			}
		case 'f':
			if fraction != "" {
				b.WriteByte(fraction[0])
				fraction = fraction[1:]
			}
		case 'e':
			verb := "%c%.*d"
			if piece.text[1] == '+' {
				verb = "%c%+.*d"
			}
			fmt.Fprintf(&b, verb, piece.text[0], strings.Count(piece.text, "0"), exponent)
		default:
			b.WriteString(piece.text)
		}
	}
	return b.String()
}
