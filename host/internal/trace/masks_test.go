package trace

import (
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// All axes have one length, so no shape gives away that positions have been mixed or moved.
func TestMasksAreFollowedOnlyWherePositionsStayApart(t *testing.T) {
	type value = *graph.Value
	var b graph.Builder
	fill := func(shape ...int) value { return b.Fill(tensor.Type{DType: tensor.Float32, Shape: shape}, 1) }
	along := func(op string, axis int) func(value) value {
		return func(x value) value { return b.Call(op, graph.Attrs{"axis": axis}, x) }
	}
	transposed := func(order ...int) func(value) value {
		return func(x value) value {
			return b.Call("transpose", graph.Attrs{"permutation": order}, b.BroadcastTo(b.Reshape(x, tensor.Shape{3, 3, 3, 1}), tensor.Shape{3, 3, 3, 3}))
		}
	}
	sum := func(axis int) func(value) value {
		return func(x value) value { return b.Call("sum", graph.Attrs{"axes": axis}, x) }
	}
	byHead := func(x value) value { return b.Op("matmul", b.Reshape(x, tensor.Shape{3, 3, 3, 1}), fill(1, 2)) }
	flattened := func(then func(value) value) func(value) value {
		return func(x value) value { return then(b.Reshape(x, tensor.Shape{3, 9})) }
	}
	offset := b.Scalar(tensor.Int32, 0)
	sliceAt := func(axis int) func(value) value {
		return func(x value) value { return b.Call("dynamic_slice", graph.Attrs{"axis": axis, "length": 3}, x, offset) }
	}
	for name, c := range map[string]struct {
		compute func(x value) value
		isKept  bool
	}{
		"a dense layer":               {func(x value) value { return b.Op("matmul", x, fill(3, 3)) }, true},
		"a product for each head":     {byHead, true},
		"a product along time":        {func(x value) value { return b.Op("matmul", fill(3, 3), x) }, false},
		"products of positions":       {func(x value) value { return b.Call("matmul", graph.Attrs{"transpose_b": true}, x, x) }, false},
		"a sum of features":           {sum(2), true},
		"a sum over time":             {sum(1), false},
		"a sum over the batch":        {sum(0), false},
		"a softmax of features":       {along("softmax", -1), true},
		"a running sum of features":   {along("cumsum", 2), true},
		"a running sum over time":     {along("cumsum", 1), false},
		"sorted features":             {along("sort", 2), true},
		"features at an offset":       {sliceAt(2), true},
		"time at an offset":           {sliceAt(1), false},
		"a product of flattened rows": {flattened(func(x value) value { return b.Op("matmul", x, fill(9, 9)) }), false},
		"reversed flattened rows":     {flattened(along("reverse", 1)), false},
		"reversed time":               {along("reverse", -2), false},
		"transposed features":         {transposed(0, 1, 3, 2), true},
		"transposed time":             {transposed(0, 2, 1, 3), false},
		"a broadcast that moves axes": {func(x value) value { return b.Add(sum(2)(x), fill(3, 3, 3)) }, false},
		"batch statistics":            {func(x value) value { return b.Op("batch_norm", x, fill(3), fill(3)) }, false},
		"a stopped gradient":          {func(x value) value { return b.Op("stop_gradient", x) }, true},
	} {
		x, mask := fill(3, 3, 3), b.Fill(tensor.Type{DType: tensor.Bool, Shape: tensor.Shape{3, 3}}, 1)
		tracker := maskTracker{x: {masks: []value{mask}, width: 3}}
		y := c.compute(x)
		if b.Err() != nil {
			t.Fatal(b.Err())
		}
		got := tracker.of(y)
		if isKept := len(got.masks) == 1 && got.width == y.Shape[2:].Size(); isKept != c.isKept || isKept == (got.lostAt != nil) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
