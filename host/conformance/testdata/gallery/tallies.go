package gallery

import (
	"math"

	. "github.com/trainhost/trainhost/abi/guest"
)

// tallier makes a metric of two functions of the absolute errors, which are [batch, width] and 0 where they are masked.
type tallier struct {
	tally       func(errors Tensor) Tally
	result      func(Tally) Tensor
	ignoresMask bool
}

func (t tallier) Tally(predictions, labels, mask Tensor) Tally {
	errors := predictions.Sub(labels).Abs()
	if !t.ignoresMask {
		errors = Select(mask, errors, Scalar(0))
	}
	return t.tally(errors)
}

func (t tallier) Result(tally Tally) Tensor { return t.result(tally) }

func init() {
	asTotals := func(values ...Tensor) Tally { return Tally{Totals: values} }
	sums := func(errors Tensor) Tally { return asTotals(errors.Sum(0)) }
	worstColumn := func(tally Tally) Tensor { return tally.Totals[0].Max() }
	for name, metric := range map[string]tallier{
		"ok_tally": {
			tally:  func(errors Tensor) Tally { return Tally{Totals: []Tensor{errors.Sum(0)}, Rows: []Tensor{errors}} },
			result: func(tally Tally) Tensor { return worstColumn(tally).Div(tally.Rows[0].Max()) },
		},
		"ok_undefined":    {tally: sums, result: func(Tally) Tensor { return Scalar(math.NaN()) }},
		"unsummed_totals": {tally: func(errors Tensor) Tally { return asTotals(errors) }, result: worstColumn},
		"summed_rows":     {tally: func(errors Tensor) Tally { return Tally{Rows: []Tensor{errors.Sum()}} }},
		"averaged_totals": {tally: func(errors Tensor) Tally { return asTotals(errors.Mean(0)) }, result: worstColumn},
		"forgotten_mask":  {tally: sums, result: worstColumn, ignoresMask: true},
		"vector_result":   {tally: sums, result: func(tally Tally) Tensor { return tally.Totals[0] }},
		"result_of_a_step": {
			tally: sums, result: func(tally Tally) Tensor { return worstColumn(tally).Div(GlobalRows().Cast(Float32)) },
		},
	} {
		RegisterTallyMetric(name, metric, Info{})
	}
}
