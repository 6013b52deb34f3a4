package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// ErrNotFinite is wrapped by the error for a trained variable that holds a NaN or an infinity.
var ErrNotFinite = errors.New("lower the learning rate, or clip the gradients")

// BetweenSteps reports whether no gradients are accumulating.
func (m *Model) BetweenSteps() bool { return m.pending.batches == 0 }

// Snapshot returns the model's part of a checkpoint. Its tensors may be the device's own memory, so they are
// valid only until the next batch of training. Call it only between steps, and never after one that failed.
// The variables that are divided among ranks are its Streams, which all ranks must read together.
func (m *Model) Snapshot(ctx context.Context) (*checkpoint.State, error) {
	strategy := m.config.Strategy
	streams := map[string]checkpoint.Stream{}
	variables, err := collectVariables(ctx, strategy, func(ctx context.Context, v *strategies.Variable) ([]*tensor.Tensor, error) {
		if !strategy.IsOnRanks(v) {
			return strategy.Views(ctx, v)
		}
		streams[v.Name] = checkpoint.Stream{Type: v.Type, WriteTo: func(w io.Writer) error { return strategy.Stream(ctx, v, w) }}
		return nil, nil
	})
	if err != nil {
		return nil, err
	}
	s := &checkpoint.State{
		Step: m.state.Step, Batches: m.state.Batches, LossScale: m.state.LossScale, CalmSteps: m.state.CalmSteps,
		Variables: variables, Streams: streams,
	}
	for _, v := range m.trained {
		if err := m.checkFinite(v, s.Variables[v.Name][0]); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Pin makes a snapshot valid until the next update, by copying what a batch without one can change.
func (m *Model) Pin(s *checkpoint.State) {
	for v := range m.writtenWithinStep() {
		for replica, view := range s.Variables[v.Name] {
			s.Variables[v.Name][replica] = view.Clone()
		}
	}
}

// writtenWithinStep returns the variables that a forward pass may write. While gradients accumulate, that can be a trained one too.
func (m *Model) writtenWithinStep() map[*strategies.Variable]bool {
	written := map[*strategies.Variable]bool{}
	for _, p := range m.programs.recent {
		for _, update := range p.Steps[0].Graph().Updates {
			if v := m.config.Strategy.Lookup(update.Variable.Name); v.Role == strategies.RoleModel {
				written[v] = true
			}
		}
	}
	if m.config.Job.Train.Accumulate <= 1 {
		for _, v := range m.trained {
			delete(written, v)
		}
	}
	return written
}

// SnapshotsAreCopies reports whether the device cannot lend its memory, so that a snapshot stays valid for good.
func (m *Model) SnapshotsAreCopies() bool {
	return !slices.ContainsFunc(m.Variables(), func(v *strategies.Variable) bool {
		return v.Bytes() > 0 && m.config.Strategy.Footprint(v).Viewed < float64(v.Bytes())
	})
}

// Restore continues from a snapshot, which may come from any number of replicas. Call it after Prepare.
func (m *Model) Restore(s *checkpoint.State) error {
	strategy := m.config.Strategy
	// One at a time, so that only this rank's share of each stays in memory. All ranks take the same order, whatever their variables.
	for _, name := range slices.Sorted(maps.Keys(s.Streams)) {
		value, err := s.Streams[name].Load()
		if err != nil {
			return err
		}
		if v := strategy.Lookup(name); v != nil && isCheckpointed(v) {
			if err := restoreVariable(strategy, v, []*tensor.Tensor{value}); err != nil {
				return err
			}
		}
	}
	for _, v := range strategy.Variables() {
		if _, isStream := s.Streams[v.Name]; isCheckpointed(v) && !isStream {
			if err := restoreVariable(strategy, v, s.Variables[v.Name]); err != nil {
				return err
			}
		}
	}
	m.state, m.pending.batches = State{Step: s.Step, Batches: s.Batches, LossScale: s.LossScale, CalmSteps: s.CalmSteps}, 0
	return nil
}

// SnapshotVariables copies the variables that a checkpoint holds, by name.
func SnapshotVariables(ctx context.Context, strategy *strategies.Strategy) (map[string][]*tensor.Tensor, error) {
	return collectVariables(ctx, strategy, strategy.Copies)
}

// variableReader is a strategy's Copies or Views.
type variableReader func(context.Context, *strategies.Variable) ([]*tensor.Tensor, error)

func collectVariables(ctx context.Context, strategy *strategies.Strategy, read variableReader) (map[string][]*tensor.Tensor, error) {
	var err error
	copies := map[string][]*tensor.Tensor{}
	for _, v := range strategy.Variables() {
		if !isCheckpointed(v) {
			continue
		}
		if copies[v.Name], err = read(ctx, v); err != nil {
			return nil, err
		}
	}
	return copies, nil
}

// RestoreVariables sets a strategy's variables to what SnapshotVariables returned.
func RestoreVariables(strategy *strategies.Strategy, copies map[string][]*tensor.Tensor) error {
	for _, v := range strategy.Variables() {
		if !isCheckpointed(v) {
			continue
		}
		if err := restoreVariable(strategy, v, copies[v.Name]); err != nil {
			return err
		}
	}
	return nil
}

func restoreVariable(strategy *strategies.Strategy, v *strategies.Variable, copies []*tensor.Tensor) error {
	if err := strategy.RestoreCopies(v, copies); err != nil {
		return fmt.Errorf("the checkpoint does not fit the model: %w", err)
	}
	return nil
}

func (m *Model) checkFinite(v *strategies.Variable, value *tensor.Tensor) error {
	if isFinite(value) {
		return nil
	}
	return fmt.Errorf("variable %q is not finite after step %d; %w", v.Name, m.state.Step, ErrNotFinite)
}
