package filter

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

var errDivisionByZero = errors.New("division by zero")

func overflow(k kind) error { return fmt.Errorf("overflow: the result does not fit the type %v", k) }

// ranges gives the largest magnitude below and above zero of each kind that counts.
var ranges = [...]struct{ below, above uint64 }{
	kindByte: {1 << 7, math.MaxInt8}, kindUbyte: {0, math.MaxUint8},
	kindShort: {1 << 15, math.MaxInt16}, kindUshort: {0, math.MaxUint16},
	kindInt: {1 << 31, math.MaxInt32}, kindUint: {0, math.MaxUint32},
	kindLong: {1 << 63, math.MaxInt64}, kindUlong: {0, math.MaxUint64},
	kindDate: {0, lastDate}, kindDateOffset: {0, lastDate}, kindDuration: {1 << 63, math.MaxInt64},
}

// integer makes a value of kind k, if the number is in its range.
func integer(k kind, negative bool, magnitude uint64) (value, error) {
	if negative && magnitude > ranges[k].below || !negative && magnitude > ranges[k].above {
		return null, overflow(k)
	}
	return value{kind: k, negative: negative && magnitude != 0, magnitude: magnitude}, nil
}

// promote gives the type in which C# combines two numbers. C# refuses to mix a
// ulong with a signed integer, or a decimal with a float or double. Literals are
// longs and doubles, so those pairs are allowed here.
func promote(a, b kind) kind {
	narrow, wide := min(a, b), max(a, b)
	if wide == kindUint && ranges[narrow].below > 0 {
		return kindLong
	}
	return max(wide, kindInt)
}

// calculate applies + - * / or % to values that are not null.
func calculate(op byte, a, b value) (value, error) {
	x, y := a.family(), b.family()
	adds := op == '+' || op == '-'
	switch {
	case x == kindDouble && y == kindDouble:
		return calculateNumbers(op, a, b)
	case op == '+' && (x == kindString || y == kindString):
		return join(a, b)
	case op == '-' && x == kindDate && y == kindDate:
		return calculateIntegers(op, kindDuration, a, b)
	case adds && (x == kindDate || x == kindDuration) && y == kindDuration:
		return calculateIntegers(op, a.kind, a, b)
	case op == '+' && x == kindDuration && y == kindDate:
		return calculateIntegers(op, b.kind, a, b)
	}
	return null, mismatch(op, a, b)
}

func mismatch(op byte, a, b value) error {
	return fmt.Errorf("%c does not apply to values of type %v and %v", op, a.kind, b.kind)
}

func applySign(op byte, v value) (value, error) {
	switch {
	case v.kind == kindDuration:
		return calculateIntegers(op, kindDuration, value{}, v)
	case !v.kind.isNumber():
		return null, fmt.Errorf("the sign %c does not apply to a value of type %v", op, v.kind)
	case op == '+':
		return calculateNumbers(op, value{kind: kindUbyte}, v) // a zero that widens only the small integers
	case v.kind == kindUlong:
		return calculateIntegers(op, kindLong, value{}, v)
	}
	return calculateNumbers('*', signed(kindInt, -1), v)
}

func calculateNumbers(op byte, a, b value) (value, error) {
	k := promote(a.kind, b.kind)
	switch k {
	case kindFloat, kindDouble:
		return calculateFloats(op, k, a.toFloat(k), b.toFloat(k))
	case kindDecimal:
		return calculateDecimals(op, a.toRational(), b.toRational())
	}
	return calculateIntegers(op, k, a, b)
}

func calculateIntegers(op byte, k kind, a, b value) (value, error) {
	if op == '-' {
		op, b.negative = '+', !b.negative
	}
	x, y := a.magnitude, b.magnitude
	negative := a.negative
	var result, carry uint64
	switch {
	case op == '+' && a.negative == b.negative:
		result, carry = bits.Add64(x, y, 0)
	case op == '+' && x >= y:
		result = x - y
	case op == '+':
		result, negative = y-x, b.negative
	case op == '*':
		carry, result = bits.Mul64(x, y)
		negative = a.negative != b.negative
	case y == 0:
		return null, errDivisionByZero
	case op == '/':
		result, negative = x/y, a.negative != b.negative
	default:
		result = x % y
	}
	if carry != 0 {
		return null, overflow(k)
	}
	return integer(k, negative, result)
}

func calculateFloats(op byte, k kind, x, y float64) (value, error) {
	var result float64
	switch {
	case op == '+':
		result = x + y
	case op == '-':
		result = x - y
	case op == '*':
		result = x * y
	case y == 0:
		return null, errDivisionByZero
	case op == '/':
		result = x / y
	default:
		result = math.Mod(x, y)
	}
	result = roundTo(k, result)
	if math.IsInf(result, 0) && !math.IsInf(x, 0) && !math.IsInf(y, 0) {
		return null, overflow(k)
	}
	return value{kind: k, float: result}, nil
}

// toFloat gives a number at the precision of k, which is a float or a double.
func (v value) toFloat(k kind) float64 {
	f := v.float
	switch {
	case v.kind == kindDecimal:
		f, _ = v.toRational().Float64()
	case v.negative:
		f = -float64(v.magnitude)
	case v.kind.isInteger():
		f = float64(v.magnitude)
	}
	return roundTo(k, f)
}

func roundTo(k kind, f float64) float64 {
	if k == kindFloat {
		return float64(float32(f))
	}
	return f
}

func join(a, b value) (value, error) {
	x, okX := a.toText()
	y, okY := b.toText()
	if !okX || !okY {
		return null, mismatch('+', a, b)
	}
	if len(x)+len(y) > maxValue {
		return null, fmt.Errorf("a joined string has %d bytes, above the limit of %d", len(x)+len(y), maxValue)
	}
	return value{kind: kindString, bytes: slices.Concat(x, y)}, nil
}
