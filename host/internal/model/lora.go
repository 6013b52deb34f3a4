package model

import (
	"context"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// Lora returns the adapters of a traced model, or nil.
func (m *Model) Lora() *trace.Lora { return m.session.Lora }

// findAdapters matches the job's targets with the architecture's weights. Only tracing tells which those are, and how
// they are multiplied, so a short row is traced beforehand, with a strategy of its own.
func (m *Model) findAdapters(ctx context.Context) error {
	c := m.config
	if c.Job.Pretrained == nil || c.Job.Pretrained.Lora == nil || m.session.Lora != nil {
		return nil
	}
	lora := &trace.Lora{Lora: *c.Job.Pretrained.Lora, Adapters: map[string]trace.Adapter{}}
	trial := &trace.Session{Plugins: c.Plugins, Strategy: c.Strategy.Blank(), Limits: c.Limits, Logger: c.Logger, Lora: lora}
	t := trial.NewTracer(ctx, 1)
	row := data.ColumnType{Name: job.DefaultInput, Row: tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{1}}}
	call := Call{
		Values: feedShard(t, []data.ColumnType{row}).inputs(t, m.function), Outputs: m.function.AllOutputs(),
		Mode: trace.Mode{Mode: strategies.Mode{Training: true}},
	}
	if _, err := m.function.Apply(t, call); err != nil {
		return err
	}
	// A classifier's head trains whole.
	uses := slices.DeleteFunc(t.MultipliedWeights(), func(use trace.WeightUse) bool { return use.Variable.Trainable })
	for _, target := range lora.Targets {
		chosen, err := m.weightsOfTarget(target, uses, trial.Strategy.Variables())
		if err != nil {
			return err
		}
		for _, use := range chosen {
			lora.Adapters[use.Variable.Name] = trace.Adapter{Module: trace.ModuleOf(use.Variable.Name), InputAxis: use.InputAxis}
		}
	}
	m.session.Lora = lora
	return nil
}

func (m *Model) weightsOfTarget(target string, uses []trace.WeightUse, all []*strategies.Variable) ([]trace.WeightUse, error) {
	pretrained := m.config.Job.Pretrained
	pos := pretrained.Lora.Pos
	isLinear := func(use trace.WeightUse) bool { return use.Other == "" }
	if target == job.AllLinear {
		if pretrained.Task == abi.TaskCausalLM && len(uses) > 0 {
			uses = uses[:len(uses)-1] // as in PEFT, not the product that gives the logits
		}
		chosen := keep(uses, isLinear)
		if len(chosen) == 0 {
			return nil, pos.Errorf("pretrained: lora: the model has no linear layer to adapt; train all its weights with `lora: false`")
		}
		return chosen, nil
	}
	isMeant := func(v *strategies.Variable) bool {
		module := trace.ModuleOf(v.Name)
		return module == target || strings.HasSuffix(module, "."+target)
	}
	chosen := keep(uses, func(use trace.WeightUse) bool { return isLinear(use) && isMeant(use.Variable) })
	for _, v := range keep(all, isMeant) {
		isChosen := slices.ContainsFunc(chosen, func(use trace.WeightUse) bool { return use.Variable == v })
		if !isChosen && !v.Trainable {
			return nil, pos.Errorf("pretrained: lora: the target %.80q matches %s, but only a matrix that is just multiplied can be adapted, "+
				"and no embedding or norm; leave it out, or train all weights with `lora: false`", target, v.Name)
		}
	}
	if len(chosen) == 0 {
		return nil, pos.Errorf("pretrained: lora: the model has no frozen linear layer called %.80q%s",
			target, suggest.Choices(target, lastParts(keep(uses, isLinear))))
	}
	return chosen, nil
}

func keep[T any](items []T, keeps func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keeps(item) })
}

// lastParts returns the shortest targets for some weights.
func lastParts(uses []trace.WeightUse) []string {
	var parts []string
	for _, use := range uses {
		module := trace.ModuleOf(use.Variable.Name)
		parts = append(parts, module[strings.LastIndex(module, ".")+1:])
	}
	slices.Sort(parts)
	return slices.Compact(parts)
}
