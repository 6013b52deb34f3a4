package data

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/tensor"
)

// LabelScale turns the labels of a regression into (y - Mean) / Std, in float64, before they are narrowed to float32.
// Both have one value for each index of the labels' last axis.
type LabelScale struct {
	Mean []float64 `json:"mean"`
	Std  []float64 `json:"std"`
	// Ignored is the loss's ignore_label, if it has one. It becomes NaN, as it could equal a standardized label.
	Ignored *float64 `json:"ignored,omitempty"`
}

// Restore brings an output back to its label's unit. The index counts the elements of a row or of a batch.
func (s *LabelScale) Restore(index int, output float64) float64 {
	c := index % len(s.Mean)
	return float64(output*s.Std[c]) + s.Mean[c]
}

func (s *LabelScale) standardize(to []float32, row *tensor.Tensor) {
	for i := range to {
		c, label := i%len(s.Mean), row.At(i)
		if s.ignores(label) {
			label = math.NaN()
		}
		to[i] = float32((label - s.Mean[c]) / s.Std[c])
	}
}

// ignores compares in float32, since the labels may have been stored so.
func (s *LabelScale) ignores(label float64) bool {
	return s.Ignored != nil && float32(label) == float32(*s.Ignored)
}

func (s *LabelScale) fits(row []int) bool {
	return len(s.Mean) == lastAxis(row) && len(s.Std) == len(s.Mean) && slices.Min(s.Std) > 0
}

func lastAxis(row []int) int {
	if len(row) == 0 {
		return 1
	}
	return row[len(row)-1]
}

func (s *LabelScale) ignore(label string) {
	if value, err := strconv.ParseFloat(label, 64); err == nil {
		s.Ignored = &value
	}
}

func newLabelScale(ctx context.Context, train *Split, ignored string) (*LabelScale, error) {
	scale := &LabelScale{}
	scale.ignore(ignored)
	m, err := train.measure(ctx, train.y, channels{count: lastAxis(train.Y().Shape), inner: 1}, scale.ignores)
	for c, std := range m.std {
		m.std[c] = cmp.Or(std, math.Abs(m.mean[c]), 1) // a constant label is its own unit
	}
	scale.Mean, scale.Std = m.mean, m.std
	return scale, err
}
