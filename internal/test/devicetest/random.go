package devicetest

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

const (
	randomGraphs = 200
	mostElements = 1500 // in one tensor of a random graph
)

// lengths surround the widths of vectors and tiles.
var lengths = []int{1, 1, 2, 3, 3, 5, 7, 8, 9, 15, 16, 17, 63, 64, 65}

func testRandomGraphs(t *testing.T, device devices.Device) {
	unstable := 0
	for seed := range uint64(randomGraphs) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c, outputs, err := randomGraph(seed)
			must(t, err)
			g := finish(t, c, outputs...)
			if e := expect(t, c, g); e.unstable {
				unstable++
			} else {
				e.check(t, device, c, g)
			}
		})
	}
	if unstable > randomGraphs/10 {
		t.Errorf("%d of %d graphs were too ill-conditioned to compare", unstable, randomGraphs)
	}
}

// generator grows a graph by applying random ops to the values that it has so far.
type generator struct {
	*graphtest.Case
	dtype           tensor.DType
	values, sources []*graph.Value
}

func randomGraph(seed uint64) (*graphtest.Case, []*graph.Value, error) {
	g := &generator{Case: graphtest.NewCase(seed)}
	g.dtype = pick(g, tensor.Float32, tensor.Float32, tensor.Float32, tensor.Float32, tensor.Float16, tensor.BFloat16)
	shape := g.shape(pick(g, 1, 2, 2, 3, 4, 4, 4))
	if seed%16 == 0 {
		shape[0] = 0
	}
	g.values = append(g.values, g.source(g.dtype, shape...))
	for range 2 + g.Rand.IntN(8) {
		x := g.values[len(g.values)-1]
		if g.Rand.IntN(5) == 0 {
			x = pick(g, g.values...)
		}
		step := pick(g, g.unary, g.unary, g.binary, g.binary, g.binary, g.reduce, g.move, g.product, g.window, g.window, g.normalize)
		g.values = append(g.values, step(x))
	}
	outputs := []*graph.Value{g.values[len(g.values)-1]}
	if g.Rand.IntN(2) == 0 {
		outputs = append(outputs, pick(g, g.values...))
	}
	if g.Rand.IntN(4) == 0 {
		return g.Case, outputs, nil
	}
	gradients, err := g.Backward(outputs, g.sources)
	return g.Case, append(outputs, gradients...), err
}

func pick[T any](g *generator, choices ...T) T { return choices[g.Rand.IntN(len(choices))] }

// length returns an awkward length that keeps a tensor with that many other elements small.
func (g *generator) length(others int) int {
	for {
		if n := pick(g, lengths...); n == 1 || n*max(others, 1) <= mostElements {
			return n
		}
	}
}

func (g *generator) shape(rank int) tensor.Shape {
	shape := slices.Repeat(tensor.Shape{1}, rank)
	for _, axis := range g.Rand.Perm(rank) {
		shape[axis] = g.length(shape.Size())
	}
	return shape
}

func (g *generator) source(dtype tensor.DType, shape ...int) *graph.Value {
	x := g.Random(dtype, shape...)
	g.sources = append(g.sources, x)
	return x
}

// kinked returns op, or in 16 bits a smooth op instead: there, rounding often decides the side of a kink.
func (g *generator) kinked(op, smooth string) string {
	if g.dtype.IsHalf() {
		return smooth
	}
	return op
}

func (g *generator) unary(x *graph.Value) *graph.Value {
	if g.Rand.IntN(4) == 0 {
		return g.Op(pick(g, "sqrt", "rsqrt", "log", "log1p"), g.positive(x))
	}
	return g.Op(pick(g, "neg", "tanh", "sigmoid", "sin", "erf", "softplus", g.kinked("relu", "cos"), g.kinked("relu", "neg"), g.kinked("abs", "tanh")), x)
}

func (g *generator) positive(x *graph.Value) *graph.Value {
	return g.Add(g.Op("exp", g.Op("tanh", x)), g.Like(x, 0.5))
}

// binary combines x with an earlier value, which closes a diamond, or with a new one that broadcasts.
func (g *generator) binary(x *graph.Value) *graph.Value {
	y := pick(g, g.values...)
	if joint, ok := tensor.Broadcast(x.Shape, y.Shape); !ok || joint.Size() > mostElements || g.Rand.IntN(3) == 0 {
		shape := slices.Clone(x.Shape[g.Rand.IntN(len(x.Shape)+1):])
		for axis := range shape {
			shape[axis] = pick(g, 1, shape[axis], shape[axis])
		}
		y = g.source(g.dtype, shape...)
	}
	if g.Rand.IntN(2) == 0 {
		x, y = y, x
	}
	switch g.Rand.IntN(8) {
	case 0:
		return g.Div(x, g.positive(y))
	case 1:
		return g.Select(g.Random(tensor.Bool, x.Shape...), x, y)
	case 2: // With an operand of its own, since two computed values may differ by less than a rounding.
		return g.Op(g.kinked(pick(g, "maximum", "minimum"), "add"), x, g.source(g.dtype, x.Shape...))
	}
	return g.Op(pick(g, "add", "sub", "mul"), x, y)
}

func (g *generator) reduce(x *graph.Value) *graph.Value {
	axes := g.Rand.Perm(len(x.Shape))[:min(len(x.Shape), 1+g.Rand.IntN(3))]
	attrs := graph.Attrs{"axes": axes, "keep_dims": g.Rand.IntN(2) == 0}
	switch g.Rand.IntN(4) {
	case 0:
		return g.Cast(g.Calls("moments", attrs, x)[g.Rand.IntN(2)], g.dtype)
	case 1:
		if x.Shape.Size() > 0 {
			return g.Call(g.kinked(pick(g, "max", "min"), "mean"), attrs, g.Add(x, g.source(g.dtype, x.Shape...)))
		}
	}
	return g.Call("mean", attrs, x)
}

func (g *generator) move(x *graph.Value) *graph.Value {
	rank := len(x.Shape)
	if rank == 0 {
		return g.BroadcastTo(x, g.shape(2))
	}
	axis := g.Rand.IntN(rank)
	switch g.Rand.IntN(5) {
	case 0:
		return g.Call("transpose", graph.Attrs{"permutation": g.Rand.Perm(rank)}, x)
	case 1:
		return g.Call("slice", graph.Attrs{"axis": axis, "begin": x.Shape[axis] / 3, "end": x.Shape[axis] - x.Shape[axis]/4}, x)
	case 2:
		return g.Concat(axis, g.source(g.dtype, x.Shape.With(axis, 1)...), x)
	case 3:
		return g.Reshape(x, tensor.Shape{x.Shape[:axis].Size(), x.Shape[axis:].Size()})
	}
	reversed := slices.Clone(x.Shape)
	slices.Reverse(reversed)
	return g.Reshape(x, reversed)
}

// weights returns a source scaled so that a sum of that many products stays near 1.
func (g *generator) weights(terms int, shape ...int) *graph.Value {
	limit := 1 / math.Sqrt(float64(max(terms, 1)))
	w := g.Uniform(g.dtype, shape, -limit, limit)
	g.sources = append(g.sources, w)
	return w
}

func (g *generator) product(x *graph.Value) *graph.Value {
	rank := len(x.Shape)
	if rank < 2 {
		return g.binary(x)
	}
	transposeA, transposeB := g.Rand.IntN(4) == 0, g.Rand.IntN(2) == 0
	inner := x.Shape[rank-1]
	if transposeA {
		inner = x.Shape[rank-2]
	}
	shape := []int{inner, g.length(max(inner, x.Shape.Size()/max(inner, 1)))}
	if transposeB {
		slices.Reverse(shape)
	}
	return g.biased(g.Call("matmul", graph.Attrs{"transpose_a": transposeA, "transpose_b": transposeB}, x, g.weights(inner, shape...)))
}

// biased often adds what follows a product in a network, and what devices therefore fuse with it.
func (g *generator) biased(x *graph.Value) *graph.Value {
	if g.Rand.IntN(2) == 0 {
		x = g.Add(x, g.source(g.dtype, x.Shape[len(x.Shape)-1]))
	}
	if g.Rand.IntN(2) == 0 {
		x = g.Op(g.kinked("relu", "tanh"), x)
	}
	return x
}

func (g *generator) window(x *graph.Value) *graph.Value {
	if len(x.Shape) != 4 || x.Shape[1:].Size() == 0 {
		return g.unary(x)
	}
	size := []int{pick(g, 1, 2, 3, 3), pick(g, 1, 2, 3, 3)}
	attrs := graph.Attrs{"strides": []int{pick(g, 1, 1, 2), pick(g, 1, 1, 2, 3)}, "padding": "same"}
	if size[0] <= x.Shape[1] && size[1] <= x.Shape[2] {
		attrs["padding"] = pick(g, "same", "valid")
	}
	if g.Rand.IntN(3) == 0 {
		attrs["size"] = size
		if op := pick(g, "avg_pool2d", g.kinked("max_pool2d", "avg_pool2d")); op == "avg_pool2d" {
			return g.Call(op, attrs, x)
		}
		return g.Call("max_pool2d", attrs, g.Add(x, g.source(g.dtype, x.Shape...)))
	}
	channels := x.Shape[3]
	kernel := g.weights(size[0]*size[1]*channels, size[0], size[1], channels, g.length(max(x.Shape[:3].Size(), 4*channels)))
	return g.biased(g.Call("conv2d", attrs, x, kernel))
}

func (g *generator) normalize(x *graph.Value) *graph.Value {
	rank := len(x.Shape)
	if rank == 0 {
		return g.unary(x)
	}
	axis := pick(g, rank-1, rank-1, g.Rand.IntN(rank))
	if g.Rand.IntN(3) == 0 {
		return g.Call(pick(g, "softmax", "log_softmax"), graph.Attrs{"axis": axis}, x)
	}
	gamma, beta := g.source(tensor.Float32, x.Shape[axis]), g.source(tensor.Float32, x.Shape[axis])
	return g.biased(g.Call("batch_norm", graph.Attrs{"axis": axis, "epsilon": 0.1}, x, gamma, beta))
}

// testLargeGraphs gives each kind of kernel enough work to split among threads.
func testLargeGraphs(t *testing.T, device devices.Device) {
	for name, build := range map[string]func(g *generator) []*graph.Value{
		"loops": func(g *generator) []*graph.Value {
			y := g.Mul(g.source(g.dtype, 517, 131), g.source(g.dtype, 131))
			return []*graph.Value{g.Call("sum", graph.Attrs{"axes": 1}, y), g.Call("max", graph.Attrs{"axes": 0}, y), g.Sum(y)}
		},
		"classifier": func(g *generator) []*graph.Value {
			logits := g.Add(g.Op("matmul", g.source(g.dtype, 67, 301), g.weights(301, 301, 97)), g.source(g.dtype, 97))
			return []*graph.Value{g.Op("softmax_cross_entropy", logits, g.Uniform(tensor.Int32, tensor.Shape{67}, 0, 97))}
		},
		"convolution": func(g *generator) []*graph.Value {
			y := g.Call("conv2d", graph.Attrs{"padding": "same"}, g.source(g.dtype, 5, 21, 19, 3), g.weights(27, 3, 3, 3, 17))
			y = g.Op("relu", g.Op("batch_norm", y, g.source(g.dtype, 17), g.source(g.dtype, 17)))
			return []*graph.Value{g.Call("max_pool2d", graph.Attrs{"size": 2}, y)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := &generator{Case: graphtest.NewCase(1), dtype: tensor.Float32}
			outputs := build(g)
			gradients, err := g.Backward(outputs, g.sources)
			must(t, err)
			check(t, device, g.Case, append(outputs, gradients...)...)
		})
	}
}
