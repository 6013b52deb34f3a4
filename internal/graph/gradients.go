package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

var (
	errNoKernelGradient       = errors.New("a gradient reaches a kernel that has none; give it one, or put stop_gradient on its results")
	errNoSecondKernelGradient = errors.New("a second gradient reaches a kernel that computes a gradient, and has none of its own; " +
		"write that gradient with ops, or put stop_gradient on the first gradient")
)

// Gradients adds the reverse-mode gradients of y, whose own gradient is seed, with
// respect to each of sources. A source that y does not depend on gets nil.
// It is an error if a gradient reaches an op that has no rule for it, unless the op declares NoGradient.
func (b *Builder) Gradients(y, seed *Value, sources []*Value) ([]*Value, error) {
	if b.err != nil {
		return nil, b.err
	}
	forward := b.nodes[:y.Node.ID+1]
	totals := map[*Value]*Value{y: seed}
	b.backward(forward, activeValues(forward, sources), totals)
	if err := b.err; err != nil {
		return nil, err
	}
	gradients := make([]*Value, len(sources))
	for i, source := range sources {
		gradients[i] = totals[source]
	}
	return gradients, nil
}

// backward goes through nodes from the last, and adds to totals the gradient of each active value that those in it reach.
func (b *Builder) backward(nodes []*Node, active valueSet, totals map[*Value]*Value) {
	defer func(origin Origin) { b.Origin = origin }(b.Origin)
	for _, node := range slices.Backward(nodes) {
		if node.Op.NoGradient || !active.hasAny(node.Inputs) {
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
		b.Origin = node.Origin
		b.Origin.Backward = true
		first := len(b.nodes)
		for i, gradient := range b.applyRule(node, upstream, active) {
			if input := node.Inputs[i]; gradient != nil && active[input] {
				totals[input] = b.accumulate(totals[input], gradient)
			}
		}
		if b.err != nil {
			return
		}
		for _, added := range b.nodes[first:] {
			if added.GradientOf == nil || node.Body() == nil { // a body's nodes have named their own ops
				added.GradientOf = node.Op
			}
		}
	}
}

// applyRule returns the gradients of a node's inputs.
func (b *Builder) applyRule(n *Node, upstream []*Value, active valueSet) []*Value {
	defer b.Guarded(cmp.Or(n.guard, b.Guard))()
	switch {
	case n.Op.gradient != nil:
		return n.Op.gradient(b, n, upstream)
	case n.Op.partialGradient != nil:
		wanted := make([]bool, len(n.Inputs))
		for i, input := range n.Inputs {
			wanted[i] = active[input]
		}
		return n.Op.partialGradient(b, n, upstream, wanted)
	}
	b.err = missingRule(n, n.Op.Name)
	return nil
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
func activeValues(nodes []*Node, sources []*Value) valueSet {
	active := valueSet{}
	for _, source := range sources {
		active[source] = source.DType.IsFloat()
	}
	for _, node := range nodes {
		if !node.Op.NoGradient && active.hasAny(node.Inputs) {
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
	if guard := total.Node.guard; guard != nil && guard == term.Node.guard {
		defer b.Guarded(guard)()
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
