package micro

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func randomWindow(r *rand.Rand) graph.Window {
	w := graph.Window{InChannels: 1 + r.IntN(50)}
	tiled := r.IntN(3) == 0
	for i := range 2 {
		w.Size[i], w.Stride[i] = 1+r.IntN(3), 1+r.IntN(3)
		w.In[i], w.Before[i], w.After[i] = w.Size[i]+r.IntN(6), r.IntN(w.Size[i]), r.IntN(w.Size[i])
		if tiled {
			w.Stride[i], w.Before[i], w.After[i] = w.Size[i], 0, w.Size[i]-1
		}
		w.Out[i] = (w.Before[i]+w.In[i]+w.After[i]-w.Size[i])/w.Stride[i] + 1
	}
	return w
}

// randomImage has ties and NaNs.
func randomImage(r *rand.Rand, size int) []float32 {
	image := make([]float32, size)
	for i := range image {
		if image[i] = float32(r.IntN(9)) - 4.5; r.IntN(50) == 0 {
			image[i] = float32(math.NaN())
		}
	}
	return image
}

func TestPoolsMatchTheirTwin(t *testing.T) {
	const guard = 17
	r := rand.New(rand.NewPCG(1, 2))
	same := func(a, b float32) bool { return a == b || math.IsNaN(float64(a)) && math.IsNaN(float64(b)) }
	for range 200 {
		w := randomWindow(r)
		x, dy := randomImage(r, w.In[0]*w.In[1]*w.InChannels), randomImage(r, w.Out[0]*w.Out[1]*w.InChannels)
		for pass, operands := range [][3][]float32{
			MaxPool: {dy, x, x}, MaxPoolGradient: {x, x, dy}, AveragePool: {dy, x, x}, AveragePoolGradient: {x, dy, dy},
		} {
			var want []float32
			for _, level := range isa.Available() {
				plan, first := NewPoolPlan(w, PoolPass(pass), level), operands[1]
				guarded := slices.Repeat([]float32{99}, len(operands[0])+2*guard)
				out := guarded[guard : len(guarded)-guard]
				if plan.InPlace() && level != isa.Go {
					first = out[:copy(out, first)]
				}
				if plan.Image(out, first, operands[2]); level == isa.Go {
					want = guarded
				}
				if !slices.EqualFunc(guarded, want, same) || slices.Contains(out, 99) {
					t.Fatalf("pass %d of %+v differs at level %v, or leaves elements unset", pass, w, level)
				}
			}
		}
	}
}

func BenchmarkPool(b *testing.B) {
	levels := isa.Available()
	w := graph.Window{InChannels: 32, In: [2]int{28, 28}, Out: [2]int{14, 14}, Size: [2]int{2, 2}, Stride: [2]int{2, 2}}
	const in, out = 28 * 28 * 32, 14 * 14 * 32
	for _, images := range []int{1, 256} {
		r := rand.New(rand.NewPCG(1, 2))
		x, y := aligned(randomImage(r, images*in)), aligned(randomImage(r, images*out))
		for pass, name := range []string{
			MaxPool: "max", MaxPoolGradient: "max_gradient", AveragePool: "average", AveragePoolGradient: "average_gradient",
		} {
			b.Run(fmt.Sprintf("%s/images=%d", name, images), func(b *testing.B) {
				plan := NewPoolPlan(w, PoolPass(pass), levels[len(levels)-1])
				b.SetBytes(4 * (in + out))
				for i := 0; b.Loop(); i = (i + 1) % images {
					switch x, y := x[i*in:], y[i*out:]; PoolPass(pass) {
					case MaxPool, AveragePool:
						plan.Image(y, x, x)
					default:
						plan.Image(x, x, y)
					}
				}
			})
		}
	}
}

func aligned(values []float32) []float32 {
	return append(tensor.View[float32](tensor.AlignedBytes(4 * len(values)))[:0], values...)
}
