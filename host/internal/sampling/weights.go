package sampling

// A token's weight is exp((score - highest) / temperature). With math.Exp and a sort, a vocabulary's weights would take a
// sixth of a small model's time. So the range of weights is cut into levels. A table has the weight at the top of each level,
// and the total of each level tells how deep the likeliest tokens reach, so that only those are sorted.

import "math"

const (
	levelsPerUnit = 32
	// A token below the last level has less than 1e-15 of the highest probability, which a draw of 53 bits can hardly tell from 0.
	levels = 35 * levelsPerUnit
)

var levelWeights = func() (weights [levels]float64) {
	for level := range weights {
		weights[level] = math.Exp(-float64(level) / levelsPerUnit)
	}
	return weights
}()

// scale measures how far scores lie below the highest, in levels.
type scale struct{ highest, levelsPerScore float64 }

func newScale(highest, temperature float64) scale {
	return scale{highest, min(levelsPerUnit/temperature, math.MaxFloat64)}
}

func (s scale) depth(score float64) float64 { return (s.highest - score) * s.levelsPerScore }

// weightAt returns the weight at a depth of less than levels, to a relative error of 5e-8.
func weightAt(depth float64) float64 {
	level := int(depth)
	x := (float64(level) - depth) * (1.0 / levelsPerUnit)
	return levelWeights[level] * (1 + x*(1+x*(1.0/2+x*(1.0/6))))
}

// depthOfShare returns a share of the weight of the scores from lowest up, and a depth above which they have at least that.
func (s scale) depthOfShare(scores []float64, lowest, share float64) (depth, weight float64) {
	var totals [levels]float64
	for _, score := range scores {
		if score >= lowest {
			own := min(s.depth(score), levels-1) // a branch here would be mispredicted for many tokens
			totals[int(own)] += weightAt(own)
		}
	}
	for _, total := range totals {
		weight += total
	}
	weight *= share
	above := 0.0
	for level, total := range totals {
		above += total
		if above >= weight {
			return float64(level + 1), weight
		}
	}
	return levels, weight
}
