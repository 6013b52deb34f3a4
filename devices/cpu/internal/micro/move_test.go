package micro

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The products and transforms are checked through packages matmul and conv. Their random
// values never reach the corners of the conversions, which these tests do.

var halves = map[tensor.DType]struct {
	widen  func(uint16) float32
	narrow func(float32) uint16
}{
	tensor.Float16:  {tensor.FromFloat16, tensor.ToFloat16},
	tensor.BFloat16: {tensor.FromBFloat16, tensor.ToBFloat16},
}

func same(a, b float32) bool {
	return math.Float32bits(a) == math.Float32bits(b) || math.IsNaN(float64(a)) && math.IsNaN(float64(b))
}

func TestEveryHalfWidens(t *testing.T) {
	const n = 1 << 16
	src, got := Matrix{Data: make([]byte, 2*n)}, make([]float32, n)
	for i := range n {
		tensor.View[uint16](src.Data)[i] = uint16(i)
	}
	for dtype, half := range halves {
		for _, level := range isa.Available() {
			src.DType = dtype
			clear(got)
			For(level).Copy(Floats(got, 0), src, 1, n)
			for i, x := range got {
				if want := half.widen(uint16(i)); !same(x, want) {
					t.Fatalf("%v: %v %#x widens to %v, want %v", level, dtype, i, x, want)
				}
			}
		}
	}
}

func TestNarrowingRoundsToNearestEven(t *testing.T) {
	var src []float32
	for high := range uint32(1 << 16) {
		for _, low := range []uint32{0, 1, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff} {
			src = append(src, math.Float32frombits(high<<16|low))
		}
	}
	for dtype, half := range halves {
		for _, level := range isa.Available() {
			dst := Matrix{Data: make([]byte, 2*len(src)), DType: dtype}
			For(level).Copy(dst, Floats(src, 0), 1, len(src))
			rounded := slices.Clone(src)
			For(level).Round(rounded[:3], dtype)
			For(level).Round(rounded[3:], dtype)
			for i, bits := range tensor.View[uint16](dst.Data) {
				if want := half.narrow(src[i]); !same(half.widen(bits), half.widen(want)) || !same(rounded[i], half.widen(want)) {
					t.Fatalf("%v: %#x narrows to %v %#x and rounds to %v, want %#x", level, math.Float32bits(src[i]), dtype, bits, rounded[i], want)
				}
			}
		}
	}
}

func TestMovesOfEverySizeMatchTheirTwin(t *testing.T) {
	const stride = 41
	r := rand.New(rand.NewPCG(1, 0))
	src, before := make([]float32, stride*stride), make([]float32, stride*stride)
	for i := range src {
		src[i], before[i] = r.Float32(), r.Float32()
	}
	for name, move := range map[string]func(Kernels, Matrix, Matrix, int, int){
		"Copy": Kernels.Copy, "Add": Kernels.Add, "Transpose": Kernels.Transpose,
	} {
		for size := range 36 * 36 {
			rows, columns := size/36, size%36
			result := func(level isa.Level) []float32 {
				dst := slices.Clone(before)
				move(For(level), Floats(dst, stride).At(1, 2), Floats(src, stride).At(0, 3), rows, columns)
				return dst
			}
			for _, level := range isa.Available()[1:] {
				if !slices.Equal(result(level), result(isa.Go)) {
					t.Fatalf("%v: %s of %dx%d differs from plain Go", level, name, rows, columns)
				}
			}
		}
	}
}
