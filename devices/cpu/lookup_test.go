package cpu_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const lookupRows, lookupLength, lookupTable = 6, 7, 5

// lookupStep embeds ids and multiplies the rows. It returns the result and all gradients, that of the table as merged rows.
func (n *network) lookupStep(t *testing.T, dtype tensor.DType, byTime bool, ids []float64) *graph.Graph {
	table := n.weight(tensor.Float32, lookupTable, 32)
	for _, value := range n.Variables {
		value.Set(32*(lookupTable-1), math.Inf(1)) // in a row that no id names
	}
	x := n.Cast(n.Op("gather", table, n.Values(tensor.Int32, tensor.Shape{lookupRows, lookupLength}, ids...)), dtype)
	if byTime {
		x = n.Call("transpose", graph.Attrs{"permutation": []int{1, 0, 2}}, x)
	}
	y := n.Add(n.Cast(n.Op("matmul", x, n.weight(dtype, 32, 40)), tensor.Float32), n.weight(tensor.Float32, 40))
	loss := n.Sum(n.Mul(n.Op("sin", y), n.Random(tensor.Float32, y.Shape...)))
	gradients, err := n.Gradients(loss, n.Like(loss, 1), n.weights)
	must(t, err)
	indices, rows, _ := n.SparseRows(gradients[0])
	merged := n.Calls("merge_rows", graph.Attrs{"rows": lookupTable}, indices, rows)
	return n.finish(t, slices.Concat(merged, gradients[1:], list(y))...)
}

func someIDs() []float64 {
	ids := make([]float64, lookupRows*lookupLength)
	for i := range ids {
		ids[i] = []float64{0, 3, graph.Padding, 1, 3}[i*i%13%5]
	}
	return ids
}

func TestASmallTableIsMultipliedInPlaceOfItsLookups(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		for _, byTime := range []bool{false, true} {
			n := newNetwork()
			step := n.lookupStep(t, dtype, byTime, someIDs())
			plan := n.plan(t, step, 1)
			expectKernels(t, plan, "products for every id", 0, func(k devices.Kernel) bool {
				return slices.Contains(k.Ops, "dot") && k.Shape[0] == lookupRows*lookupLength
			})
			expectKernels(t, plan, "sums of the gradient", 1, func(k devices.Kernel) bool {
				return k.Name == "scatter" && k.Shape[1] == 40
			})
			if dtype == tensor.Float32 {
				n.expectReference(t, 2, step)
			}
		}
	}
}

func TestAMultipliedTableStillChecksItsIDs(t *testing.T) {
	n, ids := newNetwork(), someIDs()
	ids[9] = lookupTable
	executable, feeds := n.load(t, n.lookupStep(t, tensor.Float32, true, ids), 1)
	_, err := executable.Run(t.Context(), feeds)
	if got, ok := errors.AsType[*graph.RangeError](err); !ok || got.Index != lookupTable || got.Limit != lookupTable {
		t.Errorf("got the error %v, want one for the index %d", err, lookupTable)
	}
}

func TestAMultipliedTableKeepsMixedPrecisionNear(t *testing.T) {
	outcome := func(dtype tensor.DType) []float64 {
		n := newNetwork()
		return n.outcome(t, open(t, cpu.Config{Threads: 2}), n.lookupStep(t, dtype, true, someIDs()))
	}
	got := outcome(tensor.Float16)
	for i, want := range outcome(tensor.Float32) {
		if near := math.Abs(got[i]-want) < 2e-3*(1+math.Abs(want)); !near {
			t.Fatalf("element %d is %v, want %v", i, got[i], want)
		}
	}
}
