package cli

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
)

// plain writes out what a terminal would act on, or hide, as an escape such as \x1b.
func plain(text string) string { return escape(text, "") }

// PlainLines is plain, but keeps line feeds and tabs.
func PlainLines(text string) string { return escape(text, "\n\t") }

func escape(text, keep string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || strings.ContainsRune(keep, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// cut shortens a stranger's text to the width of a column.
func cut(text string) string {
	const width = 40
	count := 0
	for i := range text {
		if count++; count > width {
			return text[:i] + "…"
		}
	}
	return text
}

func (a *app) printJSON(value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return a.write(plainJSON(line.String()))
}

// plainJSON escapes the control characters that JSON allows in a string.
func plainJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r < unicode.MaxASCII || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func (a *app) write(text string) error {
	if a.isTerminal(a.cmd.OutOrStdout()) {
		a.endProgress()
	}
	_, err := fmt.Fprint(a.cmd.OutOrStdout(), text)
	return err
}

// sheet is text for people, in columns. A row of one cell ends the columns above it.
type sheet struct{ rows strings.Builder }

func (s *sheet) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if t, ok := cell.(time.Time); ok {
			cell = moment(t)
		}
		if texts[i] = plain(fmt.Sprint(cell)); texts[i] == "" && len(cells) > 1 {
			texts[i] = "-"
		}
	}
	s.rows.WriteString(strings.Join(texts, "\t") + "\n")
}

// field is a row of a label and its value, if it has one.
func (s *sheet) field(label string, value any) {
	if value != "" && value != (time.Time{}) {
		s.row(label+":", value)
	}
}

func (s *sheet) heading(titles string) {
	s.rows.WriteString(strings.ReplaceAll(titles, ",", "\t") + "\n")
}

// show prints a value as JSON, or else what draw makes of it.
func (a *app) show(value any, draw func(*sheet)) error {
	if a.json {
		return a.printJSON(value)
	}
	var (
		s    sheet
		text strings.Builder
	)
	draw(&s)
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(columns, s.rows.String())
	_ = columns.Flush() // a Builder does not fail
	return a.write(text.String())
}

func (a *app) say(value any, format string, args ...any) error {
	return a.show(value, func(s *sheet) { s.row(fmt.Sprintf(format, args...)) })
}

// table prints items under titles that have commas between them, or says that there are none.
func table[T any](a *app, items []T, none, titles string, cells func(T) []any) error {
	if a.json {
		for _, item := range items {
			if err := a.printJSON(item); err != nil {
				return err
			}
		}
		return nil
	}
	if len(items) == 0 {
		return a.say(nil, "%s", none)
	}
	return a.show(nil, func(s *sheet) {
		s.heading(titles)
		for _, item := range items {
			s.row(cells(item)...)
		}
	})
}

// remark tells a person something beside the result.
func (a *app) remark(format string, args ...any) {
	a.endProgress()
	fmt.Fprintln(a.cmd.ErrOrStderr(), plain(fmt.Sprintf(format, args...)))
}

// progress keeps one line up to date, on a terminal only.
func (a *app) progress(format string, args ...any) {
	if a.isTerminal(a.cmd.ErrOrStderr()) {
		fmt.Fprintf(a.cmd.ErrOrStderr(), "\r%-*s", progressWidth, fmt.Sprintf(format, args...))
		a.progressing = true
	}
}

const progressWidth = 50

func (a *app) endProgress() {
	if a.progressing {
		fmt.Fprintf(a.cmd.ErrOrStderr(), "\r%*s\r", progressWidth, "")
		a.progressing = false
	}
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func age(now, then time.Time) string {
	const day = 24 * time.Hour
	switch d := max(now.Sub(then), 0); {
	case then.IsZero():
		return ""
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	default:
		return d.Truncate(time.Second).String()
	}
}

// Quantity writes "1 queue" or "2 queues".
func Quantity(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
