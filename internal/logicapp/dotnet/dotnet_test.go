package dotnet

import (
	"math"
	"strings"
	"testing"
	"time"
)

// refused stands for an error in the tables.
const refused = "refused"

var today = time.Date(2025, 9, 25, 0, 0, 0, 0, time.UTC)

func culture(t *testing.T, name string) *Culture {
	t.Helper()
	c, err := FindCulture(name)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func outcome(text string, err error) string {
	if err != nil {
		return refused
	}
	return text
}

func TestNumberFormats(t *testing.T) {
	for _, c := range []struct {
		number               any
		locale, format, want string
	}{
		{1234, "", "D6", "001234"}, {-12, "", "d3", "-012"}, {0, "", "D", "0"}, {255, "", "X4", "00FF"}, {-1, "", "x", "ffffffffffffffff"},
		{1.5, "", "D", refused}, {1, "", "Q", refused}, {1, "", "0 'a", refused}, {1, "", strings.Repeat("0", maxText+1), refused},
		{int64(math.MinInt64), "", "N0", "-9,223,372,036,854,775,808"},
		{1234.567, "", "N", "1,234.57"}, {1234.567, "de-DE", "N1", "1.234,6"}, {1234.5, "fr-FR", "C", "1\u00a0234,50 €"}, {-3.5, "en-GB", "C", "-£3.50"},
		{2.5, "", "F0", "3"}, {999.995, "", "F", "1000.00"}, {-0.001, "", "F2", "0.00"}, {0.005, "", "F2", "0.01"}, {0.1234, "", "P1", "12.3%"},
		{1052.0329112756, "", "E", "1.052033E+003"}, {-0.00999, "", "e1", "-1.0e-002"}, {0, "", "E2", "0.00E+000"},
		{123.4546, "", "G4", "123.5"}, {12345, "", "G2", "1.2E+04"}, {0.0001, "", "G", "0.0001"}, {0.00001234, "", "g", "1.234e-05"}, {100, "", "", "100"}, {0.1, "", "R", "0.1"},
		{1234.5678, "", "00000", "01235"}, {0.45678, "", "#.##", ".46"}, {0, "", "#", ""}, {1.2, "", "0.00#", "1.20"}, {12.5, "", ".00", "12.50"}, {5, "", "0,000", "0,005"},
		{1234567890, "", "(###) ###-####", "(123) 456-7890"}, {1234567890, "", "#,##0,,", "1,235"}, {1234567890, "", "0,,.0 M", "1234.6 M"},
		{0.086, "", "#0.##%", "8.6%"}, {0.00354, "", "0.##‰", "3.54‰"}, {86000, "", "0.###E+0", "8.6E+4"}, {86000, "", "00.0e-00", "86.0e03"},
		{-12, "", "0;(0);nil", "(12)"}, {0.2, "", "0;(0);nil", "nil"}, {-12, "", "0;;nil", "-12"}, {7, "", `\#0' #;'`, "#7 #;"},
	} {
		var got string
		switch n := c.number.(type) {
		case int:
			got = outcome(culture(t, c.locale).FormatInt(int64(n), c.format))
		case int64:
			got = outcome(culture(t, c.locale).FormatInt(n, c.format))
		case float64:
			got = outcome(culture(t, c.locale).FormatFloat(n, c.format))
		}
		if got != c.want {
			t.Errorf("%v as %.20q in %q: got %q, want %q", c.number, c.format, c.locale, got, c.want)
		}
	}
}

func TestDateFormats(t *testing.T) {
	d := FromTime(time.Date(2009, 6, 5, 13, 4, 9, 12_000_000, time.UTC))
	for _, c := range [][3]string{
		{"", "o", "2009-06-05T13:04:09.0120000Z"}, {"de-DE", "r", "Fri, 05 Jun 2009 13:04:09 GMT"},
		{"", "d", "6/5/2009"}, {"", "D", "Friday, June 5, 2009"}, {"", "f", "Friday, June 5, 2009 1:04 PM"}, {"", "U", "Friday, June 5, 2009 1:04:09 PM"},
		{"", "g", "6/5/2009 1:04 PM"}, {"", "M", "June 5"}, {"", "T", "1:04:09 PM"}, {"", "y", "June 2009"},
		{"en-GB", "G", "05/06/2009 13:04:09"}, {"es-ES", "D", "viernes, 5 de junio de 2009"}, {"de-DE", "ddd dd/MM", "Fr 05.06"},
		{"", "y yy yyyyy M MMM h hh H m s t", "9 09 02009 6 Jun 1 01 13 4 9 P"}, {"", "ss.ff ss.FFFF ss.F", "09.01 09.012 09"},
		{"", "z zz zzz K", "+0 +00 +00:00 Z"}, {"", `%d`, "5"}, {"", `yyyy年 'at' "d" \h YYYY-DD`, "2009年 at d h YYYY-DD"},
		{"", "h", refused}, {"", "ffffffff", refused}, {"", "d 'x", refused}, {"", `d\`, refused},
	} {
		if got := outcome(culture(t, c[0]).FormatDate(d, c[1])); got != c[2] {
			t.Errorf("%q in %q: got %q, want %q", c[1], c[0], got, c[2])
		}
	}
}

func TestParseDate(t *testing.T) {
	for _, c := range [][4]string{
		{"", "", "2018-03-15T13:27:36.123456789Z", "2018-03-15 13:27:36.1234567Z"},
		{"", "", "2018-03-15 01:00-0530", "2018-03-15 06:30:00+00:00"},
		{"", "", "Thu, 15 Mar 2018 13:27:36 GMT", "2018-03-15 13:27:36Z"},
		{"", "", "3/5/18 12:07 am", "2018-03-05 00:07:00"},
		{"", "", "March 5, 2018 4 PM", "2018-03-05 16:00:00"},
		{"", "", "5-Mar-99", "1999-03-05 00:00:00"},
		{"", "", "2018-03", "2018-03-01 00:00:00"},
		{"", "", "14:30", "2025-09-25 14:30:00"},
		{"de-DE", "", "5.3.2018 08:00", "2018-03-05 08:00:00"},
		{"fr-FR", "", "20 octobre 2010", "2010-10-20 00:00:00"},
		{"fr-FR", "", "mar. 20 oct. 2020", "2020-10-20 00:00:00"},
		{"es-ES", "", "martes, 20 de octubre de 2020", "2020-10-20 00:00:00"},
		{"", "", "", refused}, {"", "", "20180315", refused}, {"", "", "15/03/2018", refused}, {"", "", "2018-02-30", refused},
		{"", "", "2018-03-15T24:00:00", refused}, {"", "", "Friday, March 15, 2018", refused}, {"", "", "2018-03-15T10:00:00 PST", refused},
		{"", "", "0001-01-01T00:00:00+01:00", refused}, {"", "", "2018-03-15T10:00:00+15:00", refused},
		{"", `MM/dd/yyyy HH\h`, "10/20/2014 15h", "2014-10-20 15:00:00"},
		{"", "ddd d MMM yy h:mm tt zzz", "Mon 5 mar 18 1:02 PM +01:00", "2018-03-05 12:02:00+00:00"},
		{"", "o", "2018-03-15T13:27:36.1000000Z", "2018-03-15 13:27:36.1Z"},
		{"", "HH:mm:ss.FFF", "01:02:03", "2025-09-25 01:02:03"},
		{"", "yyyyMMdd", "2019052", refused}, {"", "yyyyMMdd", "201905211", refused}, {"", "yyyy-MM", "2019/05", refused},
	} {
		d, err := culture(t, c[0]).ParseDate(c[2], today)
		if c[1] != "" {
			d, err = culture(t, c[0]).ParseDateExact(c[2], c[1], today)
		}
		if got := outcome(d.Wall.Format("2006-01-02 15:04:05.9999999")+d.Kind, err); got != c[3] {
			t.Errorf("%q as %q in %q: got %q, want %q", c[2], c[1], c[0], got, c[3])
		}
	}
}

func TestEveryCultureReadsWhatItWrites(t *testing.T) {
	for _, c := range cultures {
		for month := range time.December {
			d := DateTime{Wall: time.Date(2021, month+1, 9, 15, 4, 5, 0, time.UTC)}
			for _, format := range []string{"F", "G", "d MMM yyyy HH:mm:ss"} {
				text := outcome(c.FormatDate(d, format))
				loose, _ := c.ParseDate(text, today)
				exact, _ := c.ParseDateExact(text, format, today)
				if loose != d || exact != d {
					t.Errorf("%s: %q was read as %v and %v", c.name, text, loose, exact)
				}
			}
		}
	}
}

func TestEveryZoneLoads(t *testing.T) {
	for name := range zones() {
		if _, err := FindZone(name); err != nil {
			t.Error(err)
		}
	}
}

func FuzzFormats(f *testing.F) {
	f.Add("#,##0.00;(0.0E+0)", "1,234.5", -1234.5)
	f.Add("ddd d MMM yyyy h:mm:ss.FF tt K", "Mon 5 Mar 2018 1:02:03.5 PM Z", 0.0)
	f.Fuzz(func(t *testing.T, format, text string, n float64) {
		for _, c := range cultures {
			if !math.IsNaN(n) && !math.IsInf(n, 0) {
				_, _ = c.FormatFloat(n, format)
			}
			if f, err := c.ParseFloat(text); err == nil && (math.IsNaN(f) || math.IsInf(f, 0)) {
				t.Fatalf("read %v", f)
			}
			_, _ = c.ParseDateExact(text, format, today)
			d, err := c.ParseDate(text, today)
			if err != nil {
				continue
			}
			_, _ = c.FormatDate(d, format)
			if again, err := c.ParseDate(outcome(c.FormatDate(d, "o")), today); again != d {
				t.Fatalf("%v became %v, %v", d, again, err)
			}
		}
	})
}
