package model

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/onnx"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Predictor runs the layers of a model that has one replica. It computes in float32 whatever
// the job's precision, as an exported model does.
type Predictor struct {
	model   *Model
	session *trace.Session
	mode    *mode
	// Shape is that of one row's output, once anything is traced.
	Shape tensor.Shape
}

// NewPredictor returns a predictor that shares the model's variables.
func (m *Model) NewPredictor() *Predictor {
	c := m.config
	p := &Predictor{model: m, session: &trace.Session{Plugins: c.Plugins, Strategy: c.Strategy, Compute: tensor.Float32, Limits: c.Limits, Logger: c.Logger}}
	p.mode = newInferenceMode(func(ctx context.Context, rows int) (traced, error) {
		step, _, err := p.trace(ctx, rows, data.Affine{}, nil)
		return step, err
	})
	return p
}

// Prepare compiles the programs for batches of the given sizes.
func (p *Predictor) Prepare(ctx context.Context, sizes []int) error {
	for _, rows := range sizes {
		if _, err := p.model.program(ctx, p.mode, rows); err != nil {
			return err
		}
	}
	return nil
}

// Predict returns the float32 outputs of a batch, which are valid until the device runs again.
// They are the last layer's, so they are standardized if the labels were.
func (p *Predictor) Predict(ctx context.Context, x *tensor.Tensor) (*tensor.Tensor, error) {
	_, outputs, err := p.model.run(ctx, p.mode, x, nil)
	if err != nil {
		return nil, err
	}
	return outputs[0][0], nil
}

// Trace returns the graph from values that have yet to be scaled and standardized to outputs in the labels' unit.
func (p *Predictor) Trace(ctx context.Context, rows int, preparation data.Affine) (onnx.Trace, error) {
	step, scalars, err := p.trace(ctx, rows, preparation, p.model.config.LabelScale)
	if err != nil {
		return onnx.Trace{}, err
	}
	return onnx.Trace{Graph: step.Graph(), Scalars: scalars}, nil
}

func (p *Predictor) trace(ctx context.Context, rows int, preparation data.Affine, labels *data.LabelScale) (
	_ traced, scalars map[string]*tensor.Tensor, err error,
) {
	defer p.model.config.Plugins.Release()
	t := p.session.NewTracer(ctx, rows, false)
	t.Origin = graph.Origin{Scope: "input"}
	x := t.Input(xInput, batchOf(p.model.config.X, rows), true)
	if preparation.Scale != nil {
		x = t.Mul(x, t.Literal(preparation.Scale))
	}
	if preparation.Mean != nil {
		x = t.Mul(t.Sub(x, t.Literal(preparation.Mean)), t.Literal(preparation.Factor))
	}
	y, err := p.model.applyLayers(t, x)
	if err != nil {
		return traced{}, nil, err
	}
	if p.Shape == nil && len(y.Shape) > 0 {
		p.Shape = y.Shape[1:]
	}
	if !y.Shape.Equal(slices.Concat(tensor.Shape{rows}, p.Shape)) || y.Shape.Size() == 0 {
		last := p.model.config.Job.Model[len(p.model.config.Job.Model)-1]
		return traced{}, nil, fmt.Errorf("layer %q returns %v for %d rows; predictions need the rows on the first axis, and one shape for all batch sizes",
			last.Name, y.Shape, rows)
	}
	scalars = map[string]*tensor.Tensor{}
	for input, value := range map[*graph.Value]int{t.ReplicaID(): 0, t.LocalRows(): rows, t.GlobalRows(): rows} {
		scalars[input.Node.Attrs.Text("name")] = tensor.Scalar(input.DType, float64(value))
	}
	y = t.Cast(y, tensor.Float32)
	if labels != nil {
		t.Origin = graph.Origin{Scope: "output"}
		y = t.Add(t.Mul(y, t.Literal(repeatOver(p.Shape, labels.Std))), t.Literal(repeatOver(p.Shape, labels.Mean)))
	}
	step, err := t.Finish(y)
	return traced{Step: step}, scalars, err
}

// repeatOver fills a row with values, over and over.
func repeatOver(shape tensor.Shape, values []float64) *tensor.Tensor {
	row := tensor.New(tensor.Float32, shape)
	for i := range shape.Size() {
		row.Set(i, values[i%len(values)])
	}
	return row
}
