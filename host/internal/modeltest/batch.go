package modeltest

import (
	"math"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Padding stands for an integer label that Config.Padded masks.
const Padding = math.MinInt32

// Batch returns the columns that the job reads: x, y, and as many rows of Config.More.
func (m *Model) Batch(x, y *tensor.Tensor) *data.Batch { return m.BatchFrom(0, x, y) }

// BatchFrom is Batch for rows that start at first in their source, and so in Config.More.
func (m *Model) BatchFrom(first int, x, y *tensor.Tensor) *data.Batch {
	batch := &data.Batch{}
	end := first + x.Shape[0]
	for row := first; row < end; row++ {
		batch.Rows = append(batch.Rows, row)
	}
	for _, need := range m.needs {
		c := data.BatchColumn{Name: need.Name}
		switch need.Name {
		case job.DefaultInput:
			c.Values = x
		case job.DefaultTarget:
			c.Values = y
			if m.config.Padded {
				c.Mask = maskOf(y)
			}
		default:
			c.Values = m.config.More[need.Name].Rows(first, end)
		}
		batch.Columns = append(batch.Columns, c)
	}
	return batch
}

func maskOf(labels *tensor.Tensor) *tensor.Tensor {
	mask := tensor.New(tensor.Bool, labels.Shape)
	for i, label := range labels.Float64s() {
		if label != Padding && !math.IsNaN(label) {
			mask.Set(i, 1)
		}
	}
	return mask
}

// columns describes a batch as an encoding would.
func (m *Model) columns(batch *data.Batch) []*data.Column {
	var columns []*data.Column
	for i, need := range m.needs {
		values := batch.Columns[i].Values
		c := &data.Column{
			Name: need.Name, Row: data.Row{DType: values.DType.String(), Shape: values.Shape[1:]},
			Input: need.Input, Target: need.Target, Weight: need.Weight, Labels: data.Values,
		}
		if need.Input {
			c.Scale = 1
		}
		if need.Name == job.DefaultTarget {
			c.Labels = m.config.Labels
			c.Classes = m.config.Classes
			c.LabelScale = m.config.LabelScale
		}
		columns = append(columns, c)
	}
	return columns
}

// Score evaluates one batch, and returns the scores by name.
func (m *Model) Score(x, y *tensor.Tensor) map[string]float64 {
	m.t.Helper()
	totals, err := m.Evaluate(m.t.Context(), m.Batch(x, y))
	m.must(err)
	m.must(m.Conclude(m.t.Context(), &totals))
	scores := map[string]float64{}
	for _, score := range m.Scores(totals) {
		scores[score.Name] = score.Value
	}
	return scores
}
