package expr

import (
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/dotnet"
)

// FormatTime writes an instant as utcNow() does.
func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.0000000Z") }

// ParseTime reads a timestamp as the functions do. One without a zone is in UTC.
func ParseTime(text string) (time.Time, error) {
	d, err := dotnet.English.ParseDate(text, time.Time{})
	return d.Wall, err
}

func timeFunctions() []*function {
	return []*function{
		define("utcNow", 0, 1, func(c *call) Value { return c.stamp(c.now(), 0) }),
		adding("addSeconds", dotnet.Second),
		adding("addMinutes", dotnet.Minute),
		adding("addHours", dotnet.Hour),
		adding("addDays", dotnet.Day),
		define("addToTime", 3, 4, func(c *call) Value { return c.move(c.date(0), 1, 1) }),
		define("subtractFromTime", 3, 4, func(c *call) Value { return c.move(c.date(0), -1, 1) }),
		define("getFutureTime", 2, 3, func(c *call) Value { return c.move(c.now(), 1, 0) }),
		define("getPastTime", 2, 3, func(c *call) Value { return c.move(c.now(), -1, 0) }),
		startOf("startOfHour", func(t time.Time) time.Time { return t.Truncate(time.Hour) }),
		startOf("startOfDay", func(t time.Time) time.Time { return t.Truncate(24 * time.Hour) }),
		startOf("startOfMonth", func(t time.Time) time.Time { return time.Date(t.Year(), t.Month(), 1, 0, 0, 0, 0, time.UTC) }),
		define("dayOfWeek", 1, 1, func(c *call) Value { return int64(c.date(0).Wall.Weekday()) }),
		define("dayOfMonth", 1, 1, func(c *call) Value { return int64(c.date(0).Wall.Day()) }),
		define("dayOfYear", 1, 1, func(c *call) Value { return int64(c.date(0).Wall.YearDay()) }),
		define("ticks", 1, 1, func(c *call) Value { return c.date(0).Ticks() }),
		define("dateDifference", 2, 2, func(c *call) Value { return c.date(1).Since(c.date(0)) }),
		define("formatDateTime", 1, 3, func(c *call) Value { return c.result(c.culture(2).FormatDate(c.date(0), c.optionalText(1))) }),
		define("parseDateTime", 1, 3, parseDateTime),
		define("convertFromUtc", 2, 3, func(c *call) Value { return c.convert(time.UTC, c.zone(1), 2) }),
		define("convertToUtc", 2, 3, func(c *call) Value { return c.convert(c.zone(1), time.UTC, 2) }),
		define("convertTimeZone", 3, 4, func(c *call) Value { return c.convert(c.zone(1), c.zone(2), 3) }),
	}
}

func (c *call) now() dotnet.DateTime { return dotnet.FromTime(c.Now()) }

func (c *call) date(i int) dotnet.DateTime {
	d, err := dotnet.English.ParseDate(c.text(i), c.now().Wall)
	c.check(err)
	return d
}

func (c *call) culture(i int) *dotnet.Culture {
	if culture, err := dotnet.FindCulture(c.optionalText(i)); c.check(err) {
		return culture
	}
	return dotnet.English
}

func (c *call) zone(i int) *time.Location {
	if zone, err := dotnet.FindZone(c.text(i)); c.check(err) {
		return zone
	}
	return time.UTC
}

// stamp writes d in the format that the given argument holds, if it is there.
func (c *call) stamp(d dotnet.DateTime, format int) Value {
	return c.result(dotnet.English.FormatDate(d, c.optionalText(format)))
}

func adding(name string, unit dotnet.Unit) *function {
	return define(name, 2, 3, func(c *call) Value {
		d, err := c.date(0).Add(c.integer(1), unit)
		c.check(err)
		return c.stamp(d, 2)
	})
}

// move takes a count, a unit and a format from the arguments, starting at i.
func (c *call) move(d dotnet.DateTime, sign int64, i int) Value {
	unit, err := dotnet.FindUnit(c.text(i + 1))
	if err == nil {
		d, err = d.Add(sign*c.integer(i), unit)
	}
	c.check(err)
	return c.stamp(d, i+2)
}

func startOf(name string, start func(time.Time) time.Time) *function {
	return define(name, 1, 2, func(c *call) Value {
		d := c.date(0)
		d.Wall = start(d.Wall)
		return c.stamp(d, 1)
	})
}

func (c *call) convert(from, to *time.Location, format int) Value {
	d, err := c.date(0).Convert(from, to)
	c.check(err)
	return c.stamp(d, format)
}

func parseDateTime(c *call) Value {
	text, culture, format := c.text(0), c.culture(1), c.optionalText(2)
	d, err := culture.ParseDate(text, c.now().Wall)
	if format != "" {
		d, err = culture.ParseDateExact(text, format, c.now().Wall)
	}
	c.check(err)
	return c.result(culture.FormatDate(d, "o"))
}
