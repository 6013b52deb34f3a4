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

// Forward runs a layer, a loss, a metric or an architecture on inputs, and returns its outputs. One that a layer leaves out is nil.
// An architecture takes ids [batch, time], perhaps with a mask, and then perhaps their token types. It returns logits.
func (p *Pass) Forward(use Use, inputs []*graph.Value) ([]*graph.Value, error) {
	earlierLosses := len(p.Losses)
	outputs, err := p.newCall(use, nil).forward(inputs)
	if err != nil {
		return nil, use.blame(err)
	}
	// The caller takes the padding out of what a loss or a metric returns.
	checked := slices.Clone(p.Losses[earlierLosses:])
	if use.Component.Kind == abi.KindLayer || use.Component.Kind == abi.KindArchitecture {
		checked = append(checked, outputs...)
	}
	for _, value := range checked {
		if value == nil {
			continue
		}
		if err := p.tracer.CheckMask(value); err != nil {
			return nil, use.blame(err)
		}
	}
	return outputs, nil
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
	if c.isArchitecture() {
		return c.forwardArchitecture(inputs)
	}
	handles, err := c.grantInputs(inputs)
	if err != nil {
		return nil, err
	}
	if err := c.invoke(abi.HookForward, record{"inputs": handles}); err != nil {
		return nil, err
	}
	outputs, err := c.outputs()
	if err != nil {
		return nil, err
	}
	return outputs, c.checkCreated()
}

// outputs returns a value for each declared output, and nil for those that the hook names under "omitted".
func (c *call) outputs() ([]*graph.Value, error) {
	handles, err := valuesOf[Handle](c.record, "outputs")
	if err != nil {
		return nil, err
	}
	omitted, err := c.omittedPositions()
	if err != nil {
		return nil, err
	}
	declared := map[abi.Kind]int{
		abi.KindLayer: len(c.use.Component.Outputs), abi.KindLoss: 1, abi.KindMetric: 2, abi.KindArchitecture: 1,
	}[c.use.Component.Kind]
	want := declared - len(omitted)
	if len(handles) != want {
		return nil, fmt.Errorf("it returned %d tensors, but it must put %d in the call's field \"outputs\"", len(handles), want)
	}
	outputs, err := c.operands(handles, false)
	if err != nil {
		return nil, fmt.Errorf("its outputs: %w", err)
	}
	for _, position := range omitted {
		outputs = slices.Insert(outputs, position, nil)
	}
	return outputs, nil
}

// omittedPositions returns in order where the omitted outputs are among the declared ones.
func (c *call) omittedPositions() ([]int, error) {
	names, err := valuesOf[string](c.record, "omitted")
	if err != nil {
		return nil, err
	}
	var positions []int
	for _, name := range names {
		position := slices.Index(c.use.Component.Outputs, name)
		if position < 1 || c.use.Component.Kind != abi.KindLayer {
			return nil, fmt.Errorf("it omits the output %.80q, but only a layer's declared outputs after the first can be omitted", name)
		}
		positions = append(positions, position)
	}
	slices.Sort(positions)
	return slices.Compact(positions), nil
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
