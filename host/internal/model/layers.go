package model

import (
	"slices"
	"strings"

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
	// Parameters counts the values of its variables. The optimizer updates Trained of them,
	// and the job keeps it from Frozen. The rest, such as moving averages, are never trained.
	Parameters, Trained, Frozen int
}

// noteOutput keeps the output shape of a layer from its first trace, which has the most rows.
func (m *Model) noteOutput(layer int, shape tensor.Shape, rows int) {
	if layer == len(m.shapes) {
		if shape = slices.Clone(shape); len(shape) > 0 && shape[0] == rows {
			shape[0] = BatchAxis
		}
		m.shapes = append(m.shapes, shape)
	}
}

// Layers describes a prepared model.
func (m *Model) Layers() []LayerSummary {
	owned := map[string][]*strategies.Variable{}
	for _, v := range m.Variables() {
		if layer, _, _ := strings.Cut(v.Name, "/"); v.Role == strategies.RoleModel {
			owned[layer] = append(owned[layer], v)
		}
	}
	summaries := make([]LayerSummary, len(m.shapes))
	for i, shape := range m.shapes {
		layer := m.config.Job.Model[i]
		component, _ := m.config.Plugins.Find(layer.Type)
		s := LayerSummary{Name: layer.Name, Type: layer.Type, Module: component.Module.Name, Output: shape}
		for _, v := range owned[layer.Name] {
			s.Parameters += v.Shape.Size()
			if m.Trainable(v) {
				s.Trained += v.Shape.Size()
			} else if v.Trainable || !layer.Trainable || m.session.IsFrozen(v.Name) {
				s.Frozen += v.Shape.Size()
			}
		}
		summaries[i] = s
	}
	return summaries
}
