package layers

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterLayer("relu", guest.LayerFunc(guest.Tensor.Relu), guest.Info{Doc: "max(x, 0)"})
	guest.RegisterLayer("tanh", guest.LayerFunc(guest.Tensor.Tanh), guest.Info{Doc: "The hyperbolic tangent."})
	guest.RegisterLayer("sigmoid", guest.LayerFunc(guest.Tensor.Sigmoid), guest.Info{Doc: "1 / (1 + exp(-x))"})
	guest.RegisterLayer("gelu", guest.LayerFunc(gelu), guest.Info{Doc: "x (1 + erf(x / sqrt(2))) / 2"})
	guest.RegisterLayer("silu", guest.LayerFunc(silu), guest.Info{Doc: "x sigmoid(x), also known as swish."})
	guest.RegisterLayer("leaky_relu", defaultLeakyRelu, guest.Info{
		Doc: "x where it is positive, and negative_slope x elsewhere. " +
			"The default is that of Keras's activation leaky_relu; its class LeakyReLU has 0.3.",
	})
	guest.RegisterLayer("softmax", softmax{Axis: []int{-1}}, guest.Info{
		Doc: "exp(x) / sum(exp(x)). Along an axis with padding, only the real positions share the sum.",
	})
	guest.RegisterLayer("dropout", dropout{}, guest.Info{
		Doc: "In training, zeroes each value with probability rate and scales up the rest to keep the mean.",
	})
}

// activation is an option that names one of activations.
type activation string

// activations have the names and constants of keras.activations.
var activations = map[activation]func(x guest.Tensor) guest.Tensor{
	"linear":       func(x guest.Tensor) guest.Tensor { return x },
	"relu":         guest.Tensor.Relu,
	"relu6":        func(x guest.Tensor) guest.Tensor { return x.Relu().Minimum(guest.Scalar(6)) },
	"leaky_relu":   defaultLeakyRelu.Forward,
	"elu":          func(x guest.Tensor) guest.Tensor { return elu(x, 1) },
	"selu":         func(x guest.Tensor) guest.Tensor { return elu(x, 1.6732632423543772).Scale(1.0507009873554805) },
	"gelu":         gelu,
	"silu":         silu,
	"swish":        silu,
	"hard_silu":    func(x guest.Tensor) guest.Tensor { return x.Mul(hardSigmoid(x)) },
	"mish":         func(x guest.Tensor) guest.Tensor { return x.Mul(x.Softplus().Tanh()) },
	"tanh":         guest.Tensor.Tanh,
	"hard_tanh":    func(x guest.Tensor) guest.Tensor { return x.Clip(-1, 1) },
	"sigmoid":      guest.Tensor.Sigmoid,
	"hard_sigmoid": hardSigmoid,
	"softplus":     guest.Tensor.Softplus,
	"softsign":     func(x guest.Tensor) guest.Tensor { return x.Div(x.Abs().Shift(1)) },
	"exponential":  guest.Tensor.Exp,
	"softmax":      func(x guest.Tensor) guest.Tensor { return x.Softmax(-1) },
	"log_softmax":  func(x guest.Tensor) guest.Tensor { return x.LogSoftmax(-1) },
}

func (a activation) apply(x guest.Tensor) guest.Tensor {
	return choose("activation", activations, a)(x)
}

// optionalActivation is the option of the layers that are linear unless they have it.
type optionalActivation struct {
	Activation *activation `option:"activation" doc:"A function to apply to the result, by its name in keras.activations, such as relu."`
}

func (o optionalActivation) activate(x guest.Tensor) guest.Tensor {
	if o.Activation == nil {
		return x
	}
	return o.Activation.apply(x)
}

// choose looks up the value of an option in a table.
func choose[Name ~string, T any](what string, table map[Name]T, name Name) T {
	chosen, ok := table[name]
	if !ok {
		var names []string
		for _, known := range slices.Sorted(maps.Keys(table)) {
			names = append(names, string(known))
		}
		guest.Fail("there is no %s %.40q; choose from %s", what, name, strings.Join(names, ", "))
	}
	return chosen
}

// gelu computes in float32, since 1 + erf cancels for negative x.
func gelu(x guest.Tensor) guest.Tensor {
	wide := x.Cast(guest.Float32)
	return wide.Scale(0.5).Mul(wide.Scale(1 / math.Sqrt2).Erf().Shift(1)).Cast(x.DType())
}

func silu(x guest.Tensor) guest.Tensor {
	wide := x.Cast(guest.Float32)
	return wide.Mul(wide.Sigmoid()).Cast(x.DType())
}

func hardSigmoid(x guest.Tensor) guest.Tensor { return x.Scale(1.0/6).Shift(0.5).Clip(0, 1) }

// elu takes the exponential of the negative part only. An overflow in the unused branch would make the gradient NaN.
func elu(x guest.Tensor, alpha float64) guest.Tensor {
	negative := x.Cast(guest.Float32).Minimum(guest.Scalar(0)).Exp().Shift(-1).Scale(alpha)
	return guest.Select(x.Greater(guest.Scalar(0)), x, negative.Cast(x.DType()))
}

type leakyRelu struct {
	NegativeSlope float64 `option:"negative_slope" min:"0" doc:"The factor on negative values."`
}

var defaultLeakyRelu = leakyRelu{NegativeSlope: 0.2}

func (l leakyRelu) Forward(x guest.Tensor) guest.Tensor {
	return guest.Select(x.Greater(guest.Scalar(0)), x, x.Scale(l.NegativeSlope))
}

type softmax struct {
	Axis []int `option:"axis" doc:"The axis, or axes, along which the results add up to 1."`
}

// excluded is a logit whose probability is 0. Unlike -Inf, it gives no NaN where all logits are excluded.
const excluded = -1e30

func (s softmax) Forward(x guest.Tensor) guest.Tensor {
	axes := featureAxes(x, s.Axis)
	x, mask := x.SplitMask()
	if len(axes) == 1 && (!mask.Exists() || axes[0] >= mask.Rank()) {
		return x.Softmax(axes[0]).WithMask(mask)
	}
	logits := x.Cast(guest.Float32).FillMasked(mask, excluded)
	powers := logits.Sub(logits.MaxKeep(axes...).StopGradient()).Exp()
	return powers.Div(powers.SumKeep(axes...)).FillMasked(mask, 0).Cast(x.DType()).WithMask(mask)
}

type dropout struct {
	Rate float64 `option:"rate,required" min:"0" below:"1" example:"0.25" doc:"The share of values to zero."`
}

func (d dropout) Forward(x guest.Tensor) guest.Tensor {
	if !guest.Training() || d.Rate == 0 {
		return x
	}
	return d.apply(x, d.draw(x.Shape()...))
}

// draw returns bools that say which values to keep.
func (d dropout) draw(shape ...int) guest.Tensor {
	return guest.RandomUniform(shape...).GreaterEqual(guest.Scalar(d.Rate))
}

func (d dropout) apply(x, kept guest.Tensor) guest.Tensor {
	scaled := x.Cast(guest.Float32).Scale(1 / (1 - d.Rate)) // A factor rounded to 16 bits would shift the mean.
	return guest.Select(kept, scaled, guest.Scalar(0)).Cast(x.DType())
}
