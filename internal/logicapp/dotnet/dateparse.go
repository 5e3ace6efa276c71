package dotnet

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const zonePattern = `Z|GMT|UTC|[-+]\d\d?(?::?\d\d)?`

var (
	clockText = regexp.MustCompile(`(?i)(?:^|[T\s])(?:(\d\d?):(\d\d?)(?::(\d\d?)(?:[.,](\d+))?)?\s*([AP]M)?|(\d\d?)\s*([AP]M))\s*(` + zonePattern + `)?`)
	zoneText  = regexp.MustCompile(`^(?:` + zonePattern + `)`)
	dateWord  = regexp.MustCompile(`\d+|[^\d\s,./-]+`)
)

// dateFields is a timestamp as it is being read.
type dateFields struct {
	year, month, day, hour, minute, second, nanosecond int

	weekday int // from 1 for Sunday; 0 if not given
	half    int // 1 for AM, 2 for PM
	zone    string
}

func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func nanoseconds(fraction string) int { return atoi((fraction + zeros(7))[:7]) * int(tick) }

// fullYear takes a year of two digits to be from 1950 to 2049.
func fullYear(digits string) int {
	if len(digits) > 2 {
		return atoi(digits)
	}
	return 1950 + (atoi(digits)+50)%100
}

func (f dateFields) build() (DateTime, bool) {
	if f.half == 1 && f.hour == 12 {
		f.hour = 0
	} else if f.half == 2 && f.hour < 12 {
		f.hour += 12
	}
	t := time.Date(f.year, time.Month(f.month), f.day, f.hour, f.minute, f.second, f.nanosecond, time.UTC)
	ok := t.Year() == f.year && int(t.Month()) == f.month && t.Day() == f.day && f.hour < 24 && f.minute < 60 && f.second < 60 &&
		(f.half != 1 || f.hour < 12) && (f.weekday == 0 || f.weekday == int(t.Weekday())+1)
	d := DateTime{t, UTC}
	switch {
	case f.zone == "":
		d.Kind = Unspecified
	case f.zone[0] == '+' || f.zone[0] == '-':
		hours, minutes := atoi(strings.Replace(f.zone, ":", "", 1)), 0
		if len(f.zone) > len("+00") {
			hours, minutes = hours/100, hours%100
		}
		ok = ok && max(hours, -hours) <= 14 && max(minutes, -minutes) < 60
		d = DateTime{t.Add(-time.Duration(hours*60+minutes) * time.Minute), Local}
	}
	return d, ok && d.check() == nil
}

// ParseDate reads ISO 8601, RFC 1123 and the culture's usual forms. A time alone is on the day of today, unless that is zero.
func (c *Culture) ParseDate(text string, today time.Time) (DateTime, error) {
	if len(text) > maxText {
		return DateTime{}, errLong
	}
	var f dateFields
	date := text
	m := clockText.FindStringSubmatch(text)
	if m != nil {
		f = dateFields{hour: atoi(m[1] + m[6]), minute: atoi(m[2]), second: atoi(m[3]), nanosecond: nanoseconds(m[4]), zone: m[8]}
		f.half = slices.Index([]string{"AM", "PM"}, strings.ToUpper(m[5]+m[7])) + 1
		date = strings.Replace(text, m[0], " ", 1)
	} else if before, ok := strings.CutSuffix(text, UTC); ok {
		date, f.zone = before, UTC
	}
	if words := dateWord.FindAllString(date, -1); words != nil {
		c.readDate(&f, words)
	} else if m != nil && !today.IsZero() {
		f.year, f.month, f.day = today.Year(), int(today.Month()), today.Day()
	}
	d, ok := f.build()
	if !ok {
		return DateTime{}, fmt.Errorf("the timestamp '%.60s' is not valid: write it in ISO 8601, such as 2018-03-15T13:00:00Z", text)
	}
	return d, nil
}

// position finds a word among lists of names, from 1. It gives 0 if the word is in none.
func position(word string, lists ...string) int {
	for _, list := range lists {
		if i := slices.IndexFunc(strings.Fields(list), func(name string) bool { return strings.EqualFold(strings.TrimSuffix(name, "."), word) }); i >= 0 {
			return i + 1
		}
	}
	return 0
}

// readDate leaves the year at 0 if the words are no date.
func (c *Culture) readDate(f *dateFields, words []string) {
	var numbers []string
	for _, word := range words {
		month := position(word, c.months, c.shortMonths, englishMonths, englishShortMonths)
		weekday := position(word, c.days, c.shortDays, englishDays, englishShortDays)
		switch {
		case word[0] >= '0' && word[0] <= '9' && len(word) <= 4:
			numbers = append(numbers, word)
		case month > 0 && f.month > 0 && f.weekday == 0:
			// The earlier word was a day that is spelled like a month, as French "mar." is.
			if f.month, f.weekday = month, position(words[0], c.shortDays); f.weekday == 0 {
				return
			}
		case month > 0 && f.month == 0:
			f.month = month
		case weekday > 0:
			f.weekday = weekday
		case !strings.Contains(c.longDate, "' "+word+" '"):
			return
		}
	}
	// What each number is: a year, a month or a day.
	order := "dMy"
	switch {
	case len(numbers) > 0 && len(numbers[0]) > 2:
		order = "yMd"
	case c.shortDate[0] == 'M':
		order = "Mdy"
	}
	if f.month > 0 {
		order = strings.Replace(order, "M", "", 1)
	}
	if len(numbers) == len(order)-1 && slices.ContainsFunc(numbers, func(n string) bool { return len(n) == 4 }) {
		order, f.day = strings.Replace(order, "d", "", 1), 1
	}
	if len(numbers) != len(order) {
		return
	}
	for i, digits := range numbers {
		f.set(order[i], digits)
	}
}

func (f *dateFields) set(letter byte, digits string) {
	switch letter {
	case 'y':
		f.year = fullYear(digits)
	case 'M':
		f.month = atoi(digits)
	case 'd':
		f.day = atoi(digits)
	case 'H', 'h':
		f.hour = atoi(digits)
	case 'm':
		f.minute = atoi(digits)
	case 's':
		f.second = atoi(digits)
	default:
		f.nanosecond = nanoseconds(digits)
	}
}

// ParseDateExact reads a timestamp in the given format. Today supplies the year, or the whole date, if the format has none.
func (c *Culture) ParseDateExact(text, format string, today time.Time) (DateTime, error) {
	pieces, c, err := c.datePieces(format)
	if err != nil {
		return DateTime{}, err
	}
	f := dateFields{year: today.Year(), month: int(today.Month()), day: today.Day()}
	if slices.ContainsFunc(pieces, func(p datePiece) bool { return p.letter == 'y' || p.letter == 'M' || p.letter == 'd' }) {
		f.month, f.day = 1, 1
	}
	rest, ok := text, true
	for i, p := range pieces {
		if p.text == "." && i+1 < len(pieces) && pieces[i+1].letter == 'F' {
			rest = strings.TrimPrefix(rest, ".")
		} else if rest, ok = c.readPiece(&f, p, rest); !ok {
			break
		}
	}
	if d, valid := f.build(); ok && valid && rest == "" {
		return d, nil
	}
	return DateTime{}, fmt.Errorf("the timestamp '%.60s' is not a valid one in the format '%.60s'", text, format)
}

func (c *Culture) readPiece(f *dateFields, p datePiece, text string) (rest string, ok bool) {
	oneOf := func(field *int, names []string) (string, bool) {
		for i, name := range names {
			if name == "" {
				return text, true
			}
			if len(text) >= len(name) && strings.EqualFold(text[:len(name)], name) {
				*field = i + 1
				return text[len(name):], true
			}
		}
		return text, false
	}
	least, most := min(p.count, 2), 2
	switch names := c.names(p); {
	case p.letter == 0 && p.text == UTC:
		f.zone = UTC
		return strings.CutPrefix(text, UTC)
	case p.letter == 0 || p.letter == 'g':
		return strings.CutPrefix(text, c.writePiece(DateTime{}, p))
	case p.letter == 'K' || p.letter == 'z':
		f.zone = zoneText.FindString(text)
		return text[len(f.zone):], f.zone != "" || p.letter == 'K'
	case p.letter == 't':
		return oneOf(&f.half, c.halves(p))
	case names != nil && p.letter == 'M':
		return oneOf(&f.month, names)
	case names != nil:
		return oneOf(&f.weekday, names)
	case p.letter == 'F':
		least, most = 0, p.count
	case p.letter == 'f' || p.letter == 'y' && p.count > 2:
		least, most = p.count, p.count
	}
	n := min(len(text)-len(strings.TrimLeft(text, "0123456789")), most)
	f.set(p.letter, text[:n])
	return text[n:], n >= least
}
