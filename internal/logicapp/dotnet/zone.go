package dotnet

import (
	_ "embed"
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for machines that have no zone files
)

// windowsZones has a line for each zone: its Windows name, "=" and the IANA name that Unicode's CLDR gives for it.
//
//go:embed zones.txt
var windowsZones string

// zones finds a name without case or punctuation, which Azure's documentation says may have to be left out.
var zones = sync.OnceValue(func() map[string]func() (*time.Location, error) {
	byName := map[string]func() (*time.Location, error){}
	for line := range strings.Lines(windowsZones) {
		windows, iana, _ := strings.Cut(strings.TrimSpace(line), "=")
		byName[zoneKey(windows)] = sync.OnceValues(func() (*time.Location, error) { return time.LoadLocation(iana) })
	}
	return byName
})

func zoneKey(name string) string { return strings.ToLower(strings.ReplaceAll(name, ".", "")) }

// FindZone gives the zone of a Windows name such as Pacific Standard Time.
func FindZone(name string) (*time.Location, error) {
	if load := zones()[zoneKey(name)]; load != nil {
		return load()
	}
	return nil, fmt.Errorf("the time zone '%.60s' is not known: use a Windows name, such as 'W. Europe Standard Time' or 'UTC'", name)
}

// WallClock gives what the zone's clocks show at an instant, as a time in UTC.
func WallClock(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// Instants gives the first and the last instant at which the zone's clocks show wall: two when they are put back.
// If they skip it, both are the instant at which they would have shown it had they not been put forward.
func Instants(wall time.Time, zone *time.Location) (first, last time.Time, skipped bool) {
	byOffsetAt := func(t time.Time) (time.Time, bool) {
		instant := wall.Add(t.Sub(WallClock(t, zone)))
		return instant, WallClock(instant, zone).Equal(wall)
	}
	first, before := byOffsetAt(wall.Add(-24 * time.Hour))
	last, after := byOffsetAt(wall.Add(24 * time.Hour))
	switch {
	case !after:
		return first, first, !before
	case !before:
		return last, last, false
	}
	return first, last, false
}

// Convert gives what the clocks of one zone show when those of another show d.
func (d DateTime) Convert(from, to *time.Location) (DateTime, error) {
	instant := d.Wall
	switch {
	case d.Kind == UTC && from != time.UTC:
		return d, fmt.Errorf("the timestamp ends in Z, so its time zone must be 'UTC', not %s", from)
	case d.Kind == Unspecified:
		// Of a time that comes twice, .NET takes the one in standard time.
		_, last, skipped := Instants(d.Wall, from)
		if instant = last; skipped {
			return d, fmt.Errorf("the clocks of %s skip the time %s", from, d.Wall.Format(time.DateTime))
		}
	}
	if to == time.UTC {
		return FromTime(instant), nil
	}
	return DateTime{WallClock(instant, to), Unspecified}, nil
}
