// Package dotnet writes and reads numbers, dates and time zones as .NET does.
package dotnet

import (
	"math"
	"strconv"
)

// Float writes the shortest text that reads back as f.
func Float(f float64) string {
	if size := math.Abs(f); size >= 1e15 || size < 1e-4 && f != 0 {
		return strconv.FormatFloat(f, 'E', -1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}
