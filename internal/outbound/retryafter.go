package outbound

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// RetryAfter returns how long a reply asks its caller to wait, if it does. It reads
// Azure's two headers in milliseconds, and then Retry-After in seconds or as a date.
// The wait is not negative, and the caller must bound it.
func RetryAfter(header http.Header) (time.Duration, bool) {
	for _, name := range []string{"Retry-After-Ms", "X-Ms-Retry-After-Ms"} {
		if wait, ok := count(header.Get(name), time.Millisecond); ok {
			return wait, true
		}
	}
	text := header.Get("Retry-After")
	at, err := http.ParseTime(text)
	if err != nil {
		return count(text, time.Second)
	}
	now, err := http.ParseTime(header.Get("Date")) // the peer's clock may differ from ours
	if err != nil {
		now = clockx.Real().Now()
	}
	return max(at.Sub(now), 0), true
}

func count(text string, unit time.Duration) (time.Duration, bool) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.Trim(text, "0123456789.") != "" {
		return 0, false
	}
	if n *= float64(unit); n < math.MaxInt64 {
		return time.Duration(n), true
	}
	return math.MaxInt64, true
}
