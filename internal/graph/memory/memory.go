// Package memory rewrites a finished step so that it holds less at a time, from the graph's structure alone.
//
// InBlocks computes a wide head and its loss a block of rows at a time. Recompute has the backward pass compute activations again.
// Both keep the step's inputs, outputs and updates, and run each of its collectives and host calls once and in their order.
// So replicas and ranks can run a rewritten step beside a plain one.
package memory

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// results returns the values that leave a graph.
func results(g *graph.Graph) []*graph.Value {
	values := slices.Clone(g.Outputs)
	for _, update := range g.Updates {
		values = append(values, update.Value)
	}
	return values
}

// holds reports whether n, or a node in its body, passes the test.
func holds(n *graph.Node, test func(*graph.Node) bool) bool {
	if test(n) {
		return true
	}
	body := n.Body()
	return body != nil && slices.ContainsFunc(body.Nodes, func(inner *graph.Node) bool { return holds(inner, test) })
}

// isObservable holds for the nodes whose number and order others can see.
func isObservable(n *graph.Node) bool { return n.Op.Collective || n.Op.Name == "host_call" }

// unshaped looks through reshapes, to the value that owns the memory.
func unshaped(v *graph.Value) *graph.Value {
	for v.Node.Op.Name == "reshape" {
		v = v.Node.Inputs[0]
	}
	return v
}
