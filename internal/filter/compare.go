package filter

import (
	"bytes"
	"cmp"
	"math"
)

// order is the outcome of a comparison, or a set of outcomes.
type order uint8

const (
	less order = 1 << iota
	equal
	greater
	unrelated // a string and a number, say, or a NaN

	notEqual = less | greater | unrelated
)

// orderOf converts a result of -1, 0 or 1.
func orderOf(c int) order { return less << (c + 1) }

// ordered reports whether < and > apply to a and b.
func ordered(a, b value) bool {
	f := a.family()
	return f == b.family() && (f == kindDouble || f == kindString || f == kindDate || f == kindDuration)
}

func compare(a, b value) order {
	switch f := a.family(); {
	case f != b.family(), f == kindOpaque:
		return unrelated
	case f == kindDouble:
		return compareNumbers(a, b)
	case f == kindString, f == kindGUID, f == kindBinary:
		return orderOf(bytes.Compare(a.bytes, b.bytes))
	}
	return compareIntegers(a, b)
}

func compareNumbers(a, b value) order {
	switch k := promote(a.kind, b.kind); k {
	case kindFloat, kindDouble:
		x, y := a.toFloat(k), b.toFloat(k)
		if math.IsNaN(x) || math.IsNaN(y) {
			return unrelated
		}
		return orderOf(cmp.Compare(x, y))
	case kindDecimal:
		return orderOf(a.toRational().Cmp(b.toRational()))
	}
	return compareIntegers(a, b)
}

func compareIntegers(a, b value) order {
	switch {
	case a.negative && b.negative:
		return orderOf(cmp.Compare(b.magnitude, a.magnitude))
	case a.negative:
		return less
	case b.negative:
		return greater
	}
	return orderOf(cmp.Compare(a.magnitude, b.magnitude))
}
