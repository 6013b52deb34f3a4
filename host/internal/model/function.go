package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// Function is a model as a function from named inputs to its layers' outputs. Training, evaluation, prediction,
// export and the conformance suite all reach the layers through Apply, which can be called many times in one trace.
type Function struct {
	// Inputs holds the type of one row of each input, by the name of its column.
	Inputs map[string]tensor.Type
	// HasFreeLength says that the inputs are tokens, of which each batch has its own number.
	HasFreeLength bool
	// Layers read only inputs and earlier layers. They name a first output by its layer alone.
	Layers []Layer
	// rescaled lists the inputs that are scaled or standardized before the layers see them.
	rescaled []*data.Column
}

// Layer is one component of a Function.
type Layer struct {
	trace.Use
	Inputs []job.Ref
	Pos    job.Position
}

// Outputs returns the names of all the layer's results.
func (l Layer) Outputs() []job.Ref {
	refs := []job.Ref{{Layer: l.Name}}
	others := l.Component.Outputs
	if l.Component.Kind == abi.KindMetric {
		others = []string{"sum", "count"}
	}
	for i := 1; i < len(others); i++ {
		refs = append(refs, job.Ref{Layer: l.Name, Output: others[i]})
	}
	return refs
}

// newFunction takes a bound job.
func newFunction(j *job.Job, plugins *plugin.Registry, columns []*data.Column) *Function {
	f := &Function{Inputs: map[string]tensor.Type{}, HasFreeLength: j.Pretrained != nil}
	for _, column := range columns {
		if column.Input {
			f.Inputs[column.Name] = column.Type()
		}
		if column.Input && column.Affine() != (data.Affine{}) {
			f.rescaled = append(f.rescaled, column)
		}
	}
	for _, layer := range j.Model {
		component, _ := plugins.Find(layer.Type)
		use := trace.Use{
			Component: component, Name: layer.Name, Options: layer.Options,
			Frozen: !layer.Trainable, Partitions: layer.Partitions, Variables: layer.Variables,
		}
		if j.Pretrained != nil {
			use.Task = j.Pretrained.Task
			use.Options = withClassCount(use, columns)
		}
		f.Layers = append(f.Layers, Layer{Use: use, Inputs: layer.Inputs, Pos: layer.Pos})
	}
	return f
}

// withClassCount returns an architecture's options, which under classification follow the labels.
func withClassCount(use trace.Use, columns []*data.Column) job.Options {
	options := maps.Clone(use.Options)
	for _, column := range columns {
		if column.Name == job.DefaultTarget && use.Task == abi.TaskClassification {
			options[abi.OptionNumLabels] = int64(len(column.Classes))
		}
	}
	return options
}

// AllOutputs names every layer. A call that asks for them all also runs those that only report or keep state.
func (f *Function) AllOutputs() []job.Ref {
	refs := make([]job.Ref, len(f.Layers))
	for i, layer := range f.Layers {
		refs[i] = job.Ref{Layer: layer.Name}
	}
	return refs
}

// Call is one application of a Function.
type Call struct {
	// Values gives inputs, and any layer's output that is not to be computed.
	Values map[job.Ref]*graph.Value
	// Outputs are the values to compute. Only the layers that they need run.
	Outputs []job.Ref
	// Mode says which weights to read, whether to train, whether writes count, and which random stream to draw from.
	Mode trace.Mode
	// Widens casts the outputs that have 16 bits to float32. Later layers read those, so a gradient can be taken for them.
	Widens bool
}

// Result is what a call gives.
type Result struct {
	// Outputs is in the order of the call's.
	Outputs []*graph.Value
	// Values holds the call's own, its outputs, and all that was computed on the way. A layer may leave out outputs after its first.
	Values map[job.Ref]*graph.Value
	trace.Reports
	// Discarded holds what the layers wrote to variables, where the mode did not let that count.
	Discarded map[*strategies.Variable]*graph.Value
}

// Value returns one of Values, or an error if its layer left it out.
func (r *Result) Value(ref job.Ref) (*graph.Value, error) { return valueOf(r.Values, ref) }

func valueOf(values map[job.Ref]*graph.Value, ref job.Ref) (*graph.Value, error) {
	if values[ref] == nil {
		return nil, job.Position{}.Errorf("layer %q does not give the output %q with its present options; set the one that turns it on, "+
			"such as return_state", ref.Layer, ref.Output)
	}
	return values[ref], nil
}

// Apply traces a call.
func (f *Function) Apply(t *trace.Tracer, call Call) (*Result, error) {
	values := map[job.Ref]*graph.Value{}
	maps.Copy(values, call.Values)
	layers, missing := f.plan(call.Outputs, values)
	if len(missing) > 0 {
		return nil, fmt.Errorf("the call needs %q, which it does not give and no layer computes", missing[0])
	}
	if err := f.checkInputs(values, t.Rows()); err != nil {
		return nil, err
	}
	pass := t.NewPass(call.Mode)
	rescaled := rescaledInputs{}
	for _, column := range f.rescaled {
		if value := values[job.Input(column.Name)]; value != nil {
			rescaled[graph.Resolve(value)] = column
		}
	}
	for _, layer := range layers {
		firstNode, firstMask := t.Len(), len(t.GivenMasks())
		if err := layer.apply(pass, values); err != nil {
			return nil, err
		}
		if err := rescaled.checkMasks(layer, t.Nodes()[firstNode:], t.GivenMasks()[firstMask:]); err != nil {
			return nil, err
		}
		for _, ref := range layer.Outputs() {
			if call.Widens && slices.Contains(call.Outputs, ref) && values[ref] != nil && values[ref].DType.IsHalf() {
				values[ref] = t.Cast(values[ref], tensor.Float32)
			}
		}
	}
	result := &Result{Values: values, Reports: pass.Reports, Discarded: pass.DiscardedWrites()}
	for _, ref := range call.Outputs {
		output, err := result.Value(ref)
		if err != nil {
			return nil, err
		}
		result.Outputs = append(result.Outputs, output)
	}
	return result, nil
}

// apply adds the layer's outputs to values, but for those that the caller gave.
func (l Layer) apply(pass *trace.Pass, values map[job.Ref]*graph.Value) error {
	inputs := make([]*graph.Value, len(l.Inputs))
	for i, ref := range l.Inputs {
		var err error
		inputs[i], err = valueOf(values, ref)
		if err != nil {
			return l.Pos.Errorf("layer %q: inputs: %w", l.Name, err)
		}
	}
	outputs, err := pass.Forward(l.Use, inputs)
	if err != nil {
		return at(l.Pos, err)
	}
	for i, ref := range l.Outputs() {
		if values[ref] == nil && outputs[i] != nil {
			values[ref] = outputs[i]
		}
	}
	return nil
}

func (f *Function) checkInputs(values map[job.Ref]*graph.Value, rows int) error {
	for _, name := range slices.Sorted(maps.Keys(f.Inputs)) {
		value, want := values[job.Input(name)], batchOf(f.Inputs[name], rows)
		if value != nil && f.HasFreeLength && len(value.Shape) == len(want.Shape) {
			want.Shape = want.Shape.With(1, value.Shape[1])
		}
		if value != nil && !value.Equal(want) {
			return fmt.Errorf("the input %q is %v, but the model takes %v", name, value.Type, want)
		}
	}
	return nil
}

// plan goes back from outputs to the given values. It returns the layers to run, in order, and what they need besides.
func (f *Function) plan(outputs []job.Ref, given map[job.Ref]*graph.Value) (layers []Layer, missing []job.Ref) {
	wanted := map[job.Ref]bool{}
	want := func(refs []job.Ref) {
		for _, ref := range refs {
			if given[ref] == nil {
				wanted[ref] = true
			}
		}
	}
	want(outputs)
	for _, layer := range slices.Backward(f.Layers) {
		isNeeded := false
		for _, ref := range layer.Outputs() {
			isNeeded = isNeeded || wanted[ref]
			delete(wanted, ref)
		}
		if isNeeded {
			layers = append(layers, layer)
			want(layer.Inputs)
		}
	}
	slices.Reverse(layers)
	byName := func(a, b job.Ref) int { return strings.Compare(a.String(), b.String()) }
	return layers, slices.SortedFunc(maps.Keys(wanted), byName)
}

// InputsOf returns the inputs that some outputs depend on, by name.
func (f *Function) InputsOf(outputs []job.Ref) []string {
	_, missing := f.plan(outputs, nil)
	var names []string
	for _, ref := range missing {
		if name, ok := ref.Column(); ok {
			names = append(names, name)
		}
	}
	return names
}
