package onnx

import (
	"fmt"
	"math"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestOpsAlongAnAxis(t *testing.T) {
	t.Parallel()
	s, c := newSuite(t), graphtest.NewCase(1)
	nan, inf := math.NaN(), math.Inf(1)
	x := c.Values(tensor.Float32, shape{2, 40}, nan, 0, inf, math.Copysign(0, -1), -inf, -nan, math.MaxFloat32)
	best := c.Calls("top_k", graph.Attrs{"k": 3}, x)[1]
	outputs := values{c.Op("argsort", x), c.Call("argsort", graph.Attrs{"descending": true}, x), best}
	s.compare(t, "ties and NaN", fixed(c, outputs), c, outputs)

	c = graphtest.NewCase(1)
	x = c.Random(tensor.Float32, 2, 5)
	outputs, err := c.Backward(values{c.Op("take_along_axis", x, c.Values(tensor.Int32, shape{2, 3}, 4, 4, graph.Padding, 0))}, values{x})
	tooltest.Check(t, err)
	s.compare(t, "a gradient at inference", fixed(c, outputs), c, outputs)

	for _, offset := range []float64{-1, 4} {
		c := graphtest.NewCase(1)
		y := c.Call("dynamic_slice", graph.Attrs{"axis": 0, "length": 2}, c.Random(tensor.Float32, 5), c.Values(tensor.Int32, nil, offset))
		m, err := Convert(t.Context(), fixed(c, values{y}))
		tooltest.Check(t, err)
		s.Add(t, s.write(t, m), c.Feed, func(result tooltest.ONNXResult) {
			if result.Err == nil {
				t.Errorf("the runtime took the offset %v", offset)
			}
		})
	}

	down := graph.Attrs{"axis": 0}
	for name, l := range map[string]layer{
		"along the rows": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			return c.Add(c.Call("cumsum", down, c.Call("reverse", down, c.Call("sort", down, x))), c.Call("rank_data", down, x))
		},
		"within a row": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			best := c.Call("top_k", graph.Attrs{"k": 2}, x)
			return c.Call("dynamic_update_slice", graph.Attrs{"axis": 1}, x, best, c.Scalar(tensor.Int32, 1))
		},
		"einsum": func(c *graphtest.Case, x *graph.Value, _ int) *graph.Value {
			pairs := c.Call("einsum", graph.Attrs{"equation": "ai,bi->ab"}, x, x)
			return c.Call("einsum", graph.Attrs{"equation": "bb,bi,bi->b"}, pairs, x, x)
		},
	} {
		for _, rows := range []int{1, 7} {
			c, outputs := l.trace(rows)
			s.compare(t, fmt.Sprint(name, " with rows: ", rows), sourceOf(l.trace), c, outputs)
		}
	}
	s.Finish(t)
}
