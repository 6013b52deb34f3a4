package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// maxWindowAttr bounds sizes, strides, dilations and pads, so that their products cannot overflow.
const maxWindowAttr = 1 << 20

// Window is the geometry of a convolution or a pool, and of its gradients, over
// NHWC images. Pairs are height then width.
type Window struct {
	Batch, InChannels, OutChannels, Groups         int
	In, Out, Size, Stride, Dilation, Before, After [2]int
}

// WindowOf returns the geometry of a convolution or pooling node. For a gradient
// node it is that of the forward op.
func WindowOf(n *Node) Window { return get[Window](n.Attrs, "window") }

var (
	paddingAttrs = []Attr{{Name: "padding", Kind: KindString, Default: "valid"}, {Name: "pads", Kind: KindInts, Optional: true}}
	windowAttr   = Attr{Name: "window", Kind: kindOpaque}
)

// InShape returns the shape of the forward op's input.
func (w Window) InShape() tensor.Shape { return tensor.Shape{w.Batch, w.In[0], w.In[1], w.InChannels} }

// OutShape returns the shape of the forward op's result.
func (w Window) OutShape() tensor.Shape {
	return tensor.Shape{w.Batch, w.Out[0], w.Out[1], w.OutChannels}
}

// KernelShape returns the shape of a convolution's HWIO kernel.
func (w Window) KernelShape() tensor.Shape {
	return tensor.Shape{w.Size[0], w.Size[1], w.InChannels / w.Groups, w.OutChannels}
}

// pair reads an attribute that is one positive number, or one each for height and width.
func pair(name string, values []int) ([2]int, error) {
	if len(values) < 1 || len(values) > 2 || slices.Min(values) < 1 || slices.Max(values) > maxWindowAttr {
		return [2]int{}, fmt.Errorf("%s must be one or two numbers from 1 to 2^20, not %v", name, values)
	}
	return [2]int{values[0], values[len(values)-1]}, nil
}

// newWindow works out the padding and the output size for images of the given shape.
func newWindow(images tensor.Shape, size, strides, dilations []int, a Attrs) (Window, error) {
	if len(images) != 4 {
		return Window{}, fmt.Errorf("the input must be [batch, height, width, channels], not %v", images)
	}
	w := Window{Batch: images[0], In: [2]int(images[1:3]), InChannels: images[3], OutChannels: images[3], Groups: 1}
	var errs [3]error
	w.Size, errs[0] = pair("the window's size", size)
	w.Stride, errs[1] = pair("strides", strides)
	w.Dilation, errs[2] = pair("dilations", dilations)
	if err := cmp.Or(errs[:]...); err != nil {
		return Window{}, err
	}
	padding := a.Text("padding")
	pads, explicit := a["pads"].([]int)
	switch {
	case padding != "valid" && padding != "same":
		return Window{}, fmt.Errorf("padding must be valid or same, not %q", padding)
	case explicit && padding == "same":
		return Window{}, errors.New("give pads or padding same, not both")
	case explicit && (len(pads) != 4 || slices.Min(pads) < 0 || slices.Max(pads) > maxWindowAttr):
		return Window{}, fmt.Errorf("pads must be top, bottom, left and right, each from 0 to 2^20, not %v", pads)
	}
	for i := range 2 {
		reach := (w.Size[i]-1)*w.Dilation[i] + 1
		if explicit {
			w.Before[i], w.After[i] = pads[2*i], pads[2*i+1]
		} else if padding == "same" {
			out := (w.In[i] + w.Stride[i] - 1) / w.Stride[i]
			total := max((out-1)*w.Stride[i]+reach-w.In[i], 0)
			w.Before[i], w.After[i] = total/2, total-total/2
		}
		padded := w.Before[i] + w.In[i] + w.After[i]
		if w.In[i] == 0 || padded < reach {
			return Window{}, fmt.Errorf("a window that spans %d pixels does not fit images of %dx%d", reach, w.In[0], w.In[1])
		}
		w.Out[i] = (padded-reach)/w.Stride[i] + 1
	}
	return w, nil
}

// eachTap visits the input pixels under output pixel out, with their positions
// in the window. Pixels are numbered across the batch; padding is left out.
func (w *Window) eachTap(out int, visit func(in, tap int)) {
	image, row, column := out/(w.Out[0]*w.Out[1]), out/w.Out[1]%w.Out[0], out%w.Out[1]
	top, firstRow, endRow := w.span(0, row)
	left, firstColumn, endColumn := w.span(1, column)
	for i := firstRow; i < endRow; i++ {
		for j := firstColumn; j < endColumn; j++ {
			visit((image*w.In[0]+top+i*w.Dilation[0])*w.In[1]+left+j*w.Dilation[1], i*w.Size[1]+j)
		}
	}
}

// span returns where the window of an output position starts on one axis, and which
// of its taps lie inside the image. A window may be far larger than the image.
func (w *Window) span(axis, out int) (start, first, end int) {
	start = out*w.Stride[axis] - w.Before[axis]
	tapsBefore := func(pixel int) int { return (max(pixel-start, 0) + w.Dilation[axis] - 1) / w.Dilation[axis] }
	return start, tapsBefore(0), min(tapsBefore(w.In[axis]), w.Size[axis])
}

func (w *Window) outPixels() int { return w.Batch * w.Out[0] * w.Out[1] }

// defineWindowed defines a primitive whose only attribute is its Window.
func defineWindowed(name, inputs, doc string, traits Traits, shape func(Window) tensor.Shape,
	reference func(w *Window, in [][]float64, out []float64), gradient func(*Builder, *Node, []*Value) []*Value,
) {
	traits.Window = true
	define(Op{
		Name: name, Internal: true, Inputs: names(inputs), Doc: doc, Attrs: []Attr{windowAttr}, Traits: traits, gradient: gradient,
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			return one(in[0].DType, shape(get[Window](a, "window")))
		},
		reference: func(n *Node, in, out [][]float64) error {
			w := WindowOf(n)
			reference(&w, in, out[0])
			return nil
		},
	})
}
