package model

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/onnx"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// DefaultOutput names the output of a model that has only one, in files of predictions and in ONNX.
const DefaultOutput = "y"

// Predictor computes some outputs of a model that has one replica. It computes in float32 whatever
// the job's precision, as an exported model does.
type Predictor struct {
	// Inputs are the columns that the outputs depend on. A batch needs no others.
	Inputs  []*data.Column
	Outputs []Output

	model   *Model
	purpose *purpose
}

// Output is a layer's result that a Predictor gives.
type Output struct {
	// Name is the layer's, or DefaultOutput.
	Name string
	// Shape is that of one row.
	Shape tensor.Shape
	// Target is the column that the output was trained on, or nil. If it has a LabelScale, that restores the output's unit.
	Target *data.Column
	// Threshold is the value above which the output predicts a binary label to be 1.
	Threshold float64
	// Activation turns the output into probabilities.
	Activation Activation

	ref job.Ref
}

// Layer names the output as --output does.
func (o Output) Layer() string { return o.ref.String() }

// DType is that of the output in its target's unit. It is float32, unless that would round away how the labels vary,
// as with Unix times within one day.
func (o Output) DType() tensor.DType {
	// Up to this many deviations from zero, float32 resolves a thousandth of one.
	const mostDeviations = 1 << 13
	if o.Target == nil || o.Target.LabelScale == nil {
		return tensor.Float32
	}
	scale := o.Target.LabelScale
	for i, mean := range scale.Mean {
		if math.Abs(mean) > mostDeviations*scale.Std[i] {
			return tensor.Float64
		}
	}
	return tensor.Float32
}

// NewPredictor returns a predictor of those outputs, or with none of all that the losses read.
// It traces every layer for a batch of that many rows, which creates the variables.
func (m *Model) NewPredictor(ctx context.Context, outputs []job.Ref, rows int) (*Predictor, error) {
	defer m.config.Plugins.Release()
	if err := m.findAdapters(ctx); err != nil {
		return nil, err
	}
	t := m.session.NewTracer(ctx, rows)
	var columns []data.ColumnType
	for _, name := range slices.Sorted(maps.Keys(m.function.Inputs)) {
		columns = append(columns, data.ColumnType{Name: name, Row: m.function.Inputs[name]})
	}
	result, err := m.applyAll(t, feedShard(t, columns), trace.Mode{})
	if err != nil {
		return nil, err
	}
	isChosen := len(outputs) > 0
	if !isChosen {
		outputs = m.config.Job.Outputs()
	}
	p := &Predictor{model: m}
	p.purpose = &purpose{name: "prediction", trace: p.tracePrediction, drawsByRow: true}
	for _, ref := range outputs {
		value, err := result.Value(ref)
		if err != nil {
			return nil, err
		}
		output := m.describeOutput(ctx, ref, value)
		if err := output.check(value, rows); err != nil {
			return nil, err
		}
		if !isChosen && len(outputs) == 1 {
			output.Name = DefaultOutput
		}
		p.Outputs = append(p.Outputs, output)
	}
	needed := m.function.InputsOf(outputs)
	for _, c := range m.config.Columns {
		if slices.Contains(needed, c.Name) {
			p.Inputs = append(p.Inputs, c)
		}
	}
	return p, nil
}

func (m *Model) describeOutput(ctx context.Context, ref job.Ref, value *graph.Value) Output {
	output := Output{Name: ref.String(), Threshold: m.binaryThreshold(ref), ref: ref}
	if len(value.Shape) > 0 {
		output.Shape = value.Shape[1:]
	}
	h := m.headOf(ref)
	if h != nil && len(value.Shape) > 0 {
		output.Target = h.column.Column
		output.Activation = m.activationOf(ctx, h, value)
	}
	return output
}

func (o Output) check(value *graph.Value, rows int) error {
	if value.Shape.Equal(slices.Concat(tensor.Shape{rows}, o.Shape)) && value.Shape.Size() > 0 {
		return nil
	}
	return fmt.Errorf("layer %q returns %v for %d rows; predictions need the rows on the first axis, and one shape for all batch sizes",
		o.ref, value.Shape, rows)
}

// Signature returns that of a batch with the predictor's inputs.
func (p *Predictor) Signature(rows int) data.Signature {
	s := data.Signature{Rows: rows}
	for _, c := range p.Inputs {
		s.Columns = append(s.Columns, data.ColumnType{Name: c.Name, Row: c.Type()})
	}
	return s
}

// Prepare compiles the programs for such batches.
func (p *Predictor) Prepare(ctx context.Context, signatures []data.Signature) error {
	return p.model.prepare(ctx, p.purpose, signatures)
}

// Predict returns a float32 tensor for each output, all valid until the device runs again.
// They are the layers' own, so an output is standardized if its target was.
func (p *Predictor) Predict(ctx context.Context, batch *data.Batch) ([]*tensor.Tensor, error) {
	_, outputs, err := p.model.run(ctx, p.purpose, batch)
	return outputs, err
}

func (p *Predictor) tracePrediction(ctx context.Context, signature data.Signature) (traced, error) {
	t := p.model.session.NewTracer(ctx, signature.Rows)
	outputs, err := p.apply(t, feedShard(t, signature.Columns))
	if err != nil {
		return traced{}, err
	}
	step, err := t.Finish(outputs...)
	return traced{Step: step}, err
}

// apply returns the outputs in float32.
func (p *Predictor) apply(t *trace.Tracer, batch shard) ([]*graph.Value, error) {
	defer p.model.config.Plugins.Release()
	f := p.model.function
	call := Call{Values: batch.inputs(t, f)}
	for _, output := range p.Outputs {
		call.Outputs = append(call.Outputs, output.ref)
	}
	result, err := f.Apply(t, call)
	if err != nil {
		return nil, err
	}
	values := make([]*graph.Value, len(p.Outputs))
	for i, output := range p.Outputs {
		value := result.Outputs[i]
		if err := output.check(value, t.Rows()); err != nil {
			return nil, err
		}
		values[i] = t.Cast(value, tensor.Float32)
	}
	return values, nil
}

// TraceExport returns the graph from inputs that have yet to be scaled and standardized, to outputs in their targets' units.
// Its inputs are named by ColumnInput.
func (p *Predictor) TraceExport(ctx context.Context, rows int) (onnx.Trace, error) {
	t := p.model.session.NewTracer(ctx, rows)
	t.Origin = graph.Origin{Scope: job.InputName}
	batch := feedShard(t, p.Signature(rows).Columns)
	for _, c := range p.Inputs {
		batch[c.Name] = column{values: applyAffine(t, batch[c.Name].values, c.Affine())}
	}
	outputs, err := p.apply(t, batch)
	if err != nil {
		return onnx.Trace{}, err
	}
	t.Origin = graph.Origin{Scope: "output"}
	for i, output := range p.Outputs {
		if output.Target == nil || output.Target.LabelScale == nil {
			continue
		}
		scale := output.Target.LabelScale
		scaled := t.Mul(outputs[i], t.Literal(repeatOver(output.Shape, scale.Std)))
		outputs[i] = t.Add(scaled, t.Literal(repeatOver(output.Shape, scale.Mean)))
	}
	return finishExport(t, outputs)
}

// TraceLayers is TraceExport without the scales and units: it takes and gives what Predict does.
func (p *Predictor) TraceLayers(ctx context.Context, rows int) (onnx.Trace, error) {
	t := p.model.session.NewTracer(ctx, rows)
	outputs, err := p.apply(t, feedShard(t, p.Signature(rows).Columns))
	if err != nil {
		return onnx.Trace{}, err
	}
	return finishExport(t, outputs)
}

func finishExport(t *trace.Tracer, outputs []*graph.Value) (onnx.Trace, error) {
	rows := t.Rows()
	scalars := map[string]*tensor.Tensor{}
	for input, value := range map[*graph.Value]int{t.ReplicaID(): 0, t.LocalRows(): rows, t.GlobalRows(): rows} {
		scalars[input.Node.Attrs.Text("name")] = tensor.Scalar(input.DType, float64(value))
	}
	step, err := t.Finish(outputs...)
	if err != nil {
		return onnx.Trace{}, err
	}
	return onnx.Trace{Graph: step.Graph(), Scalars: scalars}, nil
}

func applyAffine(t *trace.Tracer, x *graph.Value, affine data.Affine) *graph.Value {
	if affine.Scale != nil {
		x = t.Mul(x, t.Literal(affine.Scale))
	}
	if affine.Mean != nil {
		x = t.Mul(t.Sub(x, t.Literal(affine.Mean)), t.Literal(affine.Factor))
	}
	return x
}

// repeatOver fills a row with values, over and over.
func repeatOver(shape tensor.Shape, values []float64) *tensor.Tensor {
	row := tensor.New(tensor.Float32, shape)
	for i := range shape.Size() {
		row.Set(i, values[i%len(values)])
	}
	return row
}
