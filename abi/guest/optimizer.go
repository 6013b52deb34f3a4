package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

const evaluationHook = "evaluation_weights"

// Optimizer is an update rule for one variable. It runs in the cross-replica
// context, on a gradient that is already summed, accumulated, unscaled and clipped.
type Optimizer interface {
	Update(v Variable, grad, rate Tensor)
}

// SparseOptimizer is an Optimizer with a rule for gradients that touch only some rows.
// Without one, such a gradient reads as dense.
type SparseOptimizer interface {
	UpdateSparse(v Variable, grad Sparse, rate Tensor)
}

// Sparse is a gradient of some rows. Indices are distinct, and padded with ones
// that Gather reads as zeros and scatters ignore.
type Sparse struct {
	Indices, Values Tensor
	// Dense is the same gradient with zeros in the other rows. It costs nothing unless it is used.
	Dense Tensor
}

// Averager is an optimizer or a method that supplies the weights for evaluation and for the saved model.
type Averager interface {
	// EvaluationWeight returns the value to use for v, or the zero Tensor for v itself. It cannot write.
	EvaluationWeight(v Variable) Tensor
}

// JointOptimizer is an optimizer that needs all variables at once, for a global norm or shared state.
type JointOptimizer interface {
	UpdateAll(targets []Target)
}

// Target is a variable to train, with its reduced gradient.
type Target struct {
	Variable    Variable
	Name        string
	Collections []string
	Grad, Rate  Tensor
	// Optimizer is the registered type, with the options that the job gives this variable.
	Optimizer any
	// Sparse is set if the gradient is sparse and the optimizer is a SparseOptimizer.
	Sparse *Sparse
}

// RegisterOptimizer adds an optimizer to the module. It may also be a SparseOptimizer and an Averager.
func RegisterOptimizer(name string, optimizer Optimizer, info Info) {
	registerOptimizer(name, optimizer, info, func(_ *component, targets []Target) {
		for _, t := range targets {
			if t.Sparse != nil {
				t.Optimizer.(SparseOptimizer).UpdateSparse(t.Variable, *t.Sparse, t.Rate)
			} else {
				t.Optimizer.(Optimizer).Update(t.Variable, t.Grad, t.Rate)
			}
		}
	})
}

// RegisterJointOptimizer adds an optimizer that updates all variables in one call.
func RegisterJointOptimizer(name string, optimizer JointOptimizer, info Info) {
	registerOptimizer(name, optimizer, info, func(c *component, targets []Target) {
		c.configured(call).(JointOptimizer).UpdateAll(targets)
	})
}

// Step counts the optimizer's updates before this one, as an int64 scalar. It is global_step, unless a method
// applies the optimizer more or less often than once a step. Only optimizers have it.
func Step() Tensor {
	if !call.has("step") {
		Fail("only an optimizer has Step; use GlobalStep")
	}
	return call.tensor("step")
}

func registerOptimizer(name string, optimizer any, info Info, update func(*component, []Target)) {
	c := register(name, "optimizer", optimizer, info, "update", func(c *component) {
		MergeCall(func() []Tensor {
			raw.ReduceGradients()
			update(c, mapped(variableRecords(), c.target))
			return nil
		})
	})
	_, c.sparse = optimizer.(SparseOptimizer)
	c.addEvaluationHook()
}

// addEvaluationHook does nothing unless the component is an Averager.
func (c *component) addEvaluationHook() {
	if _, ok := c.prototype.(Averager); !ok {
		return
	}
	c.hooks[evaluationHook] = func(c *component) {
		for _, r := range variableRecords() {
			weight := c.configured(r).(Averager).EvaluationWeight(Variable(r.tensor("variable")))
			r.put("evaluation_weight", weight.handle)
		}
	}
}

func variableRecords() []record {
	return mapped(all(call, "variables", raw.GetHandle), func(h raw.Handle) record { return record{h} })
}

func (c *component) target(r record) Target {
	t := Target{
		Variable: Variable(r.tensor("variable")), Name: r.string("name"), Collections: all(r, "collections", getString),
		Grad: r.tensor("gradient"), Rate: r.tensor("learning_rate"), Optimizer: c.configured(r),
	}
	if r.has("indices") {
		t.Sparse = &Sparse{Indices: r.tensor("indices"), Values: r.tensor("values"), Dense: t.Grad}
	}
	return t
}
