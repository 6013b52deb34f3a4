package gallery

import . "github.com/trainhost/trainhost/abi/guest"

func matrix(name string, initializer Initializer, x Tensor) Tensor {
	return Weight(name, initializer, x.Dim(-1), x.Dim(-1))
}

// adapter is LoRA's x + x a b, where b starts at zero.
func adapter(a Initializer) LayerFunc {
	return func(x Tensor) Tensor { return x.Add(x.MatMul(matrix("a", a, x)).MatMul(matrix("b", Zeros, x))) }
}

// gated takes a value and a gate from one product. The gate's columns begin at gateAt times the width.
func gated(gateAt int) LayerFunc {
	return func(x Tensor) Tensor {
		width := x.Dim(-1)
		both := x.MatMul(Weight("kernel", GlorotUniform, width, 2*width))
		return both.Slice(-1, 0, width).Mul(both.Slice(-1, gateAt*width, (gateAt+1)*width).Sigmoid())
	}
}

// experts sends each row to one of four. The router learns only if the result is weighted by its score.
func experts(weighByScore bool) LayerFunc {
	return func(x Tensor) Tensor {
		scores := x.MatMul(Weight("router", GlorotUniform, x.Dim(-1), 4)).Softmax(-1)
		chosen := scores.Argmax(-1).OneHot(4)
		if weighByScore {
			chosen = chosen.Mul(scores)
		}
		y := x
		for i, name := range []string{"a", "b", "c", "d"} {
			y = y.Add(x.MatMul(matrix(name, GlorotUniform, x)).Mul(chosen.Slice(-1, i, i+1)))
		}
		return y
	}
}

// quantizer is the codebook of a VQ-VAE: a straight-through output, and two losses that each hold one side fixed.
func quantizer(x Tensor) Tensor {
	z, codes := x.MatMul(matrix("kernel", GlorotUniform, x)), Weight("codes", GlorotUniform, 4, x.Dim(-1))
	nearest := codes.Gather(z.MatMulT(codes).Argmax(-1))
	AddLoss(nearest.Sub(z.StopGradient()).Square().Add(z.Sub(nearest.StopGradient()).Square().Scale(0.25)))
	return z.Add(nearest.Sub(z).StopGradient())
}

type optionalBias struct {
	UseBias bool `option:"use_bias"`
}

func (o optionalBias) Forward(x Tensor) Tensor {
	if bias := Weight("bias", Zeros, x.Dim(-1)); o.UseBias {
		return x.Add(bias.Cast(x.DType()))
	}
	return x
}

type pair func(x, other Tensor) Tensor

func (p pair) Forward(inputs []Tensor) []Tensor { return one(p(inputs[0], inputs[1])) }

var sequence = Info{Inputs: []Input{{Name: "x", Shape: []int{4, 3}}}}

func init() {
	wide("unused_weight", Info{}, func(x Tensor) Tensor {
		x.Add(Weight("bias", Zeros, x.Dim(-1)))
		return weighted(x)
	})
	wide("shift_before_softmax", Info{}, func(x Tensor) Tensor { return x.Add(Weight("shift", Zeros, 1)).Softmax(-1) })
	wide("shift_before_centering", Info{}, func(x Tensor) Tensor {
		y := x.Add(Weight("shift", Zeros, 1))
		return y.Sub(y.MeanKeep(-1))
	})
	wide("odd_cancelled_scale", Info{}, func(x Tensor) Tensor {
		gain := Weight("gain", Ones, 1)
		return weighted(x.Mul(gain).Div(x.Square().SumKeep(-1).Shift(1).Sqrt().Mul(gain)))
	})
	wide("ok_cancelled_bias", Info{}, func(x Tensor) Tensor { return weighted(x).Add(Weight("bias", Zeros, 1)).Softmax(-1) })
	wide("ok_faint_branch", Info{}, func(x Tensor) Tensor { return x.Add(x.MatMul(matrix("w", GlorotUniform, x)).Scale(1e-7)) })
	wide("lasting_layer_drop", Info{}, func(x Tensor) Tensor {
		return x.Add(x.Sin().Mul(RandomUniform().Greater(Scalar(0.01)).Cast(Float32)))
	})
	wide("detached_weight", Info{}, func(x Tensor) Tensor { return x.MatMul(matrix("w", GlorotUniform, x).StopGradient()) })
	wide("rounded_weight", Info{}, func(x Tensor) Tensor { return x.MatMul(matrix("w", GlorotUniform, x).Sign()) })
	wide("cancelled_weight", Info{}, func(x Tensor) Tensor {
		bias := Weight("bias", Zeros, x.Dim(-1))
		return x.Add(bias).Sub(bias).Relu()
	})
	wide("half_detached_weight", Info{}, func(x Tensor) Tensor {
		w := matrix("w", GlorotUniform, x)
		return x.MatMul(w).Tanh().MatMulT(w.StopGradient())
	})
	wide("detached_branch", Info{}, func(x Tensor) Tensor {
		hidden := x.MatMul(matrix("w", GlorotUniform, x))
		return hidden.Mul(hidden.Sigmoid().StopGradient())
	})
	wide("dead_adapter", Info{}, adapter(Zeros))
	wide("ok_adapter", Info{}, adapter(GlorotUniform))
	wide("repeated_slice", Info{}, gated(0))
	wide("ok_slices", Info{}, gated(1))
	wide("untrained_router", Info{}, experts(false))
	wide("ok_experts", Info{}, experts(true))
	wide("ok_quantizer", Info{}, quantizer)
	wide("ok_positions", sequence, func(x Tensor) Tensor {
		return x.Add(Weight("table", Normal(0, 0.02), 16, x.Dim(-1)).Slice(0, 0, x.Dim(1)))
	})
	wide("ok_training_head", Info{}, func(x Tensor) Tensor {
		if head := matrix("head", GlorotUniform, x); Training() {
			AddLoss(x.MatMul(head).Square())
		}
		return x
	})
	wide("ok_warm_up", Info{}, func(x Tensor) Tensor {
		return Select(GlobalStep().Greater(Scalar(1000)), weighted(x), x)
	})
	RegisterLayer("ok_optional_bias", optionalBias{}, Info{})

	two := Info{Inputs: []Input{{Name: "x"}, {Name: "gate"}}}
	RegisterMultiLayer("ignored_input", pair(func(x, _ Tensor) Tensor { return x.Mul(x.Sigmoid()) }), two)
	RegisterMultiLayer("cancelled_input", pair(func(x, gate Tensor) Tensor { return x.Add(gate.Scale(0)) }), two)
	RegisterMultiLayer("odd_like", pair(func(x, like Tensor) Tensor { return x.MeanKeep(-1).BroadcastTo(like.Shape()...) }), two)
	wide("detached_input", Info{}, func(x Tensor) Tensor { return weighted(x.StopGradient()) })
	wide("odd_held_mean", Info{}, func(x Tensor) Tensor { return x.Sub(x.MeanKeep(-1).StopGradient()) })
}
