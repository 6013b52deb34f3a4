package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Standardization turns an input x into (x - Mean) / Std. Each has a value for every index of Axis, which counts the batch axis.
type Standardization struct {
	Axis int       `json:"axis"`
	Mean []float64 `json:"mean"`
	Std  []float64 `json:"std"`
	// NeedsFloat64 says that float32 cannot tell the values of some channel apart until the mean is subtracted.
	NeedsFloat64 bool `json:"needs_float64,omitempty"`
}

// smallestStd keeps its reciprocal within float32.
const smallestStd = 1e-38

func (s *Standardization) check(row tensor.Type) error {
	switch {
	case row.DType != tensor.Float32:
		return errors.New("the model takes integers, which data.standardize cannot change; remove it")
	case s.Axis < 1 || s.Axis > len(row.Shape):
		return fmt.Errorf("a row has the shape %v, so the axis of data.standardize is from 1 to %d", row.Shape, len(row.Shape))
	case len(s.Mean) != row.Shape[s.Axis-1] || len(s.Std) != len(s.Mean):
		return fmt.Errorf("a row has the shape %v, so the mean and std of data.standardize need 1 or %d values each, or another axis",
			row.Shape, row.Shape[s.Axis-1])
	case slices.Min(s.Std) < smallestStd:
		return errors.New("a standard deviation is not positive")
	}
	return nil
}

func newStandardization(ctx context.Context, wanted job.Standardize, c *splitColumn, train *Split) (*Standardization, error) {
	row := c.row
	s := &Standardization{Axis: wanted.Axis}
	if s.Axis < 0 {
		s.Axis += len(row.Shape) + 1
	}
	spread := func(values []float64, otherwise float64) []float64 {
		if values == nil {
			values = []float64{otherwise}
		}
		if len(values) == 1 && s.Axis >= 1 && s.Axis <= len(row.Shape) {
			return slices.Repeat(values, row.Shape[s.Axis-1])
		}
		return values
	}
	s.Mean, s.Std = spread(wanted.Mean, 0), spread(wanted.Std, 1)
	if err := s.check(row); err != nil || wanted.Mean != nil {
		return s, err
	}
	return s, s.measure(ctx, c, train, wanted.Robust)
}

func (s *Standardization) measure(ctx context.Context, c *splitColumn, train *Split, isRobust bool) (err error) {
	layout := channels{count: len(s.Mean), inner: c.row.Shape[s.Axis:].Size()}
	var m moments
	if isRobust {
		m, err = train.measureRobustly(ctx, c, layout)
	} else {
		m, err = train.measure(ctx, c, layout, nil)
	}
	if err != nil {
		return err
	}
	s.Mean = m.mean
	for channel, std := range m.std {
		s.Std[channel] = cmp.Or(std, 1)
	}
	s.NeedsFloat64 = c.isWide() && m.firstBlurred(blurInPrediction) >= 0
	s.spareCategories(c.spans)
	return nil
}

// checkNarrowing refuses columns that are not standardized, if float32 cannot tell the values of one apart.
func checkNarrowing(ctx context.Context, c *splitColumn, train *Split) error {
	row := c.row
	if !c.isWide() || c.file != nil || row.DType != tensor.Float32 {
		return nil
	}
	m, err := train.measure(ctx, c, channels{count: lastAxis(row.Shape), inner: 1}, nil)
	blurred := m.firstBlurred(blurInTraining)
	if err != nil || blurred < 0 {
		return err
	}
	return fmt.Errorf("%s has values near %.4g that differ by about %.2g, which float32 would lose; set data.standardize: true, or drop it",
		c.entry.channelName(blurred), m.mean[blurred], m.std[blurred])
}

// channelName is for a channel of an input that holds a number.
func (c *Column) channelName(channel int) string {
	at := 0
	for _, span := range table.Spans(c.Fields) {
		if at == channel {
			return fmt.Sprintf("column %.60q", c.Fields[span.Column].Name)
		}
		at += span.Width()
	}
	return fmt.Sprintf("column %d of %s (counted from 0)", channel, c.shown())
}

// on returns the standardization for rows of that shape, which may lack the axis of a single channel.
func (s *Standardization) on(row tensor.Shape) *Standardization {
	if len(s.Mean) > 1 {
		return s
	}
	spread := *s
	spread.Axis = len(row)
	spread.Mean, spread.Std = slices.Repeat(s.Mean, lastAxis(row)), slices.Repeat(s.Std, lastAxis(row))
	return &spread
}

// spareCategories leaves the values as they are that are no quantities.
func (s *Standardization) spareCategories(spans []table.Span) {
	for channel, isQuantity := range quantityMask(spans) {
		if !isQuantity {
			s.Mean[channel], s.Std[channel] = 0, 1
		}
	}
}

// standardizer holds a mean and a factor for each element of a row, so that one flat loop serves every axis.
type standardizer struct {
	mean, factor []float32
	wideMean     []float64
}

func (s *Standardization) compile(row tensor.Shape) *standardizer {
	compiled := &standardizer{mean: make([]float32, row.Size()), factor: make([]float32, row.Size())}
	compiled.wideMean = make([]float64, row.Size())
	inner := row[s.Axis:].Size()
	for i := range compiled.mean {
		c := i / inner % len(s.Mean)
		compiled.mean[i], compiled.factor[i] = float32(s.Mean[c]), float32(1/s.Std[c])
		compiled.wideMean[i] = s.Mean[c]
	}
	return compiled
}

func (s *standardizer) apply(batch []float32) {
	for row := range slices.Chunk(batch, len(s.mean)) {
		mean, factor := s.mean[:len(row)], s.factor[:len(row)]
		for i, value := range row {
			row[i] = (value - mean[i]) * factor[i]
		}
	}
}

// gather converts and standardizes rows of a wide column, and narrows them only then.
func (s *standardizer) gather(out *tensor.Tensor, c *splitColumn, rows []int) error {
	rest := tensor.View[float32](out.Data)
	return c.eachWide(slices.Values(rows), func(values []float64) error {
		for i, value := range values {
			rest[i] = float32(value-s.wideMean[i]) * s.factor[i]
		}
		rest = rest[len(values):]
		return nil
	})
}
