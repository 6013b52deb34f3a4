package graph

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// customRule is a traced gradient: a subgraph from placeholders to gradients.
type customRule struct {
	upstream, gradients []*Value
	// results are the values that the rule is for, with nil for one that is also an input. Where it reads one, it is to read
	// the custom_gradient node's own, so that a second gradient follows the rule too.
	results []*Value
	// nodes are those that depend on the placeholders or the results, and captured the other values that they use.
	nodes    []*Node
	captured []*Value
}

func firstType(in []*Value, _ Attrs) ([]tensor.Type, error) { return typesOf(in[:1]), nil }

func init() {
	define(Op{
		Name: "stop_gradient", Doc: "x, through which no gradient flows.",
		Inputs: names("x"), Traits: Traits{NoGradient: true}, alias: true, infer: firstType,
	})
	define(Op{
		Name: "per_replica", Internal: true, Doc: "x, typed as differing between replicas.",
		Inputs: names("x"), Attrs: []Attr{{Name: "per_replica", Kind: KindBool, Default: true}}, alias: true, infer: firstType,
		gradient: func(_ *Builder, _ *Node, g []*Value) []*Value { return g },
	})
	define(Op{
		Name: "gate", Internal: true, Inputs: names("x open"), alias: true, infer: firstType,
		Doc:      "x, whose gradient is 0 unless open. It keeps the NaNs of a branch that is not taken out of the gradients.",
		gradient: func(b *Builder, n *Node, g []*Value) []*Value { return list(b.Mask(n.Inputs[1], g[0]), nil) },
	})
	define(Op{
		Name: "placeholder", Internal: true, Doc: "Stands for an output's gradient inside a custom gradient, or for what one turn of a loop gets.",
		Attrs: []Attr{dtypeAttr, shapeAttr, {Name: "per_replica", Kind: KindBool, Default: true}}, infer: declaredType,
	})
	define(Op{
		Name: "custom_gradient", Internal: true, Doc: "Its first inputs, whose gradients reach the others by a traced rule.",
		Inputs: names("x..."), Attrs: []Attr{{Name: "rule", Kind: kindOpaque}}, alias: true, gradient: replayRule,
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			return typesOf(in[:len(get[*customRule](a, "rule").upstream)]), nil
		},
	})
}

// Placeholder stands for the gradient of a value of type t while a custom gradient is traced.
func (b *Builder) Placeholder(t tensor.Type) *Value {
	return b.Call("placeholder", Attrs{"dtype": t.DType, "shape": t.Shape})
}

// CustomGradient returns outputs with another gradient rule. upstream holds a
// Placeholder for each output, and gradients the resulting gradient of each
// input, or nil. Nothing else that the outputs depend on gets a gradient from them.
func (b *Builder) CustomGradient(inputs, outputs, upstream, gradients []*Value) ([]*Value, error) {
	if len(outputs) == 0 || len(upstream) != len(outputs) {
		return nil, fmt.Errorf("a custom gradient needs at least one output and a placeholder for each, not %d and %d", len(outputs), len(upstream))
	}
	if len(gradients) != len(inputs) {
		return nil, fmt.Errorf("a custom gradient of %d inputs gave %d gradients", len(inputs), len(gradients))
	}
	for i, placeholder := range upstream {
		if placeholder.Node.Op.Name != "placeholder" || !placeholder.Equal(outputs[i].Type) {
			return nil, fmt.Errorf("the gradient of output %d must be a placeholder of %v", i, outputs[i].Type)
		}
	}
	for i, gradient := range gradients {
		if gradient != nil && !gradient.Equal(inputs[i].Type) {
			return nil, fmt.Errorf("the gradient of input %d is %v, but the input is %v", i, gradient.Type, inputs[i].Type)
		}
	}
	return b.Apply(ops["custom_gradient"], slices.Concat(outputs, inputs), Attrs{"rule": b.newRule(inputs, outputs, upstream, gradients)})
}

func (b *Builder) newRule(inputs, outputs, upstream, gradients []*Value) *customRule {
	first := len(b.nodes)
	for _, placeholder := range upstream {
		first = min(first, placeholder.Node.ID)
	}
	traced := enclosure{varying: valueSet{}, outputs: slices.DeleteFunc(slices.Clone(gradients), func(v *Value) bool { return v == nil })}
	traced.varying.add(upstream...)
	results := make([]*Value, len(outputs))
	inputAt := placesOf(inputs)
	for i, output := range outputs {
		if _, isInput := inputAt[output]; !isInput {
			results[i] = output
			traced.varying.add(output)
		}
	}
	traced.nodes = traced.dependents(b.nodes[first:])
	return &customRule{upstream: upstream, gradients: gradients, results: results, nodes: traced.nodes, captured: traced.captured()}
}

// replayRule copies the nodes of a traced rule.
func replayRule(b *Builder, n *Node, g []*Value) []*Value {
	rule := get[*customRule](n.Attrs, "rule")
	var r Rewriter
	r.Rule = func(node *Node, inputs []*Value) []*Value {
		if node.guard != nil {
			defer b.Guarded(r.Value(node.guard))()
		}
		outputs := b.Copy(node, inputs)
		for _, output := range outputs {
			output.Node.Origin.Backward = true
		}
		return outputs
	}
	for i, placeholder := range rule.upstream {
		upstream := g[i]
		if upstream == nil {
			upstream = b.Fill(placeholder.Type, 0)
		}
		r.Replace(placeholder, upstream)
		if rule.results[i] != nil {
			r.Replace(rule.results[i], n.Outputs[i])
		}
	}
	r.Rewrite(rule.nodes...)
	// The node's first inputs are the outputs that the rule is for, and no gradient goes to them.
	return slices.Concat(make([]*Value, len(rule.upstream)), r.Values(rule.gradients))
}
