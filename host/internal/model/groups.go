package model

import (
	"maps"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// Trainable reports whether the optimizer may train v. A group can freeze a
// variable, or thaw one that an earlier group froze, but not one that its layer did.
func (m *Model) Trainable(v *strategies.Variable) bool {
	trainable := v.Trainable
	for _, group := range m.config.Job.Optimizer.Groups {
		if group.Trainable != nil && group.Matches(v.Name, v.Collections) {
			trainable = *group.Trainable && v.Trainable
		}
	}
	return trainable
}

func (m *Model) trainable() []*strategies.Variable {
	var trainable []*strategies.Variable
	for _, v := range m.Variables() {
		if m.Trainable(v) {
			trainable = append(trainable, v)
		}
	}
	return trainable
}

// target gives a variable the learning rate and the options of its groups.
func (m *Model) target(t *trace.Tracer, gradient strategies.Gradient) trace.Target {
	optimizer, v := m.config.Job.Optimizer, gradient.Variable
	rateGroup, options := -1, optimizer.Options
	for i, group := range optimizer.Groups {
		if !group.Matches(v.Name, v.Collections) {
			continue
		}
		if group.LearningRate != nil {
			rateGroup = i
		}
		if len(group.Options) > 0 {
			merged := map[string]any{}
			maps.Copy(merged, options)
			maps.Copy(merged, group.Options)
			options = merged
		}
	}
	return trace.Target{Gradient: gradient, LearningRate: t.ScalarInput(rateInput(rateGroup), tensor.Float32, false), Options: options}
}

// checkGroups refuses a group that selects nothing, which is nearly always a misspelling.
func (m *Model) checkGroups() error {
	var names []string
	for _, v := range m.Variables() {
		if v.Role == strategies.RoleModel {
			names = append(names, v.Name)
		}
	}
	for _, group := range m.config.Job.Optimizer.Groups {
		matched := false
		for _, v := range m.Variables() {
			matched = matched || (v.Role == strategies.RoleModel && group.Matches(v.Name, v.Collections))
		}
		if !matched {
			return group.Pos.Errorf("this optimizer group matches no variable; the model has %s", listOf(names))
		}
	}
	return nil
}
