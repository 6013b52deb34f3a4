package devicetest

import (
	"fmt"
	"math"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// testSorting has lines that are long enough for threads and for a partial sort, and full of ties.
func testSorting(t *testing.T, device devices.Device) {
	nan, inf := math.NaN(), math.Inf(1)
	c := graphtest.NewCase(1)
	var outputs []*graph.Value
	for _, x := range []*graph.Value{
		c.Values(tensor.Float32, tensor.Shape{2, 40}, nan, 0, inf, math.Copysign(0, -1), -inf, -nan, 1e-42, -1e-42, math.MaxFloat32),
		c.Random(tensor.BFloat16, 5, 3000),
		c.Values(tensor.Int32, tensor.Shape{50}, math.MaxInt32, math.MinInt32, 1<<24+1, 1<<24),
		c.Values(tensor.Int64, tensor.Shape{50}, 1<<40+1, -1<<40, 1<<40, 1),
	} {
		outputs = append(outputs, c.Op("argsort", x), c.Call("argsort", graph.Attrs{"descending": true}, x))
		outputs = append(outputs, c.Calls("top_k", graph.Attrs{"k": 5}, x)[1])
	}
	check(t, device, c, outputs...)
}

func testOffsetErrors(t *testing.T, device devices.Device) {
	for _, op := range []string{"dynamic_slice", "dynamic_update_slice", "take_along_axis"} {
		c := graphtest.NewCase(1)
		c.Origin = origin
		offset := c.Values(tensor.Int64, nil, 3)
		x := c.Random(tensor.Float32, 5)
		var y *graph.Value
		want := "offset %d is out of range: for the slice to fit, it must be from 0 to 3"
		switch op {
		case "dynamic_slice":
			y = c.Call(op, graph.Attrs{"axis": 0, "length": 2}, x, offset)
		case "dynamic_update_slice":
			y = c.Call(op, graph.Attrs{"axis": 0}, x, c.Random(tensor.Float32, 2), offset)
		default:
			y = c.Op(op, c.Random(tensor.Float32, 3, 4), c.Reshape(offset, tensor.Shape{1, 1}))
			want = "index %d is out of range: it must be from 0 to 3"
		}
		executable := compile(t, device, finish(t, c, y))
		run(t, executable, c.Feed)
		for _, stray := range []int64{4, -1, 1 << 32} {
			c.Feed["x0"].Set(0, float64(stray))
			_, err := executable.Run(t.Context(), []devices.Feed{c.Feed})
			mustSay(t, err, originText+fmt.Sprintf(want, stray))
		}
	}
}

// testMatrices has enough matrices for threads, of which the first that does not suit must be named.
func testMatrices(t *testing.T, device devices.Device) {
	c := graphtest.NewCase(1)
	c.Origin = origin
	x := c.Values(tensor.Float32, tensor.Shape{300, 2, 2}, 4, 1, 1, 3, 2, -1, -1, 5, 9, 2, 2, 1)
	l := c.Op("cholesky", x)
	outputs := append(c.Calls("eigh", nil, x), c.Op("solve", l, c.Random(tensor.Float32, 2)))
	check(t, device, c, outputs...)

	executable := compile(t, device, finish(t, c, l))
	c.Feed["x0"].Set(4*170, -1)
	c.Feed["x0"].Set(4*299, -1)
	_, err := executable.Run(t.Context(), []devices.Feed{c.Feed})
	mustMention(t, err, originText+"cholesky: matrix 171 of 300 is not positive definite")

	c.Feed["x0"].Set(4*170, math.Inf(1))
	c.Feed["x0"].Set(4*299, math.NaN())
	check(t, device, c, l)
}
