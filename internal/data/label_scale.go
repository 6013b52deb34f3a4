package data

import (
	"cmp"
	"errors"

	"github.com/trainhost/trainhost/internal/tensor"
)

// LabelScale turns the labels of a regression into (y - Mean) / Std, in float64, before they are narrowed to float32.
// Both have one value for each index of the labels' last axis, or a single one for all.
type LabelScale struct {
	Mean []float64 `json:"mean"`
	Std  []float64 `json:"std"`
}

// Restore brings an output back to its label's unit. The index counts the elements of a row or of a batch.
func (s *LabelScale) Restore(index int, output float64) float64 {
	c := index % len(s.Mean)
	return float64(output*s.Std[c]) + s.Mean[c]
}

func (s *LabelScale) standardize(to []float32, row *tensor.Tensor) {
	for i := range to {
		c := i % len(s.Mean)
		to[i] = float32((row.At(i) - s.Mean[c]) / s.Std[c])
	}
}

func (c *column) standardizeLabels(scale *LabelScale) { c.labelScale = scale }

func (e *Encoding) fitLabelScale(train *Split, labels *tensor.Tensor) error {
	if e.Labels != Values {
		return errors.New("data.standardize_labels is for the labels of a regression; remove it")
	}
	count := 1
	if len(e.Y.Shape) > 0 {
		count = e.Y.Shape[len(e.Y.Shape)-1]
	}
	e.LabelScale = &LabelScale{}
	for first := range count {
		unit := unitOf(labels, first, count)
		e.LabelScale.Mean = append(e.LabelScale.Mean, unit.Mean)
		e.LabelScale.Std = append(e.LabelScale.Std, cmp.Or(unit.Std, 1))
	}
	train.y.standardizeLabels(e.LabelScale)
	return nil
}
