package data

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Affine is the arithmetic of an encoding: (x * Scale - Mean) * Factor. Each part is float32 and
// broadcasts against a row. Scale is nil if it is 1, and the others are nil without standardization.
type Affine struct{ Scale, Mean, Factor *tensor.Tensor }

// Affine returns what is left to do for rows that already have the shape of the model's input.
func (e *Encoding) Affine() (a Affine) {
	if scales := e.scales(); len(scales) > 1 {
		a.Scale = tensor.FromFloat64s(tensor.Float32, tensor.Shape{len(scales)}, scales)
	} else if scales[0] != 1 {
		a.Scale = tensor.Scalar(tensor.Float32, scales[0])
	}
	if s := e.Standardize; s != nil {
		shape := slices.Concat(tensor.Shape{len(s.Mean)}, slices.Repeat([]int{1}, len(e.X.Shape)-s.Axis))
		a.Mean, a.Factor = tensor.FromFloat64s(tensor.Float32, shape, s.Mean), tensor.New(tensor.Float32, shape)
		for i, std := range s.Std {
			a.Factor.Set(i, 1/std)
		}
	}
	return a
}

// scales returns one scale for all elements of a row, or one for each of a table's, whose one-hot values stay as they are.
func (e *Encoding) scales() (scales []float64) {
	if e.Table == nil || e.Scale == 1 {
		return []float64{e.Scale}
	}
	for _, span := range e.Table.Spans() {
		if span == 0 {
			scales = append(scales, e.Scale)
		}
		scales = append(scales, slices.Repeat([]float64{1}, span)...)
	}
	return scales
}

// CheckFloat32 refuses a model whose raw inputs cannot be given as float32.
func (e *Encoding) CheckFloat32() error {
	s := e.Standardize
	if s == nil || !s.NeedsFloat64 {
		return nil
	}
	return fmt.Errorf("the values of %s differ by less than float32 can show; "+
		"predict from a file, or subtract an offset from them and train again",
		e.channelName(moments{mean: s.Mean, std: s.Std}.firstBlurred(blurInPrediction)))
}

// Prepare returns the model's input for whole rows of values in memory. It does what Affine describes.
func (e *Encoding) Prepare(values []float32) (*tensor.Tensor, error) {
	if err := e.CheckFloat32(); err != nil {
		return nil, err
	}
	row := e.X.Type()
	width := row.Shape.Size()
	if len(values)%width != 0 {
		return nil, fmt.Errorf("%d values are not whole rows of the shape %v", len(values), row.Shape)
	}
	x := tensor.New(tensor.Float32, slices.Concat(tensor.Shape{len(values) / width}, row.Shape))
	prepared, scales := tensor.View[float32](x.Data), e.scales()
	for i, value := range values {
		prepared[i] = float32(float64(value) * scales[i%len(scales)])
	}
	if err := newColumn(x, row.DType == tensor.Int32, 1).check("x", "the model"); err != nil {
		return nil, err
	}
	if row.DType == tensor.Int32 {
		return x.Cast(tensor.Int32), nil
	}
	if e.Standardize != nil {
		e.Standardize.compile(row.Shape).apply(prepared)
	}
	return x, nil
}
