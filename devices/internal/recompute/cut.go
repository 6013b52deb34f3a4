package recompute

// With every segment replayed, a step holds what crosses the cuts, and the activations of one segment. For a given limit on the
// latter, the cheapest cuts are a shortest path along the pass. Limits from half of all activations downward are tried.

import (
	"math"
	"slices"
)

// mostSegments bounds the limits that are tried.
const mostSegments = 256

// cut divides the units of a forward pass into segments.
func (p *planner) cut(pass []int) [][]int {
	crossing, saved := p.measure(pass)
	total := saved[len(pass)]
	best, least := []int{0, len(pass)}, total
	for parts := 2.0; parts <= mostSegments && total > 0; parts *= math.Sqrt2 {
		bounds, bytes := cheapestCuts(crossing, saved, total/parts)
		if bytes < least {
			best, least = bounds, bytes
		}
	}
	var segments [][]int
	for i := 1; i < len(best); i++ {
		segments = append(segments, pass[best[i-1]:best[i]])
	}
	return segments
}

// measure returns two sizes for the place before each unit of a pass, and for its end: of the values that
// the pass still needs there, and of all that it has so far written for the backward pass.
func (p *planner) measure(pass []int) (crossing, saved []float64) {
	crossing, saved = make([]float64, len(pass)+1), make([]float64, len(pass)+1)
	spent := make([]float64, len(pass)) // the bytes that each unit is the last to read
	for i, at := range pass {
		crossing[i+1], saved[i+1] = crossing[i]-spent[i], saved[i]
		for _, v := range p.units[at].Writes {
			l, bytes := p.lives[v], float64(v.Bytes())
			if len(l.backwardReaders) > 0 {
				saved[i+1] += bytes
			}
			within, _ := slices.BinarySearch(l.forwardReaders, pass[len(pass)-1]+1)
			if within > 0 {
				last, _ := slices.BinarySearch(pass, l.forwardReaders[within-1])
				crossing[i+1] += bytes
				spent[last] += bytes
			}
		}
	}
	return crossing, saved
}

// cheapestCuts returns the bounds of segments that each save at most limit bytes, or are one unit, and the most bytes that are then held.
func cheapestCuts(crossing, saved []float64, limit float64) (bounds []int, bytes float64) {
	end := len(saved) - 1
	costs, previous := make([]float64, end+1), make([]int, end+1)
	starts := []int{0} // where a segment that ends here can start, by rising cost
	for at := 1; at <= end; at++ {
		for len(starts) > 1 && saved[at]-saved[starts[0]] > limit {
			starts = starts[1:]
		}
		previous[at] = starts[0]
		costs[at] = costs[starts[0]] + crossing[at]
		for len(starts) > 0 && costs[starts[len(starts)-1]] > costs[at] {
			starts = starts[:len(starts)-1]
		}
		starts = append(starts, at)
	}
	largest := 0.0
	for at := end; at > 0; at = previous[at] {
		bounds = append(bounds, at)
		largest = max(largest, saved[at]-saved[previous[at]])
	}
	bounds = append(bounds, 0)
	slices.Reverse(bounds)
	return bounds, costs[end] + largest
}
