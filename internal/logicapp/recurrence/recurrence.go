// Package recurrence works out when a Logic Apps trigger fires, and how long its intervals are. It is pure.
package recurrence

import (
	"slices"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/dotnet"
)

const (
	day = 24 * time.Hour
	// horizon ends the search for a day that never comes, such as February 30: the calendar repeats in 400 years.
	horizon = 400 * 366
)

// Recurrence is when a trigger fires. Seconds, minutes and hours are elapsed time;
// days, weeks and months follow the clocks of its time zone.
type Recurrence struct {
	unit       dotnet.Unit
	interval   int
	zone       *time.Location
	start, end *moment

	// What the schedule leaves out is taken from the start.
	hours, minutes, monthDays []int
	weekDays                  []time.Weekday
	occurrences               []occurrence
}

// moment keeps both, since a start may name a time that the zone's clocks skip on that day.
type moment struct{ instant, wall time.Time }

// occurrence is the nth such day of a month: from its end if negative, and every one if 0.
type occurrence struct {
	day time.Weekday
	nth int
}

func (r *Recurrence) momentAt(t time.Time) *moment {
	return &moment{t.UTC(), dotnet.WallClock(t, r.zone)}
}

// instantOf makes a time that comes twice fire the first time, and one that is skipped fire late.
func (r *Recurrence) instantOf(wall time.Time) time.Time {
	first, _, _ := dotnet.Instants(wall, r.zone)
	return first
}

func (r *Recurrence) scheduled() bool {
	return len(r.hours)+len(r.minutes)+len(r.weekDays)+len(r.monthDays)+len(r.occurrences) > 0
}

func (r *Recurrence) byCalendar() bool {
	return r.unit == dotnet.Day || r.unit == dotnet.Week || r.unit == dotnet.Month
}

// First gives the first firing of a trigger that was enabled at the given time, which may be that time itself.
func (r *Recurrence) First(enabled time.Time) (time.Time, bool) {
	return r.Next(enabled, enabled.Add(-time.Nanosecond))
}

// Next gives the first firing later than after, or false if there is none. Enabled stands in for a missing startTime.
func (r *Recurrence) Next(enabled, after time.Time) (next time.Time, ok bool) {
	start := r.start
	if start == nil {
		start = r.momentAt(enabled)
	}
	switch early := after.Before(start.instant); {
	case early && !r.scheduled():
		next, ok = start.instant, true
	case early:
		next, ok = r.nextByCalendar(start.wall, start.instant.Add(-time.Nanosecond))
	case r.byCalendar():
		next, ok = r.nextByCalendar(start.wall, after)
	default:
		next, ok = r.nextElapsed(start.instant, after), true
	}
	if !ok || r.end != nil && next.After(r.end.instant) {
		return time.Time{}, false
	}
	return next, true
}

// nextElapsed counts in seconds, since a start may be further back than a time.Duration reaches.
func (r *Recurrence) nextElapsed(start, after time.Time) time.Time {
	interval := int64(r.interval)
	next := r.unit.Add(start, (after.Unix()-start.Unix())/(interval*r.unit.Seconds)*interval)
	if next.After(after) {
		return next
	}
	return r.unit.Add(next, interval)
}

// nextByCalendar looks a day to either side, as a skipped time can fire after midnight.
func (r *Recurrence) nextByCalendar(start, after time.Time) (next time.Time, found bool) {
	first, times := start.Truncate(day), r.timesOfDay(start)
	date := dotnet.WallClock(after, r.zone).Truncate(day).Add(-day)
	for left := horizon; left > 0; left, date = left-1, date.Add(day) {
		if date.Before(first) || !r.firesOn(date, first) {
			continue
		}
		for _, sinceMidnight := range times {
			if t := r.instantOf(date.Add(sinceMidnight)); t.After(after) && (!found || t.Before(next)) {
				next, found, left = t, true, min(left, 2)
			}
		}
	}
	return next, found
}

func (r *Recurrence) timesOfDay(start time.Time) (times []time.Duration) {
	hours, minutes, seconds := r.hours, r.minutes, time.Duration(0)
	if hours == nil {
		hours = []int{start.Hour()}
	}
	if minutes == nil {
		minutes, seconds = []int{start.Minute()}, start.Sub(start.Truncate(time.Minute))
	}
	for _, hour := range hours {
		for _, minute := range minutes {
			times = append(times, time.Duration(hour*60+minute)*time.Minute+seconds)
		}
	}
	return times
}

// firesOn takes two midnights. Weeks start on Sunday.
func (r *Recurrence) firesOn(date, first time.Time) bool {
	days := int((date.Unix() - first.Unix()) / dotnet.Day.Seconds)
	switch {
	case r.unit == dotnet.Day:
		return days%r.interval == 0
	case r.unit == dotnet.Week && r.weekDays == nil:
		return days%(7*r.interval) == 0
	case r.unit == dotnet.Week:
		return (days+int(first.Weekday()))/7%r.interval == 0 && slices.Contains(r.weekDays, date.Weekday())
	}
	if months := (date.Year()-first.Year())*12 + int(date.Month()-first.Month()); months%r.interval != 0 {
		return false
	}
	nth, last := date.Day(), time.Date(date.Year(), date.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day()
	if r.monthDays == nil && r.occurrences == nil {
		return nth == min(first.Day(), last)
	}
	return slices.Contains(r.monthDays, nth) || slices.Contains(r.monthDays, nth-last-1) ||
		slices.ContainsFunc(r.occurrences, func(o occurrence) bool {
			return o.day == date.Weekday() && (o.nth == 0 || o.nth == (nth+6)/7 || o.nth == -((last-nth)/7+1))
		})
}
