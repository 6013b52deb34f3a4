package data

import (
	"cmp"
	"context"
	"math"

	"github.com/trainhost/trainhost/internal/tensor"
)

// moments has a mean and a standard deviation for each channel. The deviation of a constant channel is 0.
type moments struct {
	mean, std []float64
}

// How much of a deviation may be lost to float32: before training finds little in a column, and before a
// model that was trained on exact values gives other results.
const (
	blurInTraining   = 1.0 / 4
	blurInPrediction = 1.0 / 50
)

// firstBlurred returns the first channel in which rounding to float32 is over that share of the deviation, or -1.
func (m moments) firstBlurred(share float64) int {
	for c, std := range m.std {
		if std > 0 && 0x1p-24*math.Abs(m.mean[c]) > share*std {
			return c
		}
	}
	return -1
}

// channels says how a row is divided: count channels take turns, with inner elements each.
type channels struct {
	count, inner int
}

// distances sums those of a channel's values from its first one, since sums of the values themselves would cancel.
type distances struct {
	origin, count, sum, squares float64
}

func (d *distances) add(value float64) {
	if d.count == 0 {
		d.origin = value
	}
	distance := value - d.origin
	d.count++
	d.sum += distance
	d.squares += float64(distance * distance) // the conversion forbids fusing, which differs by CPU
}

// measure finds the moments of one of the split's columns, without the values that skips, if set, picks.
func (s *Split) measure(ctx context.Context, c *splitColumn, layout channels, skips func(float64) bool) (moments, error) {
	totals := make([]distances, layout.count)
	if skips == nil && c.isTableOfNumbers(layout) {
		err := s.measureTable(ctx, c, totals)
		return c.momentsOf(totals), cmp.Or(err, ctx.Err())
	}
	err := c.eachWide(s.sourceRows, func(values []float64) error {
		for len(values) > 0 {
			for channel := range totals {
				for _, value := range values[:layout.inner] {
					if skips == nil || !skips(value) {
						totals[channel].add(value)
					}
				}
				values = values[layout.inner:]
			}
		}
		return ctx.Err()
	})
	return c.momentsOf(totals), err
}

func (c *splitColumn) momentsOf(totals []distances) moments {
	m := moments{mean: make([]float64, len(totals)), std: make([]float64, len(totals))}
	for channel, d := range totals {
		offset := d.sum / max(d.count, 1)
		m.mean[channel] = d.origin + offset
		std := math.Sqrt(d.squares/d.count - float64(offset*offset))
		if std >= smallestStd && std > c.roundingNoise()*math.Abs(m.mean[channel]) {
			m.std[channel] = std
		}
	}
	return m
}

// roundingNoise is the relative deviation that a constant can show after some arithmetic in the column's type.
func (c *splitColumn) roundingNoise() float64 {
	if c.isWide() {
		return 0x1p-50
	}
	if c.stored.DType == tensor.Float32 {
		return 0x1p-23
	}
	return 0
}
