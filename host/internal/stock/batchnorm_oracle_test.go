package stock_test

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// normOracle is batch norm in float64, element by element, with epsilon 0.001 and both momenta 0.9.
type normOracle struct {
	shape tensor.Shape
	axes  []int
	// shards holds each replica's row count.
	shards                                []int
	groupSize                             int
	synchronized, unbiased, renorm, fixed bool
	rMin, rMax, dMax                      float64
}

const oracleEpsilon, oracleRate = 0.001, 0.1

func (o normOracle) channelOf(element int) (channel, channels int) {
	channels = 1
	for axis, dim := range slices.Backward(o.shape) {
		if slices.Contains(o.axes, axis) {
			channel, channels = channel+element%dim*channels, channels*dim
		}
		element /= dim
	}
	return channel, channels
}

// groups lists the sets of a channel's elements that a replica normalizes together.
func (o normOracle) groups(replica, channel int) [][]int {
	first, rows := 0, o.shape[0]
	if !o.synchronized {
		for _, size := range o.shards[:replica] {
			first += size
		}
		rows = o.shards[replica]
	}
	groups := make([][]int, min(rows, 1))
	if o.groupSize > 0 {
		groups = make([][]int, rows/o.groupSize)
	}
	perRow := o.shape[1:].Size()
	for i := first * perRow; i < (first+rows)*perRow; i++ {
		if c, _ := o.channelOf(i); c == channel {
			group := (i/perRow - first) % len(groups)
			groups[group] = append(groups[group], i)
		}
	}
	return groups
}

func moments(x []float64, elements []int) (mean, variance float64) {
	for _, i := range elements {
		mean += x[i] / float64(len(elements))
	}
	for _, i := range elements {
		variance += (x[i] - mean) * (x[i] - mean) / float64(len(elements))
	}
	return mean, variance
}

// forward returns the output, and each replica's new statistics. r and d come from
// settled, so that a finite difference in x does not see them change.
func (o normOracle) forward(x, settled []float64, v values) (y []float64, next []values) {
	y = make([]float64, len(x))
	_, channels := o.channelOf(0)
	for replica := range o.shards {
		next = append(next, values{})
		for name, value := range v {
			next[replica][name] = slices.Clone(value)
		}
		for c := range channels {
			groups := o.groups(replica, c)
			r, d := 1.0, 0.0
			if len(groups) > 0 && !o.fixed {
				r, d = o.learn(settled, groups, c, v, next[replica])
			}
			for _, group := range groups {
				mean, variance := moments(x, group)
				if o.fixed {
					mean, variance = v["bn/moving_mean"][c], v["bn/moving_variance"][c]
				}
				for _, i := range group {
					y[i] = v["bn/gamma"][c]*(r*(x[i]-mean)/math.Sqrt(variance+oracleEpsilon)+d) + v["bn/beta"][c]
				}
			}
		}
	}
	return y, next
}

// learn moves one channel's statistics from old to next, and returns its corrections.
func (o normOracle) learn(x []float64, groups [][]int, c int, old, next values) (r, d float64) {
	var mean, variance float64
	for _, group := range groups {
		m, v := moments(x, group)
		mean, variance = mean+m/float64(len(groups)), variance+v/float64(len(groups))
	}
	move := func(name string, i int, target float64) float64 {
		next[name][i] = old[name][i] + oracleRate*(target-old[name][i])
		return next[name][i]
	}
	if n := float64(len(groups[0])); o.unbiased && n > 1 {
		variance *= n / (n - 1)
	}
	if r = 1; o.renorm {
		sd := math.Sqrt(variance + oracleEpsilon)
		m := old["bn/renorm_mean"][c] + (1-old["bn/renorm_mean_weight"][0])*mean
		s := old["bn/renorm_stddev"][c] + (1-old["bn/renorm_stddev_weight"][0])*sd
		r, d = min(max(sd/s, o.rMin), o.rMax), min(max((mean-m)/s, -o.dMax), o.dMax)
		mean = move("bn/renorm_mean", c, mean) / move("bn/renorm_mean_weight", 0, 1)
		sd = move("bn/renorm_stddev", c, sd) / move("bn/renorm_stddev_weight", 0, 1)
		variance = sd*sd - oracleEpsilon
	}
	move("bn/moving_mean", c, mean)
	move("bn/moving_variance", c, variance)
	return r, d
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

// slopes differentiates f by each element of at, which f reads.
func slopes(at []float64, f func() float64) []float64 {
	const h = 1e-6
	gradient := make([]float64, len(at))
	for i, middle := range at {
		at[i] = middle + h
		above := f()
		at[i] = middle - h
		gradient[i], at[i] = (above-f())/(2*h), middle
	}
	return gradient
}
