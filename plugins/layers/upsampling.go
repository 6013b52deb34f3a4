package layers

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	defaults := conv2DTranspose{Strides: []int{1}, DilationRate: []int{1}, Padding: "valid", UseBias: true, dataFormat: channelsLast}
	guest.RegisterLayer("conv2d_transpose", defaults, guest.Info{
		Doc:       "The transpose of a convolution, which strides makes larger. Its kernel is [height, width, filters, in].",
		Inputs:    images,
		Variables: []string{"kernel", "bias"},
	})
	guest.RegisterLayer("up_sampling2d", upSampling2D{Size: []int{2}, Interpolation: "nearest", dataFormat: channelsLast}, guest.Info{
		Doc: "Enlarges images by whole factors.", Inputs: images,
	})
}

type conv2DTranspose struct {
	Filters       int    `option:"filters,required" min:"1" example:"3" doc:"The number of output channels."`
	KernelSize    []int  `option:"kernel_size,required" min:"1" example:"3" doc:"The window: one number or [height, width]."`
	Strides       []int  `option:"strides" min:"1" example:"2" doc:"The distance between windows: one number or [height, width]."`
	DilationRate  []int  `option:"dilation_rate" min:"1" doc:"The distance between a window's pixels: one number or [height, width]."`
	Padding       string `option:"padding" choices:"valid same" doc:"With same, the output is strides times as large as the input."`
	OutputPadding []int  `option:"output_padding" min:"0" doc:"Chooses among the output sizes that would convolve to the input's."`
	UseBias       bool   `option:"use_bias" doc:"Whether to add the variable bias."`
	optionalActivation
	dataFormat
}

// Forward maps [batch, height, width, in] to [batch, height', width', filters].
func (c conv2DTranspose) Forward(x guest.Tensor) guest.Tensor {
	needImages(x)
	x = c.toLast(x)
	size, strides, dilations := pair("kernel_size", c.KernelSize), pair("strides", c.Strides), pair("dilation_rate", c.DilationRate)
	var outputSize, pads []int
	for axis := range 2 {
		// Each input pixel adds a window to the output. Pads cut off the border of what all of them cover.
		span := (size[axis]-1)*dilations[axis] + 1
		covered := (x.Dim(axis+1)-1)*strides[axis] + span
		before, after := c.crop(axis, span, strides[axis])
		outputSize = append(outputSize, covered-before-after)
		pads = append(pads, before, max(after, 0))
	}
	kernel := guest.Weight("kernel", guest.GlorotUniform, size[0], size[1], c.Filters, x.Dim(3))
	options := guest.Conv2DTransposeOptions{Strides: strides, Dilations: dilations, Pads: pads}
	y := withBias(x.Conv2DTransposeWith(kernel.Cast(x.DType()), outputSize, options), c.UseBias)
	return c.activate(c.fromLast(y))
}

// crop returns how many pixels Keras cuts off the two ends of an axis. A negative number at the far end adds pixels.
func (c conv2DTranspose) crop(axis, span, stride int) (before, after int) {
	total := span - stride // the output is then stride times as large
	if c.OutputPadding != nil {
		extra := pair("output_padding", c.OutputPadding)[axis]
		if extra >= stride {
			guest.Fail("output_padding %v must be less than strides %v", c.OutputPadding, c.Strides)
		}
		if c.Padding == "valid" {
			return 0, -extra
		}
		total = span - span%2 - extra
	}
	if c.Padding == "valid" {
		return 0, min(total, 0)
	}
	before = max(total, 0) / 2
	return before, total - before
}

type upSampling2D struct {
	Size          []int  `option:"size" min:"1" max:"4096" doc:"The factor: one number or [height, width]."`
	Interpolation string `option:"interpolation" choices:"nearest bilinear" doc:"Whether to repeat each pixel, or blend it with the next."`
	dataFormat
}

// Forward maps [batch, height, width, channels] to [batch, size height, size width, channels].
func (u upSampling2D) Forward(x guest.Tensor) guest.Tensor {
	needImages(x)
	x = u.toLast(x)
	size := pair("size", u.Size)
	rows, height, width, channels := x.Dim(0), x.Dim(1), x.Dim(2), x.Dim(3)
	// The new axes hold the pixels that each old one turns into.
	y := x.Reshape(-1, height, 1, width, 1, channels)
	if u.Interpolation == "bilinear" {
		y = interpolate(interpolate(y.Cast(guest.Float32), 1, size[0]), 3, size[1]).Cast(x.DType())
	} else {
		y = y.BroadcastTo(rows, height, size[0], width, size[1], channels)
	}
	return u.fromLast(y.Reshape(-1, height*size[0], width*size[1], channels))
}

// interpolate divides each pixel along axis into parts, along the next axis. A part blends its pixel with the
// nearer neighbour, by how far its center is from the pixel's. At the border the neighbour is the pixel itself.
func interpolate(x guest.Tensor, axis, parts int) guest.Tensor {
	length := x.Dim(axis)
	extended := guest.Concat(axis, x.Slice(axis, 0, 1), x, x.Slice(axis, length-1, length))
	previous, next := extended.Slice(axis, 0, length), extended.Slice(axis, 2, length+2)
	ofPrevious, ofNext := make([]float64, parts), make([]float64, parts)
	for part := range parts {
		offset := (float64(part)+0.5)/float64(parts) - 0.5
		ofPrevious[part] = math.Max(-offset, 0)
		ofNext[part] = math.Max(offset, 0)
	}
	toward := func(neighbour guest.Tensor, shares []float64) guest.Tensor {
		return neighbour.Sub(x).Mul(guest.FromValues(guest.Float32, shares, parts).ExpandTo(x.Rank() - axis - 1))
	}
	return x.Add(toward(previous, ofPrevious)).Add(toward(next, ofNext))
}
