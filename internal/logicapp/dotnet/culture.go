// Package dotnet writes and reads numbers, dates and time zones as .NET does.
package dotnet

import (
	"fmt"
	"strings"
)

// maxText bounds a format, and a number or date to be read, in bytes.
const maxText = 1024

var errLong = fmt.Errorf("a format, number or timestamp is at most %d bytes long", maxText)

// Culture is a locale's way with numbers and dates.
type Culture struct {
	name string

	point, group      string
	currency, percent string // n stands for the number
	currencyDigits    int

	// Names are joined with spaces, and days start on Sunday.
	months, shortMonths, days, shortDays string
	am, pm, dateSeparator                string

	shortDate, longDate, shortTime, longTime, monthDay, yearMonth string
}

const (
	englishMonths      = "January February March April May June July August September October November December"
	englishShortMonths = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
	englishDays        = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday"
	englishShortDays   = "Sun Mon Tue Wed Thu Fri Sat"
)

// English is en-US, the locale of an expression that names none.
var English = &Culture{
	name: "en-US", point: ".", group: ",", currency: "$n", percent: "n%", currencyDigits: 2,
	months: englishMonths, shortMonths: englishShortMonths, days: englishDays, shortDays: englishShortDays,
	am: "AM", pm: "PM", dateSeparator: "/",
	shortDate: "M/d/yyyy", longDate: "dddd, MMMM d, yyyy", shortTime: "h:mm tt", longTime: "h:mm:ss tt", monthDay: "MMMM d", yearMonth: "MMMM yyyy",
}

var cultures = []*Culture{English, {
	name: "en-GB", point: ".", group: ",", currency: "£n", percent: "n%", currencyDigits: 2,
	months: englishMonths, shortMonths: englishShortMonths, days: englishDays, shortDays: englishShortDays,
	am: "AM", pm: "PM", dateSeparator: "/",
	shortDate: "dd/MM/yyyy", longDate: "dd MMMM yyyy", shortTime: "HH:mm", longTime: "HH:mm:ss", monthDay: "d MMMM", yearMonth: "MMMM yyyy",
}, {
	name: "de-DE", point: ",", group: ".", currency: "n €", percent: "n %", currencyDigits: 2,
	months:      "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
	shortMonths: "Jan Feb Mrz Apr Mai Jun Jul Aug Sep Okt Nov Dez",
	days:        "Sonntag Montag Dienstag Mittwoch Donnerstag Freitag Samstag", shortDays: "So Mo Di Mi Do Fr Sa", dateSeparator: ".",
	shortDate: "dd.MM.yyyy", longDate: "dddd, d. MMMM yyyy", shortTime: "HH:mm", longTime: "HH:mm:ss", monthDay: "d. MMMM", yearMonth: "MMMM yyyy",
}, {
	name: "es-ES", point: ",", group: ".", currency: "n €", percent: "n %", currencyDigits: 2,
	months:      "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
	shortMonths: "ene. feb. mar. abr. may. jun. jul. ago. sep. oct. nov. dic.",
	days:        "domingo lunes martes miércoles jueves viernes sábado", shortDays: "do. lu. ma. mi. ju. vi. sá.", dateSeparator: "/",
	shortDate: "dd/MM/yyyy", longDate: "dddd, d' de 'MMMM' de 'yyyy", shortTime: "H:mm", longTime: "H:mm:ss", monthDay: "d' de 'MMMM", yearMonth: "MMMM' de 'yyyy",
}, {
	name: "fr-FR", point: ",", group: "\u00a0", currency: "n €", percent: "n %", currencyDigits: 2,
	months:      "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
	shortMonths: "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
	days:        "dimanche lundi mardi mercredi jeudi vendredi samedi", shortDays: "dim. lun. mar. mer. jeu. ven. sam.", dateSeparator: "/",
	shortDate: "dd/MM/yyyy", longDate: "dddd d MMMM yyyy", shortTime: "HH:mm", longTime: "HH:mm:ss", monthDay: "d MMMM", yearMonth: "MMMM yyyy",
}, {
	name: "is-IS", point: ",", group: ".", currency: "n kr", percent: "n%",
	months:      "janúar febrúar mars apríl maí júní júlí ágúst september október nóvember desember",
	shortMonths: "jan. feb. mar. apr. maí jún. júl. ágú. sep. okt. nóv. des.",
	days:        "sunnudagur mánudagur þriðjudagur miðvikudagur fimmtudagur föstudagur laugardagur", shortDays: "sun. mán. þri. mið. fim. fös. lau.",
	am: "f.h.", pm: "e.h.", dateSeparator: ".",
	shortDate: "d.M.yyyy", longDate: "dddd, d. MMMM yyyy", shortTime: "HH:mm", longTime: "HH:mm:ss", monthDay: "d. MMMM", yearMonth: "MMMM yyyy",
}}

// FindCulture gives the locale of a name such as de-DE, and [English] for none.
func FindCulture(name string) (*Culture, error) {
	var known []string
	for _, c := range cultures {
		if name == "" || strings.EqualFold(name, c.name) {
			return c, nil
		}
		known = append(known, c.name)
	}
	return nil, fmt.Errorf("the locale '%.40s' is not supported: use one of %s", name, strings.Join(known, ", "))
}

// literalAt reads the quoted text or escaped character that starts a format. Size is 0 if there is none.
func literalAt(format string) (text string, size int, err error) {
	quote := format[0]
	if quote == '\\' && len(format) > 1 {
		return format[1:2], 2, nil
	}
	if quote != '\\' && quote != '\'' && quote != '"' {
		return "", 0, nil
	}
	var b []byte
	for i := 1; i < len(format); i++ {
		if format[i] == quote {
			return string(b), i + 1, nil
		}
		if format[i] == '\\' && i+1 < len(format) {
			i++
		}
		b = append(b, format[i])
	}
	return "", 0, fmt.Errorf("the format ends within a quote or an escape: %.60s", format)
}
