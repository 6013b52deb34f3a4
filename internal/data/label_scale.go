package data

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/tensor"
)

// LabelScale turns the labels of a regression into (y - Mean) / Std, in float64, before they are narrowed to float32.
// Both repeat along a row. They have a value for each index of its last axis, or for an input that is its own target maybe more.
type LabelScale struct {
	Mean []float64 `json:"mean"`
	Std  []float64 `json:"std"`
	// Ignored is the loss's ignore_label, if it has one. It is masked, as it could equal a standardized label.
	Ignored *float64 `json:"ignored,omitempty"`
}

// Restore brings an output back to its label's unit. The index counts the elements of a row or of a batch.
func (s *LabelScale) Restore(index int, output float64) float64 {
	c := index % len(s.Mean)
	return float64(output*s.Std[c]) + s.Mean[c]
}

// standardize converts a stored row. The mask may be nil unless a label is ignored.
func (s *LabelScale) standardize(to []float32, mask []byte, row *tensor.Tensor, scale float64) {
	for i := range to {
		c, label := i%len(s.Mean), row.At(i)*scale
		to[i] = float32((label - s.Mean[c]) / s.Std[c])
		if s.ignores(label) {
			to[i], mask[i] = 0, 0
		}
	}
}

// ignores compares in float32, since the labels may have been stored so.
func (s *LabelScale) ignores(label float64) bool {
	return s.Ignored != nil && float32(label) == float32(*s.Ignored)
}

// fits reports whether the scale can repeat along a row of that size.
func (s *LabelScale) fits(size int) bool {
	return len(s.Mean) > 0 && size%len(s.Mean) == 0 && len(s.Std) == len(s.Mean) && slices.Min(s.Std) > 0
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

// fitLabelScale measures a regression's training labels if the job asks for that, unless the model has its own scale.
func fitLabelScale(ctx context.Context, c *splitColumn, train *Split, r request) error {
	entry, old := c.entry, r.Inherited.target(c.entry.Name)
	isKept := old != nil && old.LabelScale != nil
	if entry.Labels != Values || entry.Weight || (!isKept && !r.config.StandardizeLabels) {
		return nil
	}
	scale := &LabelScale{}
	scale.ignore(r.need(entry.Name).IgnoredLabel)
	entry.LabelScale = scale
	switch {
	case scale.Ignored != nil && entry.Resize != nil:
		return fmt.Errorf("resizing %s would blend its ignore_label with other labels; remove one of them", entry.shown())
	case isKept && len(old.LabelScale.Mean) != lastAxis(entry.Shape):
		return fmt.Errorf("a row has %s %v, but the model was trained on %v", entry.shown(), c.row.Shape, old.Type().Shape)
	case isKept:
		scale.Mean, scale.Std = old.LabelScale.Mean, old.LabelScale.Std
		return nil
	}
	m, err := train.measure(ctx, c, channels{count: lastAxis(entry.Shape), inner: 1}, scale.ignores)
	for channel, std := range m.std {
		m.std[channel] = cmp.Or(std, math.Abs(m.mean[channel]), 1) // a constant label is its own unit
	}
	scale.Mean, scale.Std = m.mean, m.std
	return err
}
