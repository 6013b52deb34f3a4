package conformance

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// What an input gets where its description is silent.
const (
	defaultFeatures = 6
	defaultBound    = 2
	largeBound      = 1000
)

// errShape is wrapped around outputs whose types break the rules of their kind.
var errShape = errors.New("it returned the wrong type")

// recordForward traces a layer, a loss or a metric, and in training the gradients of a random sum of its outputs.
func (r *rig) recordForward(rec *recording, kind stepKind) error {
	inputs := make([]*graph.Value, len(r.inputs))
	for i := range r.inputs {
		inputs[i] = r.feedInput(rec, i)
	}
	if err := rec.Err(); err != nil {
		return fmt.Errorf("the example shape of an input: %w", err)
	}
	if r.component.Tally {
		return r.recordTally(rec, inputs)
	}
	outputs, reports, err := r.call(rec, inputs, kind)
	if err != nil {
		return err
	}
	if r.is(abi.KindMetric) {
		return watchMetric(rec, outputs)
	}
	names := r.component.Outputs
	if r.is(abi.KindLoss) {
		names, inputs = []string{"loss"}, inputs[:1] // labels need no gradient
	}
	for i, value := range outputs {
		if len(value.Shape) == 0 || value.Shape[0] != kind.rows || (r.is(abi.KindLoss) && !value.DType.IsFloat()) {
			return fmt.Errorf("%w: output %q is %v for %d rows", errShape, names[i], value.Type, kind.rows)
		}
		rec.watch(output, names[i], value)
	}
	if kind.inference || r.setup.forwardOnly {
		return nil
	}
	if err := rec.addObjective(outputs, reports.Losses); err != nil {
		return err
	}
	return r.watchGradients(rec, inputs)
}

// call runs the subject as a model of one layer.
func (r *rig) call(rec *recording, inputs []*graph.Value, kind stepKind) ([]*graph.Value, trace.Reports, error) {
	layer := model.Layer{Use: r.use()}
	values := map[job.Ref]*graph.Value{}
	for i, input := range inputs {
		ref := job.Input(inputName(i))
		layer.Inputs = append(layer.Inputs, ref)
		values[ref] = input
	}
	function := model.Function{Layers: []model.Layer{layer}}
	mode := trace.Mode{Mode: strategies.Mode{Training: !kind.inference}, Compute: r.compute()}
	result, err := function.Apply(rec.Tracer, model.Call{Values: values, Outputs: layer.Outputs(), Mode: mode})
	if err != nil {
		return nil, trace.Reports{}, err
	}
	return result.Outputs, result.Reports, nil
}

func inputName(i int) string { return fmt.Sprint("input ", i) }

func (r *rig) feedInput(rec *recording, i int) *graph.Value {
	input := r.inputs[i]
	row, low, high := r.rowShape(i), -float64(defaultBound), float64(defaultBound)
	of := tensor.Type{DType: tensor.Float32, Shape: slices.Concat(tensor.Shape{rec.Rows()}, row)}
	if input.DType == "int" {
		of.DType, low = tensor.Int32, 0
		if predictions := r.rowShape(0); !r.is(abi.KindLayer) && len(predictions) > 0 {
			high = float64(predictions[len(predictions)-1] - 1)
		}
	}
	switch width := high - low; {
	case input.Min != nil && input.Max != nil:
		low, high = *input.Min, *input.Max
	case input.Min != nil:
		low, high = *input.Min, max(high, *input.Min+width/2)
	case input.Max != nil:
		low, high = min(low, *input.Max), *input.Max
	}
	return rec.feedRows(inputName(i), of, func(b batch) func(float64) float64 {
		low, high := low, high
		if b.large && of.DType.IsFloat() && input.Min == nil && input.Max == nil {
			low, high = -largeBound, largeBound
		}
		switch {
		case of.DType.IsInt():
			return func(u float64) float64 { return math.Floor(between(math.Ceil(low), math.Floor(high)+1)(u)) }
		case b.rounded:
			return func(u float64) float64 { return min(max(tensor.BFloat16.Convert(between(low, high)(u)), low), high) }
		}
		return between(low, high)
	})
}

// rowShape is an input's example. Without one it is the first input's, less the classes if it holds class numbers.
func (s *subject) rowShape(i int) tensor.Shape {
	input := s.inputs[i]
	switch {
	case input.Shape != nil:
		shape := make(tensor.Shape, len(input.Shape))
		for axis, length := range input.Shape {
			shape[axis] = int(length)
		}
		return shape
	case i == 0:
		return tensor.Shape{defaultFeatures}
	}
	first := s.rowShape(0)
	if input.DType == "int" && !s.is(abi.KindLayer) && s.inputs[0].DType != "int" && len(first) > 0 {
		return first[:len(first)-1]
	}
	return first
}

func watchMetric(rec *recording, outputs []*graph.Value) error {
	names := []string{"sum", "count"}
	for i, value := range outputs {
		if len(value.Shape) > 0 {
			return fmt.Errorf("%w: its %s is %v, not a scalar", errShape, names[i], value.Type)
		}
	}
	return rec.watchSums(total, names, []*graph.Value{rec.Cast(outputs[0], tensor.Float32), rec.Cast(outputs[1], tensor.Float32)})
}

// watchSums watches the sums of values over the replicas.
func (rec *recording) watchSums(role role, names []string, values []*graph.Value) error {
	if len(values) == 0 {
		return nil
	}
	sums, err := rec.AllReduce(strategies.Sum, values...)
	for i, sum := range sums {
		rec.watch(role, names[i], sum)
	}
	return err
}

// addObjective stands in for the rest of a model: the mean over the rows of a random sum of outputs, plus auxiliary losses.
func (rec *recording) addObjective(outputs, added []*graph.Value) error {
	auxiliary := rec.Scalar(tensor.Float32, 0)
	for _, share := range added {
		auxiliary = rec.Add(auxiliary, share)
	}
	rec.objective, rec.magnitude = auxiliary, rec.Op("abs", auxiliary)
	for i, value := range outputs {
		if value.DType.IsFloat() {
			weighted := rec.Mul(rec.Cast(value, tensor.Float32), rec.feedNoise(fmt.Sprint("upstream ", i), value.Shape))
			terms := rec.Div(weighted, rec.Cast(rec.GlobalRows(), tensor.Float32))
			rec.objective, rec.magnitude = rec.Add(rec.objective, rec.Sum(terms)), rec.Add(rec.magnitude, rec.Sum(rec.Op("abs", terms)))
		}
	}
	return rec.watchSums(total, []string{"add_loss"}, []*graph.Value{auxiliary})
}

func (r *rig) watchGradients(rec *recording, inputs []*graph.Value) error {
	// Seeding with the row count makes a row's gradient the same in a batch of any size.
	gradients, err := rec.Gradients(rec.objective, rec.Op("per_replica", rec.Cast(rec.GlobalRows(), tensor.Float32)), inputs)
	if err != nil {
		return err
	}
	for i, gradient := range gradients {
		if gradient == nil {
			gradient = rec.Fill(inputs[i].Type, 0)
		}
		if inputs[i].DType.IsFloat() {
			rec.watch(inputGradient, r.inputs[i].Name, gradient)
		}
	}
	trainable := slices.DeleteFunc(r.variables(), func(v *strategies.Variable) bool { return !v.Trainable })
	ofVariables, err := rec.VariableGradients(rec.objective, rec.Op("per_replica", rec.Scalar(tensor.Float32, 1)), trainable)
	if err != nil {
		return err
	}
	var names []string
	var values []*graph.Value
	for _, gradient := range ofVariables {
		names, values = append(names, gradient.Variable.Name), append(values, gradient.Dense)
	}
	return rec.watchSums(variableGradient, names, values)
}
