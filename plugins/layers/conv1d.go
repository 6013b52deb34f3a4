package layers

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	defaults := conv1D{Strides: []int{1}, DilationRate: []int{1}, Padding: "valid", Groups: 1, UseBias: true, dataFormat: channelsLast}
	guest.RegisterLayer("conv1d", defaults, guest.Info{
		Doc:       "Convolves [batch, time, channels] with a kernel of [size, channels / groups, filters]. It honours a mask.",
		Inputs:    sequences,
		Variables: []string{"kernel", "bias"},
	})
	guest.RegisterLayer("global_avg_pool1d", globalAvgPool1D{dataFormat: channelsLast}, guest.Info{
		Doc: "The mean of each channel of [batch, time, channels] over time. Padding does not count.", Inputs: sequences,
	})
}

type conv1D struct {
	Filters      int    `option:"filters,required" min:"1" example:"4" doc:"The number of output channels."`
	KernelSize   []int  `option:"kernel_size,required" min:"1" max:"1048576" example:"2" doc:"The number of steps in a window."`
	Strides      []int  `option:"strides" min:"1" max:"1048576" doc:"The distance between windows."`
	DilationRate []int  `option:"dilation_rate" min:"1" max:"1048576" doc:"The distance between a window's steps."`
	Padding      string `option:"padding" choices:"valid same causal" doc:"With causal, an output depends on no later step."`
	Groups       int    `option:"groups" min:"1" doc:"Splits the channels and the filters into this many consecutive groups."`
	UseBias      bool   `option:"use_bias" doc:"Whether to add the variable bias."`
	optionalActivation
	dataFormat
}

// window1D is the geometry of a convolution along time.
type window1D struct {
	padding      string
	span, stride int
}

// Forward maps [batch, time, channels] to [batch, windows, filters], as images that are one pixel high.
func (c conv1D) Forward(x guest.Tensor) guest.Tensor {
	needSequences(x)
	x, mask := splitSequences(c.toLast(x))
	size, dilation, channels := single("kernel_size", c.KernelSize), single("dilation_rate", c.DilationRate), x.Dim(2)
	needGroups(c.Groups, channels, c.Filters)
	w := window1D{padding: c.Padding, span: (size-1)*dilation + 1, stride: single("strides", c.Strides)}
	if w.padding == "valid" && w.span > x.Dim(1) {
		guest.Fail("a window spans %d steps, but the input has only %d; use padding same or causal, or a smaller window", w.span, x.Dim(1))
	}

	x = x.FillMasked(mask, 0)
	before, after := w.pads(x.Dim(1))
	switch {
	case mask.Exists() && w.stride > 1:
		x, mask = w.alignRows(x, mask)
		before, after = 0, 0
	case mask.Exists() && w.padding == "valid": // A window is real if both its ends are.
		mask = mask.Slice(1, 0, w.count(x.Dim(1))).And(mask.Slice(1, w.span-1, x.Dim(1)))
	}

	kernel := guest.Weight("kernel", guest.GlorotUniform, size, channels/c.Groups, c.Filters).Cast(x.DType())
	y := x.Reshape(-1, 1, x.Dim(1), channels).Conv2DWith(kernel.Reshape(slices.Insert(kernel.Shape(), 0, 1)...), guest.Conv2DOptions{
		Strides:   []int{1, w.stride},
		Dilations: []int{1, dilation},
		Groups:    &c.Groups,
		Pads:      []int{0, 0, before, after},
	})
	y = withBias(y.Reshape(-1, y.Dim(2), c.Filters), c.UseBias)
	return c.activate(c.fromLast(y.WithMask(mask)))
}

func single(name string, values []int) int {
	if len(values) != 1 {
		guest.Fail("%s must be one number, not %v", name, values)
	}
	return values[0]
}

// count returns the number of windows in a sequence of that length.
func (w window1D) count(length int) int {
	if w.padding == "valid" {
		length -= w.span - 1
	}
	return (length + w.stride - 1) / w.stride
}

// pads returns the zeros to put around a sequence of that length.
func (w window1D) pads(length int) (before, after int) {
	switch w.padding {
	case "causal":
		return w.span - 1, 0
	case "same":
		total := max((w.count(length)-1)*w.stride+w.span-length, 0)
		return total / 2, total - total/2
	}
	return 0, 0
}

// alignRows is count and pads for each row's own length. Strided windows start at a row's first real step, and the zeros that
// padding same puts before it depend on its length. So each row of x is shifted until its first window is at 0.
// The mask that is returned is the output's, in which the padding is all at the end.
func (w window1D) alignRows(x, mask guest.Tensor) (aligned, outputMask guest.Tensor) {
	time, windows := x.Dim(1), w.count(x.Dim(1))
	number := func(n int) guest.Tensor { return guest.Scalar(float64(n)) }
	first := guest.Select(mask, guest.Iota(time), number(time)).MinKeep(1) // [batch, 1]
	last := guest.Select(mask, guest.Iota(time), number(-1)).MaxKeep(1)
	length := last.Sub(first).Shift(1).Maximum(number(0))

	starts := length
	if w.padding == "valid" {
		starts = length.Sub(number(w.span - 1)).Maximum(number(0))
	}
	count := starts.Add(number(w.stride - 1)).Div(number(w.stride))
	switch w.padding {
	case "causal":
		first = first.Sub(number(w.span - 1))
	case "same":
		total := count.Shift(-1).Mul(number(w.stride)).Add(number(w.span)).Sub(length).Maximum(number(0))
		first = first.Sub(total.Div(number(2)))
	}

	sources := first.Add(guest.Iota((windows-1)*w.stride + w.span)) // [batch, steps that the windows cover]
	clamped := sources.Maximum(number(0)).Minimum(number(time - 1))
	aligned = x.TakeAlongAxis(clamped.ExpandTo(3), 1).FillMasked(sources.Equal(clamped), 0)
	return aligned, guest.Iota(windows).Less(count)
}

type globalAvgPool1D struct {
	KeepDims bool `option:"keepdims" doc:"Whether the time axis stays, with length 1."`
	dataFormat
}

// Forward maps [batch, time, channels] to [batch, channels].
func (p globalAvgPool1D) Forward(x guest.Tensor) guest.Tensor {
	needSequences(x)
	x, mask := splitSequences(p.toLast(x))
	if mask.Exists() {
		mask = mask.ExpandTo(3)
	}
	mean := maskedMean(x, mask, 1).Cast(x.DType()) // [batch, 1, channels]
	if p.KeepDims {
		return p.fromLast(mean)
	}
	return mean.Reshape(-1, x.Dim(2))
}
