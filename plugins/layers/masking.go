package layers

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterLayer("masking", masking{}, guest.Info{
		Doc:    "Starts a mask: a position is padding if all its features equal mask_value. The padding becomes zeros.",
		Inputs: sequences,
	})
	guest.RegisterLayer("drop_mask", guest.LayerFunc(dropMask), guest.Info{
		Doc:    "Ends a mask: the padding becomes zeros, which later layers and the loss take for real values.",
		Inputs: []guest.Input{{Name: "x", DType: "any"}},
	})
}

var sequences = []guest.Input{{Name: "sequences", Shape: []int{4, 3}}}

type masking struct {
	MaskValue float64 `option:"mask_value" doc:"The value that fills the padding."`
}

// Forward gives [batch, ..., features] a mask of [batch, ...].
func (m masking) Forward(x guest.Tensor) guest.Tensor {
	needFeatures(x)
	x, earlier := x.SplitMask()
	differs := x.NotEqual(guest.Scalar(m.MaskValue)).Cast(guest.Float32)
	mask := both(earlier, differs.Max(-1).Greater(guest.Scalar(0)))
	return x.FillMasked(mask, 0).WithMask(mask)
}

func dropMask(x guest.Tensor) guest.Tensor {
	x, mask := x.SplitMask()
	return x.FillMasked(mask, 0)
}

// splitSequences takes the mask [batch, time], if there is one, off x [batch, time, features].
func splitSequences(x guest.Tensor) (values, mask guest.Tensor) {
	needSequences(x)
	values, mask = x.SplitMask()
	if mask.Exists() && mask.Rank() != 2 {
		guest.Fail("the input of shape %v has a mask of shape %v, not [batch, time]; start the mask where the data has these axes",
			x.Shape(), mask.Shape())
	}
	return values, mask
}

func needSequences(x guest.Tensor) {
	if x.Rank() != 3 {
		guest.Fail("the input has shape %v, but must be [batch, time, features]; "+
			"put an embedding or a reshape layer before this one, or set return_sequences: true on a recurrent one", x.Shape())
	}
}

// both is true where a and b are. One that does not exist is left out.
func both(a, b guest.Tensor) guest.Tensor {
	switch {
	case !a.Exists():
		return b
	case !b.Exists():
		return a
	}
	rank := max(a.Rank(), b.Rank())
	return a.ExpandTo(rank).And(b.ExpandTo(rank))
}

// either is the mask of two merged inputs: a position is real if it is in one of them. An input without a mask is left out,
// so that adding a position embedding keeps the mask.
func either(a, b guest.Tensor) guest.Tensor {
	switch {
	case !a.Exists():
		return b
	case !b.Exists():
		return a
	case !slices.Equal(a.Shape(), b.Shape()):
		guest.Fail("the inputs have masks of shapes %v and %v, which differ; put a drop_mask layer after one of them", a.Shape(), b.Shape())
	}
	return a.Or(b)
}

// maskedMean is the float32 mean of the real values along axes, which are kept with length 1. It is 0 where there are none.
// isReal holds bools in x's shape, or is the zero Tensor if all values are real.
func maskedMean(x, isReal guest.Tensor, axes ...int) guest.Tensor {
	x = x.Cast(guest.Float32)
	if !isReal.Exists() {
		return x.MeanKeep(axes...)
	}
	count := isReal.Cast(guest.Float32).SumKeep(axes...)
	return x.FillMasked(isReal, 0).SumKeep(axes...).Div(count.Maximum(guest.Scalar(1)))
}
