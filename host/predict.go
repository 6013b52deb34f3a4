package host

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/trainhost/trainhost/host/internal/predictions"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Predict returns the last layer's outputs for x, which holds any number of rows of [Model.InputShape] in row-major order.
// It applies the run's scale and standardization, and gives a regression's outputs in the labels' own unit. Images are
// in [0, 1], token ids are whole numbers, and a table's categories are one-hot. It computes in float32 and keeps neither slice.
// Random numbers that a layer draws follow from the seed and the row's position in x.
func (m *Model) Predict(ctx context.Context, x []float32) (y []float32, err error) {
	err = m.use(ctx, func(r *run) error {
		rows, width := len(x)/m.predictor.Inputs[0].Type().Shape.Size(), m.predictor.Outputs[0].Shape.Size()
		bytes := func(data.Plan) int { return (2*len(x) + rows*width) * tensor.Float32.Size() } // ids are prepared as floats first
		signatures := func(plan data.Plan) (all []data.Signature) {
			for _, size := range plan.Sizes(rows) {
				all = append(all, m.predictor.Signature(size))
			}
			return all
		}
		if err := m.fit(ctx, workload{rows: rows, bytes: bytes, compile: m.predictor.Prepare, signatures: signatures}); err != nil {
			return err
		}
		input, err := m.predictor.Inputs[0].Prepare(x)
		if err != nil {
			return err
		}
		all, err := m.predictRows(ctx, input)
		if err != nil {
			return err
		}
		if scale := m.predictor.Outputs[0].Target.LabelScale; scale != nil {
			for i, output := range all {
				all[i] = float32(scale.Restore(i%width, float64(output)))
			}
		}
		y = all
		return nil
	})
	return y, err
}

func (m *Model) predictRows(ctx context.Context, input *tensor.Tensor) ([]float32, error) {
	rows, batchSize := input.Shape[0], m.run.job.Train.BatchSize
	all := make([]float32, 0, rows*m.predictor.Outputs[0].Shape.Size())
	positions := make([]int, batchSize)
	for begin := 0; begin < rows; begin += batchSize {
		for i := range positions {
			positions[i] = begin + i
		}
		end := min(begin+batchSize, rows)
		outputs, err := m.predictor.Predict(ctx, &data.Batch{Rows: positions[:end-begin], Columns: []data.BatchColumn{{Name: "x", Values: input.Rows(begin, end)}}})
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		all = append(all, tensor.View[float32](outputs[0].Data)...)
	}
	return all, nil
}

// PredictFile writes the outputs for each row of a source to a .npy, .safetensors or .csv file, and returns how many rows
// there were. The source is as for [Model.Evaluate], and needs no labels. The file appears whole or not at all.
func (m *Model) PredictFile(ctx context.Context, source, path string) (rows int, err error) {
	err = m.use(ctx, func(r *run) error {
		format, err := predictions.FormatOf(path)
		if err != nil {
			return job.Position{Origin: path}.Errorf("%w", err)
		}
		if err := m.checkOutput(path, source); err != nil {
			return err
		}
		split, err := m.openSource(ctx, source, []string{"x"})
		if err != nil {
			return err
		}
		if err := m.fit(ctx, workloadOf(split, m.predictor.Prepare)); err != nil {
			return err
		}
		content := predictions.Content{
			Shape: slices.Concat(tensor.Shape{split.Rows()}, m.predictor.Outputs[0].Shape), Files: split.Files, Blank: split.Blank,
			Target: m.predictor.Outputs[0].Target, Threshold: m.predictor.Outputs[0].Threshold,
		}
		if err := m.writePredictions(ctx, split, path, format, content); err != nil {
			return err
		}
		rows = split.Rows()
		return nil
	})
	return rows, err
}

func (m *Model) writePredictions(ctx context.Context, split *data.Split, path string, format predictions.Format, content predictions.Content) error {
	var failure, writeErr error // kept apart, since Replace blames the file for any error
	err := files.Replace(path, func(w io.Writer) error {
		write, err := format(w, content)
		if err != nil {
			return err
		}
		failure = m.run.eachBatch(split, func(batch *data.Batch) error {
			outputs, err := m.predictor.Predict(ctx, batch)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			writeErr = write(outputs[0])
			return writeErr
		})
		return cmp.Or(writeErr, failure)
	})
	if writeErr == nil && failure != nil {
		return failure
	}
	return err
}
