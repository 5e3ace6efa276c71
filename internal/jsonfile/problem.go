package jsonfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MaxProblems bounds the errors that are listed, and likewise the warnings.
const MaxProblems = 200

// Problem is an error or a warning. It never holds a key's secret.
type Problem struct {
	File    string
	Line    int    // 0 for the whole file
	Entity  string // such as `queue "orders"`, or empty
	Text    string // the cause, a colon and the fix
	Warning bool
}

// String gives "file:line: entity: cause: fix".
func (p Problem) String() string {
	parts := []string{p.File, p.Entity, p.Text}
	if p.Line > 0 {
		parts[0] = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

// Problems is a list of them.
type Problems []Problem

// Err returns the errors, one on each line, or nil if there are only warnings.
func (all Problems) Err() error {
	var errs []error
	for _, p := range all {
		if !p.Warning {
			errs = append(errs, errors.New(p.String()))
		}
	}
	return errors.Join(errs...)
}

// Report collects problems.
type Report struct {
	Errors, Warnings int // in all: a long list of problems is cut short
	listed           Problems
}

// A connection string gets pasted where a name belongs.
var pastedSecret = regexp.MustCompile(`(?i)(SharedAccessKey=|sig=)[^;&"]+`)

// Add adds a problem, whose text it formats.
func (r *Report) Add(p Problem, format string, args ...any) {
	count := &r.Errors
	if p.Warning {
		count = &r.Warnings
	}
	if *count++; *count <= MaxProblems {
		hide := func(s string) string { return pastedSecret.ReplaceAllString(s, "$1...") }
		p.Entity, p.Text = hide(p.Entity), hide(fmt.Sprintf(format, args...))
		r.listed = append(r.listed, p)
	}
}

// Sorted returns the problems in the order of files, and then by line.
func (r *Report) Sorted(files []string) Problems {
	all := slices.SortedStableFunc(slices.Values(r.listed), func(a, b Problem) int {
		return cmp.Or(slices.Index(files, a.File)-slices.Index(files, b.File), a.Line-b.Line)
	})
	if more := r.Warnings - MaxProblems; more > 0 {
		all = append(all, Problem{Text: fmt.Sprintf("%d more warnings are not listed: fix those above to see them", more), Warning: true})
	}
	if more := r.Errors - MaxProblems; more > 0 {
		all = append(all, Problem{Text: fmt.Sprintf("%d more errors are not listed: fix those above to see them", more)})
	}
	return all
}
