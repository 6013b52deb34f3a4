package onnx

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// square returns constant weights of [4, 4].
func square(c *graphtest.Case) *graph.Value {
	return c.Reshape(c.Op("sin", c.Call("iota", graph.Attrs{"length": 16, "dtype": tensor.Float32})), shape{4, 4})
}

// overColumns is a recurrence with a turn for each column of x. It gives its last state plus all states, each with a weight.
func overColumns(t *testing.T, c *graphtest.Case, x *graph.Value, reverse bool, step func(h *graph.Value) *graph.Value) *graph.Value {
	columns := c.Reshape(c.Call("transpose", graph.Attrs{"permutation": shape{1, 0}}, x), shape{4, x.Shape[0], 1})
	scan := graph.Scan{Length: 4, Reverse: reverse, Carries: values{c.Fill(x.Type, 0.5)}, Sequences: values{columns}}
	results := devicetest.Scan(t, &c.Builder, scan, func(loop *graph.Loop) (carries, outputs values) {
		h := c.Op("tanh", c.Add(step(loop.Carries[0]), loop.Slices[0]))
		return values{h}, values{h}
	})
	weighted := c.Mul(results[1], c.Cast(c.Reshape(square(c), shape{4, 1, 4}), x.DType))
	return c.Add(results[0], c.Call("sum", graph.Attrs{"axes": 0}, weighted))
}

func TestBodiesAtAnyBatchSize(t *testing.T) {
	t.Parallel()
	s, down := newSuite(t), graph.Attrs{"axes": []int{0}}
	product := func(c *graphtest.Case) func(*graph.Value) *graph.Value {
		return func(h *graph.Value) *graph.Value { return c.Op("matmul", h, c.Cast(square(c), h.DType)) }
	}
	for name, l := range map[string]layer{
		"nested": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			return overColumns(t, c, x, true, func(h *graph.Value) *graph.Value { return overColumns(t, c, h, false, product(c)) })
		},
		"float16": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			return overColumns(t, c, c.Cast(x, tensor.Float16), true, product(c))
		},
		"a mean over rows in a body and after it": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			center := func(h *graph.Value) *graph.Value { return c.Sub(h, c.Call("mean", down, h)) }
			return center(overColumns(t, c, x, false, center))
		},
		"a turn for each row": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			scan := graph.Scan{Length: rows, Reverse: true, Carries: values{c.Call("max", down, x)}, Sequences: values{x}}
			return devicetest.Scan(t, &c.Builder, scan, func(loop *graph.Loop) (carries, outputs values) {
				total := c.Add(c.Scale(loop.Carries[0], 0.5), loop.Slices[0])
				return values{total}, values{c.Add(total, c.Cast(loop.Turn, total.DType))}
			})[1]
		},
		"images in a while loop": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			return devicetest.While(t, &c.Builder, c.Scalar(tensor.Int32, 2), 5, values{x}, func(loop *graph.Loop) values {
				return values{c.Reshape(c.Op("tanh", images(c, loop.Carries[0], rows)), x.Shape)}
			})[0]
		},
		"a branch in every second turn": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			return devicetest.Scan(t, &c.Builder, graph.Scan{Length: 3, Carries: values{x}}, func(loop *graph.Loop) (carries, outputs values) {
				h := loop.Carries[0]
				even := c.Op("equal", c.Op("mod", loop.Turn, c.Like(loop.Turn, 2)), c.Like(loop.Turn, 0))
				then := func() *graph.Value { return overColumns(t, c, h, false, product(c)) }
				return values{devicetest.If(&c.Builder, even, c.Op("neg", h), then)}, nil
			})[0]
		},
		"a branch that is costly only with several rows": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			return devicetest.If(&c.Builder, c.Op("less", c.Like(x, 0), c.Op("max", x)), x, func() *graph.Value {
				y := x
				for range 12 { // 72 nodes, or 60 without the means' factors
					y = c.Add(c.Op("sin", y), c.Call("mean", down, y))
					y = c.Call("reshape", graph.Attrs{"shape": shape{-1, 4}}, y)
					y = c.Op("tanh", y)
				}
				return y
			})
		},
		"a loop's gradient": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			y := overColumns(t, c, x, false, product(c))
			gradients, err := c.Gradients(y, y, values{x})
			tooltest.Check(t, err)
			return gradients[0]
		},
	} {
		for _, rows := range []int{1, 7} {
			c, outputs := l.trace(rows)
			s.compare(t, fmt.Sprint(name, " with rows: ", rows), sourceOf(l.trace), c, outputs)
		}
	}
	s.Finish(t)
}

func TestAnOutputCanFeedAProductToo(t *testing.T) {
	t.Parallel()
	s := newSuite(t)
	for _, inLoop := range []bool{false, true} {
		c := graphtest.NewCase(1)
		x, keys := c.Random(tensor.Float32, 3, 3), c.Random(tensor.Float32, 3, 3)
		attend := func(h *graph.Value) values {
			queries := c.Op("tanh", h)
			return values{queries, c.Add(c.Call("matmul", graph.Attrs{"transpose_b": true}, queries, keys), x)}
		}
		outputs := attend(x)
		if inLoop {
			outputs = devicetest.Scan(t, &c.Builder, graph.Scan{Length: 2, Carries: values{x}}, func(loop *graph.Loop) (carries, outputs values) {
				results := attend(loop.Carries[0])
				return results[:1], results[1:]
			})
		}
		s.compare(t, fmt.Sprint("in a loop: ", inLoop), fixed(c, outputs), c, outputs)
	}
	s.Finish(t)
}

func TestABodyThatDiffersIsNamed(t *testing.T) {
	repeat := func(c *graphtest.Case, x *graph.Value, turns int, op string) *graph.Value {
		return devicetest.Scan(t, &c.Builder, graph.Scan{Length: turns, Carries: values{x}}, func(loop *graph.Loop) (carries, outputs values) {
			return values{c.Op(op, loop.Carries[0])}, nil
		})[0]
	}
	for name, l := range map[string]layer{
		"another op": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			return repeat(c, x, 2, map[bool]string{true: "sin", false: "cos"}[rows == 2])
		},
		"other turns": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			return repeat(c, x, min(rows, 3), "sin")
		},
		"another invariant": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			offset := c.Op(map[bool]string{true: "sin", false: "cos"}[rows == 2], x)
			return overColumns(t, c, x, false, func(h *graph.Value) *graph.Value { return c.Add(h, offset) })
		},
	} {
		_, err := Convert(t.Context(), sourceOf(l.trace))
		if err == nil || !strings.HasPrefix(err.Error(), `in "odd", test: it computes something else`) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLinearAlgebraIsStoredOrBecomesALoop(t *testing.T) {
	t.Parallel()
	s := newSuite(t)
	rotation := layer(func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
		w := &graph.Variable{Name: "w", Type: tensor.Type{DType: tensor.Float32, Shape: shape{4, 2}}}
		c.Variables[w] = tensor.FromFloat64s(w.DType, w.Shape, []float64{1, 2, 3, -1, 0, 2, 1, 1})
		return c.Op("matmul", x, c.Op("qr", c.Op("tanh", c.Variable(w))))
	})
	c, outputs := rotation.trace(7)
	s.compare(t, "qr of a weight", sourceOf(rotation.trace), c, outputs)

	eye := func(c *graphtest.Case, side int) *graph.Value {
		return c.Call("one_hot", graph.Attrs{"depth": side}, c.Call("iota", graph.Attrs{"length": side}))
	}
	for name, l := range map[string]layer{
		"a matrix for each row": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			a := c.Add(c.Call("einsum", graph.Attrs{"equation": "bi,bj->bij"}, x, x), eye(c, 4))
			return c.Op("solve", c.Op("cholesky", a), c.Op("qr", a))
		},
		"row against row": func(c *graphtest.Case, x *graph.Value, rows int) *graph.Value {
			return c.Op("solve", c.Add(c.Call("matmul", graph.Attrs{"transpose_b": true}, x, x), eye(c, rows)), x)
		},
	} {
		for _, rows := range []int{1, 7} {
			c, outputs := l.trace(rows)
			s.compare(t, name, sourceOf(l.trace), c, outputs)
		}
	}
	s.Finish(t)

	whitening := layer(func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
		return c.Mul(x, c.Op("eigh", c.Call("matmul", graph.Attrs{"transpose_a": true}, x, x)))
	})
	_, err := Convert(t.Context(), sourceOf(whitening.trace))
	if err == nil || !strings.HasPrefix(err.Error(), `in "odd", test: ONNX has no operator for eigh`) {
		t.Errorf("got %v", err)
	}
}
