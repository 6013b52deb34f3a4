package model_test

import (
	"fmt"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

func TestACallRunsOnlyWhatLiesBetweenItsValuesAndItsOutputs(t *testing.T) {
	plugins := modeltest.Registry(t)
	layer := func(kind, name string, inputs ...job.Ref) model.Layer {
		component, _ := plugins.Find(kind)
		return model.Layer{Use: trace.Use{Component: component, Name: name}, Inputs: inputs}
	}
	x, extra := job.Input("x"), job.Input("extra")
	left, right, sum := job.Ref{Layer: "left"}, job.Ref{Layer: "right"}, job.Ref{Layer: "sum"}
	row := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{3}}
	f := model.Function{
		Inputs: map[string]tensor.Type{"x": row, "extra": row},
		Layers: []model.Layer{layer("tanh", "left", x), layer("relu", "right", extra), layer("add", "sum", left, right)},
	}
	strategy, err := strategies.New(strategies.Config{Name: "default", Replicas: 1, Device: reference.New()})
	if err != nil {
		t.Fatal(err)
	}
	session := &trace.Session{Plugins: plugins, Strategy: strategy, Logger: zap.NewNop()}
	for _, c := range []struct {
		given, outputs []job.Ref
		width          int
		want           string
	}{
		{[]job.Ref{x, extra}, []job.Ref{sum}, 3, "[left right sum]"},
		{[]job.Ref{x}, []job.Ref{left}, 3, "[left]"},
		{[]job.Ref{left, extra}, []job.Ref{sum}, 3, "[right sum]"},
		{[]job.Ref{x}, []job.Ref{sum}, 3, `the call needs "input:extra", which it does not give and no layer computes`},
		{[]job.Ref{x}, []job.Ref{left}, 4, `the input "x" is float32[2, 4], but the model takes float32[2, 3]`},
	} {
		tracer := session.NewTracer(t.Context(), 2)
		call := model.Call{Values: map[job.Ref]*graph.Value{}, Outputs: c.outputs}
		for _, ref := range c.given {
			call.Values[ref] = tracer.Input(ref.String(), tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{2, c.width}}, true)
		}
		first := tracer.Len()
		_, err := f.Apply(tracer, call)
		var ran []string
		for _, n := range tracer.Nodes()[first:] {
			ran = append(ran, n.Origin.Scope)
		}
		got := fmt.Sprint(slices.Compact(ran))
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("from %v to %v: got %s, want %s", c.given, c.outputs, got, c.want)
		}
	}
	if got := fmt.Sprint(f.InputsOf([]job.Ref{right}), f.InputsOf([]job.Ref{sum})); got != "[extra] [x extra]" {
		t.Errorf("the inputs of right and of sum are %s", got)
	}
}
