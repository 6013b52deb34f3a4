package conformance

import (
	"errors"
	"fmt"
	"math"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// talliedRows is enough for every class of an example to come up.
const talliedRows = 32

var resultCheck = check{
	name:     "result",
	expected: "one scalar, which is the same however the rows are cut into batches",
	fix: "Make each total a sum over the rows, and keep anything else, such as a maximum, as rows. " +
		"The result may use only the totals, the rows and the options.",
	run: func(s *subject) error {
		cut := []batch{{rows: talliedRows - usualRows}, {first: talliedRows - usualRows, rows: usualRows}}
		return s.compareResults(cut, "in two batches", "in one")
	},
}

var maskCheck = check{
	name:     "mask",
	expected: "the result of the rows that count, whatever the others hold",
	fix:      "Leave out of every total what the mask is false for, or keep the mask among the rows and leave it out of the result.",
	run: func(s *subject) error {
		if len(s.inputs) < 2 {
			return inapplicable("it takes no labels")
		}
		padded := []batch{{rows: 2 * talliedRows, masked: talliedRows}}
		return s.compareResults(padded, "with as many masked rows again", "without them")
	},
}

// compareResults wants from batches the result of a single one of talliedRows.
func (s *subject) compareResults(batches []batch, tested, baseline string) error {
	want, err := s.result(batch{rows: talliedRows})
	if err != nil {
		return err
	}
	if math.IsNaN(want) {
		return inapplicable("its result is undefined for the example inputs")
	}
	got, err := s.result(batches...)
	if err != nil || got == want || math.Abs(got-want) <= s.tolerance()*max(math.Abs(want), usualTolerance) {
		return err
	}
	return &fault{got: fmt.Sprintf("the result of %d rows is %v %s, but %v %s", talliedRows, float32(got), tested, float32(want), baseline)}
}

// result evaluates batches as a job does.
func (s *subject) result(batches ...batch) (result float64, err error) {
	err = s.withRig(setup{}, func(r *rig) error {
		var tallied trace.Tallied
		rows := 0
		for _, b := range batches {
			seen, err := r.run(b)
			if err != nil {
				return err
			}
			tallied.Add(seen.tallied())
			rows += b.rows
		}
		s.registry.Release()
		formula, err := r.session.TraceFormula(s.ctx, s.use(), model.DeclaredTask(s.inputs), *r.layout, rows)
		if err == nil {
			err = checkSize(formula.Bytes())
		}
		if err == nil {
			result, err = formula.Run(s.ctx, tallied)
		}
		if err != nil {
			return &stepError{"after the last batch", err}
		}
		return nil
	})
	return result, err
}

// tallied reads the observations of one batch.
func (h history) tallied() (tallied trace.Tallied) {
	for _, o := range h.only(total) {
		tallied.Totals = append(tallied.Totals, o.values)
	}
	for _, o := range h.only(output) {
		tallied.Rows = append(tallied.Rows, tensor.FromFloat64s(o.DType, o.Shape, o.values).Data)
	}
	return tallied
}

// withClassNumbers returns the variant in which a metric that takes labels of any dtype gets integers.
func withClassNumbers(base variant) variant {
	labels := abi.Input{Name: base.inputs[1].Name, DType: "int"}
	return variant{label: "class numbers", options: base.options, inputs: []abi.Input{base.inputs[0], labels}}
}

// recordTally watches a metric's rows as outputs, and the sums of its totals.
func (r *rig) recordTally(rec *recording, inputs []*graph.Value) error {
	task := model.DeclaredTask(r.inputs)
	if task.LabelKind == string(data.Binary) {
		inputs[1] = rec.Op("round", inputs[1])
	}
	var mask *graph.Value
	if len(inputs) > 1 {
		mask = rec.feedMask(inputs[1].Shape)
	}
	tally, err := rec.NewPass(trace.Mode{Compute: r.compute()}).Tally(r.use(), task, inputs, mask)
	if err == nil {
		if r.layout == nil {
			r.layout = new(tally.Layout())
		}
		err = r.layout.Check(tally.Layout())
	}
	if errors.Is(err, trace.ErrTally) {
		return fmt.Errorf("%w: %w", errShape, err)
	}
	if err != nil {
		return err
	}
	rec.returned = tally.Rows
	for i, value := range tally.Rows {
		rec.watch(output, fmt.Sprintf("rows[%d]", i), value)
	}
	names := make([]string, len(tally.Totals))
	for i := range names {
		names[i] = fmt.Sprintf("totals[%d]", i)
	}
	return rec.watchSums(total, names, tally.Totals)
}

// feedMask adds an input that is false in the masked rows of a batch, which must be on one replica.
func (rec *recording) feedMask(shape tensor.Shape) *graph.Value {
	const name = "mask"
	rec.feeds[name] = func(b batch) *tensor.Tensor {
		mask := tensor.New(tensor.Bool, shape)
		for i := range (b.rows - b.masked) * shape[1:].Size() {
			mask.Set(i, 1)
		}
		return mask
	}
	return rec.Input(name, tensor.Type{DType: tensor.Bool, Shape: shape}, true)
}
