package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

func init() {
	attrs := slices.Concat([]Attr{
		{Name: "strides", Kind: KindInts, Default: []int{1}}, {Name: "dilations", Kind: KindInts, Default: []int{1}},
		{Name: "groups", Kind: KindInt, Default: 1},
	}, paddingAttrs)
	define(Op{
		Name: "conv2d", Inputs: names("x kernel"), Attrs: attrs,
		Doc: "Convolves NHWC images with a kernel of [height, width, in / groups, out]. " +
			"padding is valid or same; pads gives top, bottom, left and right instead.",
		expand: func(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
			w, err := convWindow(in[0].Shape, in[1].Shape, a)
			if err = cmp.Or(err, floats.check(in...)); err != nil {
				return nil, err
			}
			return b.apply(ops["conv"], in, Attrs{"window": w}, nil)
		},
	})
	define(Op{
		Name: "conv2d_transpose", Inputs: names("x kernel"), Attrs: slices.Concat([]Attr{{Name: "size", Kind: KindInts}}, attrs),
		Doc:    "The transpose of the conv2d, with the same kernel and attributes, that turns images of size [height, width] into x's shape.",
		expand: expandConvTranspose,
	})

	defineWindowed("conv", "x kernel", "conv2d with its geometry worked out.", Traits{Contraction: true}, Window.OutShape,
		func(w *Window, in [][]float64, y []float64) {
			w.eachProduct(func(x, k, out, count int) {
				for f := range count {
					y[out+f] += in[0][x] * in[1][k+f]
				}
			})
		},
		func(b *Builder, n *Node, g []*Value) []*Value {
			return list(b.Call("conv_input_grad", n.Attrs, g[0], n.Inputs[1]), b.Call("conv_kernel_grad", n.Attrs, n.Inputs[0], g[0]))
		})
	defineWindowed("conv_input_grad", "dy kernel", "The gradient of conv's x.", Traits{Contraction: true}, Window.InShape,
		func(w *Window, in [][]float64, dx []float64) {
			w.eachProduct(func(x, k, out, count int) {
				for f := range count {
					dx[x] += in[0][out+f] * in[1][k+f]
				}
			})
		},
		func(b *Builder, n *Node, g []*Value) []*Value {
			return list(b.Call("conv", n.Attrs, g[0], n.Inputs[1]), b.Call("conv_kernel_grad", n.Attrs, g[0], n.Inputs[0]))
		})
	defineWindowed("conv_kernel_grad", "x dy", "The gradient of conv's kernel.", Traits{Contraction: true}, Window.KernelShape,
		func(w *Window, in [][]float64, dk []float64) {
			w.eachProduct(func(x, k, out, count int) {
				for f := range count {
					dk[k+f] += in[0][x] * in[1][out+f]
				}
			})
		},
		func(b *Builder, n *Node, g []*Value) []*Value {
			return list(b.Call("conv_input_grad", n.Attrs, n.Inputs[1], g[0]), b.Call("conv", n.Attrs, n.Inputs[0], g[0]))
		})
}

func convWindow(images, kernel tensor.Shape, a Attrs) (Window, error) {
	if len(kernel) != 4 || kernel.Size() == 0 {
		return Window{}, errors.New("the kernel must be [height, width, in / groups, out], with no empty axis")
	}
	w, err := newWindow(images, kernel[:2], a.Ints("strides"), a.Ints("dilations"), a)
	if err != nil {
		return Window{}, err
	}
	w.Groups, w.OutChannels = a.Int("groups"), kernel[3]
	if w.Groups < 1 || w.InChannels%w.Groups != 0 || w.OutChannels%w.Groups != 0 {
		return Window{}, fmt.Errorf("%d groups do not divide %d input and %d output channels", w.Groups, w.InChannels, w.OutChannels)
	}
	if kernel[2] != w.InChannels/w.Groups {
		return Window{}, fmt.Errorf("the kernel takes %d channels per group, but the images have %d", kernel[2], w.InChannels/w.Groups)
	}
	return w, nil
}

func expandConvTranspose(b *Builder, in []*Value, a Attrs) ([]*Value, error) {
	x, kernel := in[0].Shape, in[1].Shape
	size, err := pair("size", a.Ints("size"))
	if err = cmp.Or(err, floats.check(in...)); err != nil {
		return nil, err
	}
	if groups := a.Int("groups"); len(x) != 4 || len(kernel) != 4 || groups < 1 || groups > maxWindowAttr {
		return nil, errors.New("x and the kernel need 4 axes, and groups must be from 1 to 2^20")
	}
	w, err := convWindow(tensor.Shape{x[0], size[0], size[1], kernel[2] * a.Int("groups")}, kernel, a)
	if err != nil {
		return nil, err
	}
	if !w.OutShape().Equal(x) {
		return nil, fmt.Errorf("convolving images of %dx%d gives %v, not x's shape", size[0], size[1], w.OutShape())
	}
	return b.apply(ops["conv_input_grad"], in, Attrs{"window": w}, nil)
}

// eachProduct visits a convolution's multiplications: input element x meets count
// consecutive kernel elements from k, for consecutive output elements from out.
func (w *Window) eachProduct(visit func(x, k, out, count int)) {
	inPerGroup, outPerGroup := w.InChannels/w.Groups, w.OutChannels/w.Groups
	for out := range w.outPixels() {
		w.eachTap(out, func(in, tap int) {
			for c := range w.InChannels {
				first := c / inPerGroup * outPerGroup
				visit(in*w.InChannels+c, (tap*inPerGroup+c%inPerGroup)*w.OutChannels+first, out*w.OutChannels+first, outPerGroup)
			}
		})
	}
}
