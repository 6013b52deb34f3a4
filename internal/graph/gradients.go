package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

var errNoKernelGradient = errors.New("a gradient reaches a kernel that has none; give it one, or put stop_gradient on its results")

// Gradients adds the reverse-mode gradients of y, whose own gradient is seed, with
// respect to each of sources. A source that y does not depend on gets nil.
// It is an error if a gradient reaches an op that has no rule for it, unless the op declares NoGradient.
func (b *Builder) Gradients(y, seed *Value, sources []*Value) ([]*Value, error) {
	if b.err != nil {
		return nil, b.err
	}
	defer func(origin Origin) { b.Origin = origin }(b.Origin)
	forward := b.nodes[:y.Node.ID+1]
	active := activeValues(forward, sources)
	totals := map[*Value]*Value{y: seed}
	for _, node := range slices.Backward(forward) {
		if node.Op.NoGradient || !slices.ContainsFunc(node.Inputs, func(v *Value) bool { return active[v] }) {
			continue
		}
		upstream, reached := make([]*Value, len(node.Outputs)), false
		for i, output := range node.Outputs {
			upstream[i] = totals[output]
			reached = reached || upstream[i] != nil
		}
		if !reached {
			continue
		}
		if node.Op.gradient == nil {
			return nil, missingRule(node, node.Op.Name)
		}
		b.Origin = node.Origin
		b.Origin.Backward = true
		first := len(b.nodes)
		for i, gradient := range node.Op.gradient(b, node, upstream) {
			if input := node.Inputs[i]; gradient != nil && active[input] {
				totals[input] = b.accumulate(totals[input], gradient)
			}
		}
		if b.err != nil {
			return nil, b.err
		}
		for _, added := range b.nodes[first:] {
			added.GradientOf = node.Op
		}
	}
	gradients := make([]*Value, len(sources))
	for i, source := range sources {
		gradients[i] = totals[source]
	}
	return gradients, nil
}

// missingRule is the error for a gradient that reaches n. what names its op, or the use of it that has no rule.
func missingRule(n *Node, what string) error {
	if n.GradientOf != nil {
		what += ", a part of the gradient of " + n.GradientOf.Name
	}
	err := fmt.Errorf("there is no gradient rule for %s; put stop_gradient on its results, or give it a custom gradient", what)
	if n.Origin.Component == "" && n.Origin.Scope != "" {
		return fmt.Errorf("in %q: %w", n.Origin.Scope, err)
	}
	return n.Failed(err)
}

// activeValues finds the floating-point values that a gradient can flow through to a source.
func activeValues(nodes []*Node, sources []*Value) map[*Value]bool {
	active := map[*Value]bool{}
	for _, source := range sources {
		active[source] = source.DType.IsFloat()
	}
	for _, node := range nodes {
		if !node.Op.NoGradient && slices.ContainsFunc(node.Inputs, func(v *Value) bool { return active[v] }) {
			for _, output := range node.Outputs {
				active[output] = output.DType.IsFloat()
			}
		}
	}
	return active
}

// accumulate adds term to a total that may be nil.
func (b *Builder) accumulate(total, term *Value) *Value {
	if total == nil {
		return term
	}
	return b.Add(total, term)
}

// SparseRows returns a gradient as a vector of indices and a row of values for
// each, if only gathers along axis 0 produced it. Indices may repeat.
func (b *Builder) SparseRows(gradient *Value) (indices, values *Value, ok bool) {
	var allIndices, allValues []*Value
	visits := 0
	const mostTerms = 1 << 12 // shared terms could make the walk exponential
	var collect func(v *Value) bool
	collect = func(v *Value) bool {
		v = Resolve(v)
		n := v.Node
		if visits++; visits > mostTerms || !v.Shape.Equal(gradient.Shape) {
			return false
		}
		switch {
		case n.Op.Name == "add":
			return collect(n.Inputs[0]) && collect(n.Inputs[1])
		case n.Op.Name == "cast" && n.Inputs[0].DType.IsFloat():
			return collect(n.Inputs[0])
		case n.Op.Name == "scatter" && n.Attrs.Text("mode") == "add" && isZeros(n.Inputs[0]) && len(n.Inputs[1].Shape) == 1:
			allIndices = append(allIndices, b.Cast(n.Inputs[1], tensor.Int64))
			allValues = append(allValues, b.Cast(n.Inputs[2], gradient.DType))
			return true
		}
		return false
	}
	if !collect(gradient) {
		return nil, nil, false
	}
	return b.Concat(0, allIndices...), b.Concat(0, allValues...), true
}

func isZeros(v *Value) bool {
	if v.Node.Op.Name != "broadcast_to" {
		return false
	}
	literal := v.Node.Inputs[0].Node.Attrs.Literal()
	return literal != nil && len(literal.Shape) == 0 && literal.At(0) == 0
}
