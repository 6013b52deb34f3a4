package conformance

import (
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// maxBytes bounds the tensors and variables of one step, as float64 on every replica, and what one run records of them.
const maxBytes = 256 << 20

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

// checkLoops refuses loops that a job could afford once a step, but the suite not hundreds of times on the reference device.
func checkLoops(nodes []*graph.Node) error {
	const maxOps, maxElements = 1e6, 2e8
	var ops, elements float64
	graph.Walk(nodes, func(n *graph.Node, turns float64) {
		if turns <= 1 {
			return
		}
		ops += turns
		for _, v := range n.Outputs {
			elements += turns * float64(v.Shape.Size())
		}
	})
	if ops <= maxOps && elements <= maxElements {
		return nil
	}
	return &fault{
		expected: fmt.Sprintf("an example whose loops run at most %g ops and compute at most %g elements in a step", maxOps, maxElements),
		got:      fmt.Sprintf("its loops may run %.3g ops and compute %.3g elements", ops, elements),
		fix:      "Give the options and inputs smaller examples, or pass smaller values with --set.",
	}
}
