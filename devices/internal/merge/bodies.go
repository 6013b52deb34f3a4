package merge

import "github.com/trainhost/trainhost/internal/graph"

// RewriteCalls returns a node like n in which change has replaced every host call: n itself, or those in its body.
func RewriteCalls(n *graph.Node, change func(call *graph.Node) *graph.Node) (*graph.Node, error) {
	if !n.CallsHost() {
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
