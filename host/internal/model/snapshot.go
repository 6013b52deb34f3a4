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
	variables, err := SnapshotVariables(ctx, m.config.Strategy)
	if err != nil {
		return nil, err
	}
	s := &checkpoint.State{
		Step: m.state.Step, Batches: m.state.Batches, LossScale: m.state.LossScale, CalmSteps: m.state.CalmSteps, Variables: variables,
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
	if err := RestoreVariables(m.config.Strategy, s.Variables); err != nil {
		return err
	}
	m.state, m.pending.batches = State{Step: s.Step, Batches: s.Batches, LossScale: s.LossScale, CalmSteps: s.CalmSteps}, 0
	return nil
}

// SnapshotVariables copies the variables that a checkpoint holds, by name.
func SnapshotVariables(ctx context.Context, strategy *strategies.Strategy) (copies map[string][]*tensor.Tensor, err error) {
	copies = map[string][]*tensor.Tensor{}
	for _, v := range strategy.Variables() {
		if v.Role == strategies.RoleTransient {
			continue
		}
		if copies[v.Name], err = strategy.Copies(ctx, v); err != nil {
			return nil, err
		}
	}
	return copies, nil
}

// RestoreVariables sets a strategy's variables to what SnapshotVariables returned.
func RestoreVariables(strategy *strategies.Strategy, copies map[string][]*tensor.Tensor) error {
	for _, v := range strategy.Variables() {
		if v.Role == strategies.RoleTransient {
			continue
		}
		if err := strategy.RestoreCopies(v, copies[v.Name]); err != nil {
			return fmt.Errorf("the checkpoint does not fit the model: %w", err)
		}
	}
	return nil
}

func (m *Model) checkFinite(v *strategies.Variable, value *tensor.Tensor) error {
	if isFinite(value) {
		return nil
	}
	return fmt.Errorf("variable %q is not finite after step %d; lower the learning rate, or clip the gradients", v.Name, m.state.Step)
}
