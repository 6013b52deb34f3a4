package conformance

// The checks run a few steps from 0, so they would never see what a component does after a warm-up or in every
// thousandth step. This file finds the steps that are worth a visit. It takes the scalars that a graph computes from
// global_step alone, and reads their constants as lengths of time. Then it tries the steps around those, and keeps
// each one at which some condition comes out in a new way.

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// earlySteps is how many steps the checks run anyway, and lastStep the latest that they jump to.
	earlySteps = 3
	lastStep   = 1_000_000
	maxPhases  = 4
	// maxPeriods bounds the search in a graph with many constants.
	maxPeriods = 64
)

// phaseChecks are those that hold at any step, even if the state has missed the steps before it.
var phaseChecks = []string{
	"abi", "shapes", "inference", "randomness", "gradients", "extremes", "replicas", "batch_size", "mask",
	"zeros", "learning_rate", "accumulation",
}

// phaseVariants returns the subject's variants that start later. An optimizer has none, as its slots need the first steps.
func (s *subject) phaseVariants() (variants []variant) {
	if s.is(abi.KindOptimizer) {
		return nil
	}
	for _, step := range s.phases() {
		variants = append(variants, variant{label: fmt.Sprint("global_step=", step), options: s.given, inputs: s.inputs, firstStep: step})
	}
	return variants
}

// phases returns the later steps at which the subject behaves differently. There are none if it cannot run, which a check reports.
func (s *subject) phases() (steps []int) {
	_ = s.withRig(setup{}, func(r *rig) error {
		if _, err := r.run(batch{rows: usualRows}, batch{rows: usualRows, inference: true}); err != nil {
			return err
		}
		for _, g := range r.compiled {
			found, err := phasesOf(s.ctx, g)
			if err != nil {
				return err
			}
			steps = append(steps, found...)
		}
		return nil
	})
	slices.Sort(steps)
	steps = slices.Compact(steps)
	return steps[max(len(steps)-maxPhases, 0):]
}

func phasesOf(ctx context.Context, g *graph.Graph) ([]int, error) {
	scalars := scalarsOfStep(g)
	if len(scalars) == 0 {
		return nil, nil
	}
	schedule, err := graph.Extract(scalars...)
	if err != nil {
		return nil, err
	}
	periods, err := periodsOf(ctx, schedule)
	if err != nil || len(periods) == 0 {
		return nil, err
	}
	// At twice the longest period a ramp is over too, though it may have no condition.
	late := min(2*slices.Max(periods), lastStep)
	candidates := []int{0, 1, 2, late}
	for _, period := range periods {
		candidates = append(candidates, period-2, period-1, period, period+1) // An optimizer counts from 1.
	}
	type outcome struct {
		condition int
		value     float64
	}
	seen := map[outcome]bool{}
	steps := []int{late}
	for _, step := range candidates {
		it := point{trace.StepInput: {float64(step)}}.interpreter(schedule)
		if err := it.Run(ctx, schedule.Nodes); err != nil {
			return nil, err
		}
		known := len(seen)
		for i, v := range schedule.Outputs {
			if v.DType == tensor.Bool {
				seen[outcome{i, it.Value(v)[0]}] = true
			}
		}
		if len(seen) > known && step >= earlySteps {
			steps = append(steps, step)
		}
	}
	return steps, nil
}

// scalarsOfStep returns the scalars that depend on global_step, and otherwise only on constants.
func scalarsOfStep(g *graph.Graph) (scalars []*graph.Value) {
	known, varies := map[*graph.Value]bool{}, map[*graph.Value]bool{}
	for _, n := range g.Nodes {
		if len(n.Outputs) != 1 || n.Outputs[0].Shape.Size() != 1 {
			continue
		}
		isStep := n.Op.Name == "input" && n.Attrs.Text("name") == trace.StepInput
		isFed := slices.Contains([]string{"input", "variable", "host_call"}, n.Op.Name)
		isOpaque := isFed || n.Op.Random || n.Op.Collective || n.Body() != nil
		needsMore := slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return !known[v] })
		if (isOpaque && !isStep) || needsMore {
			continue
		}
		v := n.Outputs[0]
		known[v] = true
		varies[v] = isStep || slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return varies[v] })
		if varies[v] {
			scalars = append(scalars, v)
		}
	}
	return scalars
}

// periodsOf reads a schedule's constants as numbers of steps. A small one may be a rate, and so stands for its reciprocal.
func periodsOf(ctx context.Context, schedule *graph.Graph) (periods []int, err error) {
	it := point{trace.StepInput: {0}}.interpreter(schedule)
	it.Observe = func(n *graph.Node, out [][]float64) {
		constant := math.Abs(out[0][0])
		period := math.Round(max(constant, 1/constant))
		if len(n.Inputs) == 0 && period >= earlySteps && period < lastStep {
			periods = append(periods, int(period))
		}
	}
	err = it.Run(ctx, schedule.Nodes)
	slices.Sort(periods)
	periods = slices.Compact(periods)
	return periods[:min(len(periods), maxPeriods)], err
}
