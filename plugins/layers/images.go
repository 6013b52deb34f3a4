package layers

import "github.com/trainhost/trainhost/abi/guest"

var images = []guest.Input{{Name: "images", Shape: []int{5, 4, 2}}}

func init() {
	valid := padding{guest.IntsOrWord{Word: "valid"}}
	convolution := conv2D{Strides: []int{1}, DilationRate: []int{1}, Groups: 1, UseBias: true, padding: valid}
	guest.RegisterLayer("conv2d", convolution, guest.Info{
		Doc: "Convolves NHWC images with a kernel of [height, width, in / groups, filters].", Inputs: images, Variables: []string{"kernel", "bias"},
	})
	guest.RegisterLayer("max_pool2d", pool{PoolSize: []int{2}, padding: valid},
		guest.Info{Doc: "The largest pixel in each window. Padding is never the largest.", Inputs: images})
	guest.RegisterLayer("avg_pool2d", pool{average: true, PoolSize: []int{2}, padding: valid},
		guest.Info{Doc: "The mean of each window. Padding does not count.", Inputs: images})
	guest.RegisterLayer("global_avg_pool2d", globalAvgPool2D{},
		guest.Info{Doc: "The mean of each channel over the whole image.", Inputs: images})
}

type padding struct {
	Padding guest.IntsOrWord `option:"padding" choices:"valid same" min:"0" doc:"A rule, or the pixels to add on each side: one number, [height, width] or [top, bottom, left, right]."`
}

// pads returns [top, bottom, left, right], or nil if the padding is a rule.
func (p padding) pads() []int {
	if p.Padding.Word != "" {
		return nil
	}
	n := p.Padding.Ints
	if len(n) == 1 || len(n) == 2 {
		height, width := n[0], n[len(n)-1]
		return []int{height, height, width, width}
	}
	if len(n) != 4 {
		guest.Fail("padding must be one number, [height, width] or [top, bottom, left, right], not %v", n)
	}
	return n
}

// pair reads an option that is one number or [height, width].
func pair(name string, values []int) []int {
	if len(values) != 1 && len(values) != 2 {
		guest.Fail("%s must be one number or [height, width], not %v", name, values)
	}
	return []int{values[0], values[len(values)-1]}
}

func needImages(x guest.Tensor) {
	if x.Rank() != 4 {
		guest.Fail("the input has shape %v, but must be [batch, height, width, channels]; a reshape layer can add the missing axes", x.Shape())
	}
}

func needGroups(groups, channels, filters int) {
	if channels%groups != 0 || filters%groups != 0 {
		guest.Fail("groups %d must divide the input's %d channels and the %d filters", groups, channels, filters)
	}
}

type conv2D struct {
	Filters      int   `option:"filters,required" min:"1" example:"4" doc:"The number of output channels."`
	KernelSize   []int `option:"kernel_size,required" min:"1" example:"3" doc:"The window: one number or [height, width]."`
	Strides      []int `option:"strides" min:"1" doc:"The distance between windows: one number or [height, width]."`
	DilationRate []int `option:"dilation_rate" min:"1" doc:"The distance between a window's pixels: one number or [height, width]."`
	padding
	Groups  int  `option:"groups" min:"1" doc:"Splits the channels and the filters into this many consecutive groups."`
	UseBias bool `option:"use_bias" doc:"Whether to add the variable bias."`
	optionalActivation
}

func (c conv2D) Forward(x guest.Tensor) guest.Tensor {
	needImages(x)
	size, channels := pair("kernel_size", c.KernelSize), x.Dim(3)
	needGroups(c.Groups, channels, c.Filters)
	kernel := guest.Weight("kernel", guest.GlorotUniform, size[0], size[1], channels/c.Groups, c.Filters)
	y := x.Conv2DWith(kernel.Cast(x.DType()), guest.Conv2DOptions{
		Strides:   pair("strides", c.Strides),
		Dilations: pair("dilation_rate", c.DilationRate),
		Groups:    &c.Groups,
		Padding:   c.Padding.Word,
		Pads:      c.pads(),
	})
	return c.activate(withBias(y, c.UseBias))
}

type pool struct {
	average  bool
	PoolSize []int `option:"pool_size" min:"1" doc:"The window: one number or [height, width]."`
	Strides  []int `option:"strides" min:"1" doc:"The distance between windows. pool_size unless set."`
	padding
}

func (p pool) Forward(x guest.Tensor) guest.Tensor {
	needImages(x)
	size := pair("pool_size", p.PoolSize)
	var strides []int
	if p.Strides != nil {
		strides = pair("strides", p.Strides)
	}
	if p.average {
		return x.AvgPool2DWith(size, guest.AvgPool2DOptions{Strides: strides, Padding: p.Padding.Word, Pads: p.pads()})
	}
	return x.MaxPool2DWith(size, guest.MaxPool2DOptions{Strides: strides, Padding: p.Padding.Word, Pads: p.pads()})
}

type globalAvgPool2D struct {
	KeepDims bool `option:"keepdims" doc:"Whether the height and the width stay, with length 1."`
}

func (p globalAvgPool2D) Forward(x guest.Tensor) guest.Tensor {
	needImages(x)
	if p.KeepDims {
		return x.MeanKeep(1, 2)
	}
	return x.Mean(1, 2)
}
