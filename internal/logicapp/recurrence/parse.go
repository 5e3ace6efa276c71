package recurrence

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/dotnet"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// longestInterval is Azure's limit for each frequency.
var longestInterval = map[dotnet.Unit]int{
	dotnet.Second: 9_999_999, dotnet.Minute: 72_000, dotnet.Hour: 12_000, dotnet.Day: 500, dotnet.Week: 71, dotnet.Month: 16,
}

// Parse reads a trigger's "recurrence", whose expressions have been evaluated.
func Parse(v expr.Value) (_ *Recurrence, err error) {
	if err := onlyKeys(v, "a recurrence", "frequency", "interval", "startTime", "endTime", "timeZone", "schedule"); err != nil {
		return nil, err
	}
	r := &Recurrence{zone: time.UTC}
	frequency := expr.Text(expr.Field(v, "frequency"))
	if r.unit, err = dotnet.FindUnit(frequency); err != nil || longestInterval[r.unit] == 0 {
		return nil, fmt.Errorf("frequency is %.40q, but must be Second, Minute, Hour, Day, Week or Month", frequency)
	}
	if r.interval, err = integer(expr.Field(v, "interval"), "interval", 1, longestInterval[r.unit]); err != nil {
		return nil, err
	}
	if name := expr.Text(expr.Field(v, "timeZone")); name != "" {
		if r.zone, err = dotnet.FindZone(name); err != nil {
			return nil, fmt.Errorf("timeZone: %w", err)
		}
	}
	if r.start, err = r.readMoment(v, "startTime"); err != nil {
		return nil, err
	}
	if r.end, err = r.readMoment(v, "endTime"); err != nil {
		return nil, err
	}
	if r.start != nil && r.end != nil && r.end.instant.Before(r.start.instant) {
		return nil, errors.New("endTime is before startTime")
	}
	if schedule := expr.Field(v, "schedule"); schedule != nil {
		if err := r.readSchedule(schedule); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// readMoment takes a timestamp with no zone of its own to be in the recurrence's.
func (r *Recurrence) readMoment(v expr.Value, key string) (*moment, error) {
	text := expr.Text(expr.Field(v, key))
	if text == "" {
		return nil, nil
	}
	d, err := dotnet.English.ParseDate(text, time.Time{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	if d.Kind != dotnet.Unspecified {
		return r.momentAt(d.Wall), nil
	}
	return &moment{r.instantOf(d.Wall), d.Wall}, nil
}

func (r *Recurrence) readSchedule(v expr.Value) error {
	if err := onlyKeys(v, "a schedule", "hours", "minutes", "weekDays", "monthDays", "monthlyOccurrences"); err != nil {
		return err
	}
	var errs [5]error
	r.hours, errs[0] = list(v, "hours", func(v expr.Value, name string) (int, error) { return integer(v, name, 0, 23) })
	r.minutes, errs[1] = list(v, "minutes", func(v expr.Value, name string) (int, error) { return integer(v, name, 0, 59) })
	r.weekDays, errs[2] = list(v, "weekDays", weekday)
	r.monthDays, errs[3] = list(v, "monthDays", func(v expr.Value, name string) (int, error) { return ordinal(v, name, 31) })
	r.occurrences, errs[4] = list(v, "monthlyOccurrences", readOccurrence)
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	switch {
	case r.weekDays != nil && r.unit != dotnet.Week:
		return errors.New("schedule.weekDays needs the frequency Week")
	case (r.monthDays != nil || r.occurrences != nil) && r.unit != dotnet.Month:
		return errors.New("schedule.monthDays and schedule.monthlyOccurrences need the frequency Month")
	case r.scheduled() && !r.byCalendar():
		return errors.New("schedule.hours and schedule.minutes need the frequency Day, Week or Month")
	}
	return nil
}

// list reads a schedule's array, or a single value in its place, and drops repeats.
func list[T comparable](schedule expr.Value, key string, read func(v expr.Value, name string) (T, error)) (all []T, _ error) {
	v := expr.Field(schedule, key)
	items, ok := v.([]expr.Value)
	if !ok && v != nil {
		items = []expr.Value{v}
	}
	for _, item := range items {
		one, err := read(item, "schedule."+key)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(all, one) {
			all = append(all, one)
		}
	}
	return all, nil
}

func readOccurrence(v expr.Value, name string) (o occurrence, err error) {
	if err := onlyKeys(v, "an item of "+name, "day", "occurrence"); err != nil {
		return o, err
	}
	o.day, err = weekday(expr.Field(v, "day"), name+".day")
	if nth := expr.Field(v, "occurrence"); err == nil && nth != nil {
		o.nth, err = ordinal(nth, name+".occurrence", 5)
	}
	return o, err
}

func weekday(v expr.Value, name string) (time.Weekday, error) {
	for day := range time.Saturday + 1 {
		if strings.EqualFold(expr.Text(v), day.String()) {
			return day, nil
		}
	}
	return 0, fmt.Errorf("%s has %.40s, but takes the names Monday to Sunday", name, expr.Marshal(v))
}

// ordinal counts from the start of a month, or from its end if it is negative.
func ordinal(v expr.Value, name string, most int) (int, error) {
	n, err := integer(v, name, -most, most)
	if err == nil && n == 0 {
		err = fmt.Errorf("%s has 0, but the first is 1 and the last is -1", name)
	}
	return n, err
}

// integer also reads a number in a string, as the designer writes them.
func integer(v expr.Value, name string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(expr.Text(v)))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s is %.40s, but must be a whole number from %d to %d", name, expr.Marshal(v), least, most)
	}
	return n, nil
}

func onlyKeys(v expr.Value, what string, known ...string) error {
	o, ok := v.(*expr.Object)
	if !ok {
		return fmt.Errorf("%s must be an object, with the keys %s", what, strings.Join(known, ", "))
	}
	for key := range o.All() {
		if !slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, key) }) {
			return fmt.Errorf("%.40q is not supported in %s, whose keys are %s", key, what, strings.Join(known, ", "))
		}
	}
	return nil
}
