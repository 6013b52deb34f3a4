package data

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Affine is the arithmetic of an encoding: (x * Scale - Mean) * Factor. Each part is float32 and
// broadcasts against a row. Scale is nil if it is 1, and the others are nil without standardization.
type Affine struct{ Scale, Mean, Factor *tensor.Tensor }

// Affine returns what is left to do for an input's rows that already have the model's shape.
func (c *Column) Affine() (a Affine) {
	scales := c.scales()
	if len(scales) > 1 {
		a.Scale = tensor.FromFloat64s(tensor.Float32, tensor.Shape{len(scales)}, scales)
	} else if scales[0] != 1 {
		a.Scale = tensor.Scalar(tensor.Float32, scales[0])
	}
	s := c.Standardize
	if s == nil {
		return a
	}
	shape := slices.Concat(tensor.Shape{len(s.Mean)}, slices.Repeat([]int{1}, len(c.Shape)-s.Axis))
	a.Mean = tensor.FromFloat64s(tensor.Float32, shape, s.Mean)
	a.Factor = tensor.New(tensor.Float32, shape)
	for i, std := range s.Std {
		a.Factor.Set(i, 1/std)
	}
	return a
}

// Keeps reports whether Affine leaves that value as it is, wherever in a row it stands.
func (c *Column) Keeps(value float64) bool {
	if value != 0 && c.Scale != 1 {
		return false
	}
	if s := c.Standardize; s != nil {
		for i, mean := range s.Mean {
			if mean != 0 || value != 0 && s.Std[i] != 1 {
				return false
			}
		}
	}
	return true
}

// scales returns one scale for all elements of a row, or one for each of a table's, whose one-hot values stay as they are.
func (c *Column) scales() (scales []float64) {
	if c.spans() == nil || c.Scale == 1 {
		return []float64{c.Scale}
	}
	for _, isQuantity := range quantityMask(c.spans()) {
		scale := 1.0
		if isQuantity {
			scale = c.Scale
		}
		scales = append(scales, scale)
	}
	return scales
}

// inverse returns what undoes Affine, or nil if that does nothing.
func (c *Column) inverse() *LabelScale {
	s, scales := c.Standardize, c.scales()
	if s == nil && c.Scale == 1 {
		return nil
	}
	if s == nil {
		s = &Standardization{Axis: len(c.Shape), Mean: []float64{0}, Std: []float64{1}}
	}
	// The values repeat from the standardized axis on.
	inner := c.Type().Shape[s.Axis:].Size()
	inverse := &LabelScale{}
	for i := range max(len(s.Mean)*inner, len(scales)) {
		channel, scale := i/inner%len(s.Mean), scales[i%len(scales)]
		inverse.Mean = append(inverse.Mean, s.Mean[channel]/scale)
		inverse.Std = append(inverse.Std, s.Std[channel]/scale)
	}
	return inverse
}

// CheckFloat32 refuses an input whose raw values cannot be given as float32.
func (c *Column) CheckFloat32() error {
	s := c.Standardize
	if s == nil || !s.NeedsFloat64 {
		return nil
	}
	return fmt.Errorf("the values of %s differ by less than float32 can show; "+
		"predict from a file, or subtract an offset from them and train again",
		c.channelName(moments{mean: s.Mean, std: s.Std}.firstBlurred(blurInPrediction)))
}

// Prepare returns an input's values for whole rows in memory. It does what Affine describes.
func (c *Column) Prepare(values []float32) (*tensor.Tensor, error) {
	if err := c.CheckFloat32(); err != nil {
		return nil, err
	}
	row := c.Type()
	width := row.Shape.Size()
	if len(values)%width != 0 {
		return nil, fmt.Errorf("%d values are not whole rows of the shape %v", len(values), row.Shape)
	}
	rows := tensor.New(tensor.Float32, slices.Concat(tensor.Shape{len(values) / width}, row.Shape))
	prepared, scales := tensor.View[float32](rows.Data), c.scales()
	for i, value := range values {
		prepared[i] = float32(float64(value) * scales[i%len(scales)])
	}
	if err := newSplitColumn(c, source.Array{Values: rows}, 1).check(); err != nil {
		return nil, err
	}
	if c.isInteger() {
		return rows.Cast(tensor.Int32), nil
	}
	if c.Standardize != nil {
		c.Standardize.compile(row.Shape).apply(prepared)
	}
	return rows, nil
}
