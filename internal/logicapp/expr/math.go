package expr

import (
	"errors"
	"math"
	"math/big"
	"math/bits"
	"slices"
)

var errDivideByZero = errors.New("attempt to divide by zero")

func mathFunctions() []*function {
	return []*function{
		arithmetic("add", (*big.Int).Add, func(a, b float64) float64 { return a + b }),
		arithmetic("sub", (*big.Int).Sub, func(a, b float64) float64 { return a - b }),
		arithmetic("mul", (*big.Int).Mul, func(a, b float64) float64 { return a * b }),
		division(arithmetic("div", (*big.Int).Quo, func(a, b float64) float64 { return a / b })),
		division(arithmetic("mod", (*big.Int).Rem, math.Mod)),
		extreme("min", slices.MinFunc[[]Value]),
		extreme("max", slices.MaxFunc[[]Value]),
		define("rand", 2, 2, random),
	}
}

func integers(a, b Value) (x, y int64, ok bool) {
	x, okA := a.(int64)
	y, okB := b.(int64)
	return x, y, okA && okB
}

func asFloat(v Value) (float64, bool) {
	if n, ok := v.(int64); ok {
		return float64(n), true
	}
	f, ok := v.(float64)
	return f, ok
}

func (c *call) number(i int, v Value) float64 {
	f, ok := asFloat(v)
	if !ok {
		c.wrongType(i, "an integer or a decimal number", v)
	}
	return f
}

// arithmetic gives an integer for two integers, and otherwise a float.
func arithmetic(name string, whole func(z, a, b *big.Int) *big.Int, float func(a, b float64) float64) *function {
	return define(name, 2, 2, func(c *call) Value {
		if a, b, ok := integers(c.args[0], c.args[1]); ok {
			n := whole(new(big.Int), big.NewInt(a), big.NewInt(b))
			if !n.IsInt64() {
				return c.fail("the result overflows a 64-bit integer")
			}
			return n.Int64()
		}
		f := float(c.number(0, c.args[0]), c.number(1, c.args[1]))
		if math.IsInf(f, 0) {
			return c.fail("the result overflows a floating-point number")
		}
		return f
	})
}

func division(f *function) *function {
	return define(f.name, 2, 2, func(c *call) Value {
		if c.number(1, c.args[1]) == 0 {
			return c.result(nil, errDivideByZero)
		}
		return f.run(c)
	})
}

func extreme(name string, pick func([]Value, func(a, b Value) int) Value) *function {
	return define(name, 1, many, func(c *call) Value {
		numbers := c.args
		if list, ok := numbers[0].([]Value); ok && len(numbers) == 1 {
			numbers = list
		}
		if len(numbers) == 0 {
			return c.fail("the array is empty")
		}
		for i, v := range numbers {
			c.number(min(i, len(c.args)-1), v)
		}
		if c.err != nil {
			return nil
		}
		return pick(numbers, c.compare)
	})
}

func random(c *call) Value {
	low, high := c.integer(0), c.integer(1)
	if low > high {
		return c.fail("the minimum %d is greater than the maximum %d", low, high)
	}
	offset, _ := bits.Mul64(c.Random(), uint64(high-low))
	return low + int64(offset)
}

// isWhole reports whether an int64 holds f exactly.
func isWhole(f float64) bool { return f == math.Trunc(f) && math.Abs(f) < math.MaxInt64 }
