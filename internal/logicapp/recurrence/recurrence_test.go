package recurrence

import (
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

const layout = "2006-01-02T15:04:05"

func object(t *testing.T, members string) expr.Value {
	t.Helper()
	v, err := expr.Parse([]byte("{" + members + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestFirings(t *testing.T) {
	const (
		daily   = `"frequency":"Day","interval":1,`
		monthly = `"frequency":"Month","interval":1,`
		chicago = `"timeZone":"Central Standard Time",`
	)
	// Times are in UTC.
	for _, c := range []struct{ name, recurrence, enabled, want string }{
		{"at once", `"frequency":"second","interval":"30"`, "2024-01-01T10:00:07", "2024-01-01T10:00:07 2024-01-01T10:00:37"},
		{"past start", `"frequency":"Day","interval":2,"startTime":"2017-09-07T14:00:00Z"`, "2017-09-08T13:00:00", "2017-09-09T14:00:00 2017-09-11T14:00:00"},
		{"ancient start", `"frequency":"Minute","interval":15,"startTime":"0001-01-01T00:05:00Z"`, "2024-01-01T10:06:00", "2024-01-01T10:20:00 2024-01-01T10:35:00"},
		{"end", `"frequency":"Hour","interval":1,"startTime":"2024-02-01T00:00:00Z","endTime":"2024-02-01T01:00:00Z"`, "2024-01-01T00:00:00", "2024-02-01T00:00:00 2024-02-01T01:00:00 never"},
		{"skipped time", daily + chicago + `"startTime":"2019-03-09T02:30:00"`, "2019-03-01T00:00:00", "2019-03-09T08:30:00 2019-03-10T08:30:00 2019-03-11T07:30:00"},
		{"skipped start", daily + chicago + `"startTime":"2019-03-10T02:30:00"`, "2019-03-01T00:00:00", "2019-03-10T08:30:00 2019-03-11T07:30:00"},
		{"skipped onto another", daily + chicago + `"schedule":{"hours":[2,3],"minutes":[0,30]}`, "2019-03-10T00:00:00", "2019-03-10T08:00:00 2019-03-10T08:30:00 2019-03-11T07:00:00"},
		{"repeated time", daily + chicago + `"startTime":"2019-11-02T01:30:00"`, "2019-11-01T00:00:00", "2019-11-02T06:30:00 2019-11-03T06:30:00 2019-11-04T07:30:00"},
		{"repeated time in the east", daily + `"timeZone":"W. Europe Standard Time","schedule":{"hours":2,"minutes":30}`, "2024-10-26T12:00:00", "2024-10-27T00:30:00 2024-10-28T01:30:00"},
		{"enabled in the repeat", daily + chicago + `"schedule":{}`, "2019-11-03T07:30:00", "2019-11-03T07:30:00 2019-11-04T07:30:00"},
		{"hours elapse", chicago + `"frequency":"Hour","interval":1`, "2019-11-03T06:00:00", "2019-11-03T06:00:00 2019-11-03T07:00:00 2019-11-03T08:00:00"},
		{"start in UTC, hours in the zone", daily + chicago + `"startTime":"2024-01-01T15:00:00Z","schedule":{"hours":["8"],"minutes":[0]}`, "2023-01-01T00:00:00", "2024-01-02T14:00:00"},
		{"minute of the start", daily + `"schedule":{"hours":["16","8"]}`, "2024-01-01T10:25:00", "2024-01-01T16:25:00 2024-01-02T08:25:00"},
		{"weekly", `"frequency":"Week","interval":2`, "2024-01-03T09:00:00", "2024-01-03T09:00:00 2024-01-17T09:00:00"},
		{"week days", `"frequency":"Week","interval":2,"schedule":{"weekDays":["monday","Friday"]}`, "2024-01-03T09:00:00", "2024-01-05T09:00:00 2024-01-15T09:00:00 2024-01-19T09:00:00"},
		{"month ends", monthly + `"startTime":"2024-01-31T06:00:00Z"`, "2024-01-01T00:00:00", "2024-01-31T06:00:00 2024-02-29T06:00:00 2024-03-31T06:00:00 2024-04-30T06:00:00"},
		{"month days", monthly + `"schedule":{"monthDays":[30,-1]}`, "2023-02-01T00:00:00", "2023-02-28T00:00:00 2023-03-30T00:00:00 2023-03-31T00:00:00 2023-04-30T00:00:00"},
		{"occurrences", monthly + `"schedule":{"monthlyOccurrences":[{"day":"Friday","occurrence":-1},{"day":"Monday","occurrence":2}]}`, "2024-05-01T00:00:00", "2024-05-13T00:00:00 2024-05-31T00:00:00 2024-06-10T00:00:00"},
		{"leap days", `"frequency":"Month","interval":12,"schedule":{"monthDays":[29]}`, "2097-02-01T00:00:00", "2104-02-29T00:00:00"},
		{"no such day", `"frequency":"Month","interval":12,"schedule":{"monthDays":[30]}`, "2024-02-01T00:00:00", "never"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, err := Parse(object(t, c.recurrence))
			if err != nil {
				t.Fatal(err)
			}
			enabled, _ := time.Parse(layout, c.enabled)
			at, ok := r.First(enabled)
			for i, want := range strings.Fields(c.want) {
				if ok != (want != "never") || ok && at.Format(layout) != want {
					t.Fatalf("firing %d: got %v, %v; want %s", i+1, at, ok, want)
				}
				at, ok = r.Next(enabled, at)
			}
		})
	}
}

func TestFiringsKeepTheStartsFractionOfASecond(t *testing.T) {
	r, _ := Parse(object(t, `"frequency":"Second","interval":1`))
	enabled := time.Unix(1000, 500)
	for after, want := range map[time.Duration]time.Duration{0: time.Second, time.Second - 1: time.Second, time.Hour + 1: time.Hour + time.Second} {
		if got, _ := r.Next(enabled, enabled.Add(after)); got.Sub(enabled) != want {
			t.Errorf("after %v: got %v, want %v", after, got.Sub(enabled), want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	const daily = `"frequency":"Day","interval":1,`
	for members, want := range map[string]string{
		`"frequency":"Year","interval":1`:                            `frequency is "Year"`,
		`"frequency":"Day"`:                                          "interval is null",
		`"frequency":"Day","interval":0`:                             "from 1 to 500",
		`"frequency":"Month","interval":17`:                          "from 1 to 16",
		daily + `"count":3`:                                          `"count" is not supported`,
		daily + `"timeZone":"Mars"`:                                  "timeZone: the time zone 'Mars'",
		daily + `"startTime":"10:00"`:                                "startTime: the timestamp",
		daily + `"startTime":"2024-01-02","endTime":"2024-01-01"`:    "before startTime",
		daily + `"schedule":[]`:                                      "must be an object",
		daily + `"schedule":{"hours":[24]}`:                          "schedule.hours is 24",
		daily + `"schedule":{"minutes":[1.5]}`:                       "schedule.minutes is 1.5",
		daily + `"schedule":{"weekDays":["Mon"]}`:                    `has "Mon"`,
		daily + `"schedule":{"weekDays":["Monday"]}`:                 "needs the frequency Week",
		daily + `"schedule":{"monthDays":[0]}`:                       "the first is 1",
		daily + `"schedule":{"monthDays":[1]}`:                       "need the frequency Month",
		`"frequency":"Hour","interval":1,"schedule":{"minutes":[5]}`: "Day, Week or Month",
	} {
		if _, err := Parse(object(t, members)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", members, err, want)
		}
	}
}

func TestIntervals(t *testing.T) {
	from := time.Date(2023, 1, 31, 0, 0, 0, 0, time.UTC)
	for members, want := range map[string]string{
		`"count":"90","unit":"minute"`: "2023-01-31T01:30:00",
		`"count":0,"unit":"Second"`:    "2023-01-31T00:00:00",
		`"count":1,"unit":"Month"`:     "2023-02-28T00:00:00",
		`"count":-1,"unit":"Day"`:      "count is -1",
		`"count":1`:                    "no time unit",
		`"count":99999,"unit":"Day"`:   "longer than 100 years",
	} {
		i, err := ParseInterval(object(t, members))
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && i.After(from).Format(layout) != want {
			t.Errorf("%s: got %v, %v; want %s", members, i.After(from), err, want)
		}
	}
	for text, want := range map[string]time.Duration{"PT7.5S": 7500 * time.Millisecond, "P1DT1H": 25 * time.Hour, "1h": 0, "P999Y": 0} {
		if got, err := Duration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
}
