package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// LoneOptimizer is the name of a job's own optimizer, whose slots are VARIABLE:SLOT. Any other's are VARIABLE:OPTIMIZER:SLOT.
const LoneOptimizer = "optimizer"

// Optimizer is an update rule, with all that it gets besides gradients.
type Optimizer struct {
	Use
	Clipping strategies.Clipping
	// Step counts the updates before this one.
	Step *graph.Value
	// Settings gives each variable those of its groups.
	Settings func(*strategies.Variable) Settings
	// Compute is the dtype of the layers, which the hooks are told.
	Compute tensor.DType
}

// Settings is what can differ between the variables of one optimizer.
type Settings struct {
	LearningRate *graph.Value
	Options      job.Options
	// Other is set if another type of optimizer updates the variable. Its name must be another too.
	Other *Use
}

// split divides variables among the types of optimizer, as their positions.
func (o Optimizer) split(variables []strategies.Gradient) (uses []Use, positions map[string][]int) {
	positions = map[string][]int{}
	for i, target := range variables {
		use := *cmp.Or(o.Settings(target.Variable).Other, &o.Use)
		if positions[use.Name] == nil {
			uses = append(uses, use)
		}
		positions[use.Name] = append(positions[use.Name], i)
	}
	return uses, positions
}

// Transaction runs the optimizers of one step, which takes effect whole or not at all.
type Transaction struct {
	*strategies.Transaction
	// Summaries holds those of the optimizers.
	Summaries []Summary
	// Updated lists the model's variables that had gradients, or that a method wrote, without repeats.
	Updated []*strategies.Variable

	tracer    *Tracer
	isUpdated map[*strategies.Variable]bool
}

// Begin starts the step's transaction, which must be committed before the trace is finished.
func (t *Tracer) Begin(policy strategies.StepPolicy) *Transaction {
	return &Transaction{Transaction: t.Trace.Begin(policy), tracer: t, isUpdated: map[*strategies.Variable]bool{}}
}

// optimizerCall is the state of an optimizer's hook.
type optimizerCall struct {
	// update is nil for the evaluation weights.
	update *strategies.Update
	// positions says which of the update's variables are the hook's, and records has one for each of those.
	positions []int
	records   []*record
	// condition is the one that a method applied the optimizer under, or nil.
	condition *graph.Value
	reduced   bool
}

// Update runs an optimizer on the variables that the terms have gradients for. It is the only update of a step without a method.
func (tx *Transaction) Update(optimizer Optimizer, terms []strategies.Term) error {
	return tx.runOptimizer(optimizer, tx.Open(terms, optimizer.Clipping))
}

// runOptimizer calls each type of optimizer once. Updates under one name share their slots.
func (tx *Transaction) runOptimizer(optimizer Optimizer, update *strategies.Update) error {
	uses, positions := optimizer.split(update.Local)
	for _, use := range uses {
		pass := tx.tracer.wrap(update.Pass, Mode{Mode: strategies.Mode{Training: true}, Compute: optimizer.Compute})
		c := pass.newCall(use, nil)
		c.optimizer = &optimizerCall{update: update, positions: positions[use.Name], condition: tx.tracer.Condition()}
		err := c.invokeOptimizer(abi.HookUpdate, optimizer, update.Local)
		if err == nil && !c.optimizer.reduced {
			err = errors.New("it never called reduce_gradients; call it inside merge_call, and update with the gradients that it leaves")
		}
		if err != nil {
			return use.blame(err)
		}
		tx.Summaries = append(tx.Summaries, pass.Summaries...)
	}
	for _, gradient := range update.Local {
		tx.noteUpdated(gradient.Variable)
	}
	return nil
}

func (tx *Transaction) noteUpdated(v *strategies.Variable) {
	if !tx.isUpdated[v] && v.Role == strategies.RoleModel {
		tx.isUpdated[v] = true
		tx.Updated = append(tx.Updated, v)
	}
}

// EvaluationWeights asks an optimizer, or a method, for the tensors that stand in for variables in inference. It may give none.
func (t *Tracer) EvaluationWeights(optimizer Optimizer, variables []*strategies.Variable) (map[*strategies.Variable]*graph.Value, error) {
	targets := make([]strategies.Gradient, len(variables))
	for i, v := range variables {
		targets[i].Variable = v
	}
	weights := map[*strategies.Variable]*graph.Value{}
	uses, positions := optimizer.split(targets)
	for _, use := range uses {
		if !slices.Contains(use.Component.Hooks, abi.HookEvaluationWeights) {
			continue
		}
		c := t.NewPass(Mode{Compute: optimizer.Compute}).newCall(use, nil)
		c.optimizer = &optimizerCall{positions: positions[use.Name]}
		if err := c.invokeOptimizer(abi.HookEvaluationWeights, optimizer, targets); err != nil {
			return nil, use.blame(err)
		}
		for i, position := range c.optimizer.positions {
			v := variables[position]
			weight, err := c.evaluationWeight(v, *c.optimizer.records[i])
			if err != nil {
				return nil, use.blame(fmt.Errorf("the evaluation weight of %q: %w", v.Name, err))
			}
			if weight != nil {
				weights[v] = weight
			}
		}
	}
	return weights, nil
}

// evaluationWeight returns nil if the hook put none in the variable's record.
func (c *call) evaluationWeight(v *strategies.Variable, r record) (*graph.Value, error) {
	f := &fields{record: r}
	handle := single[Handle](f, "evaluation_weight", 0)
	if handle == 0 || f.err != nil {
		return nil, f.err
	}
	weight, err := c.operand(handle)
	if err != nil {
		return nil, err
	}
	return weight, v.CheckStandIn(weight)
}

// invokeOptimizer runs a hook with a record for each of its targets. For the evaluation weights, a target has only its variable.
func (c *call) invokeOptimizer(hook string, optimizer Optimizer, targets []strategies.Gradient) error {
	var variables []Handle
	for _, position := range c.optimizer.positions {
		target := targets[position]
		v := target.Variable
		settings := optimizer.Settings(v)
		r := record{
			"variable":      []Handle{c.grant(&variableRef{Variable: v})},
			"name":          []string{v.Name},
			"collections":   slices.Clone(v.Collections),
			"options":       []Handle{c.grantOptions(settings.Options)},
			"learning_rate": c.grantValue(settings.LearningRate),
		}
		if target.Dense != nil {
			r["gradient"] = c.grantValue(target.Dense)
		}
		c.optimizer.records = append(c.optimizer.records, &r)
		variables = append(variables, c.grant(&r))
	}
	return c.invoke(hook, record{"variables": variables, "step": c.grantValue(optimizer.Step)})
}

// grantValue hands over a tensor that stays valid for the whole call.
func (c *call) grantValue(value *graph.Value) []Handle {
	return []Handle{c.grant(&tensorRef{value: value})}
}

func (c *call) ReduceGradients() error {
	o := c.optimizer
	switch {
	case o == nil || o.update == nil:
		return errors.New("only an optimizer's update hook has gradients")
	case o.reduced:
		return errors.New("the gradients are reduced already; call it once")
	case c.tracer.Condition() != o.condition:
		return errors.New("it cannot be inside a conditional")
	}
	reduced, err := o.update.Reduce()
	if err != nil {
		return err
	}
	o.reduced = true
	for i, position := range o.positions {
		r, gradient := *o.records[i], reduced[position]
		r["gradient"] = c.grantValue(gradient.Dense)
		if gradient.Indices != nil && c.use.Component.Sparse {
			r["indices"] = c.grantValue(gradient.Indices)
			r["values"] = c.grantValue(gradient.Values)
		}
	}
	return c.tracer.checkGraph()
}
