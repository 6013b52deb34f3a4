package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
)

var batchSizeCheck = check{
	name:     "batch_size",
	expected: "the same results for a row, however many rows the batch has",
	fix: "Do not divide by global_rows or the number of replicas. The host takes the mean of a loss and of add_loss, " +
		"and divides a metric's sum by its count.",
	run: func(s *subject) error {
		if s.component.Tally {
			return inapplicable("the result check covers it")
		}
		if shares, err := s.sharesStatistics(); shares || err != nil {
			return cmp.Or[error](err, inapplicable("it takes statistics of the global batch"))
		}
		axes, err := s.noiseAxes()
		if err != nil {
			return err
		}
		// Both replicas get the small batch, so what depends on a shard stays the same, and the replicas check has that to itself.
		const period = 3
		want, err := s.observe(setup{noiseAxes: axes}, batch{rows: period})
		if err != nil {
			return err
		}
		got, err := s.observe(setup{noiseAxes: axes, replicas: 2}, batch{rows: 2 * period, period: period})
		if err != nil {
			return err
		}
		for i, o := range want {
			if o.role == output {
				want[i].values = slices.Repeat(o.values, 2)
			} else if o.role == total && s.is(abi.KindMetric) {
				want[i].values = []float64{2 * o.values[0]}
			}
		}
		return got.only(output, total).differsFrom(want, s.tolerance()).against("if the two equal shards are batches of their own", "")
	},
}

// sharesStatistics reports whether a result depends on a collective of the component's own.
func (s *subject) sharesStatistics() (shares bool, err error) {
	err = s.withRig(setup{}, func(r *rig) error {
		rec, err := r.record(stepKind{usualRows, s.is(abi.KindMetric)})
		if err != nil {
			return &stepError{r.describe(batch{rows: usualRows}), err}
		}
		shares = r.flowOf(rec.Nodes()).of(rec.returned...).has(shared)
		return nil
	})
	return shares, err
}

// signCheck wants a loss that does not reward bad predictions.
// A linear one, such as a critic's, falls in one direction and rises in the other.
var signCheck = check{
	name:     "sign",
	expected: "a loss that is no lower for wild predictions than for mild ones",
	fix:      "Training minimizes the loss, so its sign is probably wrong. Negate a likelihood or a similarity, and not an error.",
	run: func(s *subject) error {
		if len(s.inputs) < 2 || s.spanOf(0).isInt || s.inputs[0].Min != nil || s.inputs[0].Max != nil {
			return inapplicable("it takes no labels, or bounds its predictions")
		}
		const size, margin = 100, 5
		var means []float64
		for _, factor := range []float64{0, size, -size} {
			scaled := extreme{element: func(_ span, _ int, usual float64) float64 { return factor * usual }}
			seen, err := s.observe(setup{forwardOnly: true}, batch{rows: usualRows, distortion: &distortion{extreme: scaled, share: 1}})
			if err != nil {
				return nil // the extremes check reports it
			}
			means = append(means, seen.only(output)[0].mean())
		}
		if limit := means[0] - margin*(math.Abs(means[0])+1); means[1] < limit && means[2] < limit {
			return &fault{got: fmt.Sprintf("the mean loss is %.4g for predictions of zero, %.4g for large random ones "+
				"and %.4g for their opposites",
				means[0], means[1], means[2])}
		}
		return nil
	},
}
