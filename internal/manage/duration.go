package manage

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Unlimited is how Azure writes a duration without end: .NET's largest TimeSpan.
const Unlimited = "P10675199DT2H48M5.4775807S"

// Forever is what [ParseDuration] gives for a duration beyond Go's 292 years, such as [Unlimited].
const Forever time.Duration = math.MaxInt64

const day = 24 * time.Hour

var (
	isoDuration = regexp.MustCompile(`(?i)^P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d+))?S)?)?$`)
	isoUnits    = [...]time.Duration{365 * day, 30 * day, 7 * day, day, time.Hour, time.Minute, time.Second}
)

// ParseDuration reads ISO 8601, such as PT1M30S. As in .NET, a year is 365 days and a month 30.
func ParseDuration(text string) (time.Duration, error) {
	parts := isoDuration.FindStringSubmatch(text)
	if parts == nil || strings.ContainsAny(text[len(text)-1:], "PpTt") {
		return 0, fmt.Errorf("%.60q is no ISO 8601 duration: write it as PT30S, PT5M, PT1H or P14D", text)
	}
	nanoseconds, _ := strconv.Atoi((parts[len(parts)-1] + "000000000")[:9])
	total := time.Duration(nanoseconds)
	for i, unit := range isoUnits {
		n, err := strconv.ParseInt("0"+parts[i+1], 10, 64)
		if err != nil || time.Duration(n) > (Forever-total)/unit {
			return Forever, nil
		}
		total += time.Duration(n) * unit
	}
	return total, nil
}

// FormatDuration writes ISO 8601 as Azure does. Zero, which in a spec means no limit, is [Unlimited].
func FormatDuration(d time.Duration) string {
	if d <= 0 || d == Forever {
		return Unlimited
	}
	part := func(n time.Duration, unit string) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatInt(int64(n), 10) + unit
	}
	clock := part(d%day/time.Hour, "H") + part(d%time.Hour/time.Minute, "M")
	if rest := d % time.Minute; rest != 0 {
		clock += strconv.FormatFloat(rest.Seconds(), 'f', -1, 64) + "S"
	}
	return strings.TrimSuffix("P"+part(d/day, "D")+"T"+clock, "T")
}
