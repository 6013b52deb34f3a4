package model

import (
	"context"
	"fmt"

	"github.com/trainhost/trainhost/internal/checkpoint"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// BetweenSteps reports whether no gradients are accumulating.
func (m *Model) BetweenSteps() bool { return m.pending.batches == 0 }

// Snapshot copies the model's part of a checkpoint. Call it only between steps, and never after one that failed.
func (m *Model) Snapshot(ctx context.Context) (*checkpoint.State, error) {
	s := &checkpoint.State{
		Step: m.state.Step, Batches: m.state.Batches, LossScale: m.state.LossScale, CalmSteps: m.state.CalmSteps,
		Variables: map[string][]*tensor.Tensor{},
	}
	for _, v := range m.Variables() {
		if v.Role == strategies.RoleTransient {
			continue
		}
		var err error
		if s.Variables[v.Name], err = m.config.Strategy.Copies(ctx, v); err != nil {
			return nil, err
		}
	}
	for _, v := range m.trained {
		if err := m.checkFinite(v, s.Variables[v.Name][0]); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Restore continues from a snapshot, which may come from any number of replicas. Call it after Prepare.
func (m *Model) Restore(s *checkpoint.State) error {
	for _, v := range m.Variables() {
		if v.Role == strategies.RoleTransient {
			continue
		}
		if err := m.config.Strategy.RestoreCopies(v, s.Variables[v.Name]); err != nil {
			return fmt.Errorf("the checkpoint does not fit the model: %w", err)
		}
	}
	m.state, m.pending.batches = State{Step: s.Step, Batches: s.Batches, LossScale: s.LossScale, CalmSteps: s.CalmSteps}, 0
	return nil
}

func (m *Model) checkFinite(v *strategies.Variable, value *tensor.Tensor) error {
	if isFinite(value) {
		return nil
	}
	return fmt.Errorf("variable %q is not finite after step %d; lower the learning rate, or clip the gradients", v.Name, m.state.Step)
}
