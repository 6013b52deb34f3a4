package recompute

// A compiler shares equal nodes and schedules freely, so it would find that a replay equals the forward pass, and keep the
// activations after all. StableHLO has a barrier against that, but XLA's CPU backend drops it. So a replay reads what is kept
// through a select, whose condition is always true and is computed from the gradient.

import (
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Program returns p with its replays as nodes, and the bytes that all replicas then drop.
func Program(p devices.Program) (_ devices.Program, dropped int, err error) {
	if p.Recompute == 0 {
		return p, 0, nil
	}
	var rewritten devices.Program
	var bytes int
	for replica, g := range p.Replicas {
		if replica > 0 && g == p.Replicas[replica-1] { // equal shards go on sharing a graph
			g = rewritten.Replicas[replica-1]
		} else {
			replays := Plan(unitsOf(g), g.Results(), p.Recompute)
			bytes = Bytes(replays)
			g, err = withReplays(g, replays)
			if err != nil {
				return devices.Program{}, 0, err
			}
		}
		rewritten.Replicas = append(rewritten.Replicas, g)
		dropped += bytes
	}
	return rewritten, dropped, nil
}

func isPerReplica(v *graph.Value) bool { return v.PerReplica }

// unitsOf has one for each node. Mirrored nodes are not repeated: they follow from the weights, which a select would copy.
func unitsOf(g *graph.Graph) []Unit {
	units := make([]Unit, len(g.Nodes))
	for i, n := range g.Nodes {
		if n.Op.Source {
			continue
		}
		repeatable := IsRepeatable(n) && slices.ContainsFunc(n.Inputs, isPerReplica)
		units[i] = Unit{Reads: n.Inputs, Writes: n.Outputs, Backward: IsBackward(n), Repeatable: repeatable}
	}
	return units
}

func withReplays(g *graph.Graph, replays []Replay) (*graph.Graph, error) {
	var b graph.Builder
	copies := &graph.Rewriter{Rule: b.Clone}
	for at, n := range g.Nodes {
		for ; len(replays) > 0 && replays[0].Before == at; replays = replays[1:] {
			replay := replays[0]
			b.Origin = g.Nodes[replay.After].Origin
			ready := onceComputed(&b, copies.Value(replay.Gradient))
			again := graph.Rewriter{Rule: b.Clone, Import: func(kept *graph.Value) *graph.Value {
				if !kept.PerReplica {
					return copies.Value(kept)
				}
				return b.Mask(ready, copies.Value(kept))
			}}
			for _, unit := range replay.Units {
				again.Rewrite(g.Nodes[unit])
			}
			for _, v := range replay.Dropped {
				copies.Replace(v, again.Value(v))
			}
		}
		copies.Rewrite(n)
	}
	return b.Finish(copies.Values(g.Outputs), copies.Updates(g.Updates))
}

// onceComputed returns a scalar that is true whatever v holds, though a compiler can neither see that nor have it before v.
func onceComputed(b *graph.Builder, v *graph.Value) *graph.Value {
	first := b.Call("slice", graph.Attrs{"axis": 0, "end": 1}, b.Reshape(v, tensor.Shape{v.Shape.Size()}))
	x := b.Reshape(b.Cast(first, tensor.Float32), nil)
	return b.Op("or", b.Op("not_equal", x, b.Like(x, 0)), b.Op("not_equal", x, b.Like(x, 1)))
}
