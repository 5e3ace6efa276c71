package config

import (
	"fmt"

	"github.com/peeklock/peeklock/internal/jsonfile"
)

const maxProblems = jsonfile.MaxProblems

// Problem is an error or a warning. It never holds a key's secret.
type Problem = jsonfile.Problem

// Problems is a list of them.
type Problems = jsonfile.Problems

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
	problems         jsonfile.Report
	errors, warnings int
}

func (r *report) fail(at place, format string, args ...any) {
	r.errors++
	r.problems.Add(Problem{File: at.file, Line: at.line, Entity: at.entity}, format, args...)
}

func (r *report) warn(at place, format string, args ...any) {
	r.warnings++
	r.problems.Add(Problem{File: at.file, Line: at.line, Entity: at.entity, Warning: true}, format, args...)
}

func (r *report) sorted(files []string) Problems { return r.problems.Sorted(files) }
