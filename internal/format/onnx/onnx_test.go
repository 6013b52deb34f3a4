package onnx

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

type (
	values = []*graph.Value
	shape  = tensor.Shape
	// layer records a model on an input of [rows, 4].
	layer func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value
)

// Only gradients and optimizers make the first ops, and lower explains why it refuses the others.
var (
	trainingOnly = []string{"conv_kernel_grad", "max_pool_grad", "avg_pool_grad", "merge_rows", "placeholder"}
	refused      = []string{"noise", "host_call"}
	controlFlow  = []string{"scan", "while", "if", "parameter"}
)

func TestEveryPrimitiveIsTranslated(t *testing.T) {
	for _, op := range graph.Ops() {
		handled := translations[op.Name] != nil || op.Lower != nil || op.Collective || op.OnHost || slices.Contains(controlFlow, op.Name)
		if op.Primitive() && handled == slices.Contains(slices.Concat(trainingOnly, refused), op.Name) {
			t.Errorf("op %s must be either translated or listed here", op.Name)
		}
	}
}

func sourceOf(trace func(rows int) (*graphtest.Case, values)) Source {
	c, outputs := trace(5)
	source := Source{Rows: 5, Weights: map[string]*tensor.Tensor{}}
	for i := range outputs {
		source.Outputs = append(source.Outputs, fmt.Sprint("y", i))
	}
	for v, value := range c.Variables {
		source.Weights[v.Name] = value
	}
	source.Trace = func(rows int) (Trace, error) {
		c, outputs := trace(rows)
		g, err := c.Finish(outputs, nil)
		return Trace{Graph: g}, err
	}
	return source
}

func (l layer) trace(rows int) (*graphtest.Case, values) {
	c := graphtest.NewCase(1)
	x := c.Random(tensor.Float32, rows, 4)
	c.Origin = graph.Origin{Scope: "odd", Component: "test"}
	y := l(c, x, rows)
	c.Origin = graph.Origin{Scope: "after", Component: "test"}
	return c, values{c.Op("neg", y)}
}

// suite compares ONNX Runtime with the reference interpreter.
type suite struct {
	*tooltest.ONNXRuntime
	dir string
}

func newSuite(t *testing.T) suite { return suite{tooltest.NeedONNXRuntime(t), t.TempDir()} }

func (s suite) write(t *testing.T, m *Model) string {
	file, err := os.CreateTemp(s.dir, "*.onnx")
	tooltest.Check(t, err)
	defer file.Close()
	tooltest.Check(t, m.Write(file))
	return file.Name()
}

func (s suite) compare(t *testing.T, name string, source Source, c *graphtest.Case, outputs values) {
	m, err := Convert(t.Context(), source)
	if err != nil {
		t.Errorf("%s: %v", name, err)
		return
	}
	g, err := c.Finish(outputs, nil)
	tooltest.Check(t, err)
	oracle := c.Interpreter()
	oracle.Start(g)
	tooltest.Check(t, oracle.Run(t.Context(), g.Nodes))
	feed := maps.Clone(c.Feed)
	for name, value := range feed {
		feed[name] = value.Cast(held(value.DType))
	}
	s.Add(t, s.write(t, m), feed, func(result tooltest.ONNXResult) {
		for i, v := range g.Outputs {
			tolerance := map[tensor.DType]float64{tensor.Float32: 1e-5, tensor.Float16: 1.0 / (1 << 10), tensor.BFloat16: 1.0 / (1 << 7)}[v.DType]
			if err := result.Differs(source.Outputs[i], tensor.FromFloat64s(held(v.DType), v.Shape, oracle.Value(v)), tolerance); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func fixed(c *graphtest.Case, outputs values) Source {
	source := sourceOf(func(int) (*graphtest.Case, values) { return c, outputs })
	source.Fixed = true
	return source
}

func TestSamples(t *testing.T) {
	t.Parallel()
	s := newSuite(t)
	for _, sample := range graphtest.Samples() {
		for _, dtype := range sample.DTypes {
			c, _, outputs := sample.Trace(dtype)
			name := sample.Name(dtype)
			if slices.Contains([]string{"merge_rows", "host_call", "random_uniform", "random_normal", "eigh", "svd"}, sample.Op) ||
				(sample.Op == "scatter" && !strings.Contains(name, `"add"`)) {
				if _, err := Convert(t.Context(), fixed(c, outputs)); err == nil {
					t.Errorf("%s was exported", name)
				}
				continue
			}
			s.compare(t, name, fixed(c, outputs), c, outputs)
		}
	}
	s.Finish(t)
}

func TestEdgeValues(t *testing.T) {
	t.Parallel()
	s, c := newSuite(t), graphtest.NewCase(1)
	x := c.Values(tensor.Float32, shape{12}, math.NaN(), math.Inf(1), math.Inf(-1), 3e9, -3e9, 1e30, -1.75, 2.5, 0, 1.0001, 100, -100)
	n := c.Values(tensor.Int32, shape{5, 1}, 7, -7, 0, 1, 100)
	outputs := values{
		c.Cast(x, tensor.Int32), c.Cast(x, tensor.Int64), c.Cast(x, tensor.Bool), c.Op("is_finite", x), c.Op("softplus", x), c.Op("round", x),
		c.Cast(c.Cast(x, tensor.Float16), tensor.Float32), c.Cast(c.Cast(x, tensor.BFloat16), tensor.Float32), c.Op("log1p", x),
		c.Cast(c.Values(tensor.Int64, shape{3}, 1<<40, -1<<40, 5), tensor.Int32), c.Div(n, c.Values(tensor.Int32, shape{3}, 0, 2, -2)),
		c.Scale(c.Op("log1p", c.Values(tensor.Float32, shape{4}, 1e-9, -0.019, 0.019, 0.021)), 1e9),
	}
	s.compare(t, "edges", fixed(c, outputs), c, outputs)

	c = graphtest.NewCase(1)
	m, err := Convert(t.Context(), fixed(c, values{c.Op("gather", c.Random(tensor.Float32, 3), c.Values(tensor.Int32, nil, -1))}))
	tooltest.Check(t, err)
	s.Add(t, s.write(t, m), c.Feed, func(result tooltest.ONNXResult) {
		if result.Err == nil || !strings.Contains(result.Err.Error(), "out of data bounds") {
			t.Errorf("a negative index gave %v", result.Err)
		}
	})
	s.Finish(t)
}

func images(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
	weights := func(dims ...int) *graph.Value {
		return c.Reshape(c.Op("sin", c.Call("iota", graph.Attrs{"length": shape(dims).Size(), "dtype": tensor.Float32})), dims)
	}
	x = c.Call("conv2d", graph.Attrs{"padding": "same"}, c.Call("reshape", graph.Attrs{"shape": shape{-1, 2, 2, 1}}, x), weights(2, 2, 1, 2))
	x = c.Op("relu", c.Add(c.Mul(c.Add(x, weights(2)), weights(2, 1)), weights(2, 1, 2)))
	return c.Call("avg_pool2d", graph.Attrs{"size": shape{1, 2}}, c.Add(x, c.Call("conv2d", nil, x, weights(1, 1, 2, 2))))
}

func TestAnyBatchSize(t *testing.T) {
	t.Parallel()
	s, down := newSuite(t), graph.Attrs{"axes": []int{0}}
	for name, l := range map[string]layer{
		"images": images,
		"mean":   func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value { return c.Sub(x, c.Call("mean", down, x)) },
		"count":  func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value { return c.Scale(x, float64(rows)) },
		"batch norm": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			ones := c.Fill(tensor.Type{DType: tensor.Float32, Shape: shape{4}}, 1)
			return c.Op("batch_norm", x, ones, ones)
		},
		"shifted rows": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			return c.Call("slice", graph.Attrs{"axis": 0, "begin": rows - 1, "end": 2*rows - 1}, c.Concat(0, x, x))
		},
		"row against row": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			eye := c.Call("one_hot", graph.Attrs{"depth": rows}, c.Call("iota", graph.Attrs{"length": rows}))
			scores := c.Add(eye, c.Call("matmul", graph.Attrs{"transpose_b": true}, x, x))
			return c.BroadcastTo(c.Reshape(scores, shape{rows, rows, 1}), shape{rows, rows, 2})
		},
	} {
		for _, rows := range []int{1, 7} {
			c, outputs := l.trace(rows)
			s.compare(t, fmt.Sprint(name, " with rows: ", rows), sourceOf(l.trace), c, outputs)
		}
	}
	s.Finish(t)
}

func TestImagesAreTransposedOnlyAtTheEnds(t *testing.T) {
	m, err := Convert(t.Context(), sourceOf(layer(images).trace))
	tooltest.Check(t, err)
	var file strings.Builder
	tooltest.Check(t, m.Write(&file))
	const ends, kernels, operands = 2, 2, 2
	if got := strings.Count(file.String(), "\x22\x09Transpose"); got != ends+kernels+operands {
		t.Errorf("the model has %d transposes", got)
	}
}

func TestALayerThatDiffersIsNamed(t *testing.T) {
	only := func(size int) layer {
		return func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			if rows == size {
				return c.Op("tanh", x)
			}
			return x
		}
	}
	for name, l := range map[string]layer{
		"one row": only(1), "the job's size": only(5), "first": only(firstRows), "second": only(secondRows),
		"root": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			return c.Scale(x, math.Sqrt(float64(rows)))
		},
		"half": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			return c.Call("slice", graph.Attrs{"axis": 0, "end": rows / 2}, x)
		},
		"table": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			return c.Add(x, c.Literal(tensor.New(tensor.Float32, shape{rows, 1})))
		},
		"loop": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			for range rows {
				x = c.Op("neg", x)
			}
			return x
		},
	} {
		source := sourceOf(l.trace)
		if _, err := Convert(t.Context(), source); err == nil || !strings.HasPrefix(err.Error(), `in "odd", test: it computes something else`) {
			t.Errorf("%s: got %v", name, err)
		}
		source.Fixed = true
		if _, err := Convert(t.Context(), source); err != nil {
			t.Errorf("%s at a fixed size: %v", name, err)
		}
	}
}

func TestAModelPastTheLimitIsRefused(t *testing.T) {
	c, weight := graphtest.NewCase(1), tensor.New(tensor.Float32, shape{1 << 20})
	var outputs values
	for i := range maxBytes/len(weight.Data) + 1 {
		v := &graph.Variable{Name: fmt.Sprint("v", i), Type: weight.Type()}
		c.Variables[v], outputs = weight, append(outputs, c.Variable(v))
	}
	if _, err := Convert(t.Context(), fixed(c, outputs)); err == nil || !strings.Contains(err.Error(), "an ONNX file holds at most") {
		t.Errorf("got %v", err)
	}
}

// passThrough gives a graph the inputs and outputs that it would have without a Wrapper, but in the opset of one.
type passThrough struct {
	feed    map[string]*tensor.Tensor
	outputs values
}

func fixedLengths(s shape) (lengths []length) {
	for _, l := range s {
		lengths = append(lengths, length{base: l})
	}
	return lengths
}

func (p passThrough) Before(b *Builder) map[string]string {
	for name, value := range p.feed {
		b.input(name, held(value.DType), fixedLengths(value.Shape))
	}
	return nil
}

func (p passThrough) After(b *Builder, results []string) {
	for i, v := range p.outputs {
		b.output(fmt.Sprint("y", i), results[i], held(v.DType), fixedLengths(v.Shape))
	}
}

func TestOpsThatChangedUpToTheOpsetOfAWrapper(t *testing.T) {
	t.Parallel()
	s, c := newSuite(t), graphtest.NewCase(1)
	x, across := c.Random(tensor.Float32, 3, 4), graph.Attrs{"axes": []int{1}}
	outputs := values{c.Call("max", across, x), c.Call("min", across, x), c.Call("sum", across, x), images(c, x, 3)}
	source := fixed(c, outputs)
	source.Wrapper = passThrough{feed: c.Feed, outputs: outputs}
	s.compare(t, "wrapped", source, c, outputs)
	s.Finish(t)
}
