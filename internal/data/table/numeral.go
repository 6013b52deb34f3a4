package table

// A numeral is a number in its plain spelling, such as -012.50 or 1,5e-07. It is held as its digits, read as one whole
// number, and its shape: the sign, the place of the decimal mark and so on. The two give back both the exact spelling and
// the value, and since a column has few shapes, a cell takes little more than the bits of its digits.

import (
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"strings"
	"sync"
)

// shape is all of a numeral's spelling but its digits. Its fields start at these bits.
type shape uint64

const (
	signBit     = 0  // the character, or 0
	markBit     = 8  // the character, or 0
	wholeBit    = 16 // the digits before the mark, if they start with 0 or there are none, and else 1
	decimalsBit = 24 // the digits after the mark
	exponentBit = 32 // up to four characters, such as e-07

	// mayGroup is set if the mark could also group thousands, as in 1,234. It is the top bit of the sign, which is ASCII.
	mayGroup shape = 1 << 7

	mostDigits  = 19 // fit in 64 bits
	mostNumeral = 40 // characters
)

func (s shape) sign() byte       { return byte(s>>signBit) &^ byte(mayGroup) }
func (s shape) mark() byte       { return byte(s >> markBit) }
func (s shape) wholeDigits() int { return int(byte(s >> wholeBit)) }
func (s shape) decimals() int    { return int(byte(s >> decimalsBit)) }

func (s shape) appendExponent(text []byte) []byte {
	for rest := s >> exponentBit; rest != 0; rest >>= 8 {
		text = append(text, byte(rest))
	}
	return text
}

// parseNumeral takes a cell that is not empty. It declines some that are numbers all the same, which parseNumber reads.
func parseNumeral(cell string) (s shape, digits uint64, ok bool) {
	if len(cell) > mostNumeral {
		return 0, 0, false
	}
	start := 0
	if cell[0] == '-' || cell[0] == '+' {
		s = shape(cell[0]) << signBit
		start = 1
	}
	digits, end := readDigits(cell, start, 0)
	whole, decimals := end-start, 0
	if end < len(cell) && (cell[end] == '.' || cell[end] == ',') {
		s |= shape(cell[end]) << markBit
		mark := end
		digits, end = readDigits(cell, mark+1, digits)
		decimals = end - mark - 1
	}
	if whole+decimals == 0 || (whole+decimals > mostDigits && significantDigits(cell[start:end]) > mostDigits) {
		return 0, 0, false
	}
	if end < len(cell) {
		if !isExponent(cell[end:]) {
			return 0, 0, false
		}
		for i := range len(cell) - end {
			s |= shape(cell[end+i]) << (exponentBit + 8*i)
		}
	} else if decimals == 3 && whole >= 1 && whole <= 3 && cell[start] != '0' {
		s |= mayGroup
	}
	if whole > 1 && cell[start] != '0' {
		whole = 1
	}
	return s | shape(whole)<<wholeBit | shape(decimals)<<decimalsBit, digits, true
}

// readDigits appends to digits those that the cell has from an offset on, and returns the offset after them.
func readDigits(cell string, at int, digits uint64) (uint64, int) {
	for ; at < len(cell) && cell[at]-'0' <= 9; at++ {
		digits = 10*digits + uint64(cell[at]-'0')
	}
	return digits, at
}

func significantDigits(unsigned string) int {
	significant := strings.TrimLeft(unsigned, "0.,")
	if strings.ContainsAny(significant, ".,") {
		return len(significant) - 1
	}
	return len(significant)
}

// isExponent takes only those of one or two digits, so that no numeral is near the limits of float64.
func isExponent(text string) bool {
	if len(text) < 2 || (text[0] != 'e' && text[0] != 'E') {
		return false
	}
	start := 1
	if text[1] == '-' || text[1] == '+' {
		start = 2
	}
	_, end := readDigits(text, start, 0)
	return end == len(text) && end > start && end-start <= 2
}

// spell appends the numeral as it was written.
func (s shape) spell(text []byte, digits uint64) []byte {
	if s.sign() != 0 {
		text = append(text, s.sign())
	}
	var buffer [mostNumeral]byte
	start := len(buffer)
	for ; digits > 0 || len(buffer)-start < s.wholeDigits()+s.decimals(); digits /= 10 {
		start--
		buffer[start] = '0' + byte(digits%10)
	}
	mark := len(buffer) - s.decimals()
	text = append(text, buffer[start:mark]...)
	if s.mark() != 0 {
		text = append(text, s.mark())
	}
	text = append(text, buffer[mark:]...)
	return s.appendExponent(text)
}

// form is a shape, with what it takes to find the values of its numerals.
type form struct {
	shape shape
	// marks are the decimal marks with which the value is sign * digits * 10^power.
	marks marks
	power int
	sign  float64
	// divisor is sign / 10^power, or 0 if float64 does not hold that exactly.
	divisor float64
	// scale is 10^power.
	scale powerOfTen
}

// exactDigits bounds the whole numbers that float64 holds exactly.
const exactDigits = 1 << 53

func newForm(s shape) form {
	f := form{shape: s, marks: point | comma, power: -s.decimals(), sign: 1}
	if s.mark() != 0 {
		f.marks = markOf(string(s.mark()))
	}
	if s.sign() == '-' {
		f.sign = -1
	}
	exponent := s.appendExponent(nil)
	if len(exponent) > 0 {
		power, _ := strconv.Atoi(string(exponent[1:]))
		f.power += power
	}
	const exactPowers = 22
	if f.power <= 0 && f.power >= -exactPowers {
		f.divisor = f.sign * math.Pow10(-f.power)
	}
	f.scale = powersOfTen()[f.power+mostPower]
	return f
}

// number returns what parseNumber would for the numeral's spelling.
func (f *form) number(digits uint64) number {
	value := f.value(digits)
	n := number{valid: f.marks}
	var grouped float64
	if f.shape&mayGroup != 0 {
		n.valid = point | comma
		grouped = f.sign * float64(digits)
	}
	n.withPoint, n.withComma = grouped, grouped
	if f.marks&point != 0 {
		n.withPoint = value
	}
	if f.marks&comma != 0 {
		n.withComma = value
	}
	return n
}

// value rounds as strconv.ParseFloat does, by the first step of Eisel and Lemire's method. The upper half of the product of the
// digits and the power's mantissa is a little below the truth, so it rounds alike unless it is just short of halfway between two floats.
func (f *form) value(digits uint64) float64 {
	shift := bits.LeadingZeros64(digits)
	product, _ := bits.Mul64(digits<<(shift%64), f.scale.mantissa)
	lacking := ^product >> 63
	product <<= lacking
	// Of its 64 bits, 11 are rounded off.
	const halfway, mostError = 1 << 10, 4
	if halfway-product%(2*halfway) <= mostError {
		return f.valueInDoubt(digits)
	}
	// Half of the product fits an int64, and its lowest bit stands for what was cut off.
	const bias, fractionBits = 1023, 52
	twoToThe := math.Float64frombits(uint64(bias+f.scale.exponent+65-shift-int(lacking)) << fractionBits)
	return f.sign * float64(int64(product>>1|product&1)) * twoToThe
}

func (f *form) valueInDoubt(digits uint64) float64 {
	var buffer [mostNumeral]byte
	text := strconv.AppendUint(buffer[:0], digits, 10)
	text = append(text, 'e')
	text = strconv.AppendInt(text, int64(f.power), 10)
	value, _ := strconv.ParseFloat(string(text), 64)
	return f.sign * value
}

// powerOfTen is mantissa * 2^exponent, rounded down. The mantissa's top bit is set.
type powerOfTen struct {
	mantissa uint64
	exponent int
}

const mostPower = 99 + mostNumeral

// powersOfTen lists those from -mostPower to mostPower.
var powersOfTen = sync.OnceValue(func() (powers []powerOfTen) {
	for power := -mostPower; power <= mostPower; power++ {
		exact, _ := new(big.Rat).SetString("1e" + strconv.Itoa(power))
		rounded := new(big.Float).SetPrec(64).SetMode(big.ToZero).SetRat(exact)
		exponent := rounded.MantExp(nil) - 64
		mantissa, _ := rounded.SetMantExp(rounded, -exponent).Uint64()
		powers = append(powers, powerOfTen{mantissa: mantissa, exponent: exponent})
	}
	return powers
})
