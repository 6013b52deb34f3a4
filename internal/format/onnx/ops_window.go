package onnx

import "github.com/trainhost/trainhost/internal/graph"

func windowAttrs(window graph.Window) Attrs {
	return Attrs{
		"kernel_shape": window.Size[:], "strides": window.Stride[:],
		"pads": []int{window.Before[0], window.Before[1], window.After[0], window.After[1]},
	}
}

// convolve leaves the kernel as it was saved, in HWIO. Runtimes fold its transpose when they load the model.
func (w *writer) convolve(op string, n *graph.Node, a Attrs) string {
	window := graph.WindowOf(n)
	a["dilations"], a["group"] = window.Dilation[:], window.Groups
	return w.Call(op, a, w.channelsFirstOf(n.Inputs[0]), w.transpose(w.plainOf(n.Inputs[1]), 3, 2, 0, 1))
}

func convolution(w *writer, n *graph.Node, _ operands) string {
	return w.convolve("Conv", n, windowAttrs(graph.WindowOf(n)))
}

func transposedConvolution(w *writer, n *graph.Node, _ operands) string {
	window := graph.WindowOf(n)
	unreached := make([]int, 2) // the last pixels, which no window covers
	for i := range unreached {
		covered := (window.Out[i]-1)*window.Stride[i] + (window.Size[i]-1)*window.Dilation[i] + 1
		unreached[i] = window.Before[i] + window.In[i] + window.After[i] - covered
	}
	a := windowAttrs(window)
	a["output_padding"] = unreached
	return w.convolve("ConvTranspose", n, a)
}

// pool relies on AveragePool's default, which leaves the padding out of a mean.
func pool(op string) translation {
	return func(w *writer, n *graph.Node, in operands) string {
		return w.Call(op, windowAttrs(graph.WindowOf(n)), in(n.Inputs[0]))
	}
}
