package dotnet

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Float writes the shortest text that reads back as f.
func Float(f float64) string {
	if size := math.Abs(f); size >= 1e15 || size < 1e-4 && f != 0 {
		return strconv.FormatFloat(f, 'E', -1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

var (
	// As in .NET, group separators may be anywhere before the point, and the sign may come last.
	floatText      = regexp.MustCompile(`^([-+]?)(\d[\d,]*(?:\.\d*)?|\.\d+)([eE][-+]?\d+)?([-+]?)$`)
	standardNumber = regexp.MustCompile(`^([A-Za-z])(\d{0,2})$`)
)

// ParseFloat reads a number such as 10,000.5.
func (c *Culture) ParseFloat(text string) (float64, error) {
	if len(text) > maxText {
		return 0, errLong
	}
	// A point or comma that the culture does not use spoils the number. A space may stand for a no-break space.
	plain := strings.NewReplacer(c.point, ".", c.group, ",", strings.ReplaceAll(c.group, "\u00a0", " "), ",", ".", "?", ",", "?")
	if m := floatText.FindStringSubmatch(plain.Replace(strings.TrimSpace(text))); m != nil {
		if f, err := strconv.ParseFloat(m[1]+m[4]+strings.ReplaceAll(m[2], ",", "")+m[3], 64); err == nil {
			return f, nil
		}
	}
	return 0, fmt.Errorf("'%.60s' cannot be converted to a floating-point number in the locale %s", text, c.name)
}

// decimal is the size of a number: 0.digits times ten to the power of point. Zero has no digits.
type decimal struct {
	digits string
	point  int
}

func newDecimal(digits string, point int) decimal {
	if digits = strings.TrimRight(digits, "0"); digits == "" {
		return decimal{}
	}
	return decimal{digits, point}
}

func (d decimal) zero() bool { return d.digits == "" }

func (d decimal) shift(places int) decimal { return newDecimal(d.digits, d.point+places) }

// round keeps so many digits, and rounds a half away from zero.
func (d decimal) round(keep int) decimal {
	switch {
	case keep >= len(d.digits):
		return d
	case keep < 0:
		return decimal{}
	case d.digits[keep] < '5':
		return newDecimal(d.digits[:keep], d.point)
	}
	up := []byte(strings.TrimRight(d.digits[:keep], "9"))
	if len(up) == 0 {
		return decimal{"1", d.point + 1}
	}
	up[len(up)-1]++
	return decimal{string(up), d.point}
}

// split gives the digits before and after the point, padded with zeros to the given widths.
func (d decimal) split(wholeWidth, fractionWidth int) (whole, fraction string) {
	all := zeros(-d.point) + d.digits + zeros(d.point-len(d.digits))
	whole, fraction = all[:max(d.point, 0)], all[max(d.point, 0):]
	return zeros(wholeWidth-len(whole)) + whole, fraction + zeros(fractionWidth-len(fraction))
}

func zeros(n int) string { return strings.Repeat("0", max(n, 0)) }

// FormatInt writes an integer in a standard or custom numeric format.
func (c *Culture) FormatInt(n int64, format string) (string, error) {
	digits := strings.TrimPrefix(strconv.FormatInt(n, 10), "-")
	if m := standardNumber.FindStringSubmatch(format); m != nil {
		width, _ := strconv.Atoi(m[2])
		switch m[1] {
		case "D", "d":
			return fmt.Sprintf("%.*d", max(width, 1), n), nil
		case "X", "x":
			return fmt.Sprintf("%0*"+m[1], width, uint64(n)), nil
		}
	}
	return c.formatNumber(newDecimal(digits, len(digits)), n < 0, format, 19)
}

// FormatFloat writes a finite float in a standard or custom numeric format.
func (c *Culture) FormatFloat(f float64, format string) (string, error) {
	mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(math.Abs(f), 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	return c.formatNumber(newDecimal(strings.Replace(mantissa, ".", "", 1), power+1), f < 0, format, 15)
}

// formatNumber's general format turns to an exponent past plainDigits.
func (c *Culture) formatNumber(d decimal, negative bool, format string, plainDigits int) (string, error) {
	if len(format) > maxText {
		return "", errLong
	}
	if format == "" {
		format = "G"
	}
	m := standardNumber.FindStringSubmatch(format)
	if m == nil {
		return c.customNumber(d, negative, format)
	}
	precision := func(usual int) int {
		if n, err := strconv.Atoi(m[2]); err == nil {
			return n
		}
		return usual
	}
	fraction := func(usual int) string { return "." + zeros(precision(usual)) }
	e, around := "E", "n"
	if m[1] >= "a" {
		e = "e"
	}
	switch strings.ToUpper(m[1]) {
	case "F":
		format = "0" + fraction(2)
	case "N":
		format = "#,0" + fraction(2)
	case "C":
		format, around = "#,0"+fraction(c.currencyDigits), c.currency
	case "P":
		format, around, d = "#,0"+fraction(2), c.percent, d.shift(2)
	case "E":
		format = "0" + fraction(6) + e + "+000"
	case "G", "R":
		if n := precision(0); n > 0 && strings.EqualFold(m[1], "G") {
			d, plainDigits = d.round(n), n
		}
		format = "0." + strings.Repeat("#", len(d.digits)+4)
		if d.point > plainDigits || d.point < -3 {
			format += e + "+00"
		}
	default:
		return "", fmt.Errorf("'%s' is no format for this number: use C, E, F, G, N, P or R, for integers also D or X, or a pattern such as #,##0.00", format)
	}
	before, after, _ := strings.Cut(around, "n")
	return c.customNumber(d, negative, "'"+before+"'"+format+"'"+after+"'")
}
