package table

import (
	"math"
	"strconv"
)

// shortestDecimal returns the number with the fewest digits that rounds to value, which is how a CSV file spells a float32.
func shortestDecimal(value float32) float64 {
	if shortest, ok := shortestByArithmetic(float64(value)); ok {
		return shortest
	}
	var buffer [32]byte
	shortest, _ := strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], float64(value), 'e', -1, 32)), 64)
	return shortest
}

// exactScales are the powers of ten whose product with any float32 is exact as a float64.
var exactScales = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12}

// shortestByArithmetic is shortestDecimal for the usual values of a float32. Formatting and parsing them all would take most
// of the time of a load.
//
// Take the most decimals whose steps are still wider than those between floats. At most one such number rounds to the value,
// and any shorter one is the same with zeros at its end. If there is none, the nearest with one more decimal does.
func shortestByArithmetic(value float64) (shortest float64, ok bool) {
	const fractionBits, bias, float32FractionBits, leastStep = 52, 1023, 23, -39
	bits := math.Float64bits(value)
	step := int(bits>>fractionBits&0x7ff) - bias - float32FractionBits // floats here are 2^step apart
	isPowerOfTwo := bits&(1<<fractionBits-1) == 0                      // the float below it is nearer than the one above
	if step >= 0 || step < leastStep || isPowerOfTwo {
		return value, math.Abs(value) <= 1<<float32FractionBits && value == roundSmall(value)
	}
	halfStep := math.Float64frombits(uint64(bias+step-1) << fractionBits)
	decimals := -step * 30103 / 100000 // log10(2) is 0.30103
	scaled := value * exactScales[decimals]
	// The sign of the margin is 1 where one more decimal is needed. A branch on that would be a coin toss.
	margin := halfStep*exactScales[decimals] - math.Abs(roundSmall(scaled)-scaled)
	scale := exactScales[decimals+int(math.Float64bits(margin)>>63)]
	return roundSmall(value*scale) / scale, margin != 0
}

// roundSmall is math.RoundToEven for less than 2^51, and faster: the sum has no bits left for a fraction.
func roundSmall(value float64) float64 {
	const large = 1.5 * (1 << 52)
	return float64(value+large) - large
}
