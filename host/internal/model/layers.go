package model

import (
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// BatchAxis stands for the number of rows in LayerSummary.Output.
const BatchAxis = -1

// LayerSummary is a row of the model's table.
type LayerSummary struct {
	Name, Type, Module string
	// Output is the shape of the first output.
	Output tensor.Shape
	// Parameters counts the values of its variables. The optimizer updates Trained of them, the job keeps it from Frozen,
	// and no loss depends on Unreached. The rest, such as moving averages, are never trained.
	Parameters, Trained, Frozen, Unreached int
}

// outputFacts is what tracing has shown of a layer's output.
type outputFacts struct {
	// shape is from the first trace, which has the most rows. It starts with BatchAxis if its first axis counts them.
	shape tensor.Shape
	// isPositive says that it cannot be negative, in the latest trace.
	isPositive bool
}

// applyAll calls the model for every layer's output, and notes their facts.
func (m *Model) applyAll(t *trace.Tracer, batch shard, mode trace.Mode) (*Result, error) {
	first := t.Len()
	result, err := m.function.Apply(t, Call{Values: batch.inputs(t, m.function), Outputs: m.function.AllOutputs(), Mode: mode})
	if err != nil {
		return nil, err
	}
	positive := positiveValues(t.Nodes()[first:])
	for ref, value := range result.Values {
		facts, isKnown := m.outputs[ref]
		if !isKnown {
			facts.shape = slices.Clone(value.Shape)
			if len(facts.shape) > 0 && facts.shape[0] == t.Rows() {
				facts.shape[0] = BatchAxis
			}
		}
		facts.isPositive = positive[value] // a layer may end in an activation only at inference
		m.outputs[ref] = facts
	}
	return result, nil
}

// layerOf returns the name of the layer that a variable of the model belongs to. An architecture's have no prefix.
func (m *Model) layerOf(variable string) string {
	if m.config.Job.Pretrained != nil {
		return job.ArchitectureName
	}
	layer, _, _ := strings.Cut(variable, "/")
	return layer
}

// Layers describes a prepared model.
func (m *Model) Layers() []LayerSummary {
	owned := map[string][]*strategies.Variable{}
	for _, v := range m.Variables() {
		if v.Role == strategies.RoleModel {
			layer := m.layerOf(v.Name)
			owned[layer] = append(owned[layer], v)
		}
	}
	trained := map[*strategies.Variable]bool{}
	for _, v := range m.trained {
		trained[v] = true
	}
	summaries := make([]LayerSummary, len(m.config.Job.Model))
	for i, layer := range m.config.Job.Model {
		component, _ := m.config.Plugins.Find(layer.Type)
		s := LayerSummary{Name: layer.Name, Type: layer.Type, Module: component.Module.Name, Output: m.outputs[job.Ref{Layer: layer.Name}].shape}
		for _, v := range owned[layer.Name] {
			s.Parameters += v.Shape.Size()
			switch {
			case trained[v]:
				s.Trained += v.Shape.Size()
			case m.Trainable(v):
				s.Unreached += v.Shape.Size()
			case v.Trainable || !layer.Trainable || m.isInFrozenLayer(v.Name) || m.session.Lora != nil:
				s.Frozen += v.Shape.Size()
			}
		}
		summaries[i] = s
	}
	return summaries
}
