package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxProblems bounds the errors that are listed, and likewise the warnings.
const maxProblems = 200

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
	parts := []string{place{file: p.File, line: p.Line}.String(), p.Entity, p.Text}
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

// place is a line of a file, and what is being described there.
type place struct {
	file   string
	line   int
	entity string
}

func (p place) String() string {
	if p.line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s:%d", p.file, p.line)
}

type report struct {
	problems         Problems
	errors, warnings int
}

func (r *report) fail(at place, format string, args ...any) {
	r.errors++
	r.add(r.errors, false, at, format, args)
}

func (r *report) warn(at place, format string, args ...any) {
	r.warnings++
	r.add(r.warnings, true, at, format, args)
}

// A connection string gets pasted where a name belongs.
var pastedSecret = regexp.MustCompile(`(?i)(SharedAccessKey=|sig=)[^;&"]+`)

func (r *report) add(count int, warning bool, at place, format string, args []any) {
	if count <= maxProblems {
		hide := func(s string) string { return pastedSecret.ReplaceAllString(s, "$1...") }
		r.problems = append(r.problems, Problem{at.file, at.line, hide(at.entity), hide(fmt.Sprintf(format, args...)), warning})
	}
}

func (r *report) sorted(files []string) Problems {
	slices.SortStableFunc(r.problems, func(a, b Problem) int {
		return cmp.Or(slices.Index(files, a.File)-slices.Index(files, b.File), a.Line-b.Line)
	})
	if more := r.warnings - maxProblems; more > 0 {
		r.problems = append(r.problems, Problem{Text: fmt.Sprintf("%d more warnings are not listed: fix those above to see them", more), Warning: true})
	}
	if more := r.errors - maxProblems; more > 0 {
		r.problems = append(r.problems, Problem{Text: fmt.Sprintf("%d more errors are not listed: fix those above to see them", more)})
	}
	return r.problems
}
