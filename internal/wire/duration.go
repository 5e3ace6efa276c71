package wire

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/manage"
)

var days = regexp.MustCompile(`^(\d+)d(.*)$`)

// ParseDuration reads "90s", "1h30m", "3d", "3d12h" and ISO 8601. It refuses a negative one.
func ParseDuration(text string) (time.Duration, error) {
	if strings.HasPrefix(strings.ToUpper(text), "P") {
		return manage.ParseDuration(text)
	}
	whole, rest := time.Duration(0), text
	if parts := days.FindStringSubmatch(text); parts != nil {
		whole, _ = manage.ParseDuration("P" + parts[1] + "D") // digits always parse
		if rest = parts[2]; rest == "" {
			return whole, nil
		}
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%.60q is no duration: write it as 90s, 1h30m, 3d or PT5M", text)
	}
	return whole + min(d, manage.Forever-whole), nil
}
