// Package memory rewrites a finished step so that it never holds the logits of a whole batch, from the graph's structure alone.
//
// The new step has the same inputs, outputs and updates, and runs the same collectives and host calls in the same order.
// So it can run beside a replica whose shard is too small to be rewritten. Start at head.go.
package memory

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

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
