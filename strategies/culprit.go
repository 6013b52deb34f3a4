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
// A loop reports on the values of its first turn that gives a result that is not finite.

// Culprit says which op first gave a value that is not finite and that reached one of the given outputs in the last run.
// It is empty if that cannot be found, or if hasRoom refuses the memory. All processes must call it together.
func (p *Program) Culprit(ctx context.Context, outputs []int, hasRoom func(devices.Plan) bool) (string, error) {
	program := devices.Program{Recompute: p.recompute}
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
	var err error
	if program.Replicas, err = p.strategy.sharded(program.Replicas, slices.Compact(slices.Clone(program.Replicas))); err != nil {
		return "", err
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
	var first *culprit
	for replica, step := range p.Steps {
		first = earlier(first, blame(step.graph, results[replica][0], outputs))
	}
	var text string
	if first != nil {
		text = p.strategy.describeCulprit(first.Node)
	}
	return p.strategy.firstText(ctx, text)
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

// culprit is a node that gave a value that is not finite, with its place among the nodes of a graph and its bodies.
type culprit struct {
	*graph.Node
	order int
}

// blamer follows the flags of a probe through the graph.
type blamer struct {
	flags *tensor.Tensor
	next  int
	// A value that is not finite has an entry. That is nil if the cause lies on another replica.
	culprits map[*graph.Value]*culprit
}

// blame returns the culprit for some outputs of g, or nil.
func blame(g *graph.Graph, flags *tensor.Tensor, outputs []int) *culprit {
	b := blamer{flags: flags, culprits: map[*graph.Value]*culprit{}}
	b.follow(g, nil)
	var first *culprit
	for _, output := range outputs {
		first = earlier(first, b.culprits[g.Outputs[output]])
	}
	return first
}

// follow takes the inputs of the node that g is the body of, if it is one.
func (b *blamer) follow(g *graph.Graph, arguments []*graph.Value) {
	for _, n := range g.Nodes {
		if n.Body() != nil {
			b.follow(n.Body(), n.Inputs)
		}
		for i, v := range n.Outputs {
			if !isProbed(v) {
				continue
			}
			b.next++
			if b.flags.At(b.next-1) == 0 {
				continue
			}
			switch {
			case n.Op.Collective:
				b.culprits[v] = b.culprits[n.Inputs[i]]
			case n.Op.Name == "parameter":
				b.culprits[v] = b.culprits[arguments[n.Attrs.Int("index")]]
			case n.Body() != nil:
				b.culprits[v] = b.culpritOf(n, slices.Concat(n.Inputs, n.Body().Outputs))
			default:
				b.culprits[v] = b.culpritOf(n, n.Inputs)
			}
		}
	}
}

func (b *blamer) culpritOf(n *graph.Node, operands []*graph.Value) *culprit {
	var first *culprit
	inherited := false
	for _, operand := range operands {
		blamed, bad := b.culprits[operand]
		first = earlier(first, blamed)
		inherited = inherited || bad
	}
	if inherited {
		return first
	}
	return &culprit{n, b.next}
}

// earlier returns the one that ran first, of two that may be nil. An op comes before a
// variable or a constant, since the failed step has written some variables, and a constant may be meant to be infinite.
func earlier(a, b *culprit) *culprit {
	present := slices.DeleteFunc([]*culprit{a, b}, func(c *culprit) bool { return c == nil })
	if len(present) == 0 {
		return nil
	}
	return slices.MinFunc(present, func(a, b *culprit) int {
		return cmp.Or(min(len(b.Inputs), 1)-min(len(a.Inputs), 1), a.order-b.order)
	})
}

func (s *Strategy) describeCulprit(n *graph.Node) string {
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
