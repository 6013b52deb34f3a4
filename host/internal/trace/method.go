package trace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// MethodName is the name of a job's method. Its variables are method:NAME, and its slots VARIABLE:method:SLOT.
const MethodName = "method"

// Method is a component that owns the training step, with all that it gets.
type Method struct {
	Use
	Model Model
	// Columns holds this replica's rows of the batch by name, and Masks the masks of those that have one.
	Columns, Masks map[string]*graph.Value
	// Compute is the dtype of the layers, which the hook is told.
	Compute tensor.DType
}

// Model is what a method's host functions need of the job.
type Model interface {
	Call(call ModelCall) (ModelResult, error)
	// Select returns the model's variables that match any of the globs or collections, or all if there are none.
	Select(globs, collections []string) ([]*strategies.Variable, error)
	// Trainable reports whether the job trains one of the model's variables.
	Trainable(v *strategies.Variable) bool
	// Optimizer returns the job's under that name, for an update of those variables.
	Optimizer(name string, variables []*strategies.Variable) (Optimizer, error)
}

// methodCall is the state of a method's step.
type methodCall struct {
	Method
	transaction *Transaction
	// calls counts those of the model.
	calls int
	// gradients holds what weight_gradients handed out, so that one that comes back unchanged is still sparse or absent.
	gradients map[*graph.Value]strategies.Gradient
}

// RunMethod traces a method's step, and returns the loss to log as a whole scalar.
func (tx *Transaction) RunMethod(method Method) (*graph.Value, error) {
	own := tx.OpenOwn()
	pass := tx.tracer.wrap(own.Pass, Mode{Mode: strategies.Mode{Training: true}, Compute: method.Compute})
	c := pass.newCall(method.Use, nil)
	c.method = &methodCall{Method: method, transaction: tx, gradients: map[*graph.Value]strategies.Gradient{}}
	defer tx.SpanBatches(true)()
	err := c.invoke(abi.HookStep, record{"columns": c.grantNamed(method.Columns), "masks": c.grantNamed(method.Masks)})
	if err != nil {
		return nil, method.blame(err)
	}
	for _, v := range own.Written() {
		if method.Model.Trainable(v) {
			tx.noteUpdated(v)
		}
	}
	if len(tx.Updated) == 0 {
		return nil, method.blame(errors.New("its step changes no trainable variable of the model; call apply_gradients, or write one"))
	}
	tx.Summaries = slices.Concat(pass.Summaries, tx.Summaries)
	loss, err := c.loggedLoss()
	return loss, method.blame(err)
}

func (c *call) loggedLoss() (*graph.Value, error) {
	f := &fields{record: c.record}
	handle := single[Handle](f, "loss", 0)
	if handle == 0 || f.err != nil {
		return nil, errors.New("its step returned no loss to log; it must put one tensor in the call's field \"loss\"")
	}
	defer c.tracer.Within(graph.Origin{Scope: c.use.Name, Component: c.use.Component.String()})()
	loss, err := c.wholeMean(handle)
	if err != nil {
		return nil, fmt.Errorf("the loss to log: %w", err)
	}
	return loss, nil
}

// grantNamed hands over a record of tensors.
func (c *call) grantNamed(values map[string]*graph.Value) []Handle {
	r := record{}
	for name, value := range values {
		r[name] = c.grantValue(value)
	}
	return []Handle{c.grant(&r)}
}

// checkMethod refuses a method's host function elsewhere than in the replica context of its step.
func (c *call) checkMethod() error {
	if c.method == nil {
		return errors.New("only a method's step hook can call it")
	}
	if err := c.checkReplicaContext(); err != nil {
		return err
	}
	return c.checkEffect()
}

// checkTotal is checkMethod for what all replicas and batches take part in.
func (c *call) checkTotal() error {
	if err := c.checkMethod(); err != nil {
		return err
	}
	if condition := c.tracer.Condition(); condition != nil && !c.method.transaction.IsWhole(condition) {
		return errors.New("all replicas must take part, but it is under a condition that depends on their rows; " +
			"move it out of the conditional, or decide by a batch_mean")
	}
	return c.checkOutsideLoop("combine the replicas, as a loss, its gradients and an update do",
		"repeat them with a for loop of the plugin's own language")
}

func (c *call) BatchMean(value Handle) (Handle, error) {
	if err := c.checkTotal(); err != nil {
		return 0, err
	}
	return c.handOutOne(c.wholeMean(value))
}

// wholeMean weighs each shard's own mean by its rows.
func (c *call) wholeMean(h Handle) (*graph.Value, error) {
	t, tx := c.tracer, c.method.transaction
	value, err := c.operand(h)
	if err != nil {
		return nil, err
	}
	mask, err := t.MaskOf(value)
	if err != nil {
		return nil, err
	}
	if mask != nil {
		return c.maskedMean(t.WithMask(value, nil), mask)
	}
	mean := t.Op("mean", t.Cast(value, tensor.Float32))
	if len(value.Shape) == 0 && tx.IsWhole(value) {
		return mean, t.checkGraph()
	}
	if t.Rows() == 0 {
		mean = t.Mask(t.Scalar(tensor.Bool, 0), mean)
	}
	weight := t.Div(t.Cast(t.LocalRows(), tensor.Float32), t.Cast(tx.StepRows(), tensor.Float32))
	totals, err := tx.Total(t.Mul(mean, weight))
	if err != nil {
		return nil, err
	}
	return totals[0], t.checkGraph()
}

// maskedMean leaves the padding out of the sum and of the count. It is 0 if there is nothing else.
func (c *call) maskedMean(value, mask *graph.Value) (*graph.Value, error) {
	t := c.tracer
	ones := slices.Repeat(tensor.Shape{1}, len(value.Shape)-len(mask.Shape))
	isReal := t.BroadcastTo(t.Reshape(mask, slices.Concat(mask.Shape, ones)), value.Shape)
	totals, err := c.method.transaction.Total(t.Sum(t.Mask(isReal, t.Cast(value, tensor.Float32))), t.Sum(t.Cast(isReal, tensor.Float32)))
	if err != nil {
		return nil, err
	}
	sum, count := totals[0], totals[1]
	return t.Div(sum, t.Op("maximum", count, t.Like(count, 1))), t.checkGraph()
}

// methodHost serves a method's step, to which the batches of a step are further replicas.
type methodHost struct{ *call }

// host returns what serves the call's host functions.
func (c *call) host() plugin.Calling {
	if c.method != nil {
		return methodHost{c}
	}
	return c
}

func (h methodHost) ReplicaCount() (int32, error) { return int32(h.method.transaction.Shards()), nil }

func (h methodHost) ReplicaID() (Handle, error) {
	return h.handOutOne(h.method.transaction.Shard(), nil)
}

func (h methodHost) GlobalRows() (Handle, error) {
	return h.handOutOne(h.method.transaction.StepRows(), nil)
}

// ReadVariable refuses a sum over the replicas' copies, which would count each of them once for every batch.
func (h methodHost) ReadVariable(variable Handle) (Handle, error) {
	v, err := h.variable(variable)
	if err != nil {
		return 0, err
	}
	isSum := v.Local && v.Aggregation == strategies.Sum && h.tracer.InCrossReplicaContext()
	if isSum && h.method.transaction.Batches() > 1 {
		return 0, fmt.Errorf("under accumulation, the sum of replica-local variable %q differs from batch to batch; "+
			"use a mirrored variable with the aggregation SUM", v.Name)
	}
	return h.call.ReadVariable(variable)
}
