package table

import (
	"math"
	"strconv"
)

// exactScales are the powers of ten whose product with any float32 is exact as a float64.
var exactScales = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12}

// shortestDecimal returns the number with the fewest digits that rounds to value, which is how a CSV file spells a float32.
//
// Formatting and parsing each value would take most of the time of a load, so the usual ones are found by arithmetic. Take
// the most decimals whose steps are still wider than those between floats. At most one such number rounds to the value,
// and any shorter one is the same with zeros at its end. If there is none, the nearest with one more decimal does.
func shortestDecimal(value float32) float64 {
	const fractionBits, bias, leastStep = 23, 127, -39
	bits := math.Float32bits(value)
	step := int(bits>>fractionBits&0xff) - bias - fractionBits // floats here are 2^step apart
	isPowerOfTwo := bits&(1<<fractionBits-1) == 0              // the float below it is nearer than the one above
	if step < 0 && step >= leastStep && !isPowerOfTwo {
		const bias64, fractionBits64 = 1023, 52
		halfStep := math.Float64frombits(uint64(bias64+step-1) << fractionBits64)
		decimals := -step * 30103 / 100000 // log10(2) is 0.30103
		scaled := float64(value) * exactScales[decimals]
		more := 0
		if math.Abs(roundSmall(scaled)-scaled) >= halfStep*exactScales[decimals] {
			more = 1
		}
		scale := exactScales[decimals+more]
		return roundSmall(float64(value)*scale) / scale
	}
	if value == 0 || value == 1 {
		return float64(value)
	}
	var buffer [32]byte
	shortest, _ := strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], float64(value), 'e', -1, 32)), 64)
	return shortest
}

// roundSmall is math.RoundToEven for less than 2^51, and faster: the sum has no bits left for a fraction.
func roundSmall(value float64) float64 {
	const large = 1.5 * (1 << 52)
	return float64(value+large) - large
}
