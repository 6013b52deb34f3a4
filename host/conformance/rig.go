package conformance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// maxBytes bounds the tensors and variables of one step, as float64 on every replica, and what one run records of them.
const maxBytes = 256 << 20

// setup is the circumstances of a run. The zero value is one replica in float32 on the reference device.
type setup struct {
	onCPU    bool
	strategy string
	replicas int
	compute  tensor.DType
	// forwardOnly takes no gradients of a layer or a loss.
	forwardOnly bool
	// freshInstances gives every hook and every kernel call a new instance.
	freshInstances bool
	// noiseAxes, when set, replaces each replica's own random numbers by ones that follow the rows.
	noiseAxes map[noiseStream]int
	optimizerSetup
}

// rig is a small host around one subject.
type rig struct {
	*subject
	setup    setup
	strategy *strategies.Strategy
	session  *trace.Session
	traces   map[stepKind]*recording
	programs map[stepKind]*strategies.Program
	// start holds the variables before the first step.
	start map[string][]float64
	// trained counts the training batches so far.
	trained int
	// layout is that of a metric's first tally.
	layout *trace.Layout
}

type stepKind struct {
	rows      int
	inference bool
}

// recording is the trace of one shard size, with what goes in and what is watched.
type recording struct {
	*trace.Tracer
	step    *strategies.Step
	feeds   map[string]func(batch) *tensor.Tensor
	watched []quantity
	outputs []*graph.Value
	// objective is what a layer's gradients are taken of, and magnitude the sum of its terms' absolute values.
	objective, magnitude *graph.Value
}

func (rec *recording) watch(role role, name string, value *graph.Value) {
	rec.watched, rec.outputs = append(rec.watched, quantity{role, name}), append(rec.outputs, value)
}

// feedRows adds an input whose first axis is the batch.
func (rec *recording) feedRows(name string, of tensor.Type, value func(b batch) func(u float64) float64) *graph.Value {
	rec.feeds[name] = func(b batch) *tensor.Tensor { return b.draw(name, of, 0, value(b)) }
	return rec.Input(name, of, true)
}

func (rec *recording) feedNoise(name string, shape tensor.Shape) *graph.Value {
	return rec.feedRows(name, tensor.Type{DType: tensor.Float32, Shape: shape}, func(batch) func(float64) float64 { return between(-1, 1) })
}

func (rec *recording) feedScalar(name string, dtype tensor.DType, value func(batch) float64) *graph.Value {
	rec.feeds[name] = func(b batch) *tensor.Tensor { return tensor.Scalar(dtype, value(b)) }
	return rec.ScalarInput(name, dtype, false)
}

// withRig calls use with a new rig, and closes it.
func (s *subject) withRig(setup setup, use func(*rig) error) (err error) {
	device := reference.New()
	if setup.onCPU {
		if device, err = cpu.New(cpu.Config{Threads: 1}); err != nil {
			return err
		}
	}
	defer device.Close()
	r := &rig{subject: s, setup: setup, traces: map[stepKind]*recording{}, programs: map[stepKind]*strategies.Program{}}
	r.strategy, err = strategies.New(strategies.Config{Name: cmp.Or(setup.strategy, "mirrored"), Replicas: max(setup.replicas, 1), Device: device})
	if err != nil {
		return err
	}
	r.session = &trace.Session{Plugins: s.registry, Strategy: r.strategy, Limits: s.limits, Logger: zap.NewNop()}
	return use(r)
}

// observe runs batches on a new rig.
func (s *subject) observe(setup setup, batches ...batch) (seen history, err error) {
	err = s.withRig(setup, func(r *rig) error {
		seen, err = r.run(batches...)
		return err
	})
	return seen, err
}

// stepError is an error that stopped a step, with the step's circumstances.
type stepError struct {
	when  string
	cause error
}

func (e *stepError) Error() string { return e.when + ": " + e.cause.Error() }
func (e *stepError) Unwrap() error { return e.cause }

func (r *rig) run(batches ...batch) (history, error) {
	var seen history
	kept := 0
	for _, b := range batches {
		observed, err := r.step(b)
		for _, o := range observed {
			kept += len(o.values) * tensor.Float64.Size()
		}
		if err = cmp.Or(err, checkSize(float64(kept))); err != nil {
			return nil, &stepError{r.describe(b), err}
		}
		seen = append(seen, observed...)
	}
	return seen, nil
}

func (r *rig) compute() tensor.DType { return cmp.Or(r.setup.compute, tensor.Float32) }

func (r *rig) infers(b batch) bool { return b.inference || r.is(abi.KindMetric) }

func (r *rig) describe(b batch) string {
	text := fmt.Sprintf("in training step %d", b.number+1)
	if r.infers(b) {
		text = "in inference"
	}
	if r.compute() != tensor.Float32 {
		text += fmt.Sprint(" in ", r.compute())
	}
	if r.strategy.Replicas() > 1 {
		return fmt.Sprintf("%s on %d replicas with %v rows", text, r.strategy.Replicas(), r.strategy.Shards(b.rows))
	}
	return fmt.Sprintf("%s at batch size %d", text, b.rows)
}

// step runs one batch, and returns the watched values and then the variables.
func (r *rig) step(b batch) (history, error) {
	p, err := r.prepare(b)
	if err != nil {
		return nil, err
	}
	shards := r.strategy.Shards(b.rows)
	shard := b
	for replica, rows := range shards {
		shard.rows = rows
		for name, feed := range r.traces[stepKind{rows, r.infers(b)}].feeds {
			p.Feeds[replica][name] = feed(shard)
		}
		shard.first += rows
	}
	outputs, err := p.Run(r.ctx, b.number)
	if err != nil {
		return nil, err
	}
	if !b.inference {
		r.trained++
	}
	var seen history
	when := r.describe(b)
	for i, watched := range r.traces[stepKind{shards[0], r.infers(b)}].watched {
		o := observation{quantity: watched, number: b.number, when: when, Type: outputs[0][i].Type(), values: outputs[0][i].Float64s()}
		if watched.role.hasRows() {
			o.Shape = o.Shape.With(0, b.rows)
			for _, other := range outputs[1:] {
				o.values = append(o.values, other[i].Float64s()...)
			}
		}
		seen = append(seen, o)
	}
	for _, v := range r.variables() {
		value, err := r.strategy.Value(r.ctx, v)
		if err != nil {
			return nil, err
		}
		seen = append(seen, observation{quantity{variable, v.Name}, b.number, when, v.Type, value.Float64s(), r.start[v.Name]})
	}
	return seen, nil
}

// variables lists those that a checkpoint holds.
func (r *rig) variables() []*strategies.Variable {
	return slices.DeleteFunc(slices.Clone(r.strategy.Variables()), func(v *strategies.Variable) bool { return v.Role == strategies.RoleTransient })
}

// prepare returns the program for b, with the variables initialized. Like a job, it traces training first.
func (r *rig) prepare(b batch) (*strategies.Program, error) {
	if r.start == nil {
		if _, err := r.program(stepKind{b.rows, r.is(abi.KindMetric)}); err != nil {
			return nil, err
		}
		if err := r.initialize(); err != nil {
			return nil, err
		}
	}
	return r.program(stepKind{b.rows, r.infers(b)})
}

// initialize moves a layer's weights off their starting values, since ones and zeros hide mistakes. Signs are kept.
func (r *rig) initialize() error {
	r.start = map[string][]float64{}
	for _, v := range r.variables() {
		value, err := r.strategy.Value(r.ctx, v)
		if err != nil {
			return err
		}
		if v.Trainable && !r.is(abi.KindOptimizer) {
			for i, shift := range (batch{}).draw(v.Name, v.Type, noBatchAxis, between(-0.3, 0.3)).Float64s() {
				value.Set(i, cmp.Or(value.At(i)*(1+shift), shift))
			}
			if err := r.strategy.Restore(v, value); err != nil {
				return err
			}
		}
		r.start[v.Name] = value.Float64s()
	}
	return nil
}

func (r *rig) program(kind stepKind) (*strategies.Program, error) {
	if p := r.programs[kind]; p != nil {
		return p, nil
	}
	p, err := r.strategy.Compile(kind.rows, func(rows int) (*strategies.Step, error) {
		rec, err := r.record(stepKind{rows, kind.inference})
		if err != nil {
			return nil, err
		}
		return rec.step, nil
	})
	if err != nil {
		return nil, err
	}
	r.programs[kind] = p
	return p, checkSize(float64(p.Plan().ActivationBytes) + float64(p.Plan().ScratchBytes))
}

func (r *rig) record(kind stepKind) (rec *recording, err error) {
	if rec = r.traces[kind]; rec != nil {
		return rec, nil
	}
	if r.setup.freshInstances {
		r.registry.Release()
	}
	rec = &recording{Tracer: r.session.NewTracer(r.ctx, kind.rows), feeds: map[string]func(batch) *tensor.Tensor{}}
	if r.is(abi.KindOptimizer) {
		err = r.recordOptimizer(rec, kind)
	} else {
		err = r.recordForward(rec, kind)
	}
	if err == nil {
		err = checkSize(r.bytesOf(rec))
	}
	if err == nil {
		rec.step, err = rec.Finish(rec.outputs...)
	}
	if err == nil {
		rec.step, err = rec.step.Rewrite(func(b *graph.Builder, node *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
			return r.adapt(b, rec, node, inputs, kind), nil
		})
	}
	if err != nil {
		return nil, err
	}
	r.traces[kind] = rec
	return rec, nil
}

// adapt copies a node of a finished graph as the setup wants it.
func (r *rig) adapt(b *graph.Builder, rec *recording, node *graph.Node, inputs []*graph.Value, kind stepKind) []*graph.Value {
	isHalf := func(v *graph.Value) bool { return v.DType.IsHalf() }
	if r.compute() == tensor.Float32 && slices.ContainsFunc(node.Outputs, isHalf) {
		r.coarse = true
	}
	switch {
	case node.Op.Name == "host_call" && r.setup.freshInstances:
		fresh := *node
		fresh.Attrs = maps.Clone(node.Attrs)
		fresh.Attrs["func"] = inFreshInstance{node.Attrs.HostFunc(), r.registry.Release}
		return b.Clone(&fresh, inputs)
	case r.setup.noiseAxes != nil && isReplicaNoise(node):
		return []*graph.Value{rec.feedInsteadOf(b, node, r.setup.noiseAxes, kind)}
	}
	return b.Clone(node, inputs)
}

// inFreshInstance is a kernel that never finds an instance to reuse.
type inFreshInstance struct {
	graph.HostFunc
	release func()
}

func (k inFreshInstance) Call(ctx context.Context, replica int, inputs, outputs []*tensor.Tensor) error {
	k.release()
	return k.HostFunc.Call(ctx, replica, inputs, outputs)
}

// bytesOf counts every traced node, since those that a step does not need may initialize a variable.
func (r *rig) bytesOf(rec *recording) float64 {
	elements := 0.0
	for _, node := range rec.Nodes() {
		for _, output := range node.Outputs {
			elements += float64(output.Shape.Size())
		}
	}
	for _, v := range r.strategy.Variables() {
		elements += float64(v.Shape.Size())
	}
	return elements * float64(tensor.Float64.Size()*r.strategy.Replicas())
}

func checkSize(bytes float64) error {
	if bytes <= maxBytes {
		return nil
	}
	return &fault{
		expected: fmt.Sprintf("an example that fits in %d MiB", maxBytes>>20),
		got:      fmt.Sprintf("its tensors and variables would take %.0f MiB", bytes/(1<<20)),
		fix:      "Give the options and inputs smaller examples, or pass smaller values with --set.",
	}
}
