//go:build !unix

package listener

import "math"

func fileLimit() uint64 { return math.MaxUint64 }
