package hlo

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// pair is a number for the height and one for the width.
type pair = [2]int

var ones = pair{1, 1}

func pairOf(f func(axis int) int) pair { return pair{f(0), f(1)} }

// nhwc gives the batch and the channels the number rest.
func nhwc(p pair, rest int) string { return array(rest, p[0], p[1], rest) }

// overhang is how many pixels follow the first one of the last window, which may start in the padding.
func overhang(g graph.Window) pair {
	return pairOf(func(i int) int { return g.In[i] + g.Before[i] - (g.Out[i]-1)*g.Stride[i] - 1 })
}

// reach is how many pixels of a window follow its first.
func reach(g graph.Window, axis int) int { return (g.Size[axis] - 1) * g.Dilation[axis] }

// backwardPadding goes before the spread-out gradient of a result, so that a reversed window finds the input's.
func backwardPadding(g graph.Window) pair {
	return pairOf(func(i int) int { return reach(g, i) - g.Before[i] })
}

type convolution struct {
	axes                                                 string
	stride, imageDilation, kernelDilation, before, after pair
	featureGroups, batchGroups                           int
}

func (w *writer) convolve(c convolution, images, kernel value, shape tensor.Shape) value {
	attrs := fmt.Sprintf("dimension_numbers = #stablehlo.conv<%s>, window_strides = %s, lhs_dilation = %s, rhs_dilation = %s, "+
		"padding = dense<[[%d, %d], [%d, %d]]> : tensor<2x2xi64>, feature_group_count = %d : i64, batch_group_count = %d : i64, %s",
		c.axes, array(c.stride[:]...), array(c.imageDilation[:]...), array(c.kernelDilation[:]...),
		c.before[0], c.after[0], c.before[1], c.after[1], max(c.featureGroups, 1), max(c.batchGroups, 1), precision(images.DType))
	// cuDNN has no convolution from 16 bits to float32, so for such a result XLA widens the operands, which rules out tensor cores.
	dtype := images.DType
	if dtype == tensor.Float16 && !w.WidensFloat16 {
		dtype = tensor.Float32
	}
	return w.emit("convolution", typed(dtype, shape), attrs, images, kernel)
}

const forwardAxes = "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"

func (w *writer) conv(g graph.Window, x, kernel value) value {
	return w.convolve(convolution{
		axes: forwardAxes, stride: g.Stride, imageDilation: ones, kernelDilation: g.Dilation, before: g.Before, after: g.After, featureGroups: g.Groups,
	}, x, kernel, g.OutShape())
}

func (w *writer) convInputGradient(g graph.Window, dy, kernel value) value {
	in, out := g.InChannels/g.Groups, g.OutChannels/g.Groups
	kernel = w.transpose(w.reshape(kernel, tensor.Shape{g.Size[0], g.Size[1], in, g.Groups, out}), 0, 1, 4, 3, 2)
	kernel = w.reshape(kernel, tensor.Shape{g.Size[0], g.Size[1], out, g.InChannels})
	// With the reversal last, XLA finds cuDNN's own kernel for this gradient, which does not multiply the zeros between strides.
	kernel = w.emit("reverse", kernel.Type, "dimensions = "+array(0, 1), kernel)
	return w.convolve(convolution{
		axes: forwardAxes, stride: ones, imageDilation: g.Stride, kernelDilation: g.Dilation,
		before: backwardPadding(g), after: overhang(g), featureGroups: g.Groups,
	}, dy, kernel, g.InShape())
}

func (w *writer) convKernelGradient(g graph.Window, x, dy value) value {
	return w.convolve(convolution{
		axes: "[f, 0, 1, b]x[i, 0, 1, o]->[0, 1, b, f]", stride: g.Dilation, imageDilation: ones, kernelDilation: g.Stride,
		before: g.Before, after: pairOf(func(i int) int { return reach(g, i) - overhang(g)[i] }), batchGroups: g.Groups,
	}, x, dy, g.KernelShape())
}

// trimmed drops the taps of a pool that meet only padding, since a window may be far larger than the image.
func trimmed(g graph.Window) graph.Window {
	for i := range 2 {
		idle := max(g.Before[i]-(g.Out[i]-1)*g.Stride[i], 0)
		g.Before[i] -= idle
		g.Size[i] = min(g.Size[i]-idle, g.Before[i]+g.In[i])
		g.After[i] = max(reach(g, i)-overhang(g)[i], 0)
	}
	return g
}

func poolAttrs(g graph.Window) string {
	return fmt.Sprintf("window_dimensions = %s, window_strides = %s, padding = dense<[[0, 0], [%d, %d], [%d, %d], [0, 0]]> : tensor<4x2xi64>",
		nhwc(g.Size, 1), nhwc(g.Stride, 1), g.Before[0], g.After[0], g.Before[1], g.After[1])
}

func (w *writer) reduceWindow(op string, x value, shape tensor.Shape, attrs string) value {
	x = w.widen(x)
	return w.emitWith("reduce_window", typed(x.DType, shape), attrs, []value{x, w.identity(op, x.DType)}, w.combiner(op, x.DType))
}

func (w *writer) pool(op string, g graph.Window, x value) value {
	return w.reduceWindow(op, x, g.OutShape(), poolAttrs(trimmed(g)))
}

func (w *writer) maxPoolGradient(g graph.Window, x, dy value) value {
	x, dy = w.widen(x), w.widen(dy)
	if w.OrdersSums {
		return w.orderedMaxPoolGradient(trimmed(g), x, dy)
	}
	keepsFirst := region{[]tensor.DType{x.DType, x.DType}, func(in []value) value {
		return w.apply("or", w.compare(in[0], "GE", in[1]), w.apply("and", w.compare(in[0], "NE", in[0]), w.compare(in[1], "EQ", in[1])))
	}}
	return w.emitWith("select_and_scatter", x.Type, poolAttrs(trimmed(g)), []value{x, dy, w.identity("add", x.DType)}, keepsFirst, w.combiner("add", x.DType))
}

// perPixel divides each element of a pool's result by the number of pixels in its window.
func (w *writer) perPixel(g graph.Window, y value) value {
	var counts [2]value
	for i := range counts {
		pixels := tensor.New(tensor.Float32, tensor.Shape{g.Out[i]})
		for out := range g.Out[i] {
			start := out*g.Stride[i] - g.Before[i]
			pixels.Set(out, float64(min(start+g.Size[i], g.In[i])-max(start, 0)))
		}
		counts[i] = w.spread(w.literal(pixels), y.Shape, 1+i)
	}
	return w.apply("divide", w.widen(y), w.apply("multiply", counts[:]...))
}

func (w *writer) averagePoolGradient(g graph.Window, dy value) value {
	g = trimmed(g)
	attrs := fmt.Sprintf("edge_padding_low = %s, edge_padding_high = %s, interior_padding = %s",
		nhwc(backwardPadding(g), 0), nhwc(overhang(g), 0), nhwc(pair{g.Stride[0] - 1, g.Stride[1] - 1}, 0))
	shape := tensor.Shape{g.Batch, g.In[0] + reach(g, 0), g.In[1] + reach(g, 1), g.InChannels}
	padded := w.emit("pad", typed(tensor.Float32, shape), attrs, w.perPixel(g, dy), w.identity("add", tensor.Float32))
	return w.reduceWindow("add", padded, g.InShape(), "window_dimensions = "+nhwc(g.Size, 1))
}
