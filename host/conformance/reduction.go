package conformance

import (
	"cmp"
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
