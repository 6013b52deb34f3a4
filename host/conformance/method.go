package conformance

// A method has no meaning without a model, so its rig holds a small job and trains it as `trainhost run` would.
// The model compiles its own programs. The rig adapts them on their way to the device.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// usualJob is for a method without an example_job.
const usualJob = `
model: [flatten, {type: dense, name: hidden, units: 8}, tanh, {type: dense, name: logits, units: 2}]
loss: softmax_cross_entropy
`

// training is a method's job on one rig.
type training struct {
	*model.Model
	job   *job.Job
	needs []data.Need
	// columns has an input for each need, and makes their examples.
	columns *subject
}

// methodJob returns the example job under a setup. Its optimizer is always one that is linear in
// the gradient, since Adam would make a whole step of the rounding error in a gradient of zero.
func (s *subject) methodJob(setup setup) (*job.Job, error) {
	const origin = "plugin test"
	precisions := map[tensor.DType]string{tensor.Float16: "mixed_float16", tensor.BFloat16: "mixed_bfloat16"}
	train := map[string]any{"accumulate": max(setup.accumulate, 1), "precision": cmp.Or(precisions[setup.compute], "float32")}
	overrides := []job.Override{
		job.Flag(origin, "data", map[string]any{"train": "shapes"}), // which is never read
		job.Flag(origin, "train", train),
		job.Flag(origin, "method.type", s.component.Name),
	}
	for _, name := range slices.Sorted(maps.Keys(s.given)) {
		overrides = append(overrides, job.Flag(origin, "method."+name, s.given[name]))
	}
	rate := cmp.Or(setup.rate, usualRate)
	if setup.zeroRate {
		rate = 0
	}
	sgd := job.Flag(origin, "optimizer", map[string]any{"type": "sgd", "learning_rate": rate, "momentum": 0.5})
	j, err := job.Parse("example_job", []byte(cmp.Or(s.component.ExampleJob, usualJob)), append(overrides, sgd)...)
	if err != nil {
		return nil, err
	}
	return j, j.Bind(s.registry.Catalog())
}

// columnFor describes a column as the method declares it, or else as six features, two classes or one value.
func (s *subject) columnFor(need data.Need) abi.Input {
	column := abi.Input{Name: need.Name}
	if at := slices.IndexFunc(s.inputs, func(input abi.Input) bool { return input.Name == need.Name }); at >= 0 {
		column = s.inputs[at]
	}
	if need.Integer {
		column.DType = "int"
	}
	if column.Shape == nil {
		switch {
		case need.Input:
			column.Shape = []int64{defaultFeatures}
		case need.Integer || need.Weight:
			column.Shape = []int64{}
		default:
			column.Shape = []int64{1}
		}
	}
	if need.Integer || need.Unit || need.Weight {
		column.Min = cmp.Or(column.Min, new(0.0))
		column.Max = cmp.Or(column.Max, new(1.0))
	}
	return column
}

// prepareMethod makes the model, and traces its step for b.
func (r *rig) prepareMethod(b batch) error {
	if r.training != nil {
		return nil
	}
	if r.setup.freshInstances {
		r.registry.Release()
	}
	j, err := r.methodJob(r.setup)
	if err != nil {
		return err
	}
	t := &training{job: j, columns: &subject{}}
	t.columns.component.Kind = abi.KindLayer
	t.needs, err = model.Needs(j, r.registry)
	if err != nil {
		return err
	}
	var columns []*data.Column
	for i, need := range t.needs {
		t.columns.inputs = append(t.columns.inputs, r.columnFor(need))
		of := t.columns.inputType(i, b.rows)
		if err := cmp.Or(of.Shape.Check(), checkSize(float64(of.Bytes()))); err != nil {
			return fmt.Errorf("the example shape of %q: %w", need.Name, err)
		}
		column := &data.Column{
			Name: need.Name, Row: data.Row{DType: of.DType.String(), Shape: of.Shape[1:]},
			Input: need.Input, Target: need.Target, Weight: need.Weight, Labels: labelsOf(need),
		}
		if need.Input {
			column.Scale = 1
		}
		columns = append(columns, column)
	}
	t.Model, err = model.New(model.Config{
		Job: j, Plugins: r.registry, Strategy: r.strategy, Columns: columns, Limits: r.limits, Memory: maxBytes,
	})
	if err != nil {
		return err
	}
	if err := t.Reserve(model.Use{}); err != nil {
		return err
	}
	// Prepare would release the module's instances, and with them the hidden state that some checks look for.
	if _, err := t.TrainingProgram(r.ctx, t.batch(b).Signature()); err != nil {
		return err
	}
	r.training = t
	if err := r.initialize(); err != nil || (r.setup.lossScale == 0 && r.firstStep == 0) {
		return err
	}
	state, err := t.Snapshot(r.ctx)
	if err != nil {
		return err
	}
	state.LossScale = cmp.Or(r.setup.lossScale, state.LossScale)
	state.Step = int64(r.firstStep)
	return t.Restore(state)
}

func labelsOf(need data.Need) data.LabelKind {
	switch {
	case need.Target && need.Integer:
		return data.ClassNumbers
	case need.Target && need.Unit:
		return data.Probabilities
	}
	return data.Values
}

func (t *training) batch(b batch) *data.Batch {
	made := &data.Batch{}
	for row := range b.rows {
		made.Rows = append(made.Rows, b.first+row)
	}
	for i, need := range t.needs {
		own := b
		if b.distortion != nil && need.Integer { // The classes are balanced, so that a model of zeros is at its minimum.
			own.distortion = &distortion{extreme: bothEnds, input: i, share: 1}
		}
		made.Columns = append(made.Columns, data.BatchColumn{Name: need.Name, Values: t.columns.example(i, own)})
	}
	return made
}

// The names of what a method's batch gives.
const (
	loggedLoss    = "the logged loss"
	evaluatedLoss = "the job's loss"
)

// stepMethod is step for a method.
func (r *rig) stepMethod(b batch) (history, error) {
	if err := r.prepareMethod(b); err != nil {
		return nil, err
	}
	if b.inference {
		return r.evaluateMethod(b)
	}
	step, err := r.training.Train(r.ctx, r.training.batch(b))
	if err != nil {
		return nil, err
	}
	r.trained++
	if !step.Updated {
		return nil, nil
	}
	return history{r.now(b).of(quantity{total, loggedLoss}, tensor.Scalar(tensor.Float32, step.Loss))}, nil
}

func (r *rig) evaluateMethod(b batch) (history, error) {
	t := r.training
	totals, err := t.Evaluate(r.ctx, t.batch(b))
	if err != nil {
		return nil, err
	}
	loss := 0.0
	for _, ratio := range totals.Losses {
		loss += ratio.Sum / ratio.Count
	}
	seen := history{r.now(b).of(quantity{total, evaluatedLoss}, tensor.Scalar(tensor.Float32, loss))}
	if !slices.Contains(r.component.Hooks, abi.HookEvaluationWeights) {
		return seen, nil
	}
	weights, err := t.Weights(r.ctx)
	for _, v := range r.trainable() {
		if weight := weights[v.Name]; weight != nil {
			seen = append(seen, r.now(b).of(quantity{evaluationWeight, v.Name}, weight.Clone()))
		}
	}
	return seen, err
}

// adaptingDevice passes each graph through the rig's adapter before it is compiled.
type adaptingDevice struct {
	devices.Device
	rig *rig
}

func (d adaptingDevice) Compile(p devices.Program) (devices.Executable, error) {
	adapted := map[*graph.Graph]*graph.Graph{} // Replicas with equal shards share a graph.
	p.Replicas = slices.Clone(p.Replicas)
	for replica, g := range p.Replicas {
		if adapted[g] == nil {
			var err error
			adapted[g], err = d.adapt(g)
			if err != nil {
				return nil, err
			}
		}
		p.Replicas[replica] = adapted[g]
	}
	return d.Device.Compile(p)
}

func (d adaptingDevice) adapt(g *graph.Graph) (*graph.Graph, error) {
	d.rig.notice(g)
	d.rig.compiled = append(d.rig.compiled, g)
	if err := checkLoops(g.Nodes); err != nil || !d.rig.setup.adapts() {
		return g, err
	}
	return graph.Rewrite(g, d.rig.adapter(stepKind{}))
}

// steadyNoise stands for a noise node where a method's results are compared across replicas or batches. It is one
// number throughout, since the rig cannot tell which rows the draws of the model's own programs are for.
func steadyNoise(b *graph.Builder, noise *graph.Node) []*graph.Value {
	const number = 0.6
	steady := b.Fill(noise.Outputs[0].Type, number)
	steady.PerReplica = noise.Outputs[0].PerReplica
	return []*graph.Value{steady}
}
