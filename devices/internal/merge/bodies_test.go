package merge_test

import (
	"context"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/devicetest"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func TestOnlyEqualMirroredBodiesMerge(t *testing.T) {
	vector := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{2}}
	w := &graph.Variable{Type: vector, Name: "w"}
	nothing := graphtest.HostFunc(func(context.Context, int, []*tensor.Tensor, []*tensor.Tensor) error { return nil })
	type value = *graph.Value
	for name, c := range map[string]struct {
		// turn traces a turn of replica r. The outermost loop holds another, which holds the turn.
		turn  func(b *graph.Builder, x value, r int) value
		loops int
		// callers holds the replica of each host call.
		callers []int
	}{
		"equal":         {turn: func(b *graph.Builder, x value, _ int) value { return b.Op("exp", x) }, loops: 1},
		"other op":      {turn: func(b *graph.Builder, x value, r int) value { return b.Op([]string{"exp", "sin"}[r], x) }, loops: 2},
		"other literal": {turn: func(b *graph.Builder, x value, r int) value { return b.Scale(x, float64(r+2)) }, loops: 2},
		"other order": {loops: 2, turn: func(b *graph.Builder, x value, r int) value {
			operands := []value{x, b.Op("exp", x)}
			return b.Sub(operands[r], operands[1-r])
		}},
		"own input": {loops: 2, turn: func(b *graph.Builder, x value, _ int) value { return b.Add(x, b.Input("x", vector, true)) }},
		"mirrored call": {loops: 1, callers: []int{0}, turn: func(b *graph.Builder, x value, _ int) value {
			return b.Call("host_call", graph.Attrs{"func": nothing, "results": []tensor.Type{vector}}, x)
		}},
		"own call": {loops: 2, callers: []int{0, 1}, turn: func(b *graph.Builder, x value, _ int) value {
			return graphtest.CallHost(b, nothing, x)[0]
		}},
		"effect": {loops: 2, callers: []int{0, 1}, turn: func(b *graph.Builder, x value, _ int) value {
			b.Calls("host_call", graph.Attrs{"func": nothing, "results": []tensor.Type(nil)}, x)
			return x
		}},
	} {
		var program devices.Program
		for r := range 2 {
			b := &graph.Builder{}
			twice := func(first value, turn func(value) value) value {
				return devicetest.Scan(t, b, graph.Scan{Length: 2, Carries: []value{first}}, func(loop *graph.Loop) (_, _ []value) {
					return []value{turn(loop.Carries[0])}, nil
				})[0]
			}
			y := twice(b.Variable(w), func(x value) value { return twice(x, func(x value) value { return c.turn(b, x, r) }) })
			g, err := b.Finish([]value{y}, nil)
			if err != nil {
				t.Fatal(err)
			}
			program.Replicas = append(program.Replicas, g)
		}
		merged, err := merge.Replicas(program)
		if err != nil {
			t.Fatal(err)
		}
		var loops int
		var callers []int
		graph.Walk(merged.Graph.Nodes, func(n *graph.Node, turns float64) {
			if n.Body() != nil && turns == 1 {
				loops++
			}
			if n.Op.Name == "host_call" {
				callers = append(callers, merge.ReplicaOf(n))
			}
		})
		if loops != c.loops || !slices.Equal(callers, c.callers) {
			t.Errorf("%s: got %d loops with calls for the replicas %v, want %d and %v", name, loops, callers, c.loops, c.callers)
		}
	}
}
