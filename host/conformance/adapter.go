package conformance

import (
	"context"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// notice remembers what a graph shows of the subject.
func (r *rig) notice(g *graph.Graph) {
	isHalf := func(v *graph.Value) bool { return v.DType.IsHalf() }
	graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
		r.coarse = r.coarse || (r.compute() == tensor.Float32 && slices.ContainsFunc(n.Outputs, isHalf))
		r.isRandom = r.isRandom || n.Op.Random
		r.factorizes = r.factorizes || n.Op.OnHost
	})
}

// adapts reports whether the setup changes the traced graphs.
func (s setup) adapts() bool { return s.freshInstances || s.noiseAxes != nil }

type rewriteRule = func(b *graph.Builder, node *graph.Node, inputs []*graph.Value) ([]*graph.Value, error)

// adapter returns the rule that copies a finished graph, with its bodies, as the setup wants it.
func (r *rig) adapter(kind stepKind) rewriteRule {
	return func(b *graph.Builder, node *graph.Node, inputs []*graph.Value) ([]*graph.Value, error) {
		switch {
		case node.Body() != nil:
			body, err := graph.Rewrite(node.Body(), r.adapter(kind))
			if err != nil {
				return nil, err
			}
			return b.Clone(node.WithBody(body), inputs), nil
		case node.Op.Name == "host_call" && r.setup.freshInstances:
			fresh := *node
			fresh.Attrs = maps.Clone(node.Attrs)
			fresh.Attrs["func"] = inFreshInstance{node.Attrs.HostFunc(), r.registry.Release}
			return b.Clone(&fresh, inputs), nil
		case r.setup.noiseAxes != nil && node.Op.Random && r.is(abi.KindMethod):
			return steadyNoise(b, node), nil
		case r.setup.noiseAxes != nil && isReplicaNoise(node):
			return r.rowNoiseFor(b, node, inputs, kind), nil
		}
		return b.Clone(node, inputs), nil
	}
}

// inFreshInstance is a kernel that never finds an instance to reuse.
type inFreshInstance struct {
	graph.HostFunc
	release func()
}

func (k inFreshInstance) Call(ctx context.Context, replica int, inputs, outputs []*tensor.Tensor) error {
	k.release()
	return k.HostFunc.Call(ctx, replica, inputs, outputs)
}
