package cpu_test

import (
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestACacheIsUpdatedInPlace(t *testing.T) {
	n := newNetwork()
	cache, position := n.state(4, 1<<10, 8), n.Values(tensor.Int32, nil, 7)
	grown := n.Call("dynamic_update_slice", graph.Attrs{"axis": 1}, cache, n.Random(tensor.Float32, 4, 1, 8), position)
	n.assign(cache, grown)
	plan := n.plan(t, n.finish(t, n.Call("dynamic_slice", graph.Attrs{"axis": 1, "length": 2}, grown, position)), 1)
	expectKernels(t, plan, "copies", 0, named("copy"))
	if plan.ActivationBytes > cache.Bytes()/64 {
		t.Errorf("one position takes %d bytes", plan.ActivationBytes)
	}
}

func TestThePlanCountsTheMemoryOfLinearAlgebra(t *testing.T) {
	n := newNetwork()
	x := n.Random(tensor.Float32, 256, 256)
	plan := n.plan(t, n.finish(t, n.Op("eigh", x)), 1)
	if inFloat64 := 2 * x.Bytes(); plan.ScratchBytes < 2*inFloat64 {
		t.Errorf("the plan has %d bytes for a matrix and its eigenvectors, of %d each", plan.ScratchBytes, inFloat64)
	}
}
