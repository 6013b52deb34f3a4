package hlo

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// operate writes a node with one result, which is not empty. Its caller gives that the right dtype and shape.
func (w *writer) operate(n *graph.Node, in []value) (result value, known bool) {
	a, out := n.Attrs, n.Outputs[0].Type
	switch n.Op.Name {
	case "concat":
		return w.concat(a.Int("axis"), in...), true
	case "scatter":
		areDistinct := n.Inputs[1].Node.Op.Name == "merge_rows"
		return w.scatter(a.Text("mode"), in[0], in[1], in[2], areDistinct), true
	case "dynamic_update_slice":
		return w.dynamicUpdateSlice(in[0], in[1], in[2], a.Int("axis")), true
	case "sum":
		return w.reduce("add", in[0], a.Ints("axes")...), true
	case "max":
		return w.reduce("maximum", in[0], a.Ints("axes")...), true
	case "min":
		return w.reduce("minimum", in[0], a.Ints("axes")...), true
	}
	if slices.ContainsFunc(n.Inputs, isEmpty) { // a sum of no products, or a gather of padding
		return w.fill(out, 0), true
	}
	if n.Op.Elementwise {
		return w.elementwise(n, in)
	}
	switch window := graph.WindowOf(n); n.Op.Name {
	case "iota":
		result = w.iota(typed(indexType(out.Shape[0]), out.Shape), 0)
	case "noise":
		result = w.noise(w.convert(in[0], tensor.Int64), a.Int("stream"), out.Shape)
	case "reshape":
		result = in[0]
	case "broadcast_to":
		result = w.broadcast(in[0], out.Shape)
	case "transpose":
		result = w.transpose(in[0], a.Ints("permutation")...)
	case "slice":
		result = w.slice(in[0], a.Int("axis"), a.Int("begin"), a.Int("end"))
	case "dynamic_slice":
		result = w.dynamicSlice(in[0], in[1], out.Shape, a.Int("axis"))
	case "reverse":
		result = w.reverseAxis(in[0], a.Int("axis"))
	case "cumsum":
		result = w.cumsum(in[0], a.Int("axis"), a.Bool("exclusive"), a.Bool("reverse"))
	case "sort_order":
		result = w.sortOrder(in[0], a.Int("axis"), a.Int("length"), a.Bool("descending"))
	case "gather_along":
		result = w.gatherAlong(in[0], in[1], a.Int("axis"))
	case "scatter_along":
		result = w.scatterAlong(in[0], in[1], out.Shape, a.Int("axis"))
	case "argmax":
		result = w.argmax(in[0], a.Int("axis"))
	case "dot":
		result = w.dot(n, in[0], in[1])
	case "gather":
		result = w.gather(in[0], in[1], a.Int("axis"))
	case "one_hot":
		result = w.oneHot(in[0], a.Int("depth"))
	case "softmax_cross_entropy":
		result = w.crossEntropy(in[0], in[1])
	case "conv":
		result = w.conv(window, in[0], in[1])
	case "conv_input_grad":
		result = w.convInputGradient(window, in[0], in[1])
	case "conv_kernel_grad":
		result = w.convKernelGradient(window, in[0], in[1])
	case "max_pool":
		result = w.pool("maximum", window, in[0])
	case "max_pool_grad":
		result = w.maxPoolGradient(window, in[0], in[1])
	case "avg_pool":
		result = w.perPixel(window, w.pool("add", window, in[0]))
	case "avg_pool_grad":
		result = w.averagePoolGradient(window, in[0])
	default:
		return value{}, false
	}
	return result, true
}
