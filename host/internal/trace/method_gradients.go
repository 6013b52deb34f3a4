package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

var errNoGradient = errors.New("the loss depends on none of them; look for a stop_gradient, or a call that read other weights or inputs")

func (c *call) WeightGradients(loss Handle, handles []Handle) error {
	if err := errors.Join(c.checkTotal(), c.spend(entryBytes*len(handles))); err != nil {
		return err
	}
	m, t := c.method, c.tracer
	weights := make([]strategies.Weight, len(handles))
	for i, h := range handles {
		var err error
		weights[i], err = c.weight(h)
		if err != nil {
			return fmt.Errorf("weight %d: %w", i, err)
		}
	}
	whole, err := c.wholeMean(loss)
	if err != nil || len(weights) == 0 { // the job may have frozen them all
		return err
	}
	gradients, err := m.transaction.WeightGradients(whole, weights)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(gradients, func(g strategies.Gradient) bool { return g.Dense != nil }) {
		return &plugin.MisfitError{Err: fmt.Errorf("weight_gradients: %w", errNoGradient)}
	}
	values := make([]*graph.Value, len(gradients))
	for i, gradient := range gradients {
		values[i] = gradient.Dense
		if values[i] == nil {
			of, _ := c.typeOf(handles[i])
			values[i] = t.Fill(of, 0)
		}
		m.gradients[values[i]] = gradient
	}
	return c.replace(handles, values, nil)
}

func (c *call) weight(h Handle) (strategies.Weight, error) {
	if v, err := c.variable(h); err == nil {
		if v.Local || !v.DType.IsFloat() {
			return strategies.Weight{}, fmt.Errorf("variable %q is a %s %v, and only mirrored floats have gradients",
				v.Name, v.Kind(), v.Type)
		}
		return strategies.Weight{Variable: v.Variable}, nil
	}
	value, err := c.gradientSource(h)
	if err == nil && value.PerReplica {
		err = errors.New("it differs between replicas, so it is no weight; use input_gradients for tensors of a replica's rows")
	}
	return strategies.Weight{Value: value}, err
}

// gradientSource returns the very value that later ops read, which is not a branch's view of it.
func (c *call) gradientSource(h Handle) (*graph.Value, error) {
	ref, err := c.ref(h)
	if err != nil {
		return nil, err
	}
	if ref.value == nil || !ref.value.DType.IsFloat() {
		return nil, errors.New("only a tensor of floats has a gradient, and no scalar constant has")
	}
	return ref.value, nil
}

func (c *call) InputGradients(loss Handle, handles []Handle) error {
	if err := errors.Join(c.checkTotal(), c.spend(entryBytes*len(handles))); err != nil {
		return err
	}
	t := c.tracer
	inputs := make([]*graph.Value, len(handles))
	for i, h := range handles {
		var err error
		inputs[i], err = c.gradientSource(h)
		if err != nil {
			return fmt.Errorf("input %d: %w", i, err)
		}
	}
	whole, err := c.wholeMean(loss)
	if err != nil {
		return err
	}
	gradients, err := c.method.transaction.InputGradients(whole, inputs)
	if err != nil {
		return err
	}
	if t.Rows() > 0 && !slices.ContainsFunc(gradients, func(g *graph.Value) bool { return g != nil }) {
		return errNoGradient
	}
	for i, gradient := range gradients {
		of := inputs[i].Type
		if gradient == nil {
			gradient = t.Op("per_replica", t.Fill(of, 0))
		}
		gradients[i] = t.Cast(gradient, of.DType)
	}
	return c.replace(handles, gradients, nil)
}

func (c *call) ApplyGradients(name string, variables, handles []Handle) error {
	if err := errors.Join(c.checkTotal(), c.spend(entryBytes*len(handles))); err != nil {
		return err
	}
	name = cmp.Or(name, LoneOptimizer)
	if err := plugin.CheckName("an optimizer", name); err != nil {
		return err
	}
	if name == MethodName {
		return fmt.Errorf("an optimizer called %q would share the method's slots; give it another name", name)
	}
	gradients, err := c.readGradients(variables, handles)
	if err != nil || len(gradients) == 0 {
		return err
	}
	updated := make([]*strategies.Variable, len(gradients))
	for i, gradient := range gradients {
		updated[i] = gradient.Variable
	}
	optimizer, err := c.method.Model.Optimizer(name, updated)
	if err != nil {
		return err
	}
	tx := c.method.transaction
	defer tx.SpanBatches(false)()
	return tx.applyWhole(optimizer, gradients)
}

// readGradients leaves out the variables that the job froze, and those that the loss did not depend on.
func (c *call) readGradients(variables, handles []Handle) ([]strategies.Gradient, error) {
	if len(variables) != len(handles) {
		return nil, fmt.Errorf("there are %d variables, but %d gradients", len(variables), len(handles))
	}
	var gradients []strategies.Gradient
	seen := map[*strategies.Variable]bool{}
	for i := range variables {
		ref, err := c.variable(variables[i])
		if err != nil {
			return nil, err
		}
		v := ref.Variable
		if seen[v] {
			return nil, fmt.Errorf("variable %q is listed twice; add its gradients up", v.Name)
		}
		seen[v] = true
		gradient, err := c.gradientFor(v, handles[i])
		if err != nil {
			return nil, err
		}
		isFrozen := v.Role == strategies.RoleModel && !c.method.Model.Trainable(v)
		if gradient.Dense != nil && !isFrozen {
			gradients = append(gradients, gradient)
		}
	}
	return gradients, nil
}

func (c *call) gradientFor(v *strategies.Variable, h Handle) (strategies.Gradient, error) {
	ref, err := c.ref(h)
	if err != nil {
		return strategies.Gradient{}, err
	}
	switch of := ref.typeOf(); {
	case v.Local || !v.DType.IsFloat():
		err = fmt.Errorf("variable %q is a %s %v, and an optimizer updates only mirrored floats", v.Name, v.Kind(), v.Type)
	case ref.value == nil || !of.Shape.Equal(v.Shape) || !of.DType.IsFloat():
		err = fmt.Errorf("variable %q is %v, but its gradient is %v", v.Name, v.Type, of)
	case !c.method.transaction.IsWhole(ref.value):
		err = fmt.Errorf("the gradient of variable %q differs between replicas or batches; %s", v.Name, wholeAdvice)
	}
	if err != nil {
		return strategies.Gradient{}, err
	}
	gradient, isUnchanged := c.method.gradients[ref.value]
	if !isUnchanged {
		gradient.Dense = ref.value
	}
	gradient.Variable = v
	return gradient, nil
}

// UpdateCount returns the variable that counts the updates of an optimizer under a method. No plugin can name it, because of the dot.
func UpdateCount(optimizer string) string { return optimizer + ":host.updates" }

// applyWhole tells the optimizer how often it has been applied, as its bias correction needs where a step has several updates.
func (tx *Transaction) applyWhole(optimizer Optimizer, gradients []strategies.Gradient) error {
	t := tx.tracer
	defer t.Within(graph.Origin{Scope: optimizer.Name})()
	update := tx.OpenWhole(gradients, optimizer.Clipping)
	count, err := update.CreateVariable(strategies.VariableSpec{
		Name: UpdateCount(optimizer.Name), Type: tensor.Type{DType: tensor.Int64},
		Role: strategies.RoleOptimizer, Initializer: initializer.Spec{Type: "zeros"},
	})
	if err != nil {
		return err
	}
	optimizer.Step, err = update.Read(count)
	if err != nil {
		return err
	}
	if err := tx.runOptimizer(optimizer, update); err != nil {
		return err
	}
	return update.Assign(count, "add", t.Scalar(tensor.Int64, 1))
}
