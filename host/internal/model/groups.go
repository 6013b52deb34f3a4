package model

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// Trainable reports whether the optimizer may train v. A group can freeze a
// variable, or thaw one that an earlier group froze, but not one that its layer did.
func (m *Model) Trainable(v *strategies.Variable) bool { return v.Trainable && !m.isFrozenByGroup(v) }

func (m *Model) isFrozenByGroup(v *strategies.Variable) bool {
	frozen := false
	for _, group := range m.config.Job.Optimizer.Groups {
		if group.Trainable != nil && matches(group, v) {
			frozen = !*group.Trainable
		}
	}
	return frozen
}

// findFrozenLayers makes each layer, nested ones too, whose weights the groups all freeze act as one with trainable: false.
// Only tracing tells what variables a layer has, so the layers are traced once more beforehand, with a strategy of their own.
func (m *Model) findFrozenLayers(ctx context.Context, signature data.Signature) error {
	freezes := func(group job.Group) bool { return group.Trainable != nil && !*group.Trainable }
	if m.frozenLayers != nil || !slices.ContainsFunc(m.config.Job.Optimizer.Groups, freezes) {
		return nil
	}
	c := m.config
	trial := &trace.Session{Plugins: c.Plugins, Strategy: c.Strategy.Blank(), Limits: c.Limits, Logger: c.Logger}
	t := trial.NewTracer(ctx, signature.Rows)
	if _, err := m.applyAll(t, feedShard(t, signature.Columns), m.mode(strategies.Mode{Training: true})); err != nil {
		return err
	}
	variables := trial.Ties()
	for _, v := range trial.Strategy.Variables() {
		variables[v.Name] = v
	}
	// A layer without weights, such as a batch norm with neither scale nor center, goes by its other variables.
	byWeights, byState := map[string]bool{}, map[string]bool{}
	for name, v := range variables {
		frozen := byState
		if v.Trainable {
			frozen = byWeights
		}
		for layer := path.Dir(name); layer != "."; layer = path.Dir(layer) {
			all, seen := frozen[layer]
			frozen[layer] = (all || !seen) && m.isFrozenByGroup(v)
		}
	}
	maps.Copy(byState, byWeights)
	m.frozenLayers = byState
	for i := range m.function.Layers {
		m.function.Layers[i].FrozenLayers = byState
	}
	return nil
}

func (m *Model) isInFrozenLayer(variable string) bool { return m.frozenLayers[path.Dir(variable)] }

func (m *Model) trainable() []*strategies.Variable {
	var trainable []*strategies.Variable
	for _, v := range m.Variables() {
		if m.Trainable(v) {
			trainable = append(trainable, v)
		}
	}
	return trainable
}

// modelVariables leaves out the state of optimizers and methods.
func (m *Model) modelVariables() []*strategies.Variable {
	return slices.DeleteFunc(slices.Clone(m.Variables()), func(v *strategies.Variable) bool { return v.Role != strategies.RoleModel })
}

func matches(group job.Group, v *strategies.Variable) bool {
	return group.Matches(v.Name, v.Collections, len(v.Shape))
}

func matching(group job.Group, variables []*strategies.Variable) []*strategies.Variable {
	return slices.DeleteFunc(slices.Clone(variables), func(v *strategies.Variable) bool { return !matches(group, v) })
}

// optimizer returns the job's under that name, for one trace. Its variables must have passed checkRules.
func (m *Model) optimizer(t *trace.Tracer, name string) trace.Optimizer {
	o := m.config.Job.Optimizer
	return trace.Optimizer{
		Use:      m.use(name, o.Component),
		Clipping: strategies.Clipping{Value: o.ClipValue, Norm: o.ClipNorm, GlobalNorm: o.GlobalClipNorm},
		Step:     t.ScalarInput(trace.StepInput, tensor.Int64, false),
		Settings: func(v *strategies.Variable) trace.Settings { return m.settings(t, name, v) },
		Compute:  m.compute,
	}
}

// settings gives a variable the type of optimizer, the learning rate and the options of its groups.
func (m *Model) settings(t *trace.Tracer, name string, v *strategies.Variable) trace.Settings {
	optimizer := m.config.Job.Optimizer
	rule, _ := optimizer.RuleFor(v.Name, v.Collections, len(v.Shape))
	settings := trace.Settings{LearningRate: t.ScalarInput(rateInput(rule.RateGroup), tensor.Float32, false), Options: rule.Options}
	if rule.Type != optimizer.Type {
		// No plugin can give a name with a dot, so the slots cannot clash with those of a method's optimizers.
		other := m.use(name+"."+rule.Type, job.Component{Type: rule.Type, Options: rule.Options})
		settings.Other = &other
	}
	return settings
}

// checkRules refuses a group that gives one of the variables an option which its optimizer lacks.
func (m *Model) checkRules(variables []*strategies.Variable) error {
	for _, v := range variables {
		if _, err := m.config.Job.Optimizer.RuleFor(v.Name, v.Collections, len(v.Shape)); err != nil {
			return err
		}
	}
	return nil
}

// checkGroups refuses a group that selects nothing, which is nearly always a misspelling.
func (m *Model) checkGroups() error {
	variables := m.modelVariables()
	for _, group := range m.config.Job.Optimizer.Groups {
		matched := matching(group, variables)
		if len(matched) == 0 {
			return group.Pos.Errorf("this optimizer group matches no variable; the model has %s", listOf(namesOf(variables)))
		}
		thaws := group.Trainable != nil && *group.Trainable
		if thaws && m.session.Lora != nil && !slices.ContainsFunc(matched, func(v *strategies.Variable) bool { return v.Trainable }) {
			return group.Pos.Errorf("LoRA freezes all that this optimizer group matches, such as %s, and a group cannot thaw that; "+
				"remove the group, or set pretrained.lora to false and freeze the other weights with a group", matched[0].Name)
		}
	}
	return nil
}
