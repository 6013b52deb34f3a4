package table

import (
	"cmp"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data/quantile"
)

// The cycles of a date, in seconds.
const (
	day  = 24 * 60 * 60
	week = 7 * day
	year = 365.2425 * day
)

var cycleNames = map[float64]string{day: "day", week: "week", year: "year"}

// fitDate takes the seconds of the training rows that have any. It goes by quantiles, since 9999-12-31 often stands for never.
func (c *Column) fitDate(seconds []float64) {
	q := quantile.Quantiles(seconds, 0.05, 0.5, 0.95)
	low, median, high := q[0], q[1], q[2]
	c.Fill = &median
	c.Spread = cmp.Or((high-low)/2, extent(seconds), day)
	// A cycle that the rows hardly go round would only repeat the time, and one in which they never move would say nothing.
	for _, cycle := range []float64{year, week, day} {
		moves := slices.ContainsFunc(seconds, func(s float64) bool {
			turns := (s - seconds[0]) / cycle
			return turns != math.Trunc(turns)
		})
		if (c.Kind == Time && cycle == day) || (high-low >= cycle/2 && moves) {
			c.Cycles = append(c.Cycles, cycle)
		}
	}
}

// dateValues writes what a date becomes: its time, and a sine and a cosine for each cycle.
func dateValues[T float32 | float64](out []T, c *Column, seconds float64) {
	out[0] = T((seconds - *c.Fill) / c.Spread)
	for i, cycle := range c.Cycles {
		sine, cosine := sineAndCosine(seconds / cycle)
		out[1+2*i], out[2+2*i] = T(float32(sine)), T(float32(cosine))
	}
}

const circleSteps = 1024

// circle has the sine and the cosine of each step of a turn. They are rounded, since their last bits differ by CPU,
// and a resumed run must find the same rows.
var circle = func() (points [circleSteps][2]float64) {
	const grid = 1 << 30
	for step := range points {
		sine, cosine := math.Sincos(2 * math.Pi * float64(step) / circleSteps)
		points[step] = [2]float64{math.Round(sine*grid) / grid, math.Round(cosine*grid) / grid}
	}
	return points
}()

// sineAndCosine is within 1e-8, and several times quicker than math.Sincos. It goes on from the nearest step by two terms of
// Taylor's series. The conversions forbid fusing, which differs by CPU.
func sineAndCosine(turns float64) (sine, cosine float64) {
	steps := float64(turns * circleSteps)
	nearest := math.RoundToEven(steps)
	point, angle := &circle[int64(nearest)&(circleSteps-1)], (steps-nearest)*(2*math.Pi/circleSteps)
	shrink := 1 - float64(angle*angle/2)
	return float64(point[0]*shrink) + float64(point[1]*angle), float64(point[1]*shrink) - float64(point[0]*angle)
}
