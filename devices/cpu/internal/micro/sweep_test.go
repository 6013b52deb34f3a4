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
	const stride = 47
	r := rand.New(rand.NewPCG(1, 2))
	random := func(dtype tensor.DType, size int) *tensor.Tensor {
		values := tensor.New(dtype, tensor.Shape{size})
		for i := range size {
			values.Set(i, float64(r.IntN(19)-9))
		}
		return values
	}
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16} {
		stored, x := random(dtype, SweepRows*stride), tensor.View[float32](random(tensor.Float32, stride).Data)
		w := &Matrix{Data: stored.Data, DType: dtype, Stride: stride}
		for _, rows := range []int{3, SweepRows} {
			for columns := 1; columns <= stride; columns++ {
				wantDots, wantSums := make([]float32, rows), slices.Clone(x)
				for at := range rows * columns {
					i, j := at/columns, at%columns
					wantDots[i] += float32(stored.At(i*stride+j)) * x[j]
					wantSums[j] += float32(stored.At(i*stride+j)) * x[i]
				}
				for _, level := range isa.Available() {
					dots, sums := slices.Clone(x[:rows]), slices.Clone(x)
					For(level).Dots(dots, w, x[:columns], stride)
					For(level).AddRows(sums[:columns], w, x[:rows], stride)
					if !slices.Equal(dots, wantDots) || !slices.Equal(sums, wantSums) {
						t.Fatalf("%v, %v, %d by %d: got %v and %v, want %v and %v", level, dtype, rows, columns, dots, sums, wantDots, wantSums)
					}
				}
			}
		}
	}
}
