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

// CheckRepeatedIndices tests the ops that combine several values in one place: scatters, and the gradients of gathers and max pools.
func CheckRepeatedIndices(t *testing.T, device devices.Device) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		t.Run("scatters/"+dtype.String(), func(t *testing.T) {
			c := graphtest.NewCase(1)
			// The run of index 2 is longer than half of all, so it takes every step of a scan.
			indices := c.Values(tensor.Int32, tensor.Shape{21}, 2, 5, 2, graph.Padding, 2, 0, 2)
			x, rows := c.Random(dtype, 7, 3), c.Uniform(dtype, tensor.Shape{21, 3}, 0.8, 1.2)
			merged := c.Calls("merge_rows", graph.Attrs{"rows": 7}, indices, rows)
			outputs := []*graph.Value{merged[0], merged[1], c.Scatter("add", x, merged[0], merged[1])}
			for _, mode := range []string{"add", "sub", "mul", "div", "update"} {
				outputs = append(outputs, c.Scatter(mode, x, indices, rows))
			}
			check(t, device, c, append(outputs, c.Scatter("add", x, c.Values(tensor.Int64, nil, 4), c.Random(dtype, 3)))...)
		})
	}
	t.Run("gathers", func(t *testing.T) {
		c := graphtest.NewCase(1)
		x := c.Random(tensor.Float32, 5, 4)
		rows := c.Op("gather", x, c.Values(tensor.Int64, tensor.Shape{3, 4}, 4, 1, 4))
		along := c.Call("gather_along", graph.Attrs{"axis": 1}, x, c.Values(tensor.Int32, tensor.Shape{5, 6}, 3, 0, 3, 2))
		gradients, err := c.Backward([]*graph.Value{rows, along}, []*graph.Value{x})
		must(t, err)
		check(t, device, c, gradients...)
	})
	for _, attrs := range []graph.Attrs{
		{"size": 2},
		{"size": []int{3, 2}, "strides": []int{2, 1}, "padding": "same"},
		{"size": 2, "strides": 3},
		{"size": 7, "strides": 1, "padding": "same"},
		{"size": 30, "strides": 4, "padding": "same"},
	} {
		t.Run(fmt.Sprint("max_pool2d/", attrs.Key()), func(t *testing.T) {
			c := graphtest.NewCase(1)
			shape := tensor.Shape{2, 9, 7, 2}
			images := []*graph.Value{
				c.Random(tensor.Float32, shape...),
				c.Values(tensor.Float32, shape, 1, 3, 3, 0, 3),
				c.Values(tensor.Float32, shape, math.Inf(-1)),
				c.Values(tensor.Float32, shape, 1, math.NaN(), 2, math.NaN(), 5),
			}
			var pooled []*graph.Value
			for _, x := range images {
				pooled = append(pooled, c.Call("max_pool2d", attrs, x))
			}
			gradients, err := c.Backward(pooled, images)
			must(t, err)
			check(t, device, c, gradients...)
		})
	}
}
