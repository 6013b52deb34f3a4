package layers

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterLayer("rms_norm", rmsNorm{Axis: []int{-1}, Epsilon: 1e-6}, guest.Info{
		Doc: "scale x / sqrt(mean(x^2) + epsilon)", Variables: []string{"scale"},
	})
	guest.RegisterLayer("group_norm", groupNorm{Groups: 32, Axis: -1, Epsilon: 0.001, Center: true, Scale: true}, guest.Info{
		Doc:       "gamma (x - mean) / sqrt(variance + epsilon) + beta, over the real positions of each group of channels in a row.",
		Inputs:    []guest.Input{{Name: "x", Shape: []int{3, 2, 4}}},
		Variables: []string{"gamma", "beta"},
	})
}

type rmsNorm struct {
	Axis    []int   `option:"axis" doc:"The axis, or axes, of the mean and of scale."`
	Epsilon float64 `option:"epsilon" above:"0" doc:"Added to the mean square."`
}

// Forward computes in float32, whatever x's dtype.
func (n rmsNorm) Forward(x guest.Tensor) guest.Tensor {
	axes := featureAxes(x, n.Axis)
	wide := x.Cast(guest.Float32)
	y := wide.Mul(wide.Square().MeanKeep(axes...).Shift(n.Epsilon).Rsqrt())
	return y.Mul(weightAlong(x, axes, "scale", guest.Ones)).Cast(x.DType())
}

// weightAlong returns a variable that has those axes of x, in a shape that broadcasts against x.
func weightAlong(x guest.Tensor, axes []int, name string, start guest.Initializer) guest.Tensor {
	var shape []int
	broadcast := slices.Repeat([]int{1}, x.Rank())
	for _, axis := range axes {
		shape = append(shape, x.Dim(axis))
		broadcast[axis] = x.Dim(axis)
	}
	return guest.Weight(name, start, shape...).Reshape(broadcast[axes[0]:]...)
}

type groupNorm struct {
	Groups  int     `option:"groups" min:"-1" example:"2" doc:"The number of groups of consecutive channels, or -1 for one a channel."`
	Axis    int     `option:"axis" doc:"The axis of the channels."`
	Epsilon float64 `option:"epsilon" above:"0" doc:"Added to the variance."`
	Center  bool    `option:"center" doc:"Whether to add the variable beta."`
	Scale   bool    `option:"scale" doc:"Whether to multiply by the variable gamma."`
}

// Forward computes in float32, whatever x's dtype.
func (n groupNorm) Forward(x guest.Tensor) guest.Tensor {
	axes := featureAxes(x, []int{n.Axis})
	x, mask := x.SplitMask()
	grouped := n.group(x.Cast(guest.Float32), axes[0]) // [batch, before, groups, rest]
	var mean, variance guest.Tensor                    // [batch, 1, groups, 1]
	if mask.Exists() {
		isReal := n.group(mask.ExpandTo(x.Rank()).BroadcastTo(x.Shape()...), axes[0])
		mean = maskedMean(grouped, isReal, 1, 3)
		variance = maskedMean(grouped.Sub(mean).Square(), isReal, 1, 3)
	} else {
		mean, variance = grouped.Moments(1, 3)
	}
	y := reshapeRows(grouped.Sub(mean).Mul(variance.Shift(n.Epsilon).Rsqrt()), x.Shape()[1:])
	if n.Scale {
		y = y.Mul(weightAlong(x, axes, "gamma", guest.Ones))
	}
	if n.Center {
		y = y.Add(weightAlong(x, axes, "beta", guest.Zeros))
	}
	return y.FillMasked(mask, 0).Cast(x.DType()).WithMask(mask)
}

// group flattens the axes before the channels, and each group's channels with the axes after them.
func (n groupNorm) group(x guest.Tensor, axis int) guest.Tensor {
	shape, groups := x.Shape(), n.Groups
	if groups == -1 {
		groups = shape[axis]
	}
	if groups == 0 || shape[axis]%groups != 0 {
		guest.Fail("groups is %d, but must divide the input's %d channels, or be -1", n.Groups, shape[axis])
	}
	return x.Reshape(-1, guest.Product(shape[1:axis]), groups, guest.Product(shape[axis:])/groups)
}
