// Package layers holds the stock layers and losses, with the options, formulas and
// weight layouts of Keras. Weights are float32, and are cast to the input's dtype for use.
package layers

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("dense", dense{UseBias: true}, guest.Info{
		Doc: "x kernel + bias, along the last axis.", Variables: []string{"kernel", "bias"},
	})
	guest.RegisterLayer("embedding", embedding{}, guest.Info{
		Doc:    "Looks up a learned vector for each integer id. The gradient is sparse.",
		Inputs: []guest.Input{{Name: "ids", DType: "int", Shape: []int{3}, Range: []float64{0, 6}}}, Variables: []string{"embeddings"},
	})
}

type dense struct {
	Units   int  `option:"units,required" min:"1" example:"3" doc:"The length of the output's last axis."`
	UseBias bool `option:"use_bias" doc:"Whether to add the variable bias."`
	optionalActivation
}

// Forward maps [batch, ..., in] to [batch, ..., units].
func (d dense) Forward(x guest.Tensor) guest.Tensor {
	needFeatures(x)
	kernel := guest.Weight("kernel", guest.GlorotUniform, x.Dim(-1), d.Units)
	return d.activate(withBias(x.MatMul(kernel.Cast(x.DType())), d.UseBias))
}

func withBias(y guest.Tensor, wanted bool) guest.Tensor {
	if !wanted {
		return y
	}
	return y.Add(guest.Weight("bias", guest.Zeros, y.Dim(-1)).Cast(y.DType()))
}

// needFeatures refuses an input whose last axis is the batch.
func needFeatures(x guest.Tensor) {
	if x.Rank() < 2 {
		guest.Fail("the input has shape %v, with no axis besides the batch; add {type: reshape, target_shape: [1]}", x.Shape())
	}
}

type embedding struct {
	InputDim  int  `option:"input_dim,required" min:"1" example:"7" doc:"The number of ids."`
	OutputDim int  `option:"output_dim,required" min:"1" example:"3" doc:"The length of each vector."`
	MaskZero  bool `option:"mask_zero" doc:"Starts a mask: the id 0 is padding."`
}

// Forward maps [batch, ...] to [batch, ..., output_dim]. It casts after the lookup, which touches fewer rows.
func (e embedding) Forward(ids guest.Tensor) guest.Tensor {
	table := guest.Weight("embeddings", guest.Uniform(-0.05, 0.05), e.InputDim, e.OutputDim)
	ids, mask := ids.SplitMask()
	if e.MaskZero {
		mask = both(mask, ids.NotEqual(guest.Scalar(0)))
	}
	return table.Gather(ids).Cast(guest.ComputeDType()).WithMask(mask)
}
