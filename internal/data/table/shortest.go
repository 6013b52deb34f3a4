package table

import (
	"math"
	"strconv"
)

// shortestDecimal returns the number with the fewest digits that rounds to value, which is how a CSV file spells a float32.
//
// Formatting and parsing each value would take most of the time of a load, so the usual ones are found by arithmetic. Take
// the most decimals whose steps are still wider than those between floats. At most one such number rounds to the value,
// and any shorter one is the same with zeros at its end. If there is none, the nearest with one more decimal does.
func shortestDecimal(value float32) float64 {
	const (
		fractionBits, bias = 23, 127
		// Up to these, a float32 times the power of ten is exact as a float64.
		mostDecimals, leastStep = 12, -39
	)
	bits := math.Float32bits(value)
	step := int(bits>>fractionBits&0xff) - bias - fractionBits // floats here are 2^step apart
	isPowerOfTwo := bits&(1<<fractionBits-1) == 0              // the float below it is nearer than the one above
	if step < 0 && step >= leastStep && !isPowerOfTwo {
		halfStep := 1 / float64(uint64(2)<<-step)
		for decimals := -step * 30103 / 100000; decimals <= mostDecimals; decimals++ { // log10(2) is 0.30103
			scale := math.Pow10(decimals)
			scaled := float64(value) * scale
			digits := math.RoundToEven(scaled)
			if math.Abs(digits-scaled) < halfStep*scale {
				return digits / scale
			}
		}
	}
	if value == 0 || value == 1 {
		return float64(value)
	}
	var buffer [32]byte
	shortest, _ := strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], float64(value), 'e', -1, 32)), 64)
	return shortest
}
