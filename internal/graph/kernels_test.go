package graph_test

import (
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func TestLowerMatchesTheReferenceKernel(t *testing.T) {
	lowered := map[*graph.Op]bool{}
	for _, sample := range graphtest.Samples() {
		for _, dtype := range sample.DTypes {
			c, inputs, outputs := sample.Trace(dtype)
			gradients, err := c.Backward(outputs, inputs)
			must(t, err)
			g, err := c.Finish(append(outputs, gradients...), nil)
			must(t, err)
			for _, node := range g.Nodes {
				if node.Op.Lower != nil {
					lowered[node.Op] = true
					t.Run(sample.Name(dtype), func(t *testing.T) { checkLower(t, c, g, node) })
				}
			}
		}
	}
	for _, op := range graph.Ops() {
		if op.Lower != nil && !lowered[op] {
			t.Errorf("no sample lowers %s", op.Name)
		}
	}
}

func checkLower(t *testing.T, c *graphtest.Case, g *graph.Graph, node *graph.Node) {
	var b graph.Builder
	for b.Len() < len(g.Nodes) { // so that the new nodes sort after g's
		b.Scalar(f32, 0)
	}
	results := node.Op.Lower(&b, node.Inputs, node.Attrs)
	must(t, b.Err())
	got, want := evaluate(t, c, results...), evaluate(t, c, node.Outputs...)
	for i, output := range node.Outputs {
		tolerance := map[tensor.DType]float64{f32: 1e-6, tensor.Float16: 0x1p-10, tensor.BFloat16: 0x1p-7}[output.DType]
		if !results[i].Equal(output.Type) || !slices.EqualFunc(got[i], want[i], func(x, y float64) bool { return near(x, y, tolerance) }) {
			t.Errorf("result %d of %s is %v %v, want %v %v", i, node.Op.Name, results[i].Type, got[i], output.Type, want[i])
		}
	}
}

func TestKernelsGiveWorkedValues(t *testing.T) {
	c := graphtest.NewCase(1)
	count := func(dims ...int) *graph.Value { // 1, 2, 3, ...
		return c.Reshape(c.Add(c.Call("iota", attrs{"length": shape(dims).Size(), "dtype": f32}), c.Scalar(f32, 1)), dims)
	}
	ints := func(values ...float64) *graph.Value { return c.Values(tensor.Int32, shape{len(values)}, values...) }
	image, kernel, matrix := count(1, 3, 3, 1), count(2, 2, 1, 1), count(2, 3)
	normalized := c.Calls("batch_norm", attrs{"epsilon": 3}, c.Values(f32, shape{2, 1}, 1, 3), vector(c, 4), vector(c, 10))
	merged := c.Calls("merge_rows", attrs{"rows": 9}, ints(7, 2, graph.Padding, 7), count(4))
	masked := vector(c, -1e30, -1e30)
	for name, test := range map[string]struct {
		y    *graph.Value
		want []float64
	}{
		"conv valid":       {c.Op("conv2d", image, kernel), []float64{37, 47, 67, 77}},
		"conv same":        {c.Call("conv2d", attrs{"padding": "same", "strides": 2}, image, kernel), []float64{37, 21, 23, 9}},
		"conv dilated":     {c.Call("conv2d", attrs{"dilations": 2, "pads": []int{1, 0, 0, 0}}, image, kernel), []float64{36, 64}},
		"conv groups":      {c.Call("conv2d", attrs{"groups": 2}, count(1, 1, 1, 4), count(1, 1, 2, 2)), []float64{7, 22}},
		"conv transpose":   {c.Call("conv2d_transpose", attrs{"size": []int{2, 3}}, count(1, 1, 2, 1), kernel), []float64{1, 4, 4, 3, 10, 8}},
		"max pool":         {c.Call("max_pool2d", attrs{"size": 2, "padding": "same"}, c.Op("neg", image)), []float64{-1, -3, -7, -9}},
		"avg pool":         {c.Call("avg_pool2d", attrs{"size": 2, "padding": "same"}, image), []float64{3, 4.5, 7.5, 9}},
		"matmul":           {c.Op("matmul", matrix, count(3, 2)), []float64{22, 28, 49, 64}},
		"matmul of a^T":    {c.Call("matmul", attrs{"transpose_a": true}, matrix, count(2, 1)), []float64{9, 12, 15}},
		"matmul of b^T":    {c.Call("matmul", attrs{"transpose_b": true}, count(2, 1, 2), count(2, 1, 2)), []float64{5, 25}},
		"transpose":        {c.Call("transpose", attrs{"permutation": []int{1, 2, 0}}, count(2, 2, 2)), []float64{1, 5, 2, 6, 3, 7, 4, 8}},
		"slice":            {c.Call("slice", attrs{"axis": 1, "begin": -2}, matrix), []float64{2, 3, 5, 6}},
		"concat":           {c.Concat(1, count(2, 1), matrix), []float64{1, 1, 2, 3, 2, 4, 5, 6}},
		"pad":              {c.Call("pad", attrs{"pads": []int{1, 0, 0, 1}, "value": 9}, count(1, 2)), []float64{9, 9, 9, 1, 2, 9}},
		"broadcast":        {c.Sub(count(2, 1), count(3)), []float64{0, -1, -2, 1, 0, -1}},
		"sum":              {c.Call("sum", attrs{"axes": []int{0, 2}}, count(2, 2, 2)), []float64{14, 22}},
		"min":              {c.Call("min", attrs{"axes": 1}, matrix), []float64{1, 4}},
		"mean":             {c.Call("mean", attrs{"axes": 0}, matrix), []float64{2.5, 3.5, 4.5}},
		"mean of nothing":  {c.Op("mean", count(0)), []float64{0}},
		"max of nothing":   {c.Op("max", count(0)), []float64{math.Inf(-1)}},
		"argmax":           {c.Call("argmax", attrs{"axis": 0}, c.Values(f32, shape{3, 2}, 1, 5, 3, 5, 3, 0)), []float64{1, 0}},
		"variance":         {c.Calls("moments", nil, vector(c, 0, 0, 0, 4))[1], []float64{3}},
		"batch norm":       {c.Concat(0, c.Reshape(normalized[0], shape{2}), normalized[1], normalized[2]), []float64{8, 12, 2, 1}},
		"softmax":          {c.Op("softmax", vector(c, 0, math.Log(3))), []float64{0.25, 0.75}},
		"masked softmax":   {c.Op("softmax", masked), []float64{0.5, 0.5}},
		"masked entropy":   {c.Op("softmax_cross_entropy", masked, c.Scalar(tensor.Int32, 0)), []float64{math.Ln2}},
		"cross entropy":    {c.Op("softmax_cross_entropy", c.Values(f32, shape{2, 2}, 0, math.Log(3)), ints(0, graph.Padding)), []float64{2 * math.Ln2, 0}},
		"gather":           {c.Call("gather", attrs{"axis": 1}, matrix, ints(2, graph.Padding, 0)), []float64{3, 0, 1, 6, 0, 4}},
		"index_add":        {c.Op("index_add", count(3), ints(2, 0, 2), count(3)), []float64{3, 2, 7}},
		"scatter in order": {c.Scatter("update", count(2), ints(0, 0), vector(c, 8, 9)), []float64{9, 2}},
		"one_hot":          {c.Call("one_hot", attrs{"depth": 2}, ints(1, graph.Padding)), []float64{0, 1, 0, 0}},
		"merged indices":   {c.Op("equal", merged[0], ints(2, 7, graph.Padding, graph.Padding)), []float64{1, 1, 1, 1}},
		"merged values":    {merged[1], []float64{2, 5, 0, 0}},
		"integer div":      {c.Div(ints(7, -7, 7), ints(2, 2, -2)), []float64{3, -3, -3}},
		"integer mod":      {c.Op("mod", ints(7, -7, 7, -6), ints(3, 3, -3, 3)), []float64{1, 2, -2, 0}},
		"float mod":        {c.Op("mod", vector(c, -7.5, 7.5), vector(c, 2, -2)), []float64{0.5, -0.5}},
		"float16 mod":      {c.Op("mod", c.Values(tensor.Float16, shape{2}, 60000, 10000), c.Values(tensor.Float16, shape{2}, 0.5, 3)), []float64{0, 1}},
		"round":            {c.Op("round", vector(c, 0.5, 1.5, -2.5)), []float64{0, 2, -2}},
		"softplus":         {c.Op("softplus", vector(c, -1000, 0, 1000)), []float64{0, math.Ln2, 1000}},
		"greater_equal":    {c.Op("greater_equal", count(3), vector(c, 2)), []float64{0, 1, 1}},
		"float32 overflow": {c.Op("exp", vector(c, 89)), []float64{math.Inf(1)}},
	} {
		t.Run(name, func(t *testing.T) { equalValues(t, evaluate(t, c, test.y), [][]float64{test.want}) })
	}
}

func TestRandomOpsHaveTheirDistributions(t *testing.T) {
	const n = 40000
	c := graphtest.NewCase(1)
	for op, want := range map[string][2]float64{"random_uniform": {0.5, 1.0 / 12}, "random_normal": {0, 1}} {
		first, second := c.Draw(op, shape{n}), c.Draw(op, shape{n})
		// Two draws are independent if the variance of their sum is twice that of one.
		got := evaluate(t, c, c.Calls("moments", nil, c.Add(first, second))...)
		mean, variance := got[0][0]/2, got[1][0]/2
		if math.Abs(mean-want[0]) > 4*math.Sqrt(want[1]/n) || math.Abs(variance/want[1]-1) > 4*math.Sqrt(2.0/n) {
			t.Errorf("%s has mean %v and variance %v, want %v", op, mean, variance, want)
		}
	}
}
