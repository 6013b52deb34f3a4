package trace

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Forward runs a layer, a loss or a metric on inputs, and returns its outputs. One that a layer leaves out is nil.
func (p *Pass) Forward(use Use, inputs []*graph.Value) ([]*graph.Value, error) {
	outputs, err := p.newCall(use, nil).forward(inputs)
	return outputs, use.blame(err)
}

// checkCreated refuses settings for a variable that the hook did not create.
func (c *call) checkCreated() error {
	who := "the job"
	if c.caller != nil {
		who = "its caller"
	}
	for _, key := range slices.Sorted(maps.Keys(c.use.Variables)) {
		// Some variables exist only in training, which is traced first.
		if !c.created[key] && c.pass.mode.Training {
			created := slices.Collect(maps.Keys(c.created))
			return misfit("%s sets up the variable %.200q, which it does not create with these options%s", who, key, suggest.Hint(key, created))
		}
	}
	return nil
}

func (c *call) forward(inputs []*graph.Value) ([]*graph.Value, error) {
	handles, err := c.grantInputs(inputs)
	if err != nil {
		return nil, err
	}
	if err := c.invoke(abi.HookForward, record{"inputs": handles}); err != nil {
		return nil, err
	}
	if handles, err = valuesOf[Handle](c.record, "outputs"); err != nil {
		return nil, err
	}
	want := map[abi.Kind]int{abi.KindLayer: len(c.use.Component.Outputs), abi.KindLoss: 1, abi.KindMetric: 2}[c.use.Component.Kind]
	if len(handles) != want {
		return nil, fmt.Errorf("it returned %d tensors, but it must put %d in the call's field \"outputs\"", len(handles), want)
	}
	outputs := make([]*graph.Value, len(handles))
	for i, h := range handles {
		if h == 0 && i > 0 && c.use.Component.Kind == abi.KindLayer {
			continue
		}
		outputs[i], err = c.operand(h)
		if err != nil {
			return nil, fmt.Errorf("its outputs: %w", err)
		}
	}
	return outputs, c.checkCreated()
}

// grantInputs checks inputs against the component's description. Floats are cast to
// the compute dtype for a layer, and to float32 for a loss or a metric.
func (c *call) grantInputs(inputs []*graph.Value) ([]Handle, error) {
	declared := c.use.Component.Inputs
	least := len(declared)
	if first := slices.IndexFunc(declared, func(input abi.Input) bool { return input.Optional }); first >= 0 {
		least = first
	}
	if len(inputs) < least || (len(inputs) > len(declared) && !declared[len(declared)-1].Variadic) {
		return nil, misfit("it declares %d inputs, but got %d", len(declared), len(inputs))
	}
	compute := tensor.Float32
	if c.use.Component.Kind == abi.KindLayer {
		compute = c.pass.mode.Compute
	}
	defer c.tracer.Within(graph.Origin{Scope: c.use.Name, Component: c.use.Component.String()})()
	handles := make([]Handle, len(inputs))
	for i, value := range inputs {
		input := declared[min(i, len(declared)-1)]
		if (input.DType == "float" && !value.DType.IsFloat()) || (input.DType == "int" && !value.DType.IsInt()) {
			return nil, misfit("its input %q must hold %s values, but it got %v", input.Name, input.DType, value.Type)
		}
		if value.DType.IsFloat() {
			value = c.tracer.Cast(value, compute)
		}
		handles[i] = c.grant(c.refTo(value))
	}
	return handles, nil
}
