package loop

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

const leastNormal = 0x1p-126

var (
	inf, nan = float32(math.Inf(1)), float32(math.NaN())
	specials = []float32{
		0, float32(math.Copysign(0, -1)), 1, -1, 0.5, -0.5, 1.5, 2.5, -2, inf, -inf, nan, math.Float32frombits(0xffffffff),
		math.MaxFloat32, -math.MaxFloat32, leastNormal, 88.72283, 88.72284, -87.33654, -104, 65504, 65519.996, 65520,
	}
)

// ulps returns the error of got, in units of the last place. Denormal results may be flushed.
func ulps(got, want float64) float64 {
	rounded := float64(float32(want))
	switch {
	case got == rounded, math.IsNaN(got) && math.IsNaN(want), got == 0 && math.Abs(want) < leastNormal:
		return 0
	case math.IsNaN(got - want), math.IsInf(rounded, 0):
		return math.Inf(1)
	}
	_, exponent := math.Frexp(max(math.Abs(want), leastNormal))
	return math.Abs(got-want) / math.Ldexp(1, exponent-24)
}

func TestUnaryOpsOverTheWholeRange(t *testing.T) {
	values, random := slices.Clone(specials), rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		values = append(values, math.Float32frombits(random.Uint32()), float32(2*random.NormFloat64()), 200*random.Float32()-100)
	}
	for x := float32(88.3); x < 88.8; x += 1e-4 { // where exp scales by 2¹²⁸, which no float holds
		values = append(values, x)
	}
	x := float32s(values...)
	limits := map[expr.Op]float64{
		expr.Rsqrt: 1.5, expr.Exp: 1.5, expr.Log: 1.5, expr.Log1p: 1.5, expr.Erf: 2, expr.Tanh: 3, expr.Sigmoid: 3,
	}
	eachPath(t, func(t *testing.T, level isa.Level) {
		for op := expr.Neg; op < expr.Add; op++ {
			y := apply(t, level, op, tensor.Float32, x)
			for i, value := range values {
				got, want := y.At(i), unaryFormulas[op](float64(value))
				wrongZero := value == 0 && want == 0 && op != expr.Relu && math.Signbit(got) != math.Signbit(want)
				if ulps(got, want) > limits[op] || wrongZero {
					t.Errorf("op %d of %v = %v, want %v: %.2f ulps", op, value, got, want, ulps(got, want))
					break
				}
			}
		}
	})
}

func TestBinaryOpsOfSpecialValues(t *testing.T) {
	var xs, ys []float32
	for _, x := range specials {
		xs, ys = append(xs, slices.Repeat([]float32{x}, len(specials))...), append(ys, specials...)
	}
	eachPath(t, func(t *testing.T, level isa.Level) {
		for op := expr.Add; op <= expr.LessEqual; op++ {
			z := apply(t, level, op, tensor.Float32, float32s(xs...), float32s(ys...))
			for i := range xs {
				if want := binaryFormulas[op](float64(xs[i]), float64(ys[i])); ulps(z.At(i), want) > 0 {
					t.Errorf("op %d of %v and %v = %v, want %v", op, xs[i], ys[i], z.At(i), want)
				}
			}
		}
	})
}

func sameBits(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
}

func TestHalvesConvertBitForBit(t *testing.T) {
	for dtype, round := range map[tensor.DType]expr.Op{tensor.Float16: expr.RoundFloat16, tensor.BFloat16: expr.RoundBFloat16} {
		halves := tensor.New(dtype, tensor.Shape{1 << 16})
		for i := range 1 << 16 {
			tensor.View[uint16](halves.Data)[i] = uint16(i)
		}
		// Every value, the tie above it, and the two neighbours of that tie.
		values := slices.Clone(specials)
		for i := range 1<<16 - 1 {
			tie := math.Float32bits(float32((halves.At(i) + halves.At(i+1)) / 2))
			values = append(values, float32(halves.At(i)), math.Float32frombits(tie-1), math.Float32frombits(tie), math.Float32frombits(tie+1))
		}
		x := float32s(values...)
		want := x.Cast(dtype)
		eachPath(t, func(t *testing.T, level isa.Level) {
			widened := apply(t, level, expr.Input, tensor.Float32, halves)
			for i := range 1 << 16 {
				if !sameBits(widened.At(i), halves.At(i)) {
					t.Fatalf("%v %#x reads as %v", dtype, i, widened.At(i))
				}
			}
			stored, rounded := apply(t, level, expr.Input, dtype, x), apply(t, level, round, tensor.Float32, x)
			for i, value := range values {
				if !sameBits(stored.At(i), want.At(i)) || !sameBits(rounded.At(i), want.At(i)) {
					t.Fatalf("%v as %v is stored as %v and rounds to %v, want %v", value, dtype, stored.At(i), rounded.At(i), want.At(i))
				}
			}
		})
	}
}

// Generated code leaves out the steps of a rounding that its operands' dtypes make needless. These need all of them.
func TestBFloat16ResultsOfMixedOperands(t *testing.T) {
	wide := float32s(math.Float32frombits(0xffffffff), math.Float32frombits(0x7fffffff), 1+0x3p-8, inf, -inf)
	narrow := float32s(1, 1, 0, -inf, -inf).Cast(tensor.BFloat16)
	eachPath(t, func(t *testing.T, level isa.Level) {
		for op, want := range map[expr.Op][]float64{
			expr.Add:     {math.NaN(), math.NaN(), 1 + 0x1p-6, math.NaN(), math.Inf(-1)},
			expr.Maximum: {math.NaN(), math.NaN(), 1 + 0x1p-6, math.Inf(1), math.Inf(-1)},
		} {
			for _, inputs := range [][]*tensor.Tensor{{wide, narrow}, {narrow, wide}} {
				if got := apply(t, level, op, tensor.BFloat16, inputs...).Float64s(); !slices.EqualFunc(got, want, sameBits) {
					t.Errorf("%v of %v and %v gives %v, want %v", op, inputs[0].DType, inputs[1].DType, got, want)
				}
			}
		}
	})
}
