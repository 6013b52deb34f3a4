package guest

// A mask tells a tensor's real positions from its padding. It holds bools in the shape of the tensor's first axes, such as
// [batch, time] for [batch, time, width], and is false at padding. The zero Tensor stands for no mask everywhere in this file.
//
// A layer that treats each position on its own needs no code for masks: the host follows them through its ops.
// One that mixes positions calls SplitMask on its input, and WithMask on an output that still has positions.

import "github.com/trainhost/trainhost/abi/guest/raw"

// Mask returns x's mask, or the zero Tensor if it has none.
func (x Tensor) Mask() Tensor { return Tensor{raw.MaskOf(x.handle)} }

// WithMask returns x with that mask in place of its own, or with none if mask is the zero Tensor.
func (x Tensor) WithMask(mask Tensor) Tensor { return Tensor{raw.WithMask(x.handle, mask.handle)} }

// SplitMask returns x without its mask, and the mask. The caller then answers for keeping the padding out of its results.
func (x Tensor) SplitMask() (values, mask Tensor) {
	return x.WithMask(Tensor{}), x.Mask()
}

// FillMasked returns x with value wherever mask, which lines up with x's first axes, is false. Without a mask it returns x.
func (x Tensor) FillMasked(mask Tensor, value float64) Tensor {
	if !mask.Exists() {
		return x
	}
	return Select(mask.ExpandTo(x.Rank()), x, Scalar(value))
}

// ExpandTo appends axes of length 1 until x has that rank, so that it broadcasts from the first axis on.
func (x Tensor) ExpandTo(rank int) Tensor {
	shape := x.Shape()
	for len(shape) < rank {
		shape = append(shape, 1)
	}
	return x.Reshape(shape...)
}
