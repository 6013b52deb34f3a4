package merge

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// Holds reports whether n, or a node in its body at any depth, is one that matches.
func Holds(n *graph.Node, matches func(*graph.Node) bool) bool {
	if matches(n) {
		return true
	}
	body := n.Body()
	return body != nil && slices.ContainsFunc(body.Nodes, func(inner *graph.Node) bool { return Holds(inner, matches) })
}

// CallsHost reports whether n is a host call, or has one in its body.
func CallsHost(n *graph.Node) bool {
	return Holds(n, func(n *graph.Node) bool { return n.Op.Name == "host_call" })
}

// RewriteCalls returns a node like n in which change has replaced every host call: n itself, or those in its body.
func RewriteCalls(n *graph.Node, change func(call *graph.Node) *graph.Node) (*graph.Node, error) {
	if !CallsHost(n) {
		return n, nil
	}
	if n.Body() == nil {
		return change(n), nil
	}
	body, err := graph.RewriteDeep(n.Body(), func(b *graph.Builder, inner *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		if inner.Op.Name == "host_call" {
			inner = change(inner)
		}
		return b.Clone(inner, inputs), nil
	})
	if err != nil {
		return nil, err
	}
	return n.WithBody(body), nil
}
