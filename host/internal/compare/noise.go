package compare

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"
)

// significance is the level of the two-sided t-test.
const significance = 0.05

// mean is NaN of no values.
func mean(values []float64) float64 {
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

// variance is that of a sample of at least two values.
func variance(values []float64) float64 {
	centre, sum := mean(values), 0.0
	for _, value := range values {
		sum += (value - centre) * (value - centre)
	}
	return sum / float64(len(values)-1)
}

// pValue is the chance of a difference at least so large between equals, by Student's distribution.
func pValue(difference, squaredError, freedom float64) float64 {
	switch {
	case difference == 0:
		return 1
	case squaredError == 0:
		return 0
	}
	return mathext.RegIncBeta(freedom/2, 0.5, freedom/(freedom+difference*difference/squaredError))
}

// welch takes independent samples of at least two values each.
func welch(a, b []float64) float64 {
	m, n := float64(len(a)), float64(len(b))
	x, y := variance(a)/m, variance(b)/n
	return pValue(mean(a)-mean(b), x+y, (x+y)*(x+y)/(x*x/(m-1)+y*y/(n-1)))
}

// againstOne asks whether a single value could be another of the sample.
func againstOne(sample []float64, value float64) float64 {
	n := float64(len(sample))
	return pValue(mean(sample)-value, variance(sample)*(1+1/n), n-1)
}

// chance returns the p-value of two ranked rows' difference. It is NaN if each has only one seed.
func (t *table) chance(first, second *row) float64 {
	a, b := first.values(t.score.name), second.values(t.score.name)
	switch {
	case len(a) == 1 && len(b) == 1:
		return math.NaN()
	case len(a) == 1:
		return againstOne(b, a[0])
	case len(b) == 1:
		return againstOne(a, b[0])
	}
	return welch(a, b)
}

func (t *table) describeGap(first, second *row) string {
	gap, p := math.Abs(first.mean(t.score.name)-second.mean(t.score.name)), t.chance(first, second)
	chance := fmt.Sprintf("p = %.2g", p)
	if p < 0.001 {
		chance = "p < 0.001"
	} else if p >= significance {
		chance = fmt.Sprintf("p = %.2f", p)
	}
	return fmt.Sprintf("they are %s apart (t-test over seeds, %s)", formatScore(gap), chance)
}

// noiseNote is empty if the best row is clearly ahead of the next.
func (t *table) noiseNote() string {
	ranked := t.ranked()
	if len(ranked) < 2 {
		return ""
	}
	switch p := t.chance(ranked[0], ranked[1]); {
	case slices.Equal(ranked[0].values(t.score.name), ranked[1].values(t.score.name)):
		return fmt.Sprintf("The first two rows have exactly the same %s.", t.score.name)
	case math.IsNaN(p):
		return "The first two rows have one seed each, so their difference may be noise."
	case p < significance:
		return ""
	}
	return "The best row is within the noise of the next: " + t.describeGap(ranked[0], ranked[1]) + ". More seeds may tell."
}

// rivalNote sets the best row against the best of the next category, which answers whether one optimizer beats another.
// It is empty where noiseNote has said as much.
func (t *table) rivalNote() string {
	leaders, columns := t.leaders(2), t.categorical()
	if len(leaders) < 2 || textsOf(leaders[0], columns) == textsOf(leaders[1], columns) {
		return ""
	}
	best, rival, gap := label(leaders[0], columns), label(leaders[1], columns), t.describeGap(leaders[0], leaders[1])
	switch p := t.chance(leaders[0], leaders[1]); {
	case p < significance:
		return fmt.Sprintf("Each at its best, %s beats %s: %s.", best, rival, gap)
	case math.IsNaN(p) || leaders[1] == t.rows[1]:
		return ""
	}
	return fmt.Sprintf("Each at its best, %s is within the noise of %s: %s.", best, rival, gap)
}
