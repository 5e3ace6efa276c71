package dotnet

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// The ways in which a [DateTime] names its zone.
const (
	Unspecified = ""
	UTC         = "Z"
	// Local is what a timestamp with an offset becomes on Azure's machines, whose clocks are on UTC.
	Local = "+00:00"
)

const (
	tick           = 100 * time.Nanosecond
	ticksPerSecond = int64(time.Second / tick)
	secondsPerDay  = 24 * 60 * 60
	// unixEpoch is in seconds since the year 1.
	unixEpoch = 62135596800
)

var errRange = errors.New("the timestamp is outside the years 1 to 9999")

// DateTime is what a clock shows.
type DateTime struct {
	Wall time.Time // its location is always UTC
	Kind string
}

// FromTime gives an instant in UTC.
func FromTime(t time.Time) DateTime { return DateTime{t.UTC().Truncate(tick), UTC} }

// Ticks counts units of 100 ns since the year 1.
func (d DateTime) Ticks() int64 {
	return (d.Wall.Unix()+unixEpoch)*ticksPerSecond + int64(d.Wall.Nanosecond())/int64(tick)
}

func (d DateTime) check() error {
	if year := d.Wall.Year(); year < 1 || year > 9999 {
		return errRange
	}
	return nil
}

// Since writes the time from start to d as a TimeSpan: [-][days.]hh:mm:ss[.fffffff].
func (d DateTime) Since(start DateTime) string {
	text, ticks := "", d.Ticks()-start.Ticks()
	if ticks < 0 {
		text, ticks = "-", -ticks
	}
	seconds := ticks / ticksPerSecond
	if seconds >= secondsPerDay {
		text += fmt.Sprintf("%d.", seconds/secondsPerDay)
	}
	text += fmt.Sprintf("%02d:%02d:%02d", seconds/3600%24, seconds/60%60, seconds%60)
	if ticks%ticksPerSecond != 0 {
		text += fmt.Sprintf(".%07d", ticks%ticksPerSecond)
	}
	return text
}

// Unit is a unit of time: a number of seconds or a number of months.
type Unit struct {
	Name            string
	Seconds, Months int64
}

// The units that Logic Apps names.
var (
	Second = Unit{Name: "Second", Seconds: 1}
	Minute = Unit{Name: "Minute", Seconds: 60}
	Hour   = Unit{Name: "Hour", Seconds: 60 * 60}
	Day    = Unit{Name: "Day", Seconds: secondsPerDay}
	Week   = Unit{Name: "Week", Seconds: 7 * secondsPerDay}
	Month  = Unit{Name: "Month", Months: 1}
	Year   = Unit{Name: "Year", Months: 12}
)

// FindUnit gives the unit of a name in any case.
func FindUnit(name string) (Unit, error) {
	for _, u := range []Unit{Second, Minute, Hour, Day, Week, Month, Year} {
		if strings.EqualFold(name, u.Name) {
			return u, nil
		}
	}
	return Unit{}, fmt.Errorf("'%.40s' is no time unit: use Second, Minute, Hour, Day, Week, Month or Year", name)
}

// Within reports whether n units are about that many years or fewer, forwards or back.
func (u Unit) Within(n, years int64) bool {
	most := years * 366 * secondsPerDay / (u.Seconds + u.Months*30*secondsPerDay)
	return -most <= n && n <= most
}

// Add moves t by n units in UTC. A day that the new month lacks becomes its last.
func (u Unit) Add(t time.Time, n int64) time.Time {
	t = t.UTC()
	if u.Months == 0 {
		return time.Unix(t.Unix()+n*u.Seconds, int64(t.Nanosecond())).UTC()
	}
	moved := t.AddDate(0, int(n*u.Months), 0)
	if moved.Day() != t.Day() {
		return moved.AddDate(0, 0, -moved.Day())
	}
	return moved
}

// Add moves d by n units.
func (d DateTime) Add(n int64, u Unit) (DateTime, error) {
	if !u.Within(n, 10_000) {
		return d, errRange
	}
	d.Wall = u.Add(d.Wall, n)
	return d, d.check()
}
