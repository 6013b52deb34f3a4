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

// paired takes samples whose values go together one by one.
func paired(a, b []float64) float64 {
	differences := make([]float64, len(a))
	for i := range a {
		differences[i] = a[i] - b[i]
	}
	n := float64(len(a))
	return pValue(mean(differences), variance(differences)/n, n-1)
}

// againstOne asks whether a single value could be another of the sample.
func againstOne(sample []float64, value float64) float64 {
	n := float64(len(sample))
	return pValue(mean(sample)-value, variance(sample)*(1+1/n), n-1)
}

// noiseNote is empty if the best row is clearly ahead of the next.
func (t *table) noiseNote() string {
	ranked := t.ranked()
	if len(ranked) < 2 {
		return ""
	}
	a, b := ranked[0].values(t.score.name), ranked[1].values(t.score.name)
	sameSeed := func(x, y *run) bool { return x.seed == y.seed }
	var p float64
	switch {
	case len(a) == 1 && len(b) == 1:
		return "The first two rows have one seed each, so their difference may be noise."
	case len(a) == 1:
		p = againstOne(b, a[0])
	case len(b) == 1:
		p = againstOne(a, b[0])
	case ranked[0].first().encoding.splitsBySeed && slices.EqualFunc(ranked[0].finished(), ranked[1].finished(), sameSeed):
		p = paired(a, b) // much of the spread is that of the test rows, which both share
	default:
		p = welch(a, b)
	}
	if p < significance {
		return ""
	}
	return fmt.Sprintf("The best row is within the noise of the next: they are %s apart (t-test over seeds, p = %.2f). More seeds may tell.",
		formatScore(math.Abs(mean(a)-mean(b))), p)
}
