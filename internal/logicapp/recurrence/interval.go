package recurrence

import (
	"fmt"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/dotnet"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/manage"
)

// maxYears keeps an interval or a duration within a time.Duration, with room to add to it.
const maxYears = 100

// Duration reads ISO 8601, such as PT1H.
func Duration(text string) (time.Duration, error) {
	d, err := manage.ParseDuration(text)
	if err == nil && !dotnet.Second.Within(int64(d/time.Second), maxYears) {
		return 0, fmt.Errorf("the duration %.60q is longer than %d years", text, maxYears)
	}
	return d, err
}

// Interval is a number of units of time. The zero Interval is no time at all.
type Interval struct {
	count int64
	unit  dotnet.Unit
}

// ParseInterval reads an object such as {"count": 5, "unit": "Minute"}.
func ParseInterval(v expr.Value) (i Interval, err error) {
	if err := onlyKeys(v, "an interval", "count", "unit"); err != nil {
		return i, err
	}
	if i.unit, err = dotnet.FindUnit(expr.Text(expr.Field(v, "unit"))); err != nil {
		return Interval{}, fmt.Errorf("unit: %w", err)
	}
	count, err := integer(expr.Field(v, "count"), "count", 0, 1<<31-1)
	if i.count = int64(count); err == nil && !i.unit.Within(i.count, maxYears) {
		return Interval{}, fmt.Errorf("the interval is longer than %d years", maxYears)
	}
	return i, err
}

// After gives the end of an interval that starts at t. Months are those of the calendar, in UTC.
func (i Interval) After(t time.Time) time.Time { return i.unit.Add(t, i.count) }
