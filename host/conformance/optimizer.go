package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// usualRate is large enough for a wrong update to stand out from rounding.
const usualRate = 0.05

// optimizerSetup is the part of a setup that only optimizers and methods heed.
type optimizerSetup struct {
	// rate defaults to usualRate.
	rate float64
	// zeroRate is for methods, whose rate cannot change from batch to batch.
	zeroRate bool
	// accumulate is the number of batches in a step, if there are several.
	accumulate int
	clipping   strategies.Clipping
	lossScale  float64
	// clipFirst clips the gradients before the optimizer sees them, in place of the host.
	clipFirst bool
	// dense gives the table a dense gradient, and zeroWeights starts every weight at 0.
	dense, zeroWeights bool
	// everyRow gives each row of the table a gradient.
	everyRow bool
	// mirrored negates the optimum, and only replaces the usual weights.
	mirrored bool
	only     []weight
}

func (o optimizerSetup) weights() []weight {
	weights := slices.Clone(usualWeights)
	if o.only != nil {
		weights = slices.Clone(o.only)
	}
	for i := range weights {
		weights[i].mirrored = o.mirrored
	}
	return weights
}

// weight is a variable of the problem that optimizers solve: to reach an optimum, seen through noise in each row.
type weight struct {
	name     string
	shape    tensor.Shape
	mirrored bool
}

const tableName = "embedding/embeddings"

var usualWeights = []weight{
	{name: "dense/bias", shape: tensor.Shape{7}},
	{name: "dense/kernel", shape: tensor.Shape{6, 4}},
	{name: "conv/kernel", shape: tensor.Shape{3, 3, 2, 4}},
	{name: tableName, shape: tensor.Shape{8, 3}},
}

func (w weight) typeOf() tensor.Type { return tensor.Type{DType: tensor.Float32, Shape: w.shape} }

func (w weight) start() *tensor.Tensor {
	return batch{}.draw(w.name, w.typeOf(), noBatchAxis, between(-0.5, 0.5))
}

// optimum lies from 1 to 2 away from zero.
func (w weight) optimum() *tensor.Tensor {
	return batch{}.draw("optimum "+w.name, w.typeOf(), noBatchAxis, func(u float64) float64 {
		if w.mirrored {
			u = 1 - u
		}
		return math.Copysign(1, u-0.5) + 2*u - 1
	})
}

// distance is the squared distance of values from the optimum.
func (w weight) distance(values []float64) (sum float64) {
	for i, best := range w.optimum().Float64s() {
		sum += (values[i] - best) * (values[i] - best)
	}
	return sum
}

// recordOptimizer traces an update or, in inference, the evaluation weights.
func (r *rig) recordOptimizer(rec *recording, kind stepKind) error {
	pass := rec.NewPass(trace.Mode{Mode: strategies.Mode{Training: !kind.inference}})
	variables, err := r.createWeights(pass)
	if err != nil {
		return err
	}
	optimizer := r.optimizer(rec)
	if kind.inference {
		values, err := rec.EvaluationWeights(optimizer, variables)
		for _, v := range variables {
			if values[v] != nil {
				rec.watch(evaluationWeight, v.Name, values[v])
			}
		}
		return err
	}
	gradients, err := r.weightGradients(rec, pass, variables)
	if err != nil {
		return err
	}
	for i := range gradients {
		gradient := &gradients[i]
		if r.setup.dense {
			gradient.Indices, gradient.Values = nil, nil
		}
		if r.setup.clipFirst {
			gradient.Dense = rec.clip(gradient.Dense, r.setup.clipping)
		}
	}
	transaction := rec.Begin(r.stepPolicy(rec))
	term := strategies.Term{Gradients: gradients, Weight: rec.Scalar(tensor.Float32, 1)}
	if err := transaction.Update(optimizer, []strategies.Term{term}); err != nil {
		return err
	}
	if _, err := transaction.Commit(); err != nil {
		return err
	}
	return r.watchSummaries(rec, transaction.Summaries)
}

func (r *rig) batchesPerStep() int { return max(r.setup.accumulate, 1) }

func (r *rig) optimizer(rec *recording) trace.Optimizer {
	step := rec.ScalarInput(trace.StepInput, tensor.Int64, false)
	rate := rec.feedScalar("rate", tensor.Float32, func(b batch) float64 {
		if b.zeroRate {
			return 0
		}
		return cmp.Or(r.setup.rate, usualRate)
	})
	optimizer := trace.Optimizer{
		Use:  trace.Use{Component: r.component, Name: trace.LoneOptimizer, Options: r.options},
		Step: step,
		Settings: func(*strategies.Variable) trace.Settings {
			return trace.Settings{LearningRate: rate, Options: r.options}
		},
		Compute: r.compute(),
	}
	if !r.setup.clipFirst {
		optimizer.Clipping = r.setup.clipping
	}
	return optimizer
}

func (r *rig) stepPolicy(rec *recording) strategies.StepPolicy {
	policy := strategies.StepPolicy{Accumulate: r.batchesPerStep()}
	policy.Batch = rec.feedScalar("batch in step", tensor.Int32, func(batch) float64 { return float64(r.trained % r.batchesPerStep()) })
	if r.setup.lossScale > 0 {
		policy.LossScale = rec.Scalar(tensor.Float32, r.setup.lossScale)
	}
	return policy
}

func (r *rig) createWeights(pass *trace.Pass) (variables []*strategies.Variable, err error) {
	for _, w := range r.setup.weights() {
		isNew := r.strategy.Lookup(w.name) == nil
		v, err := pass.CreateVariable(strategies.VariableSpec{
			Name: w.name, Type: w.typeOf(), Role: strategies.RoleModel, Trainable: true, Initializer: initializer.Spec{Type: "zeros"},
		})
		if err == nil && isNew && !r.setup.zeroWeights {
			err = r.strategy.Restore(v, w.start())
		}
		if err != nil {
			return nil, err
		}
		variables = append(variables, v)
	}
	return variables, nil
}

// weightGradients differentiates the mean over the rows of half the squared error. A row
// sees only two rows of the table, so a batch repeats some of those and leaves others out.
func (r *rig) weightGradients(rec *recording, pass *trace.Pass, variables []*strategies.Variable) ([]strategies.Gradient, error) {
	loss := rec.Scalar(tensor.Float32, 0)
	for i, w := range r.setup.weights() {
		value, err := pass.Read(variables[i])
		if err != nil {
			return nil, err
		}
		optimum, shape := rec.Literal(w.optimum()), slices.Concat(tensor.Shape{rec.Rows()}, w.shape)
		if w.name == tableName {
			ids := rec.feedRows("ids", tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{rec.Rows(), 2}}, func(batch) func(float64) float64 {
				return func(u float64) float64 { return math.Floor(u * float64(w.shape[0])) }
			})
			if r.setup.everyRow {
				all := rec.BroadcastTo(rec.Call("iota", graph.Attrs{"length": w.shape[0]}), tensor.Shape{rec.Rows(), w.shape[0]})
				ids = rec.Call("concat", graph.Attrs{"axis": 1}, ids, all)
			}
			value, optimum = rec.Op("gather", value, ids), rec.Op("gather", optimum, ids)
			shape = value.Shape
		}
		residual := rec.Add(rec.Sub(value, optimum), rec.feedNoise("noise "+w.name, shape))
		loss = rec.Add(loss, rec.Sum(rec.Mul(residual, residual)))
	}
	seed := rec.feedScalar("seed", tensor.Float32, func(b batch) float64 {
		if b.gradientScale != nil {
			return *b.gradientScale
		}
		return cmp.Or(r.setup.lossScale, 1)
	})
	mean := rec.Div(rec.Scale(loss, 0.5), rec.Cast(rec.GlobalRows(), tensor.Float32))
	return rec.VariableGradients(mean, rec.Op("per_replica", seed), variables)
}

func (rec *recording) clip(gradient *graph.Value, limit strategies.Clipping) *graph.Value {
	if limit.Value > 0 {
		return rec.Op("clip", gradient, rec.Like(gradient, -limit.Value), rec.Like(gradient, limit.Value))
	}
	norm := rec.Op("sqrt", rec.Sum(rec.Mul(gradient, gradient)))
	return rec.Mul(gradient, rec.Op("minimum", rec.Div(rec.Like(norm, limit.Norm), norm), rec.Like(norm, 1)))
}
