package model

// This file serves the metrics that tally: those whose totals are tensors, or that keep values of each row, and have a hook for
// their result. The totals join the evaluation step's collective, and the rows are gathered from each replica's own outputs.

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// tallier is one such metric of the job, with what tracing has shown of it.
type tallier struct {
	job.Metric
	use    trace.Use
	task   trace.Task
	layout trace.Layout
	class  int
	// formulas holds the traced result for each number of rows.
	formulas map[int]*trace.Formula
}

// mostFormulas is enough for a run's validation and test splits.
const mostFormulas = 2

// traceTally returns this replica's tally of a metric.
func (m *Model) traceTally(ctx context.Context, own meter) (trace.Tally, error) {
	t := own.t
	var task trace.Task
	own.predictions, task.Activation = m.scoresOf(ctx, t, own.Output, own.comparison)
	mask := own.kept
	if own.target != nil {
		task.LabelKind = string(own.kind)
		task.PositiveClass = own.target.positiveClass()
		if mask == nil {
			mask = t.Fill(maskOf(own.labels.Type), 1)
		}
	}
	var tally trace.Tally
	outputs, err := own.inOwnUnits(own.predictions, own.labels, func(inputs []*graph.Value) (_ []*graph.Value, err error) {
		tally, err = t.NewPass(own.mode).Tally(own.use, task, inputs, mask)
		return slices.Concat(tally.Totals, tally.Rows), err
	})
	if err != nil {
		return trace.Tally{}, err
	}
	tally.Rows = outputs[len(tally.Totals):]
	tally.Totals = outputs[:len(tally.Totals)]
	if own.kept != nil && !tally.ReadsMask && t.Rows() > 0 {
		return trace.Tally{}, own.Pos.Errorf("%s: some labels are ignored or padding, but %v does not read its mask, so it would count them",
			own.Owner(), own.use.Component)
	}
	if m.talliers[own.Name] == nil {
		m.talliers[own.Name] = &tallier{
			Metric: own.Metric, use: own.use, task: task, layout: tally.Layout(), class: tally.Class, formulas: map[int]*trace.Formula{},
		}
	}
	if err := m.talliers[own.Name].layout.Check(tally.Layout()); err != nil {
		return trace.Tally{}, at(own.Pos, fmt.Errorf("%s: %v: %w", own.Owner(), own.use.Component, err))
	}
	return tally, nil
}

// scoresOf returns what a metric gets of an output, and the op that turns that into probabilities, if any.
// A last sigmoid or softmax is taken off, since it rounds the scores of confident rows to one and the same number.
func (m *Model) scoresOf(ctx context.Context, t *trace.Tracer, output job.Ref, c comparison) (scores *graph.Value, activation string) {
	if c.labels == nil || c.kind == data.Values || len(c.predictions.Shape) == 0 {
		return c.predictions, ""
	}
	trained := NoProbabilities
	h := m.headOf(output)
	if h != nil {
		trained = m.activationOf(ctx, h, c.predictions)
	}
	last := graph.Underlying(c.predictions).Node
	switch {
	case trained == Softmax:
		return c.predictions, softmaxOp
	case last.Op.Name == sigmoidOp, last.Op.Name == softmaxOp && isAlongClasses(last, c.predictions):
		return t.Reshape(last.Inputs[0], c.predictions.Shape), last.Op.Name
	case trained == Identity, m.outputs[output].isPositive:
		return c.predictions, ""
	case c.kind == data.ClassNumbers:
		return c.predictions, softmaxOp
	case m.binaryThreshold(output) == 0: // where the accuracy too divides yes from no
		return c.predictions, sigmoidOp
	}
	return c.predictions, ""
}

// DeclaredTask returns the task that a metric's inputs suggest, for trying it without a job.
func DeclaredTask(inputs []abi.Input) trace.Task {
	switch {
	case len(inputs) < 2:
		return trace.Task{}
	case inputs[1].DType == "int":
		return trace.Task{LabelKind: string(data.ClassNumbers), Activation: softmaxOp, PositiveClass: 1}
	case isUnit(inputs[1]):
		return trace.Task{LabelKind: string(data.Binary), Activation: sigmoidOp, PositiveClass: 1}
	}
	return trace.Task{LabelKind: string(data.Values)}
}

// keptRows returns the end of each replica's outputs, where the rows that metrics keep are.
func (m *Model) keptRows(outputs [][]*tensor.Tensor) []outputReader {
	count := 0
	for _, metric := range m.talliers {
		count += len(metric.layout.Rows)
	}
	kept := make([]outputReader, len(outputs))
	for replica, own := range outputs {
		kept[replica] = own[len(own)-count:]
	}
	return kept
}

// readTally takes the next metric's totals from sums, and its rows from each replica's entry of kept.
func (m *Model) readTally(ctx context.Context, layout trace.Layout, sums *outputReader, kept []outputReader) (trace.Tallied, error) {
	var tallied trace.Tallied
	for range layout.Totals {
		tallied.Totals = append(tallied.Totals, sums.next().Float64s())
	}
	for range layout.Rows {
		own := make([]*tensor.Tensor, len(kept))
		for replica := range kept {
			own[replica] = kept[replica].next()
		}
		joined, err := m.config.Strategy.JoinShards(ctx, own)
		if err != nil {
			return trace.Tallied{}, err
		}
		tallied.Rows = append(tallied.Rows, joined)
	}
	return tallied, nil
}

func (m *Model) formulaOf(ctx context.Context, metric *tallier, rows int) (*trace.Formula, error) {
	if metric.formulas[rows] != nil {
		return metric.formulas[rows], nil
	}
	defer m.config.Plugins.Release()
	formula, err := m.session.TraceFormula(ctx, metric.use, metric.task, metric.layout, rows)
	if err != nil {
		return nil, at(metric.Pos, err)
	}
	if len(metric.formulas) == mostFormulas {
		clear(metric.formulas)
	}
	metric.formulas[rows] = formula
	return formula, nil
}

// PrepareResults traces the results of the metrics for an evaluation of that many rows, and refuses what would not fit
// in memory. Call it after Reserve, once an evaluation is traced.
func (m *Model) PrepareResults(ctx context.Context, rows int) error {
	var held, working float64
	for _, name := range slices.Sorted(maps.Keys(m.talliers)) {
		metric := m.talliers[name]
		formula, err := m.formulaOf(ctx, metric, rows)
		if err != nil {
			return err
		}
		held += metric.heldBytes(rows)
		working = max(working, formula.Bytes()) // they run one after another
		fits, err := m.reserveResults(held + working)
		if err != nil {
			return err
		}
		if !fits {
			return metric.Pos.Errorf("%s needs %s of memory for %d rows, and the job leaves less than that of its limit of %s; "+
				"evaluate on fewer rows, remove the metric, or raise --max-memory",
				metric.Owner(), FormatBytes(held+working), rows, FormatBytes(float64(m.config.Memory)))
		}
	}
	return nil
}

// heldBytes is the memory of a whole tally. Totals are there twice while a batch is added, and rows while their slice grows.
func (metric *tallier) heldBytes(rows int) (bytes float64) {
	for _, total := range metric.layout.Totals {
		bytes += float64(total.Shape.Size()) * float64(tensor.Float64.Size())
	}
	for _, row := range metric.layout.Rows {
		bytes += float64(row.Bytes()) * float64(rows)
	}
	return 2 * bytes
}

// Conclude computes the results of the metrics that tally, once totals hold all the batches, and drops their tallies.
func (m *Model) Conclude(ctx context.Context, totals *Totals) error {
	for i, tallied := range totals.tallies {
		metric := m.talliers[m.config.Job.Metrics[i].Name]
		if metric == nil {
			continue
		}
		formula, err := m.formulaOf(ctx, metric, totals.rows)
		if err != nil {
			return err
		}
		result, err := formula.Run(ctx, tallied)
		if err != nil {
			return fmt.Errorf("%s: %w", metric.Owner(), err)
		}
		totals.Metrics[i] = Ratio{Sum: result, Count: 1}
	}
	totals.tallies = nil
	return nil
}
