package model

import (
	"context"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/strategies"
)

// GGUFLayout asks a pretrained model's architecture, which must have the hook, how llama.cpp wants those variables.
func (m *Model) GGUFLayout(ctx context.Context, variables []*strategies.Variable) (trace.GGUFLayout, error) {
	defer m.config.Plugins.Release()
	layer := m.function.Layers[0]
	layout, err := m.session.NewTracer(ctx, 1).GGUFLayout(layer.Use, variables)
	if err != nil {
		return layout, at(layer.Pos, err)
	}
	return layout, nil
}
