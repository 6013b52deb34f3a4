package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/predictions"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

func (m *SavedModel) inputNames() []string {
	var names []string
	for _, input := range m.predictor.Inputs {
		names = append(names, input.Name)
	}
	return names
}

// Predict takes the same number of rows for each of the model's Inputs, by name, and returns those of each of its Outputs.
func (m *SavedModel) Predict(ctx context.Context, inputs map[string][]float32) (map[string][]float32, error) {
	if m.tokens != nil {
		return nil, errors.New("a pretrained model takes text, and not numbers; use PredictFile")
	}
	rows, err := m.countRows(inputs)
	if err != nil {
		return nil, err
	}
	plan, err := m.fit(ctx, m.workloadInMemory(rows))
	if err != nil {
		return nil, err
	}
	prepared := make([]*tensor.Tensor, len(m.predictor.Inputs))
	for i, input := range m.predictor.Inputs {
		prepared[i], err = input.Prepare(inputs[input.Name])
		if err != nil {
			return nil, err
		}
	}
	results := map[string][]float32{}
	for _, output := range m.predictor.Outputs {
		results[output.Name] = make([]float32, 0, rows*output.Shape.Size())
	}
	for begin := 0; begin < rows; begin += plan.BatchSize {
		outputs, err := m.predictBatch(ctx, m.batchOf(prepared, begin, min(begin+plan.BatchSize, rows)))
		if err != nil {
			return nil, err
		}
		for i, output := range m.predictor.Outputs {
			results[output.Name] = append(results[output.Name], tensor.View[float32](outputs[i].Data)...)
		}
	}
	for _, output := range m.predictor.Outputs {
		m.finishRows(results[output.Name], output)
	}
	return results, nil
}

// countRows refuses inputs that are unknown or missing, or that are not the same number of whole rows.
func (m *SavedModel) countRows(inputs map[string][]float32) (int, error) {
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		c := m.engine.encoding.Column(name)
		if c == nil || !c.Input {
			return 0, fmt.Errorf("the model has no input %.80q%s", name, suggest.Choices(name, m.inputNames()))
		}
	}
	first := m.predictor.Inputs[0]
	rows := len(inputs[first.Name]) / first.Type().Shape.Size()
	for _, input := range m.predictor.Inputs {
		values, ok := inputs[input.Name]
		width := input.Type().Shape.Size()
		switch {
		case !ok:
			return 0, fmt.Errorf("the input %.80q is missing; the model takes %.80q", input.Name, m.inputNames())
		case len(values)%width != 0:
			return 0, fmt.Errorf("input %.80q: %d values are not whole rows of the shape %v", input.Name, len(values), input.Type().Shape)
		case len(values)/width != rows:
			return 0, fmt.Errorf("the input %.80q has %d rows, but %.80q has %d", input.Name, len(values)/width, first.Name, rows)
		}
	}
	return rows, nil
}

func (m *SavedModel) workloadInMemory(rows int) workload {
	valuesPerRow := 0
	for _, input := range m.predictor.Inputs {
		valuesPerRow += 2 * input.Type().Shape.Size() // ids are prepared as floats first
	}
	for _, output := range m.predictor.Outputs {
		valuesPerRow += output.Shape.Size()
	}
	bytes := func(data.Plan) int { return rows * valuesPerRow * tensor.Float32.Size() }
	signatures := func(plan data.Plan) (all []data.Signature) {
		for _, size := range plan.Sizes(rows) {
			all = append(all, m.predictor.Signature(size))
		}
		return all
	}
	return workload{rows: rows, bytes: bytes, signatures: signatures, compile: m.predictor.Prepare}
}

// batchOf returns the inputs' rows from begin up to end.
func (m *SavedModel) batchOf(inputs []*tensor.Tensor, begin, end int) *data.Batch {
	batch := &data.Batch{Rows: make([]int, end-begin)}
	for i := range batch.Rows {
		batch.Rows[i] = begin + i
	}
	for i, input := range m.predictor.Inputs {
		batch.Columns = append(batch.Columns, data.BatchColumn{Name: input.Name, Values: inputs[i].Rows(begin, end)})
	}
	return batch
}

func (m *SavedModel) predictBatch(ctx context.Context, batch *data.Batch) ([]*tensor.Tensor, error) {
	outputs, err := m.predictor.Predict(ctx, batch)
	return outputs, cmp.Or(err, ctx.Err())
}

// finishRows brings an output's rows into their target's unit, or to probabilities if those are asked for.
func (m *SavedModel) finishRows(values []float32, output model.Output) {
	wide := make([]float64, output.Shape.Size())
	for row := range slices.Chunk(values, max(len(wide), 1)) {
		for i, value := range row {
			wide[i] = float64(value)
		}
		output.RestoreUnit(wide)
		if m.options.Probabilities {
			output.ToProbabilities(wide)
		}
		for i, value := range wide {
			row[i] = float32(value)
		}
	}
}

// PredictFile writes the outputs for each row of a source, a batch at a time, and returns how many rows there were.
func (m *SavedModel) PredictFile(ctx context.Context, source, path string) (rows int, err error) {
	if m.tokens != nil && m.tokens.Task == abi.TaskCausalLM {
		return 0, job.Position{}.Errorf("the run's model is a language model, which has no prediction for a row; use `trainhost generate`")
	}
	format, err := predictions.FormatOf(path, m.predictor.Outputs, len(m.options.Keep))
	if err != nil {
		return 0, job.Position{Origin: path}.Errorf("%w", err)
	}
	kind := predictions.Kind(path, m.predictor.Outputs, m.engine.job.Model, m.engine.encoding.Columns)
	if err := m.checkOutput(path, kind, source); err != nil {
		return 0, err
	}
	parsed, options, err := m.admitSource(source)
	if err != nil {
		return 0, err
	}
	options.Keep = m.options.Keep
	split, err := m.engine.encoding.OpenInputs(ctx, parsed, m.inputNames(), m.engine.job.Data, options)
	if err != nil {
		return 0, err
	}
	content := predictions.Content{
		Rows: split.Rows(), Outputs: m.predictor.Outputs, Probabilities: m.options.Probabilities,
		Kept: split.Kept, Files: split.Files, Blank: split.Blank,
	}
	if err := content.CheckKept(); err != nil {
		return 0, job.Position{Origin: "--keep"}.Errorf("%w", err)
	}
	plan, err := m.fit(ctx, workloadOf(split, m.predictor.Prepare))
	if err != nil {
		return 0, err
	}
	if err := m.writePredictions(ctx, split, plan, path, format, content); err != nil {
		return 0, err
	}
	return split.Rows(), nil
}

func (m *SavedModel) writePredictions(
	ctx context.Context, split *data.Split, plan data.Plan, path string, format predictions.Format, content predictions.Content,
) error {
	var failure, writeErr error // kept apart, since ReplaceAt blames the file for any error
	err := files.ReplaceAt(path, func(file io.WriterAt) error {
		write, err := format(file, content)
		if err != nil {
			return err
		}
		failure = eachBatch(split, plan, func(batch *data.Batch) error {
			outputs, err := m.predictBatch(ctx, batch)
			if err != nil {
				return err
			}
			writeErr = write(outputs)
			return writeErr
		})
		return cmp.Or(writeErr, failure)
	})
	if writeErr == nil && failure != nil {
		return failure
	}
	return err
}
