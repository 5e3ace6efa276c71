package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

// text reads a string, or a number or boolean as it is written.
func (r *reader) text(v value) string {
	if !v.present() {
		return ""
	} else if v.kind == '{' || v.kind == '[' {
		r.fail(v.at, "%.60q holds an object or a list: write one value, such as text in double quotes", v.key)
	}
	return v.text
}

// convert reads a value from its text, so that numbers and booleans may be in quotes.
func convert[T any](r *reader, v value, name string, parse func(string) (T, error)) (result T) {
	before := r.errors
	text := strings.TrimSpace(r.text(v))
	if r.errors > before {
		return result
	}
	result, err := parse(text)
	if err != nil {
		r.fail(v.at, "%s: %v", name, err)
	}
	return result
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "1":
		return true, nil
	case "false", "no", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.60q is no boolean: write true or false", text)
}

// Three digits after a point may be thousands, so "1.000" is refused.
var wholeNumber = regexp.MustCompile(`^\+?(\d+)(?:\.00?)?$`)

// parseCount refuses zero, which a spec would take for the default.
func parseCount(text string) (int, error) {
	if parts := wholeNumber.FindStringSubmatch(text); parts != nil {
		if n, err := strconv.ParseInt(parts[1], 10, 32); err == nil && n > 0 {
			return int(n), nil
		}
	}
	return 0, fmt.Errorf("%.60q is no whole number from 1 to %d: write one in plain digits, or remove the key for the default", text, math.MaxInt32)
}

// .NET reads "24:00:00" as 24 days and "01:00" as an hour, so neither is taken.
var timeSpan = regexp.MustCompile(`^(?:(\d+)[.:])?([01]?\d|2[0-3]):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)

// parseDuration reads ISO 8601, .NET's TimeSpan, and a number with a unit, as commands take it.
func parseDuration(text string) (time.Duration, error) {
	iso := text
	if p := timeSpan.FindStringSubmatch(text); p != nil {
		iso = fmt.Sprintf("P0%sDT%sH%sM%sS", p[1], p[2], p[3], p[4])
	}
	d, err := manage.ParseDuration(iso)
	if err != nil {
		d, err = wire.ParseDuration(text)
	}
	if err != nil {
		d, err = time.ParseDuration(text) // a rule's value may be negative
	}
	if err != nil {
		return 0, fmt.Errorf("%.60q is no clear duration: write it as PT30S, PT5M, PT1H or P14D, or as 00:05:00 or 1.00:00:00", text)
	}
	return d, nil
}

func parsePositiveDuration(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d <= 0 {
		return 0, fmt.Errorf("%.60q is no time at all: write a longer one, or remove the key for the default", text)
	}
	return d, err
}

// parseLimit gives zero for a duration without end.
func parseLimit(text string) (time.Duration, error) {
	d, err := parsePositiveDuration(text)
	if d == manage.Forever {
		d = 0
	}
	return d, err
}
