package strategies

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// To find where a NaN came from, the last run is repeated by a copy of its graph that updates nothing, and
// that says of every value whether it is finite. That copy runs on the same device and the same ranks, so it
// overflows where the step did. Each such value is then blamed on the earliest op that one of its operands is
// blamed on, or else on its own. An infinity that a later op absorbs, as a softmax does a mask's, gets no blame.

// Culprit says which op first gave a value that is not finite and that reached one of the given outputs in the last run.
// It is empty if that cannot be found, or if hasRoom refuses the memory. All processes must call it together.
func (p *Program) Culprit(ctx context.Context, outputs []int, hasRoom func(devices.Plan) bool) (string, error) {
	var program devices.Program
	probes := map[*Step]*graph.Graph{}
	for _, step := range p.Steps {
		if probes[step] == nil {
			var err error
			if probes[step], err = probe(step.graph); err != nil {
				return "", err
			}
		}
		program.Replicas = append(program.Replicas, probes[step])
	}
	executable, err := p.strategy.Device().Compile(program)
	if err != nil {
		return "", err
	}
	defer executable.Close()
	var refusal string
	if !hasRoom(executable.Plan()) {
		refusal = "no room"
	}
	if refusal, err = p.strategy.firstText(ctx, refusal); refusal != "" || err != nil {
		return "", err
	}
	results, err := executable.Run(ctx, p.Feeds)
	if err != nil {
		return "", err
	}
	var first *graph.Node
	for replica, step := range p.Steps {
		first = earlier(first, blame(step.graph, results[replica][0], outputs))
	}
	return p.strategy.firstText(ctx, p.strategy.describeCulprit(first))
}

// firstText returns the first process's text that is not empty.
func (s *Strategy) firstText(ctx context.Context, own string) (string, error) {
	texts, err := s.config.Workers.Gather(ctx, []byte(own))
	for _, text := range texts {
		if len(text) > 0 {
			return string(text), err
		}
	}
	return "", err
}

func isProbed(v *graph.Value) bool { return v.DType.IsFloat() && v.Shape.Size() > 0 }

// probe returns a graph whose one output has, for each probed value of g in order, 1 if all of it is finite.
func probe(g *graph.Graph) (*graph.Graph, error) {
	var b graph.Builder
	var flags []*graph.Value
	rewriter := graph.Rewriter{Rule: func(n *graph.Node, inputs []*graph.Value) []*graph.Value {
		if len(n.Outputs) == 0 { // it has printed already
			return nil
		}
		copies := b.Clone(n, inputs)
		for _, v := range copies {
			if isProbed(v) {
				finite := b.Op("min", b.Cast(b.Op("is_finite", v), tensor.Float32))
				flags = append(flags, b.Reshape(finite, tensor.Shape{1}))
			}
		}
		return copies
	}}
	rewriter.Rewrite(g.Nodes...)
	return b.Finish([]*graph.Value{b.Concat(0, flags...)}, nil)
}

// blame follows the flags of a probe to the outputs of g.
func blame(g *graph.Graph, finite *tensor.Tensor, outputs []int) *graph.Node {
	// A value that is not finite has an entry. That is nil if the cause lies on another replica.
	culprits := map[*graph.Value]*graph.Node{}
	next := 0
	for _, n := range g.Nodes {
		for i, v := range n.Outputs {
			if !isProbed(v) {
				continue
			}
			next++
			if finite.At(next-1) != 0 {
				continue
			}
			if n.Op.Collective {
				culprits[v] = culprits[n.Inputs[i]]
			} else {
				culprits[v] = culpritOf(n, culprits)
			}
		}
	}
	var first *graph.Node
	for _, output := range outputs {
		first = earlier(first, culprits[g.Outputs[output]])
	}
	return first
}

func culpritOf(n *graph.Node, culprits map[*graph.Value]*graph.Node) *graph.Node {
	var first *graph.Node
	inherited := false
	for _, input := range n.Inputs {
		culprit, bad := culprits[input]
		first = earlier(first, culprit)
		inherited = inherited || bad
	}
	if inherited {
		return first
	}
	return n
}

// earlier returns the node that ran first, of two that may be nil. An op comes before a
// variable or a constant, since the failed step has written some variables, and a constant may be meant to be infinite.
func earlier(a, b *graph.Node) *graph.Node {
	nodes := slices.DeleteFunc([]*graph.Node{a, b}, func(n *graph.Node) bool { return n == nil })
	if len(nodes) == 0 {
		return nil
	}
	return slices.MinFunc(nodes, func(a, b *graph.Node) int {
		return cmp.Or(min(len(b.Inputs), 1)-min(len(a.Inputs), 1), a.ID-b.ID)
	})
}

func (s *Strategy) describeCulprit(n *graph.Node) string {
	if n == nil {
		return ""
	}
	if v := n.Attrs.Variable(); v != nil {
		if s.byName[v.Name].Role != RoleModel {
			return ""
		}
		return fmt.Sprintf("the variable %q holds a NaN or an infinity", v.Name)
	}
	where := fmt.Sprintf("in %q", n.Origin.Scope)
	if n.Origin.Component != "" {
		where += ", " + n.Origin.Component
	}
	switch {
	case n.GradientOf != nil:
		return fmt.Sprintf("the first NaN or infinity came from the gradient of %s, in the backward pass %s", n.GradientOf.Name, where)
	case len(n.Inputs) == 0:
		return fmt.Sprintf("the first NaN or infinity is in a constant or an input %s", where)
	case n.Origin.Scope == "optimizer":
		return fmt.Sprintf("the first NaN or infinity came from %s, in the update %s", n.Op.Name, where)
	}
	return fmt.Sprintf("the first NaN or infinity came from %s, in the forward pass %s", n.Op.Name, where)
}
