package micro

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Small whole numbers make the sums exact in any order.
func TestSweepsAtEveryLevel(t *testing.T) {
	const stride, vectors = 47, 3
	r := rand.New(rand.NewPCG(1, 2))
	random := func(dtype tensor.DType, size int) *tensor.Tensor {
		values := tensor.New(dtype, tensor.Shape{size})
		for i := range size {
			values.Set(i, float64(r.IntN(19)-9))
		}
		return values
	}
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16} {
		stored, x := random(dtype, stride*stride), tensor.View[float32](random(tensor.Float32, vectors*stride).Data)
		for _, rows := range []int{3, SweepRows, 3*SweepRows + 2} {
			for columns := range stride + 1 {
				wantDots, wantSums := slices.Clone(x), slices.Clone(x)
				for v := 0; v < len(x); v += stride {
					clear(wantDots[v:][:rows])
					for at := range rows * columns {
						i, j := at/columns, at%columns
						wantDots[v+i] += float32(stored.At(i*stride+j)) * x[v+j]
						wantSums[v+j] += float32(stored.At(i*stride+j)) * x[v+i]
					}
				}
				for _, level := range isa.Available() {
					k, dots, sums := For(level), slices.Clone(x), slices.Clone(x)
					s := Sweep{
						W: Matrix{Data: stored.Data, DType: dtype, Stride: stride}, Rows: rows, Columns: columns,
						X: x, XStride: stride, Sums: dots, SumsStride: stride, Vectors: vectors,
					}
					if columns%3 == 1 {
						s.RoundTo, s.Scratch = tensor.BFloat16, make([]float32, RoundingFloats(columns))
					}
					k.Dots(&s)
					s.Sums = sums
					k.AddRows(&s)
					if !slices.Equal(dots, wantDots) || !slices.Equal(sums, wantSums) {
						t.Fatalf("%v, %v, %d by %d: got %v and %v, want %v and %v", level, dtype, rows, columns, dots, sums, wantDots, wantSums)
					}
				}
			}
		}
	}
}
