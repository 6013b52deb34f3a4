package conformance

import (
	"cmp"
	"fmt"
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

// setup is the circumstances of a run. The zero value is one replica in float32 on the reference device.
type setup struct {
	onCPU    bool
	strategy string
	replicas int
	compute  tensor.DType
	// forwardOnly takes no gradients of a layer or a loss.
	forwardOnly bool
	// summaries are watched too, a frozen layer has trainable: false, and with trueStart the weights keep their initial values.
	summaries, frozen, trueStart bool
	// masked gives sequences a mask.
	masked bool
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
	// shards holds each replica's part of the current batch.
	shards []batch
	// compiled holds the graphs that have run or are about to.
	compiled []*graph.Graph
	// training is a method's job.
	training *training
	// layout is that of a metric's first tally.
	layout *trace.Layout
}

type stepKind struct {
	rows      int
	inference bool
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
	if s.is(abi.KindMethod) {
		device = adaptingDevice{device, r}
	}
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

// runFromStart runs a batch as if it were the first.
func (r *rig) runFromStart(b batch) (history, error) {
	if err := r.reset(); err != nil {
		return nil, err
	}
	return r.run(b)
}

func (r *rig) reset() error {
	r.trained = 0
	for _, v := range r.variables() {
		if start, known := r.start[v.Name]; known {
			if err := r.strategy.Restore(v, tensor.FromFloat64s(v.DType, v.Shape, start)); err != nil {
				return err
			}
		}
	}
	return nil
}

// recordingOf returns the trace that ran b, or a shard of its size.
func (r *rig) recordingOf(b batch) *recording { return r.traces[stepKind{b.rows, r.infers(b)}] }

func (r *rig) globalStep(b batch) float64 {
	return float64(r.firstStep + r.trained/r.batchesPerStep() + b.laterBy)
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
	stepOfKind := r.stepTraced
	if r.is(abi.KindMethod) {
		stepOfKind = r.stepMethod
	}
	seen, err := stepOfKind(b)
	if err != nil {
		return nil, err
	}
	now := r.now(b)
	for _, v := range r.variables() {
		value, err := r.strategy.Value(r.ctx, v)
		if err != nil {
			return nil, err
		}
		o := now.of(quantity{variable, v.Name}, value)
		o.start = r.start[v.Name]
		o.trainable = v.Trainable
		seen = append(seen, o)
	}
	return seen, nil
}

// now returns what all observations of a batch share.
func (r *rig) now(b batch) observation {
	return observation{number: b.number, when: r.describe(b), inference: b.inference}
}

// stepTraced is step for a component that the rig traces itself.
func (r *rig) stepTraced(b batch) (history, error) {
	p, err := r.prepare(b)
	if err != nil {
		return nil, err
	}
	r.shards = nil
	shard := b
	for replica, rows := range r.strategy.Shards(b.rows) {
		shard.rows = rows
		r.shards = append(r.shards, shard)
		for name, feed := range r.recordingOf(shard).feeds {
			p.Feeds[replica][name] = feed(shard)
		}
		p.Feeds[replica][trace.StepInput] = tensor.Scalar(tensor.Int64, r.globalStep(b))
		shard.first += rows
	}
	outputs, err := p.Run(r.ctx, b.number+b.reseed*searchBatches)
	if err != nil {
		return nil, err
	}
	if !b.inference {
		r.trained++
	}
	var seen history
	now := r.now(b)
	for i, watched := range r.recordingOf(r.shards[0]).watched {
		o := now.of(watched, outputs[0][i])
		if watched.role.hasRows() {
			o.Shape = o.Shape.With(0, b.rows)
			for _, other := range outputs[1:] {
				o.values = append(o.values, other[i].Float64s()...)
			}
		}
		seen = append(seen, o)
	}
	return seen, nil
}

// variables lists those that a checkpoint holds.
func (r *rig) variables() []*strategies.Variable {
	return slices.DeleteFunc(slices.Clone(r.strategy.Variables()), func(v *strategies.Variable) bool { return v.Role == strategies.RoleTransient })
}

func (r *rig) trainable() []*strategies.Variable {
	return slices.DeleteFunc(r.variables(), func(v *strategies.Variable) bool { return !v.Trainable })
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

// weightShift is how far a weight is moved: a share of its value, or a distance if that is 0.
const weightShift = 0.3

// initialize moves a layer's weights off their starting values, since ones and zeros hide mistakes. Signs are kept.
func (r *rig) initialize() error {
	r.start = map[string][]float64{}
	for _, v := range r.variables() {
		value, err := r.strategy.Value(r.ctx, v)
		if err != nil {
			return err
		}
		isShifted := !r.is(abi.KindOptimizer) && !r.is(abi.KindMethod) && !r.setup.trueStart
		if v.Trainable && (isShifted || r.setup.zeroWeights) {
			for i, shift := range (batch{}).draw(v.Name, v.Type, noBatchAxis, between(-weightShift, weightShift)).Float64s() {
				value.Set(i, cmp.Or(value.At(i)*(1+shift), shift))
			}
			if r.setup.zeroWeights {
				clear(value.Data)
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
		err = cmp.Or(checkLoops(rec.Nodes()), checkSize(r.bytesOf(rec)))
	}
	if err == nil {
		rec.step, err = rec.Finish(rec.outputs...)
	}
	if err == nil {
		r.notice(rec.step.Graph())
	}
	if err == nil && r.setup.adapts() {
		rec.step, err = rec.step.Rewrite(r.adapter(kind))
	}
	if err != nil {
		return nil, err
	}
	r.traces[kind] = rec
	r.compiled = append(r.compiled, rec.step.Graph())
	return rec, nil
}
