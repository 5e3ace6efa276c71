package dotnet

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// datePiece is a letter of a custom date format and how often it is repeated, or else text.
type datePiece struct {
	letter byte
	count  int
	text   string
}

// standardDate gives the custom format that a standard one stands for, and the culture that it is written in.
func (c *Culture) standardDate(format string) (string, *Culture) {
	switch format {
	case "", "o", "O":
		return "yyyy-MM-ddTHH:mm:ss.fffffffK", English
	case "r", "R":
		return "ddd, dd MMM yyyy HH:mm:ss 'GMT'", English
	case "s":
		return "yyyy-MM-ddTHH:mm:ss", English
	case "u":
		return "yyyy-MM-dd HH:mm:ssZ", English
	case "d":
		return c.shortDate, c
	case "D":
		return c.longDate, c
	case "f":
		return c.longDate + " " + c.shortTime, c
	case "F", "U":
		return c.longDate + " " + c.longTime, c
	case "g":
		return c.shortDate + " " + c.shortTime, c
	case "G":
		return c.shortDate + " " + c.longTime, c
	case "m", "M":
		return c.monthDay, c
	case "t":
		return c.shortTime, c
	case "T":
		return c.longTime, c
	case "y", "Y":
		return c.yearMonth, c
	}
	return format, c
}

func (c *Culture) datePieces(format string) (pieces []datePiece, _ *Culture, _ error) {
	if len(format) > maxText {
		return nil, c, errLong
	}
	if format, c = c.standardDate(format); utf8.RuneCountInString(format) == 1 {
		return nil, c, fmt.Errorf("'%s' is no standard date format: write %%%[1]s for the custom one", format)
	}
	for format != "" {
		text, size, err := literalAt(format)
		switch letter := format[0]; {
		case err != nil:
			return nil, c, err
		case size > 0:
			pieces = append(pieces, datePiece{text: text})
		case letter == 'K':
			pieces = append(pieces, datePiece{letter: letter, count: 1})
		case strings.IndexByte("dfFghHmMstyz", letter) >= 0:
			size = len(format) - len(strings.TrimLeft(format, format[:1]))
			if size > 7 && (letter == 'f' || letter == 'F') {
				return nil, c, fmt.Errorf("the format asks for %d digits of a second, but there are 7", size)
			}
			pieces = append(pieces, datePiece{letter: letter, count: size})
		case letter == '/':
			pieces = append(pieces, datePiece{text: c.dateSeparator})
		case letter != '%':
			pieces = append(pieces, datePiece{text: format[:1]})
		}
		format = format[max(size, 1):]
	}
	return pieces, c, nil
}

// names gives the names of the days or months that a piece stands for, if it does.
func (c *Culture) names(p datePiece) []string {
	switch {
	case p.count < 3:
		return nil
	case p.letter == 'd' && p.count == 3:
		return strings.Fields(c.shortDays)
	case p.letter == 'd':
		return strings.Fields(c.days)
	case p.letter == 'M' && p.count == 3:
		return strings.Fields(c.shortMonths)
	case p.letter == 'M':
		return strings.Fields(c.months)
	}
	return nil
}

// FormatDate writes d in a standard or custom date format. The empty format is "o".
func (c *Culture) FormatDate(d DateTime, format string) (string, error) {
	pieces, c, err := c.datePieces(format)
	if err == nil {
		err = d.check()
	}
	if err != nil {
		return "", err
	}
	text := ""
	for _, p := range pieces {
		part := c.writePiece(d, p)
		if part == "" && p.letter == 'F' {
			text = strings.TrimSuffix(text, ".")
		}
		text += part
	}
	return text, nil
}

func (c *Culture) writePiece(d DateTime, p datePiece) string {
	t := d.Wall
	number := func(n int) string { return fmt.Sprintf("%0*d", min(p.count, 2), n) }
	switch p.letter {
	case 'y':
		if p.count <= 2 {
			return number(t.Year() % 100)
		}
		return fmt.Sprintf("%0*d", p.count, t.Year())
	case 'M':
		if names := c.names(p); names != nil {
			return names[t.Month()-1]
		}
		return number(int(t.Month()))
	case 'd':
		if names := c.names(p); names != nil {
			return names[t.Weekday()]
		}
		return number(t.Day())
	case 'H':
		return number(t.Hour())
	case 'h':
		return number((t.Hour()+11)%12 + 1)
	case 'm':
		return number(t.Minute())
	case 's':
		return number(t.Second())
	case 'f':
		return fmt.Sprintf("%09d", t.Nanosecond())[:p.count]
	case 'F':
		return strings.TrimRight(fmt.Sprintf("%09d", t.Nanosecond())[:p.count], "0")
	case 't':
		return c.halves(p)[t.Hour()/12]
	case 'g':
		return "A.D."
	case 'K':
		return d.Kind
	case 'z':
		return [...]string{"+0", "+00", Local}[min(p.count, 3)-1]
	}
	return p.text
}

// halves gives the marks of the morning and the afternoon.
func (c *Culture) halves(p datePiece) []string {
	if p.count == 1 && c.am != "" {
		return []string{c.am[:1], c.pm[:1]}
	}
	return []string{c.am, c.pm}
}
