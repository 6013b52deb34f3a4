package data

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Standardization turns x into (x - Mean) / Std. Each has a value for every index of Axis, which counts the batch axis.
type Standardization struct {
	Axis int       `json:"axis"`
	Mean []float64 `json:"mean"`
	Std  []float64 `json:"std"`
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

func fitStandardization(ctx context.Context, wanted job.Standardize, train *Split) (*Standardization, error) {
	row := train.X()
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
	return s, s.measure(ctx, train)
}

// measure sums the distances from each channel's first value, since sums of the values themselves would cancel.
func (s *Standardization) measure(ctx context.Context, train *Split) error {
	channels, inner := len(s.Mean), train.X().Shape[s.Axis:].Size()
	origins, sums, squares := make([]float64, channels), make([]float64, channels), make([]float64, channels)
	row := train.x.batch(1)
	values := tensor.View[float32](row.Data)
	for i := range train.Rows() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := train.x.gather(row, []int{train.sourceRow(i)}); err != nil {
			return err
		}
		if i == 0 {
			for c := range origins {
				origins[c] = float64(values[c*inner])
			}
		}
		for at := 0; at < len(values); {
			for c, origin := range origins {
				for _, value := range values[at : at+inner] {
					distance := float64(value) - origin
					sums[c] += distance
					squares[c] += float64(distance * distance) // the conversion forbids fusing, which differs by CPU
				}
				at += inner
			}
		}
	}
	count := float64(train.Rows()) * float64(len(values)/channels)
	for c := range channels {
		offset := sums[c] / count
		s.Mean[c] = origins[c] + offset
		if std := math.Sqrt(squares[c]/count - float64(offset*offset)); std >= smallestStd { // a constant channel keeps 1
			s.Std[c] = std
		}
	}
	s.spareCategories(train.x.spans)
	return nil
}

// spareCategories leaves one-hot values as they are, since a rare category would otherwise become an outlier.
func (s *Standardization) spareCategories(spans []int) {
	at := 0
	for _, span := range spans {
		for c := at; c < at+span; c++ {
			s.Mean[c], s.Std[c] = 0, 1
		}
		at += max(span, 1)
	}
}

// standardizer holds a mean and a factor for each element of a row, so that one flat loop serves every axis.
type standardizer struct{ mean, factor []float32 }

func (s *Standardization) compile(row tensor.Shape) *standardizer {
	compiled := &standardizer{mean: make([]float32, row.Size()), factor: make([]float32, row.Size())}
	inner := row[s.Axis:].Size()
	for i := range compiled.mean {
		c := i / inner % len(s.Mean)
		compiled.mean[i], compiled.factor[i] = float32(s.Mean[c]), float32(1/s.Std[c])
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
