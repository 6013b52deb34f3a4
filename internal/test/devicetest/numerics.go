package devicetest

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

var (
	nan, inf   = math.NaN(), math.Inf(1)
	floatTypes = []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16}
)

// testNonFinite matters because the host finds overflow and divergence by looking for NaN and Inf.
func testNonFinite(t *testing.T, device devices.Device) {
	specials := []float64{nan, inf, -inf, 0, 1, -1, 0.5, -2, 3}
	for _, dtype := range floatTypes {
		for _, op := range graph.Ops() {
			if !op.Elementwise || !op.Primitive() || len(op.Inputs) > 2 || strings.Contains(" and or not cast ", " "+op.Name+" ") {
				continue
			}
			t.Run(op.Name+"/"+dtype.String(), func(t *testing.T) {
				c := graphtest.NewCase(1)
				x := c.Values(dtype, tensor.Shape{len(specials)}, specials...)
				operands := list(x, c.Reshape(x, tensor.Shape{len(specials), 1}))
				check(t, device, c, c.Op(op.Name, operands[:len(op.Inputs)]...))
			})
		}
		for name, special := range map[string]float64{"nan": nan, "inf": inf, "-inf": -inf} {
			t.Run(name+"/"+dtype.String(), func(t *testing.T) { testSpread(t, device, dtype, special) })
		}
	}
	t.Run("integers", func(t *testing.T) {
		c := graphtest.NewCase(1)
		check(t, device, c, c.Cast(c.Values(tensor.Float32, tensor.Shape{9}, nan, inf, -inf, 3e9, -3e9), tensor.Int32))
		for dtype, lowest := range map[tensor.DType]float64{tensor.Int32: math.MinInt32, tensor.Int64: math.MinInt64} {
			// These quotients may be anything, but must not stop the process.
			x, y := c.Values(dtype, tensor.Shape{3}, 1, 0, lowest), c.Values(dtype, tensor.Shape{3}, 0, 0, -1)
			evaluate(t, device, c, finish(t, c, c.Div(x, y)))
		}
	})
	t.Run("masked logits", func(t *testing.T) {
		c := graphtest.NewCase(1)
		x := c.Values(tensor.Float32, tensor.Shape{2, 3}, -1e30, -1e30, -1e30, -inf, 1, 2)
		check(t, device, c, c.Op("softmax", x), c.Op("log_softmax", x), c.Op("softmax_cross_entropy", x, c.Values(tensor.Int32, x.Shape[:1], 1)))
	})
	t.Run("ranks with ties", func(t *testing.T) {
		c := graphtest.NewCase(1)
		check(t, device, c, c.Op("rank_data", c.Values(tensor.Float32, tensor.Shape{2, 4}, 2, nan, 2, -1, inf, -inf, inf, inf)))
	})
	t.Run("extremes", func(t *testing.T) {
		for _, op := range []string{"exp", "tanh", "sigmoid", "softplus", "erf"} {
			for _, x := range []float64{-1e30, -200, -80, 30, 89, 200, 1e30} {
				c := graphtest.NewCase(1)
				check(t, device, c, c.Op(op, c.Values(tensor.Float32, tensor.Shape{9}, x)))
			}
		}
	})
}

// testSpread puts one special value in an image: it must reach the results that depend on it, and no others.
func testSpread(t *testing.T, device devices.Device, dtype tensor.DType, special float64) {
	for _, at := range []int{0, 77, 4*4*9 - 1} {
		c := graphtest.NewCase(1)
		x := c.Random(dtype, 1, 4, 4, 9)
		c.Feed["x0"].Set(at, special)
		outputs := list(
			c.Op("relu", c.Op("matmul", x, c.Uniform(dtype, tensor.Shape{9, 3}, 0.5, 1))),
			c.Op("relu", c.Op("conv2d", x, c.Uniform(dtype, tensor.Shape{2, 2, 9, 3}, 0.5, 1))),
			c.Call("max_pool2d", graph.Attrs{"size": 2}, x), c.Call("avg_pool2d", graph.Attrs{"size": 2}, x))
		for _, op := range []string{"sum", "max", "min"} {
			outputs = append(outputs, c.Op(op, x), c.Call(op, graph.Attrs{"axes": 3}, x), c.Call(op, graph.Attrs{"axes": 1}, x))
		}
		// Whether these give NaN or Inf depends on the formula.
		ones := c.Values(tensor.Float32, tensor.Shape{9}, 1)
		for _, y := range list(c.Op("batch_norm", x, ones, ones), c.Op("softmax", x), c.Op("log_softmax", x),
			c.Op("softmax_cross_entropy", x, c.Values(tensor.Int32, x.Shape[:3], 1))) {
			outputs = append(outputs, c.Op("is_finite", y))
		}
		check(t, device, c, outputs...)
	}
}

// testCasts covers every 16-bit value, and the float32 values at and around the ties between them.
func testCasts(t *testing.T, device devices.Device) {
	for dtype, smallest := range map[tensor.DType]float64{tensor.Float16: 0x1p-24, tensor.BFloat16: 0x1p-126} {
		halves := tensor.New(dtype, tensor.Shape{1 << 16})
		for bits := range 1 << 16 {
			tensor.View[uint16](halves.Data)[bits] = uint16(bits)
			if math.Abs(halves.At(bits)) < smallest { // as a float32, which a device may flush
				halves.Set(bits, 0)
			}
		}
		singles := []float64{65519, 65520, math.MaxFloat32, 0x1p-26, inf, -inf, nan}
		for bits := 0; bits < 1<<16-1; bits += 7 {
			if tie := float32((halves.At(bits) + halves.At(bits+1)) / 2); math.Abs(float64(tie)) > 0x1p-126 {
				singles = append(singles, float64(tie), float64(math.Nextafter32(tie, 0)), float64(math.Nextafter32(tie, 2*tie)))
			}
		}
		c := graphtest.NewCase(1)
		wide := tensor.FromFloat64s(tensor.Float32, tensor.Shape{len(singles)}, singles)
		got := evaluate(t, device, c, finish(t, c, c.Cast(c.Fed(halves), tensor.Float32), c.Cast(c.Fed(wide), dtype)))
		sameValues(t, dtype.String(), got, []*tensor.Tensor{halves.Cast(tensor.Float32), wide.Cast(dtype)})
	}
	c := graphtest.NewCase(1)
	x := c.Values(tensor.Float32, tensor.Shape{9}, 2.9, -2.9, 0.5, -0.5, 0, 1e9, -1e9, 1<<24, 1)
	// Integers beyond 2^24 must not pass through float32.
	big := c.Values(tensor.Int64, tensor.Shape{3}, 1<<40+1, -(1<<40 + 3), 1<<24+1)
	medium := c.Values(tensor.Int32, tensor.Shape{2}, 1<<30+1, -(1<<24 + 1))
	check(t, device, c, c.Cast(x, tensor.Int32), c.Cast(x, tensor.Int64), c.Cast(x, tensor.Bool), c.Cast(medium, tensor.Int64),
		c.Add(big, c.Like(big, 1)), c.Div(big, c.Like(big, 3)), c.Sum(big), c.Op("max", big), c.Sub(medium, c.Like(medium, 2)),
		c.Op("equal", big, c.Like(big, 1<<40)))
}

// testKinks checks values and gradients exactly at ties and corners, where conventions decide.
func testKinks(t *testing.T, device devices.Device) {
	for _, op := range strings.Fields("relu abs sign round floor ceil max min argmax maximum minimum less less_equal equal") {
		t.Run(op, func(t *testing.T) {
			c := graphtest.NewCase(1)
			x := c.Values(tensor.Float32, tensor.Shape{2, 9}, 0, 3, -3, 0.5, 3, 1.5, -2.5, 2.5, -3)
			operands := list(x, c.Values(tensor.Float32, tensor.Shape{2, 1}, 0, 3))[:len(graph.Lookup(op).Inputs)]
			checkBothWays(t, device, c, operands, c.Op(op, operands...))
		})
	}
}

// testLargeMean has a mean of 10^4 deviations, at which E[x²] - E[x]² has no correct digit in float32.
func testLargeMean(t *testing.T, device devices.Device) {
	for _, shape := range []tensor.Shape{{3, 1}, {300, 1}, {60, 17}, {3000, 8}} {
		c := graphtest.NewCase(1)
		var elements []float64
		for i := range shape.Size() {
			elements = append(elements, 10000+float64(i/shape[1]%3))
		}
		x, channels := c.Values(tensor.Float32, shape, elements...), shape[1:]
		normalized := c.Calls("batch_norm", nil, x, c.Values(x.DType, channels, 1), c.Values(x.DType, channels, 0))
		moments := c.Calls("moments", graph.Attrs{"axes": 0}, x)
		got := evaluate(t, device, c, finish(t, c, normalized[0], normalized[1], normalized[2], moments[0], moments[1], c.Calls("moments", nil, x)[1]))
		for i := range elements {
			elements[i] = (elements[i] - 10001) / math.Sqrt(2.0/3+0.001)
		}
		const meanError = 4 * 10000 * 0x1p-24
		must(t, differ(got[0], tensor.FromFloat64s(x.DType, shape, elements), 2*meanError))
		for i, want := range []float64{10001, 2.0 / 3, 10001, 2.0 / 3, 2.0 / 3} {
			for _, statistic := range got[1+i].Float64s() {
				if within := math.Abs(statistic-want) <= min(meanError, 1e-4*want); !within {
					t.Fatalf("%v: output %d holds %v, want %v", shape, 1+i, statistic, want)
				}
			}
		}
	}
	for _, pair := range [][]float64{{-300, 300}, {60000, 60000}} { // whose squares or sums overflow float16
		c := graphtest.NewCase(1)
		x := c.Values(tensor.Float16, tensor.Shape{2, 1}, pair...)
		normalized := c.Calls("batch_norm", nil, x, c.Values(tensor.Float32, x.Shape[1:], 1), c.Values(tensor.Float32, x.Shape[1:], 0))
		check(t, device, c, append(normalized, c.Op("mean", x))...)
	}
}

// testEqualValues has sums that round, so that a plain mean is not quite the value.
func testEqualValues(t *testing.T, device devices.Device) {
	for _, shape := range []tensor.Shape{{9, 3}, {2999, 7}} {
		for _, value := range []float64{1234567.9, -0.1, 7.7e11} {
			c := graphtest.NewCase(1)
			x, channels := c.Values(tensor.Float32, shape, value), shape[1:]
			normalized := c.Op("batch_norm", x, c.Values(x.DType, channels, 1), c.Values(x.DType, channels, 0))
			centered := c.Sub(x, c.Call("moments", graph.Attrs{"axes": 1, "keep_dims": true}, x))
			for _, got := range evaluate(t, device, c, finish(t, c, normalized, centered)) {
				if values := got.Float64s(); slices.Min(values) != 0 || slices.Max(values) != 0 {
					t.Errorf("%v of %v give %v to %v, want 0", shape, value, slices.Min(values), slices.Max(values))
				}
			}
		}
	}
}

// testHugeExtents takes no time unless a kernel loops over an empty tensor's other axes, or over a window's padding.
func testHugeExtents(t *testing.T, device devices.Device) {
	const huge = 1 << 20
	c := graphtest.NewCase(1)
	empty, image := c.Random(tensor.Float32, huge, huge/4, 2, 0), c.Random(tensor.Float32, 1, 30, 30, 2)
	outputs := list(c.Call("softmax", graph.Attrs{"axis": 2}, empty), c.Call("slice", graph.Attrs{"axis": 2, "end": 1}, empty), c.Concat(2, empty, empty),
		c.Call("gather", graph.Attrs{"axis": 2}, empty, c.Values(tensor.Int32, tensor.Shape{2}, 1)), c.Sum(empty),
		c.Call("transpose", graph.Attrs{"permutation": []int{1, 0, 2, 3}}, empty), c.Op("matmul", empty, c.Random(tensor.Float32, 0, 0)))
	for _, op := range []string{"max_pool2d", "avg_pool2d"} {
		outputs = append(outputs, c.Call(op, graph.Attrs{"size": 1}, empty), c.Call(op, graph.Attrs{"size": huge, "strides": 3, "padding": "same"}, image))
	}
	checkBothWays(t, device, c, list(empty, image), outputs...)
}

// testLongSums adds more ones than a 16-bit accumulator can count.
func testLongSums(t *testing.T, device devices.Device) {
	for _, dtype := range floatTypes {
		c := graphtest.NewCase(1)
		ones := c.Values(dtype, tensor.Shape{4096, 2}, 1)
		check(t, device, c, c.Sum(ones), c.Call("sum", graph.Attrs{"axes": 0}, ones), c.Call("matmul", graph.Attrs{"transpose_a": true}, ones, ones))

		// Over the channels, and in the kernel's gradient over the pixels.
		images, kernel := c.Values(dtype, tensor.Shape{1, 64, 64, 1}, 1), c.Values(dtype, tensor.Shape{1, 1, 1, 1}, 1)
		gradients, err := c.Gradients(c.Op("conv2d", images, kernel), images, []*graph.Value{kernel})
		must(t, err)
		deep := c.Op("conv2d", c.Reshape(ones, tensor.Shape{2, 1, 1, 4096}), c.Reshape(ones, tensor.Shape{1, 1, 4096, 2}))
		check(t, device, c, deep, gradients[0])
	}
}
