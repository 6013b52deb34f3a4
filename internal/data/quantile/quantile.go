// Package quantile finds exact medians and quartiles without sorting all the values.
//
// A sorted sample brackets the wanted rank. One pass counts the values below the bracket and collects the few within it,
// among which the search goes on. This is the idea of Floyd and Rivest's selection.
package quantile

import (
	"math"
	"slices"
)

const sampleSize = 1 << 12

// Quantiles returns the value below which each share of the values lies, interpolated as NumPy does by default.
// There must be at least one value, and no NaN. The values are not changed.
func Quantiles(values []float64, shares ...float64) []float64 {
	sample := sortedSample(values)
	quantiles := make([]float64, len(shares))
	for i, share := range shares {
		position := share * float64(len(values)-1)
		rank := int(position)
		low, high := neighbours(values, sample, rank)
		quantiles[i] = low + float64((high-low)*(position-float64(rank))) // the conversion forbids fusing, which differs by CPU
	}
	return quantiles
}

func sortedSample(values []float64) []float64 {
	const mostSortedWhole, leastStride = 512, 16
	stride := max(len(values)/sampleSize, leastStride)
	if len(values) <= mostSortedWhole {
		stride = 1
	}
	sample := make([]float64, 0, len(values)/stride+1)
	for i := 0; i < len(values); i += stride {
		sample = append(sample, values[i])
	}
	slices.Sort(sample)
	return sample
}

// neighbours returns the value of a rank, and that of the next if there is one.
func neighbours(values, sample []float64, rank int) (low, high float64) {
	next := min(rank+1, len(values)-1)
	if len(sample) == len(values) {
		return sample[rank], sample[next]
	}
	b := newBracket(values, sample, float64(rank)/float64(len(values)))
	switch {
	case rank < b.belowLow || next >= b.upToHigh: // the sample was not typical
		return neighbours(values, slices.Sorted(slices.Values(values)), rank)
	case rank >= b.upToLow && next < b.upToLow+len(b.inside):
		return neighbours(b.inside, sortedSample(b.inside), rank-b.upToLow)
	}
	return b.nearEnd(rank), b.nearEnd(next)
}

// bracket has the values between two others. Those that equal an end are only counted, since they may be most.
type bracket struct {
	low, high                   float64
	belowLow, upToLow, upToHigh int
	inside                      []float64
}

func newBracket(values, sample []float64, share float64) bracket {
	center := int(share * float64(len(sample)))
	margin := 2 * int(math.Sqrt(float64(len(sample)))) // four standard deviations of the median's rank
	low, high := math.Inf(-1), math.Inf(1)
	if center >= margin {
		low = sample[center-margin]
	}
	if center+margin < len(sample) {
		high = sample[center+margin]
	}
	inside := make([]float64, 0, 3*margin*(len(values)/len(sample)))
	var belowLow, upToLow, upToHigh int
	for _, value := range values {
		// Counting without a branch matters, since the comparisons cannot be predicted.
		belowLow += count(value < low)
		upToLow += count(value <= low)
		upToHigh += count(value <= high)
		if count(value <= low)+count(value >= high) == 0 {
			inside = append(inside, value)
		}
	}
	return bracket{low: low, high: high, belowLow: belowLow, upToLow: upToLow, upToHigh: upToHigh, inside: inside}
}

// nearEnd returns the value of a rank that is at an end, or the first or the last inside.
func (b bracket) nearEnd(rank int) float64 {
	switch {
	case rank < b.upToLow:
		return b.low
	case rank >= b.upToLow+len(b.inside):
		return b.high
	case rank == b.upToLow:
		return slices.Min(b.inside)
	}
	return slices.Max(b.inside)
}

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
