package trace

import (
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
	// Step is global_step before the update.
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
}

// Transaction runs the optimizers of one step, which takes effect whole or not at all.
type Transaction struct {
	*strategies.Transaction
	// Summaries holds those of the optimizers.
	Summaries []Summary
	// Updated lists the variables that had gradients, without repeats.
	Updated []*strategies.Variable

	tracer    *Tracer
	isUpdated map[*strategies.Variable]bool
	// components holds the component behind each optimizer's name.
	components map[string]string
}

// Begin starts the step's transaction, which must be committed before the trace is finished.
func (t *Tracer) Begin(policy strategies.StepPolicy) *Transaction {
	return &Transaction{
		Transaction: t.Trace.Begin(policy), tracer: t, isUpdated: map[*strategies.Variable]bool{}, components: map[string]string{},
	}
}

// optimizerCall is the state of an optimizer's hook.
type optimizerCall struct {
	// update is nil for the evaluation weights.
	update *strategies.Update
	// records has one for each variable.
	records []*record
	reduced bool
}

// Update runs an optimizer on the variables that the terms have gradients for. Updates under one name share their slots.
func (tx *Transaction) Update(optimizer Optimizer, terms []strategies.Term) error {
	earlier, isTaken := tx.components[optimizer.Name]
	if isTaken && earlier != optimizer.Component.Name {
		return fmt.Errorf("the optimizers %s and %s are both called %q, so they would share their slots; name them apart",
			earlier, optimizer.Component.Name, optimizer.Name)
	}
	tx.components[optimizer.Name] = optimizer.Component.Name

	update := tx.Open(terms, optimizer.Clipping)
	pass := tx.tracer.wrap(update.Pass, Mode{Mode: strategies.Mode{Training: true}, Compute: optimizer.Compute})
	c := pass.newCall(optimizer.Use, nil)
	c.optimizer = &optimizerCall{update: update}
	err := c.invokeOptimizer(abi.HookUpdate, optimizer, update.Local)
	if err == nil && !c.optimizer.reduced {
		err = errors.New("it never called reduce_gradients; call it inside merge_call, and update with the gradients that it leaves")
	}
	if err != nil {
		return optimizer.blame(err)
	}
	tx.Summaries = append(tx.Summaries, pass.Summaries...)
	for _, gradient := range update.Local {
		if !tx.isUpdated[gradient.Variable] {
			tx.isUpdated[gradient.Variable] = true
			tx.Updated = append(tx.Updated, gradient.Variable)
		}
	}
	return nil
}

// EvaluationWeights asks an optimizer for the tensors that stand in for its variables in inference. It may give none.
func (t *Tracer) EvaluationWeights(optimizer Optimizer, variables []*strategies.Variable) (map[*strategies.Variable]*graph.Value, error) {
	if len(variables) == 0 || !slices.Contains(optimizer.Component.Hooks, abi.HookEvaluationWeights) {
		return nil, nil
	}
	targets := make([]strategies.Gradient, len(variables))
	for i, v := range variables {
		targets[i].Variable = v
	}
	c := t.NewPass(Mode{Compute: optimizer.Compute}).newCall(optimizer.Use, nil)
	c.optimizer = &optimizerCall{}
	if err := c.invokeOptimizer(abi.HookEvaluationWeights, optimizer, targets); err != nil {
		return nil, optimizer.blame(err)
	}
	weights := map[*strategies.Variable]*graph.Value{}
	for i, v := range variables {
		weight, err := c.evaluationWeight(v, *c.optimizer.records[i])
		if err != nil {
			return nil, optimizer.blame(fmt.Errorf("the evaluation weight of %q: %w", v.Name, err))
		}
		if weight != nil {
			weights[v] = weight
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

// invokeOptimizer runs a hook with a record for each target. For the evaluation weights, a target has only its variable.
func (c *call) invokeOptimizer(hook string, optimizer Optimizer, targets []strategies.Gradient) error {
	var variables []Handle
	for _, target := range targets {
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
	case c.tracer.Condition() != nil:
		return errors.New("it cannot be inside a conditional")
	}
	reduced, err := o.update.Reduce()
	if err != nil {
		return err
	}
	o.reduced = true
	for i, gradient := range reduced {
		r := *o.records[i]
		r["gradient"] = c.grantValue(gradient.Dense)
		if gradient.Indices != nil && c.use.Component.Sparse {
			r["indices"] = c.grantValue(gradient.Indices)
			r["values"] = c.grantValue(gradient.Values)
		}
	}
	return c.tracer.checkGraph()
}
