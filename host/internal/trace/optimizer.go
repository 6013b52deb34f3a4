package trace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/strategies"
)

// Target is a variable that an optimizer trains.
type Target struct {
	// Gradient is this replica's. Only its Variable is set for evaluation weights.
	strategies.Gradient
	LearningRate *graph.Value
	// Options are the optimizer's, with the overrides of the variable's groups.
	Options job.Options
}

// update is the state of an optimizer's call.
type update struct {
	targets []Target
	records []*record
	policy  strategies.UpdatePolicy
	reduced bool
	skipped *graph.Value
}

// Update runs an optimizer. step is global_step before the update. It returns the
// bool scalar that says whether the step was skipped, or nil if it never is.
func (t *Tracer) Update(use Use, targets []Target, step *graph.Value, policy strategies.UpdatePolicy) (skipped *graph.Value, err error) {
	c := t.newCall(use, nil)
	c.update = &update{targets: targets, policy: policy}
	if err = c.invokeOptimizer(abi.HookUpdate, step); err == nil && !c.update.reduced {
		err = errors.New("it never called reduce_gradients; call it inside merge_call, and update with the gradients that it leaves")
	}
	return c.update.skipped, use.blame(err)
}

// EvaluationWeights asks an optimizer for the values that stand in for its targets
// in inference. An entry is nil where the variable itself is to be used.
func (t *Tracer) EvaluationWeights(use Use, targets []Target, step *graph.Value) ([]*graph.Value, error) {
	weights := make([]*graph.Value, len(targets))
	if !slices.Contains(use.Component.Hooks, abi.HookEvaluationWeights) {
		return weights, nil
	}
	c := t.newCall(use, nil)
	c.update = &update{targets: targets}
	if err := c.invokeOptimizer(abi.HookEvaluationWeights, step); err != nil {
		return nil, use.blame(err)
	}
	for i, r := range c.update.records {
		f := &fields{record: *r}
		if h := single[Handle](f, "evaluation_weight", 0); h != 0 {
			var err error
			if weights[i], err = c.operand(h); err == nil {
				err = t.Substitute(targets[i].Variable, weights[i])
			}
			f.fail(err)
		}
		if f.err != nil {
			return nil, use.blame(fmt.Errorf("the evaluation weight of %q: %w", targets[i].Variable.Name, f.err))
		}
	}
	return weights, nil
}

func (c *call) invokeOptimizer(hook string, step *graph.Value) error {
	var variables []Handle
	for _, target := range c.update.targets {
		v := target.Variable
		r := &record{
			"variable": []Handle{c.grant(&variableRef{Variable: v})}, "name": []string{v.Name},
			"collections": slices.Clone(v.Collections), "options": []Handle{c.grantOptions(target.Options)},
			"learning_rate": c.grantValue(target.LearningRate),
		}
		if target.Dense != nil {
			(*r)["gradient"] = c.grantValue(target.Dense)
		}
		c.update.records = append(c.update.records, r)
		variables = append(variables, c.grant(r))
	}
	return c.invoke(hook, record{"variables": variables, "step": c.grantValue(step)})
}

// grantValue hands over a tensor that stays valid for the whole call.
func (c *call) grantValue(value *graph.Value) []Handle {
	return []Handle{c.grant(&tensorRef{value: value})}
}

func (c *call) ReduceGradients() error {
	u := c.update
	switch {
	case u == nil || !c.tracer.training:
		return errors.New("only an optimizer's update hook has gradients")
	case u.reduced:
		return errors.New("the gradients are reduced already; call it once")
	case c.tracer.Condition() != nil:
		return errors.New("it cannot be inside a conditional")
	}
	local := make([]strategies.Gradient, len(u.targets))
	for i, target := range u.targets {
		local[i] = target.Gradient
	}
	reduced, skipped, err := c.tracer.ReduceGradients(local, u.policy)
	if err != nil {
		return err
	}
	u.reduced, u.skipped = true, skipped
	for i, gradient := range reduced {
		r := *u.records[i]
		r["gradient"] = c.grantValue(gradient.Dense)
		if gradient.Indices != nil && c.use.Component.Sparse {
			r["indices"], r["values"] = c.grantValue(gradient.Indices), c.grantValue(gradient.Values)
		}
	}
	return c.tracer.checkGraph()
}
