package conformance

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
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
	names, outputs, reports, err := r.call(rec, inputs, kind)
	if err != nil {
		return err
	}
	rec.returned = slices.Concat(outputs, reports.Losses)
	if err := r.watchSummaries(rec, reports.Summaries); err != nil {
		return err
	}
	if r.is(abi.KindMetric) {
		return watchMetric(rec, names, outputs)
	}
	if r.is(abi.KindLoss) {
		inputs = inputs[:1] // labels need no gradient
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

// call runs the subject as a model of one layer, and returns the outputs that it does not omit, with their names.
func (r *rig) call(rec *recording, inputs []*graph.Value, kind stepKind) ([]string, []*graph.Value, trace.Reports, error) {
	if r.is(abi.KindArchitecture) {
		return r.callArchitecture(rec, inputs[0], kind)
	}
	layer := model.Layer{Use: r.use()}
	layer.Frozen = r.setup.frozen
	values := map[job.Ref]*graph.Value{}
	for i, input := range inputs {
		if r.setup.masked && r.isSequence(i) {
			input = r.maskInput(rec, i, input)
		}
		ref := job.Input(inputName(i))
		layer.Inputs = append(layer.Inputs, ref)
		values[ref] = input
	}
	function := model.Function{Layers: []model.Layer{layer}}
	mode := trace.Mode{Mode: strategies.Mode{Training: !kind.inference}, Compute: r.compute()}
	result, err := function.Apply(rec.Tracer, model.Call{Values: values, Outputs: layer.Outputs()[:1], Mode: mode})
	if err != nil {
		return nil, nil, trace.Reports{}, err
	}
	var names []string
	var outputs []*graph.Value
	for i, ref := range layer.Outputs() {
		value := result.Values[ref]
		if value == nil {
			continue
		}
		if r.setup.masked {
			value, err = rec.clearPadding(value)
			if err != nil {
				return nil, nil, trace.Reports{}, err
			}
		}
		names = append(names, r.outputNames()[i])
		outputs = append(outputs, value)
	}
	return names, outputs, result.Reports, nil
}

func (s *subject) outputNames() []string {
	switch s.component.Kind {
	case abi.KindLoss:
		return []string{"loss"}
	case abi.KindMetric:
		return []string{"sum", "count"}
	}
	return s.component.Outputs
}

func (r *rig) watchSummaries(rec *recording, summaries []trace.Summary) error {
	if !r.setup.summaries {
		return nil
	}
	for _, summary := range summaries {
		if err := rec.watchSums(total, []string{"summary " + summary.Name}, []*graph.Value{summary.Share}); err != nil {
			return err
		}
	}
	return nil
}

func watchMetric(rec *recording, names []string, outputs []*graph.Value) error {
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
			rec.isCutOff = rec.isCutOff || (i == 0 && inputs[0].DType.IsFloat() && rec.returned[0].DType.IsFloat())
			gradient = rec.Fill(inputs[i].Type, 0)
		}
		if inputs[i].DType.IsFloat() {
			rec.watch(inputGradient, r.inputs[i].Name, gradient)
		}
	}
	ofVariables, err := rec.VariableGradients(rec.objective, rec.Op("per_replica", rec.Scalar(tensor.Float32, 1)), r.trainable())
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
