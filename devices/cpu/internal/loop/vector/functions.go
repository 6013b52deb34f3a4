package vector

import "math"

const (
	signBit      = 0x80000000
	infinityBits = 0x7f800000
	quietBit     = 0x00400000
	exponentBias = 127
	mantissaBits = 23

	// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
	ln2High = 355.0 / 512
	ln2Low  = math.Ln2 - ln2High
	// topCorrection makes up for a third of what exp loses at the top of its range. It shrinks with the exponent.
	topCorrection = 0x1p-31 / 3
)

// Minimax fits, highest power first, each with the largest error that it leaves in the function.
var (
	// (e^r - 1 - r) / r² for |r| ≤ ln(2)/2; 2e-8, relative to e^r - 1.
	expTerms = []float32{0.0013882502, 0.008366596, 0.0416672, 0.16666543, 0.49999997}
	// (ln(1+f) - f) / f² for 1+f in [√½, √2]; 6e-9, relative.
	logTerms = []float32{
		-0.07624808, 0.12907752, -0.13243419, 0.14181334, -0.16608971, 0.20001997, -0.25001588, 0.33333325, -0.49999988,
	}
	// erf(x)/x - 1 in x², for |x| ≤ 1; 5e-8, relative.
	erfNearTerms = []float32{-0.0005631415, 0.0049175494, -0.02671131, 0.1128018, -0.37612325, 0.12837912}
	// The fourth root of erfc(1+t) for t in [0, 3]; 5e-8, absolute.
	erfFarTerms = []float32{
		-1.0173091e-05, -8.896252e-05, 0.0016495227, -0.005956504, -0.0033729654, 0.05066783, 0.0043512443, -0.41548738, 0.6297695,
	}
)

func (b *builder) polynomial(x Value, terms []float32) Value {
	sum := b.float(terms[0])
	for _, term := range terms[1:] {
		sum = b.op(MulAdd, sum, x, b.float(term))
	}
	return sum
}

func (b *builder) neg(x Value) Value { return b.op(Xor, x, b.bits(signBit)) }

func (b *builder) abs(x Value) Value { return b.op(And, x, b.bits(^uint32(signBit))) }

func (b *builder) withSignOf(magnitude, x Value) Value {
	return b.op(Or, magnitude, b.op(And, x, b.bits(signBit)))
}

func (b *builder) sign(x Value) Value {
	return b.choose(b.float(0), Less, x, b.float(1), b.choose(x, Less, b.float(0), b.float(-1), x))
}

// splitExp writes e^x as power (1 + fraction), where power is 2^n. That is 0 for n = -127, and infinite for n = 128.
func (b *builder) splitExp(x Value) (power, fraction Value) {
	// Adding 1.5·2²³ rounds to an integer, and leaves that integer in the low bits, here with the bias of an exponent.
	shifter := b.float(3<<22 + exponentBias)
	shifted := b.op(MulAdd, x, b.float(math.Log2E), shifter)
	n := b.op(Sub, shifted, shifter)
	r := b.op(NegMulAdd, n, b.float(ln2Low-topCorrection), b.op(NegMulAdd, n, b.float(ln2High), x))
	fraction = b.op(MulAdd, b.polynomial(r, expTerms), b.op(Mul, r, r), r)
	return b.with(ShiftLeft, shifted, mantissaBits), fraction
}

// exp gives 0 for a denormal result, as generated code does anyway.
func (b *builder) exp(x Value) Value {
	power, fraction := b.splitExp(b.op(Min, b.float(89), b.op(Max, b.float(-88), x)))
	// The result may be finite where the power is 2¹²⁸, which the largest float misses by less than one unit.
	power = b.op(Min, b.float(math.MaxFloat32), power)
	return b.op(MulAdd, fraction, power, power)
}

func (b *builder) sigmoid(x Value) Value {
	return b.op(Div, b.float(1), b.op(Add, b.exp(b.neg(x)), b.float(1)))
}

// tanh is m / (m + 2) for m = e^(2|x|) - 1, which loses nothing near 0. It is 1 from 10 on.
func (b *builder) tanh(x Value) Value {
	size := b.op(Min, b.float(10), b.abs(x))
	power, fraction := b.splitExp(b.op(Add, size, size))
	m := b.op(MulAdd, fraction, power, b.op(Sub, power, b.float(1)))
	return b.withSignOf(b.op(Div, m, b.op(Add, m, b.float(2))), x)
}

// logNormal returns ln(x) + extra for a positive normal x and a small extra, with shift added to
// the exponent of x.
func (b *builder) logNormal(x, shift, extra Value) Value {
	n := b.with(ShiftSigned, b.op(SubInt, x, b.float(math.Sqrt2/2)), mantissaBits)
	f := b.op(Sub, b.op(SubInt, x, b.with(ShiftLeft, n, mantissaBits)), b.float(1))
	n = b.op(Add, b.op(IntToFloat, n), shift)
	small := b.op(MulAdd, b.polynomial(f, logTerms), b.op(Mul, f, f), b.op(MulAdd, n, b.float(ln2Low), extra))
	return b.op(MulAdd, n, b.float(ln2High), b.op(Add, small, f))
}

// logEdges replaces the logarithm y of x where x is not positive and finite.
func (b *builder) logEdges(x, y Value) Value {
	y = b.choose(x, Less, b.bits(infinityBits), y, x)
	y = b.choose(x, Less, b.float(0), b.bits(infinityBits|quietBit), y)
	return b.choose(x, Equal, b.float(0), b.bits(signBit|infinityBits), y)
}

func (b *builder) log(x Value) Value {
	leastNormal := b.bits(1 << mantissaBits)
	normal := b.choose(x, Less, leastNormal, b.op(Mul, x, b.float(1<<mantissaBits)), x)
	shift := b.choose(x, Less, leastNormal, b.float(-mantissaBits), b.float(0))
	return b.logEdges(x, b.logNormal(normal, shift, b.float(0)))
}

// log1p corrects ln(1+x) to first order for what the sum rounded away.
func (b *builder) log1p(x Value) Value {
	sum := b.op(Add, x, b.float(1))
	lost := b.op(Sub, x, b.op(Sub, sum, b.float(1)))
	y := b.logEdges(sum, b.logNormal(sum, b.float(0), b.op(Div, lost, sum)))
	return b.choose(sum, Equal, b.float(1), x, y)
}

func (b *builder) erf(x Value) Value {
	size := b.op(Min, b.float(4), b.abs(x))
	near := b.op(MulAdd, b.polynomial(b.op(Mul, size, size), erfNearTerms), size, size)
	root := b.polynomial(b.op(Sub, size, b.float(1)), erfFarTerms)
	square := b.op(Mul, root, root)
	far := b.op(NegMulAdd, square, square, b.float(1))
	return b.withSignOf(b.choose(size, Less, b.float(1), near, far), x)
}
