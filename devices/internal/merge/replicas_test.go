package merge_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func step(t *testing.T, shared, local *graph.Variable, collective bool) *graph.Graph {
	var b graph.Builder
	w, count := b.Op("exp", b.Variable(shared)), b.Variable(local)
	y := b.Mul(w, b.Input("x", shared.Type, true))
	if collective {
		y = b.Op("all_reduce", y)
	}
	g, err := b.Finish([]*graph.Value{y}, []graph.Update{{Variable: shared, Value: b.Sub(w, y)}, {Variable: local, Value: b.Op("neg", count)}})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestReplicas(t *testing.T) {
	vector := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{2}}
	shared, local := &graph.Variable{Type: vector, Name: "w"}, &graph.Variable{Type: vector, Name: "count", Local: true}
	g := step(t, shared, local, true)
	merged, err := merge.Replicas(devices.Program{Replicas: []*graph.Graph{g, step(t, shared, local, true), g}})
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]int{}
	for _, n := range merged.Graph.Nodes {
		got[n.Op.Name]++
	}
	if want := map[string]int{"variable": 4, "input": 3, "exp": 1, "mul": 3, "add": 2, "sub": 1, "neg": 3}; !maps.Equal(got, want) {
		t.Errorf("got nodes %v, want %v", got, want)
	}
	if len(merged.Updated) != 4 || merged.Updated[3] != (merge.Copy{Variable: local, Replica: 2}) {
		t.Errorf("got updates of %v", merged.Updated)
	}

	_, err = merge.Replicas(devices.Program{Replicas: []*graph.Graph{g, step(t, shared, local, false)}})
	if err == nil || !strings.Contains(err.Error(), "replicas 0 and 1 differ") {
		t.Errorf("replicas with different collectives: got %v", err)
	}
}
