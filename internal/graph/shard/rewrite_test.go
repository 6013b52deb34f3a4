package shard_test

import (
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// rule takes a slot and a gradient, and returns the new slot and the change of the weight.
type rule func(b *graph.Builder, slot, gradient *graph.Value) (next, change *graph.Value)

// weightsAfter takes three steps with a matrix of 21 elements and a slot that starts as ones.
func weightsAfter(t *testing.T, r rule, replicas int, sharded bool) []float64 {
	t.Helper()
	matrix := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{7, 3}}
	w, slot := &graph.Variable{Type: matrix, Name: "w"}, &graph.Variable{Type: matrix, Name: "slot"}
	b := &graph.Builder{}
	next, change := r(b, b.Variable(slot), b.Calls("all_reduce", nil, b.Input("gradient", matrix, true))[0])
	step, err := b.Finish(nil, []graph.Update{{Variable: w, Value: b.Add(b.Variable(w), change)}, {Variable: slot, Value: next}})
	tooltest.Check(t, err)
	if sharded {
		plan := shard.NewPlan(step, shard.Replicas(replicas), map[*graph.Variable]shard.Kind{slot: shard.Slot})
		if plan.Share(slot) == nil {
			t.Fatalf("the slot is not sharded: %s", plan.WhyMirrored(slot))
		}
		slot = plan.Share(slot).Storage
		step, err = plan.Rewrite(step)
		tooltest.Check(t, err)
	}

	device := reference.New()
	defer device.Close()
	for _, v := range []*graph.Variable{w, slot} {
		ones := tensor.FromFloat64s(v.DType, v.Shape, slices.Repeat([]float64{1}, v.Shape.Size()))
		tooltest.Check(t, device.Write(v, slices.Repeat([]*tensor.Tensor{ones}, replicas)))
	}
	feeds := make([]devices.Feed, replicas)
	for replica := range feeds {
		gradient := make([]float64, matrix.Shape.Size())
		for i := range gradient {
			gradient[i] = float64(1+(i+replica)*5%11) / 8
		}
		feeds[replica] = devices.Feed{
			"gradient":         tensor.FromFloat64s(matrix.DType, matrix.Shape, gradient),
			graph.ReplicaInput: tensor.Scalar(tensor.Int32, float64(replica)),
		}
	}
	program, err := device.Compile(devices.Program{Replicas: slices.Repeat([]*graph.Graph{step}, replicas)})
	tooltest.Check(t, err)
	for range 3 {
		_, err = program.Run(t.Context(), feeds)
		tooltest.Check(t, err)
	}
	weights, err := device.Read(w, replicas-1)
	tooltest.Check(t, err)
	return weights.Float64s()
}

// None of these numbers of replicas divides the slot, and of eight the last has only padding.
func TestUnusualRulesKeepTheirResults(t *testing.T) {
	scaledBy := func(scale func(b *graph.Builder, slot *graph.Value) *graph.Value) rule {
		return func(b *graph.Builder, slot, gradient *graph.Value) (next, change *graph.Value) {
			next = b.Add(slot, gradient)
			return next, b.Mul(next, scale(b, next))
		}
	}
	for name, r := range map[string]rule{
		"the least": scaledBy(func(b *graph.Builder, x *graph.Value) *graph.Value { return b.Op("min", x) }),
		"the largest of negative numbers": scaledBy(func(b *graph.Builder, x *graph.Value) *graph.Value {
			return b.Op("max", b.Op("neg", x))
		}),
		"a sum with NaN in the padding": func(b *graph.Builder, slot, gradient *graph.Value) (next, change *graph.Value) {
			next = b.Add(slot, b.Op("div", gradient, gradient))
			return next, b.Mul(gradient, b.Op("sum", next))
		},
		"sums of columns": scaledBy(func(b *graph.Builder, x *graph.Value) *graph.Value {
			return b.Call("sum", graph.Attrs{"axes": []int{0}}, x)
		}),
		"a reversed slot": func(b *graph.Builder, slot, gradient *graph.Value) (next, change *graph.Value) {
			next = b.Add(b.Call("reverse", graph.Attrs{"axis": 0}, slot), gradient)
			return next, next
		},
		"rows written and read": func(b *graph.Builder, slot, gradient *graph.Value) (next, change *graph.Value) {
			rows := b.Call("constant", graph.Attrs{"values": []float64{6, 0, 3}, "shape": []int{3}, "dtype": tensor.Int32})
			next = b.Scatter("add", slot, rows, b.Call("gather", graph.Attrs{"axis": 0}, gradient, rows))
			return next, b.Scatter("add", gradient, rows, b.Call("gather", graph.Attrs{"axis": 0}, next, rows))
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, replicas := range []int{2, 5, 8} {
				got, want := weightsAfter(t, r, replicas, true), weightsAfter(t, r, replicas, false)
				if !slices.EqualFunc(got, want, func(x, y float64) bool { return math.Abs(x-y) <= 1e-6*math.Abs(y) }) {
					t.Errorf("%d replicas give %v, want %v", replicas, got, want)
				}
			}
		})
	}
}
