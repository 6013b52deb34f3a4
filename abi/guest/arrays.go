package guest

// Fill is a tensor of that shape whose elements are all value.
func Fill(dtype DType, value float64, shape ...int) Tensor {
	return Op("constant", Attrs{"values": value, "shape": shape, "dtype": dtype})
}

// Iota is the int32 vector 0, 1, ..., length - 1.
func Iota(length int) Tensor { return Op("iota", Attrs{"length": length}) }

// RandomUniform draws float32 values from [0, 1), anew for each batch and replica.
func RandomUniform(shape ...int) Tensor { return Op("random_uniform", Attrs{"shape": shape}) }

// RandomNormal draws float32 values with mean 0 and deviation 1, anew for each batch and replica.
func RandomNormal(shape ...int) Tensor { return Op("random_normal", Attrs{"shape": shape}) }

// Reshape gives x's elements another shape. One dimension may be -1, for what is
// left; put it on the batch axis, which may be empty.
func (x Tensor) Reshape(shape ...int) Tensor { return Op("reshape", Attrs{"shape": shape}, x) }

// BroadcastTo repeats x to fill shape.
func (x Tensor) BroadcastTo(shape ...int) Tensor { return Op("broadcast_to", Attrs{"shape": shape}, x) }

// Transpose reorders axes: axis i of the result is axis permutation[i] of x.
func (x Tensor) Transpose(permutation ...int) Tensor {
	return Op("transpose", Attrs{"permutation": permutation}, x)
}

// Slice takes positions [begin, end) of one axis.
func (x Tensor) Slice(axis, begin, end int) Tensor {
	return Op("slice", Attrs{"axis": axis, "begin": begin, "end": end}, x)
}

// Pad surrounds x with zeros. pads holds the count before and the count after, for each axis in turn.
func (x Tensor) Pad(pads ...int) Tensor { return Op("pad", Attrs{"pads": pads}, x) }

// Concat joins tensors along an axis.
func Concat(axis int, tensors ...Tensor) Tensor { return Op("concat", Attrs{"axis": axis}, tensors...) }

// Gather takes the rows of x at indices. If x is a variable's Read, the gradient is sparse.
func (x Tensor) Gather(indices Tensor) Tensor { return Op("gather", nil, x, indices) }

// OneHot adds a float32 axis of length depth that is 1 at each of x's integers.
func (x Tensor) OneHot(depth int) Tensor { return Op("one_hot", Attrs{"depth": depth}, x) }

// MatMul is the matrix product over the last two axes. Leading axes broadcast.
func (x Tensor) MatMul(y Tensor) Tensor { return Op("matmul", nil, x, y) }

// MatMulT is MatMul with y's last two axes swapped.
func (x Tensor) MatMulT(y Tensor) Tensor { return Op("matmul", Attrs{"transpose_b": true}, x, y) }

// Softmax is exp(x) / sum(exp(x)) along an axis.
func (x Tensor) Softmax(axis int) Tensor { return Op("softmax", Attrs{"axis": axis}, x) }

// LogSoftmax is the logarithm of Softmax, computed without overflow.
func (x Tensor) LogSoftmax(axis int) Tensor { return Op("log_softmax", Attrs{"axis": axis}, x) }

// Argmax is the int32 position of the first largest element along an axis, which is removed.
func (x Tensor) Argmax(axis int) Tensor { return Op("argmax", Attrs{"axis": axis}, x) }

// Sum adds up over axes, which are removed, or over all of x if none are given.
func (x Tensor) Sum(axes ...int) Tensor { return x.reduce("sum", axes, false) }

// Mean averages like Sum. A mean of no elements is 0.
func (x Tensor) Mean(axes ...int) Tensor { return x.reduce("mean", axes, false) }

// Max takes the largest element like Sum.
func (x Tensor) Max(axes ...int) Tensor { return x.reduce("max", axes, false) }

// Min takes the smallest element like Sum.
func (x Tensor) Min(axes ...int) Tensor { return x.reduce("min", axes, false) }

// SumKeep is Sum that keeps the axes with length 1, so that the result broadcasts against x.
func (x Tensor) SumKeep(axes ...int) Tensor { return x.reduce("sum", axes, true) }

// MeanKeep is Mean that keeps the axes with length 1.
func (x Tensor) MeanKeep(axes ...int) Tensor { return x.reduce("mean", axes, true) }

// Moments returns the float32 mean over axes and the variance about it, keeping the axes with length 1.
func (x Tensor) Moments(axes ...int) (mean, variance Tensor) {
	mean = x.reduce("moments", axes, true)
	return mean, mean.Result(1)
}

func (x Tensor) reduce(op string, axes []int, keep bool) Tensor {
	attrs := Attrs{"keep_dims": keep}
	if len(axes) > 0 {
		attrs["axes"] = axes
	}
	return Op(op, attrs, x)
}
