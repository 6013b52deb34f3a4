package run

import (
	"context"
	"slices"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Prediction is one output for one row. host.Prediction documents it.
type Prediction struct {
	Values []float64
	Class  string
}

// TableColumns returns the names that each row of PredictRows must have.
func (m *SavedModel) TableColumns() (names []string) {
	for _, c := range m.engine.encoding.TableColumns(m.predictor.Inputs) {
		names = append(names, c.Name)
	}
	return names
}

// PredictRows takes the raw values of a table's rows, and returns a prediction for each row by the output's name.
func (m *SavedModel) PredictRows(ctx context.Context, rows []map[string]any) (map[string][]Prediction, error) {
	results := map[string][]Prediction{}
	if len(rows) == 0 {
		return results, nil
	}
	options := m.dataOptions()
	options.Dialect = m.options.Dialect
	options.Inform = nil // a server would log every request that has a gap
	split, err := m.engine.encoding.OpenRows(ctx, rows, m.predictor.Inputs, m.engine.job.Data, options)
	if err != nil {
		return nil, job.Position{}.Errorf("%w", err)
	}
	plan, err := m.fit(ctx, workloadOf(split, m.predictor.Prepare))
	if err != nil {
		return nil, err
	}
	err = eachBatch(split, plan, func(batch *data.Batch) error {
		outputs, err := m.predictBatch(ctx, batch)
		if err != nil {
			return err
		}
		for i, output := range m.predictor.Outputs {
			for raw := range slices.Chunk(tensor.View[float32](outputs[i].Data), output.Shape.Size()) {
				results[output.Name] = append(results[output.Name], predictionOf(output, raw))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, predictions := range results {
		for _, row := range split.Blank {
			predictions[row] = Prediction{}
		}
	}
	return results, nil
}

func predictionOf(output model.Output, raw []float32) Prediction {
	p := Prediction{Values: make([]float64, len(raw))}
	for i, value := range raw {
		p.Values[i] = float64(value)
	}
	output.RestoreUnit(p.Values)
	if output.HasClasses() {
		classes := output.Classify(p.Values)
		if len(classes) == 1 {
			p.Class = classes[0]
		}
	}
	if output.HasProbabilities() {
		output.ToProbabilities(p.Values)
	}
	return p
}
