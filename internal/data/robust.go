package data

// Robust standardization centres a channel on its median, and divides it by the distance from there within which 68% of its
// other values lie. For normal values those are the mean and the standard deviation, but outliers cannot move them.
// Values that equal the median do not count toward the distance. So a column that is mostly zeros, or mostly filled gaps,
// still gets the unit of its other values, where its interquartile range would be 0.

import (
	"context"
	"iter"
	"math"

	"github.com/trainhost/trainhost/internal/data/quantile"
	"github.com/trainhost/trainhost/internal/graph"
)

// withinOneDeviation is the share of normal values that lie so near their mean.
const withinOneDeviation = 0.6827

// A sample of the rows gives both to about 1%, in a time that does not grow with the source. Very wide rows get a smaller one.
const (
	mostSampledRows   = 8192
	fewestSampledRows = 32
	mostSampledValues = 1 << 21
)

// measureRobustly is measure with the median as the mean, and that distance as the deviation. Both are 0 for what is no quantity.
func (s *Split) measureRobustly(ctx context.Context, c *splitColumn, layout channels) (moments, error) {
	areQuantities := quantityMask(c.spans)
	var measured []int
	for channel := range layout.count {
		if c.spans == nil || areQuantities[channel] {
			measured = append(measured, channel)
		}
	}
	period := layout.count * layout.inner
	valuesPerRow := c.row.Shape.Size() / layout.count * max(len(measured), 1)
	rows := min(max(mostSampledValues/valuesPerRow, fewestSampledRows), mostSampledRows)
	samples := make([][]float64, layout.count)
	err := c.eachWide(s.sampledRows(rows), func(values []float64) error {
		for start := 0; start < len(values); start += period {
			for _, channel := range measured {
				samples[channel] = append(samples[channel], values[start+channel*layout.inner:][:layout.inner]...)
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return moments{}, err
	}
	m := moments{mean: make([]float64, layout.count), std: make([]float64, layout.count)}
	for _, channel := range measured {
		m.mean[channel], m.std[channel] = medianAndSpread(samples[channel], c.roundingNoise())
	}
	return m, nil
}

// sampledRows lists the source's index of at most that many rows: one from each of as many equal stretches of the split.
// Its place in the stretch varies, or a source that repeats itself could show only one of its phases.
func (s *Split) sampledRows(most int) iter.Seq[int] {
	rows := s.Rows()
	count := min(most, rows)
	return func(yield func(int) bool) {
		for i := range count {
			first, end := i*rows/count, (i+1)*rows/count
			row := first + int(graph.Mix(uint64(i))%uint64(end-first))
			if !yield(s.sourceRow(row)) {
				return
			}
		}
	}
}

// medianAndSpread overwrites the values. Their spread is 0 if they differ by no more than that relative noise.
func medianAndSpread(values []float64, noise float64) (median, spread float64) {
	median = quantile.Quantiles(values, 0.5)[0]
	smallest := max(2*noise*math.Abs(median), smallestStd)
	others := values[:0]
	for _, value := range values {
		distance := math.Abs(value - median)
		if distance > smallest {
			others = append(others, distance)
		}
	}
	if len(others) == 0 {
		return median, 0
	}
	return median, quantile.Quantiles(others, withinOneDeviation)[0]
}
