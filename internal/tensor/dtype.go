// Package tensor holds dense arrays: their element types, shapes and bytes.
package tensor

import (
	"fmt"
	"math"

	"github.com/x448/float16"
)

// DType is an element type. The numbers of the first six are part of the plugin ABI.
type DType uint8

// Graphs compute with the types up to Bool. The others occur only in data files.
const (
	Float32 DType = iota + 1
	Float16
	BFloat16
	Int32
	Int64
	Bool
	Float64
	Uint8
	Int8
	Int16
	Uint16
	Uint32
	Uint64
)

var dtypes = [...]struct {
	name string
	size int
}{
	Float32: {"float32", 4}, Float16: {"float16", 2}, BFloat16: {"bfloat16", 2},
	Int32: {"int32", 4}, Int64: {"int64", 8}, Bool: {"bool", 1}, Float64: {"float64", 8},
	Uint8: {"uint8", 1}, Int8: {"int8", 1}, Int16: {"int16", 2},
	Uint16: {"uint16", 2}, Uint32: {"uint32", 4}, Uint64: {"uint64", 8},
}

// ParseDType returns the type whose String is name.
func ParseDType(name string) (DType, bool) {
	for d := Float32; d <= Uint64; d++ {
		if dtypes[d].name == name {
			return d, true
		}
	}
	return 0, false
}

func (d DType) String() string {
	if d < Float32 || d > Uint64 {
		return fmt.Sprintf("dtype(%d)", uint8(d))
	}
	return dtypes[d].name
}

// Size returns the bytes of one element.
func (d DType) Size() int { return dtypes[d].size }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d == Float32 || d == Float64 || d.IsHalf() }

// IsHalf reports whether d is one of the 16-bit floating-point types.
func (d DType) IsHalf() bool { return d == Float16 || d == BFloat16 }

// IsInt reports whether d is an integer type.
func (d DType) IsInt() bool { return d == Int32 || d == Int64 || (d >= Uint8 && d <= Uint64) }

// Computable reports whether graphs may hold values of type d.
func (d DType) Computable() bool { return d >= Float32 && d <= Bool }

// Convert returns the value that x has once stored as d. Floats round to nearest
// even. Integers truncate toward zero and saturate, and NaN becomes 0.
func (d DType) Convert(x float64) float64 {
	switch d {
	case Float64:
		return x
	case Float32:
		return float64(float32(x))
	case Float16:
		return float64(FromFloat16(ToFloat16(float32(x))))
	case BFloat16:
		return float64(FromBFloat16(ToBFloat16(float32(x))))
	case Bool:
		if x != 0 {
			return 1
		}
		return 0
	}
	if math.IsNaN(x) {
		return 0
	}
	low, high := d.intRange()
	return math.Trunc(min(max(x, low), high)) + 0 // adding zero turns -0 into 0
}

// intRange returns the extremes of an integer type that float64 can represent.
func (d DType) intRange() (low, high float64) {
	span := math.Ldexp(1, 8*d.Size())
	if d == Int8 || d == Int16 || d == Int32 || d == Int64 {
		low, span = -span/2, span/2
	}
	return low, math.Floor(math.Nextafter(span, 0))
}

// ToFloat16 rounds x to the nearest IEEE half and returns its bits.
func ToFloat16(x float32) uint16 { return float16.Fromfloat32(x).Bits() }

// FromFloat16 widens the bits of an IEEE half.
func FromFloat16(bits uint16) float32 { return float16.Frombits(bits).Float32() }

// ToBFloat16 rounds x to the nearest bfloat16, ties to even, and returns its bits.
func ToBFloat16(x float32) uint16 {
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return uint16(bits>>16) | 0x40 // rounding could carry a NaN into infinity
	}
	return uint16((bits + 0x7fff + (bits>>16)&1) >> 16)
}

// FromBFloat16 widens the bits of a bfloat16.
func FromBFloat16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }
