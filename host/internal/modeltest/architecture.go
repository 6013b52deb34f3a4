package modeltest

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// ArchitectureConfig describes an architecture under test.
type ArchitectureConfig struct {
	ModelType, Task string
	// Options override the options' examples. With NoExamples they override the defaults, as a config.json does.
	Options    map[string]any
	NoExamples bool
	// Device defaults to "reference", and Compute to float32.
	Device  string
	Compute tensor.DType
	Modules []*Module
	// Weights, if set, has every variable's value.
	Weights map[string]*tensor.Tensor
}

// Architecture runs one on a single replica, with no job around it.
type Architecture struct {
	trace.Use
	Strategy *strategies.Strategy
	t        testing.TB
	config   ArchitectureConfig
	session  *trace.Session
	restored int
}

// Texts is a batch of rows of token ids, and of token types if Types is set.
type Texts struct {
	IDs, Types [][]int
	// Time is the padded length. It defaults to that of the longest row.
	Time int
}

// NewArchitecture binds an architecture's options.
func NewArchitecture(t testing.TB, config ArchitectureConfig) *Architecture {
	t.Helper()
	a := &Architecture{t: t, config: config}
	registry := Registry(t, config.Modules...)
	component, found := registry.Find(config.ModelType)
	if !found {
		t.Fatalf("there is no architecture %q", config.ModelType)
	}
	options, err := job.BindOptions(component.Component, config.values(component))
	a.must(err)
	a.Use = trace.Use{Component: component, Name: "model", Options: options, Task: config.Task}
	a.Strategy, err = strategies.New(strategies.Config{Name: "default", Replicas: 1, Device: openDevice(t, config.Device, 1)})
	a.must(err)
	a.session = &trace.Session{Plugins: registry, Strategy: a.Strategy, Logger: zap.NewNop()}
	return a
}

func (c ArchitectureConfig) values(component plugin.Component) map[string]any {
	values := map[string]any{}
	for _, option := range component.Options {
		if option.Example != nil && !c.NoExamples {
			values[option.Name] = option.Example
		}
	}
	maps.Copy(values, c.Options)
	return values
}

// GGUFLayout runs the hook gguf.
func (a *Architecture) GGUFLayout() (trace.GGUFLayout, error) {
	a.must(a.Trace(Texts{IDs: [][]int{{0}}}))
	return a.session.NewTracer(a.t.Context(), 1).GGUFLayout(a.Use, a.Strategy.Variables())
}

// Trace returns the error, if any, of tracing a training pass over texts.
func (a *Architecture) Trace(texts Texts) error {
	t := a.session.NewTracer(a.t.Context(), len(texts.IDs))
	_, err := a.forward(t, trace.Mode{Mode: strategies.Mode{Training: true}}, texts)
	return err
}

// Logits returns each row's logits in inference. Those of padding are left out.
func (a *Architecture) Logits(texts Texts) [][]float64 {
	a.t.Helper()
	t := a.session.NewTracer(a.t.Context(), len(texts.IDs))
	logits, err := a.forward(t, trace.Mode{}, texts)
	a.must(err)
	return texts.WithoutPadding(a.run(t, texts, logits)[0])
}

// Continue is Logits in generation, for texts that follow start cached tokens.
func (a *Architecture) Continue(texts Texts, start, capacity int) [][]float64 {
	a.t.Helper()
	t := a.session.NewTracer(a.t.Context(), len(texts.IDs))
	logits, err := a.forward(t, trace.Mode{Cache: &trace.Cache{Start: t.Scalar(tensor.Int32, float64(start)), Capacity: capacity}}, texts)
	a.must(err)
	return texts.WithoutPadding(a.run(t, texts, logits)[0])
}

// Train returns the logits of a training pass, and each variable's gradient of the sum of sin(i) logits[i] over the real positions.
// Its dropout scales values up as usual, but drops none.
func (a *Architecture) Train(texts Texts) (logits [][]float64, gradients map[string][]float64) {
	a.t.Helper()
	t := a.session.NewTracer(a.t.Context(), len(texts.IDs))
	y, err := a.forward(t, trace.Mode{Mode: strategies.Mode{Training: true}}, texts)
	a.must(err)
	factors := make([]float64, y.Shape.Size())
	for row, ids := range texts.IDs {
		first, count := texts.span(y.Shape, row, len(ids))
		for i := first; i < first+count; i++ {
			factors[i] = math.Sin(float64(i))
		}
	}
	seed := t.Call("constant", graph.Attrs{"dtype": y.DType, "shape": y.Shape, "values": factors})
	found, err := t.VariableGradients(y, seed, a.Strategy.Variables())
	a.must(err)
	outputs := []*graph.Value{y}
	for _, gradient := range found {
		outputs = append(outputs, gradient.Dense)
	}
	results := a.run(t, texts, outputs...)
	gradients = map[string][]float64{}
	for i, gradient := range found {
		gradients[gradient.Variable.Name] = results[1+i].Float64s()
	}
	return texts.WithoutPadding(results[0]), gradients
}

func (a *Architecture) forward(t *trace.Tracer, mode trace.Mode, texts Texts) (*graph.Value, error) {
	mode.Compute = a.config.Compute
	input := func(name string, dtype tensor.DType) *graph.Value {
		return t.Input(name, tensor.Type{DType: dtype, Shape: texts.shape()}, true)
	}
	inputs := []*graph.Value{t.WithMask(input("ids", tensor.Int32), input("mask", tensor.Bool))}
	if texts.Types != nil {
		inputs = append(inputs, input("types", tensor.Int32))
	}
	outputs, err := t.NewPass(mode).Forward(a.Use, inputs)
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}

func (a *Architecture) run(t *trace.Tracer, texts Texts, outputs ...*graph.Value) []*tensor.Tensor {
	a.t.Helper()
	step, err := t.Finish(outputs...)
	a.must(err)
	step, err = step.Rewrite(func(b *graph.Builder, n *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		if n.Op.Random {
			return []*graph.Value{b.Fill(n.Outputs[0].Type, 1)}, nil
		}
		return b.Clone(n, inputs), nil
	})
	a.must(err)
	a.restore()
	program, err := a.Strategy.Compile(len(texts.IDs), func(int) (*strategies.Step, error) { return step, nil })
	a.must(err)
	defer program.Close()
	feed := program.Feeds[0]
	feed["ids"], feed["mask"] = texts.pad(texts.IDs)
	feed["types"], _ = texts.pad(texts.Types)
	results, err := program.Run(a.t.Context(), 0)
	a.must(err)
	var copies []*tensor.Tensor
	for _, result := range results[0] {
		copies = append(copies, result.Clone())
	}
	return copies
}

// restore gives the new variables their configured weights.
func (a *Architecture) restore() {
	a.t.Helper()
	for _, v := range a.Strategy.Variables()[a.restored:] {
		if a.config.Weights == nil || v.Role != strategies.RoleModel {
			continue
		}
		if a.config.Weights[v.Name] == nil {
			a.t.Fatalf("there is no weight %q among %q", v.Name, slices.Sorted(maps.Keys(a.config.Weights)))
		}
		a.must(a.Strategy.Restore(v, a.config.Weights[v.Name]))
	}
	a.restored = len(a.Strategy.Variables())
}

func (a *Architecture) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func (texts Texts) shape() tensor.Shape {
	longest := 1
	for _, row := range texts.IDs {
		longest = max(longest, len(row))
	}
	return tensor.Shape{len(texts.IDs), cmp.Or(texts.Time, longest)}
}

// pad fills the padding with a number that is no valid id, since the architecture must never see it.
func (texts Texts) pad(rows [][]int) (values, mask *tensor.Tensor) {
	shape := texts.shape()
	values = tensor.FromFloat64s(tensor.Int32, shape, slices.Repeat([]float64{-7}, shape.Size()))
	mask = tensor.New(tensor.Bool, shape)
	for row, numbers := range rows {
		for i, number := range numbers {
			values.Set(row*shape[1]+i, float64(number))
			mask.Set(row*shape[1]+i, 1)
		}
	}
	return values, mask
}

// span says where the logits of a row's real tokens, or of its classes, lie among all.
func (Texts) span(logits tensor.Shape, row, tokens int) (first, count int) {
	first = row * logits[1:].Size()
	if len(logits) == 2 {
		return first, logits[1]
	}
	return first, tokens * logits[2]
}

// WithoutPadding splits logits [batch, time, vocabulary] or [batch, classes] into rows.
func (texts Texts) WithoutPadding(logits *tensor.Tensor) [][]float64 {
	values := logits.Float64s()
	var rows [][]float64
	for row, ids := range texts.IDs {
		first, count := texts.span(logits.Shape, row, len(ids))
		rows = append(rows, values[first:first+count])
	}
	return rows
}
