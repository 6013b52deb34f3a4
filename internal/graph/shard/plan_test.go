package shard

import (
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// planAdam plans a rule with two slots for one matrix. prepare changes the gradient, and finish the direction that the slots give.
func planAdam(t *testing.T, holders Holders, prepare, finish func(*graph.Builder, *graph.Value) *graph.Value) *Share {
	t.Helper()
	matrix := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{128, 128}}
	w, m, v := &graph.Variable{Type: matrix, Name: "w"}, &graph.Variable{Type: matrix, Name: "m"}, &graph.Variable{Type: matrix, Name: "v"}
	b := &graph.Builder{}
	gradient := prepare(b, b.Calls("all_reduce", nil, b.Input("gradient", matrix, true))[0])
	newM, newV := b.Add(b.Variable(m), gradient), b.Add(b.Variable(v), b.Mul(gradient, gradient))
	newW := b.Sub(b.Variable(w), finish(b, b.Mul(newM, b.Op("rsqrt", newV))))
	step, err := b.Finish(nil, []graph.Update{{Variable: w, Value: newW}, {Variable: m, Value: newM}, {Variable: v, Value: newV}})
	if err != nil {
		t.Fatal(err)
	}
	return NewPlan(step, holders, map[*graph.Variable]Kind{m: Slot, v: Slot}).Share(m)
}

func TestStateIsCutIfOnlyOtherTensorsAreNeededWhole(t *testing.T) {
	keep := func(_ *graph.Builder, x *graph.Value) *graph.Value { return x }
	center := func(b *graph.Builder, x *graph.Value) *graph.Value {
		return b.Sub(x, b.Call("mean", graph.Attrs{"axes": []int{0}}, x))
	}
	addNoise := func(b *graph.Builder, x *graph.Value) *graph.Value {
		key := b.Input("key", tensor.Type{DType: tensor.Int64}, false)
		return b.Add(x, b.Call("noise", graph.Attrs{"shape": x.Shape, "stream": 0}, key))
	}
	for _, holders := range []Holders{Replicas(3), Ranks{Size: 3, Replicas: 1}} {
		isCut := func(s *Share) bool { return s != nil && s.IsSplit() }
		if !isCut(planAdam(t, holders, center, keep)) {
			t.Errorf("%T do not cut the slots of a centered gradient", holders)
		}
		if !isCut(planAdam(t, holders, keep, addNoise)) {
			t.Errorf("%T do not cut the slots of an update with noise", holders)
		}
		if isCut(planAdam(t, holders, keep, center)) {
			t.Errorf("%T cut slots that are larger than the weights, though the rule needs their result whole", holders)
		}
	}
}
