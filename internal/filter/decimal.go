package filter

import (
	"encoding/binary"
	"math/big"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// AMQP decimals are IEEE 754 with a binary coefficient: a sign bit, a biased
// exponent of ten, then the coefficient. Only .NET sends them, so results have
// the range of its System.Decimal: 96 bits and up to 28 places.
const (
	decimalBits   = 96
	decimalPlaces = 28

	maxDecimalExponent = 400 // past that of any decimal64
)

// decimalFormats is by size in bytes.
var decimalFormats = map[int]struct{ exponentBits, bias int }{4: {8, 101}, 8: {10, 398}, 16: {14, 6176}}

// decimalExponent reads the bytes after the format code. In the large form the
// exponent starts two bits later, and the coefficient's top bits are an implied 100.
func decimalExponent(b []byte) (exponent int, large bool) {
	format, top := decimalFormats[len(b)], binary.BigEndian.Uint32(b)<<1
	if large = top>>30 == 0b11; large {
		top <<= 2
	}
	return int(top>>(32-format.exponentBits)) - format.bias, large
}

// isUsableDecimal is false for the infinities, NaN and exponents that would make
// exact arithmetic slow.
func isUsableDecimal(b []byte) bool {
	exponent, _ := decimalExponent(b)
	return b[0]&0x78 != 0x78 && max(exponent, -exponent) <= maxDecimalExponent
}

// toRational gives the exact value of an integer or a decimal.
func (v value) toRational() *big.Rat {
	r, negative := new(big.Rat).SetUint64(v.magnitude), v.negative
	if v.kind == kindDecimal {
		r, negative = decimalMagnitude(v.bytes[1:]), v.bytes[1]&0x80 != 0
	}
	if negative {
		r.Neg(r)
	}
	return r
}

func decimalMagnitude(b []byte) *big.Rat {
	exponent, large := decimalExponent(b)
	width := 8*len(b) - 1 - decimalFormats[len(b)].exponentBits
	coefficient := new(big.Int).SetBytes(b)
	coefficient.Mod(coefficient, new(big.Int).Lsh(big.NewInt(1), uint(width)))
	if large {
		coefficient.SetBit(coefficient, width, 1).SetBit(coefficient, width-1, 0).SetBit(coefficient, width-2, 0)
	}
	if exponent < 0 {
		return new(big.Rat).SetFrac(coefficient, powerOfTen(-exponent))
	}
	return new(big.Rat).SetInt(coefficient.Mul(coefficient, powerOfTen(exponent)))
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// decimal rounds r to a decimal128 with no more places than it needs.
func decimal(r *big.Rat) (value, error) {
	places, exact := r.FloatPrec()
	if !exact || places > decimalPlaces {
		places = decimalPlaces
	}
	for ; places >= 0; places-- {
		scaled := new(big.Rat).Mul(new(big.Rat).Abs(r), new(big.Rat).SetInt(powerOfTen(places)))
		scaled.Add(scaled, big.NewRat(1, 2))
		coefficient := new(big.Int).Quo(scaled.Num(), scaled.Denom())
		if coefficient.BitLen() > decimalBits {
			continue
		}
		encoded := make([]byte, 17)
		coefficient.FillBytes(encoded[1:])
		exponent := decimalFormats[16].bias - places
		encoded[0], encoded[1], encoded[2] = byte(codec.TypeDecimal128), byte(exponent>>7), byte(exponent<<1)
		if r.Sign() < 0 {
			encoded[1] |= 0x80
		}
		return value{kind: kindDecimal, bytes: encoded}, nil
	}
	return null, overflow(kindDecimal)
}

// calculateDecimals overwrites x.
func calculateDecimals(op byte, x, y *big.Rat) (value, error) {
	switch {
	case op == '+':
		return decimal(x.Add(x, y))
	case op == '-':
		return decimal(x.Sub(x, y))
	case op == '*':
		return decimal(x.Mul(x, y))
	case y.Sign() == 0:
		return null, errDivisionByZero
	case op == '/':
		return decimal(x.Quo(x, y))
	}
	whole := new(big.Rat).Quo(x, y)
	whole.SetInt(new(big.Int).Quo(whole.Num(), whole.Denom()))
	return decimal(x.Sub(x, whole.Mul(whole, y)))
}
