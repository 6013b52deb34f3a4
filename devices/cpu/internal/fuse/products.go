package fuse

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// productKey is equal for matrix products and convolutions that differ only in their number of rows.
type productKey struct {
	op      *graph.Op
	dtype   tensor.DType
	product graph.Product
	// operands differ from dtype where a product converts a frozen weight.
	operands [2]tensor.DType
	window   graph.Window
	// weights is the operand that has no rows. It is nil where the rows are summed over.
	weights, bias *graph.Value
	accumulates   bool
}

func keyOf(n *graph.Node) (key productKey, ok bool) {
	switch n.Op.Name {
	case "dot":
		if key.product = graph.ProductOf(n); key.product.Batch != 1 {
			return key, false
		} else if key.product.TransposeA {
			key.product.K = 0
		} else {
			key.product.M, key.weights = 0, n.Inputs[1]
		}
	case "conv", "conv_input_grad":
		key.weights = n.Inputs[1]
	case "conv_kernel_grad":
	default:
		return key, false
	}
	key.op, key.dtype, key.window = n.Op, n.Outputs[0].DType, graph.WindowOf(n)
	key.window.Batch = 0
	key.operands = [2]tensor.DType{n.Inputs[0].DType, n.Inputs[1].DType}
	return key, true
}

// findTerms recognizes products, and what a product's kernel can add to one that nothing else
// reads: a bias, a residual, or more weight gradients.
func (f *fuser) findTerms(n *graph.Node) {
	own := &f.facts[n.ID]
	if _, ok := keyOf(n); ok {
		own.terms = []*graph.Node{n}
	}
	if n.Op.Name != "add" {
		return
	}
	for i, v := range n.Inputs {
		product, other := &f.facts[v.Node.ID], n.Inputs[1-i]
		if !product.canExtend() || v.Shape.Size() != n.Outputs[0].Shape.Size() {
			continue
		}
		switch key, _ := keyOf(product.terms[0]); {
		case key.weights == nil && key.op.Name == "dot" && other.Shape.Equal(v.Shape) && f.isCarriedBy(n, other):
			own.terms, own.residual = product.terms, other
		case key.weights == nil:
			more := &f.facts[other.Node.ID]
			if key.dtype != tensor.Float32 || !more.canExtend() || !hasKey(more.terms[0], key) {
				continue
			}
			own.terms, more.absorbed = append(product.terms, more.terms...), true
		case key.op.Name != "conv_input_grad" && other.Shape.Equal(v.Shape[len(v.Shape)-1:]):
			own.terms, own.bias = product.terms, other
			f.store(other)
		case other.Shape.Equal(v.Shape) && f.isSpentBy(n, other):
			own.terms, own.residual = product.terms, other
			f.store(other)
		default:
			continue
		}
		product.absorbed = true
		return
	}
}

func hasKey(n *graph.Node, key productKey) bool {
	own, _ := keyOf(n)
	return own == key
}

func (f *facts) canExtend() bool {
	return len(f.terms) > 0 && f.readers == 1 && f.bias == nil && f.residual == nil
}

// isSpentBy reports whether v is in memory anyway and nothing after n needs it, so that n can add to it in place.
func (f *fuser) isSpentBy(n *graph.Node, v *graph.Value) bool {
	source := &f.facts[v.Node.ID]
	if v.Node.Op.Name == "parameter" { // a turn's slice of a sequence, whose stack can be overwritten
		return source.readers == 1
	}
	isInMemory := source.readers > 1 || !fitsLoop(v.Node) || len(source.terms) > 0
	return !v.Node.Op.Source && !isView(v.Node) && source.lastReader == n.ID && isInMemory
}

// isCarriedBy reports whether n adds to a body's parameter for the next turn, as where a loop sums a weight's gradient.
func (f *fuser) isCarriedBy(n *graph.Node, v *graph.Value) bool {
	return v.Node.Op.Name == "parameter" && f.facts[v.Node.ID].readers == 1 && f.facts[n.ID].update
}

// placeProduct puts a product beside others with the same weights, such as those of other replicas.
func (f *fuser) placeProduct(n *graph.Node) {
	own := &f.facts[n.ID]
	first := own.terms[0]
	key, _ := keyOf(first)
	key.bias, key.accumulates = own.bias, own.residual != nil
	rank, rows := first.ID, first.Inputs[:1:1]
	if key.accumulates {
		rank, rows = n.ID, append(rows, own.residual)
	}
	group := f.lastProduct[key]
	switch {
	case key.weights == nil:
		group = f.newGroup(Summed, rank)
	case group == nil || !f.canRead(group, rows) || slices.ContainsFunc(rows, func(v *graph.Value) bool { return f.homeOf(v) == group }):
		group = f.newGroup(Shards, rank)
		group.Bias, f.lastProduct[key] = own.bias, group
	}
	for _, term := range own.terms {
		f.read(group, term.Inputs)
	}
	if own.bias != nil {
		group.follow(f.homeOf(own.bias))
	}
	if own.residual != nil {
		group.follow(f.homeOf(own.residual))
		group.Residuals = append(group.Residuals, own.residual)
	}
	group.Nodes, group.Outputs = append(group.Nodes, own.terms...), append(group.Outputs, n.Outputs[0])
	own.home = group
}

// listOperands fills in the inputs of a group of products.
func (g *Group) listOperands() {
	for _, n := range g.Nodes {
		g.Inputs = append(g.Inputs, n.Inputs[0])
	}
	for i, n := range g.Nodes {
		if i == 0 || g.Kind == Summed {
			g.Inputs = append(g.Inputs, n.Inputs[1])
		}
	}
	if g.Bias != nil {
		g.Inputs = append(g.Inputs, g.Bias)
	}
	g.Inputs = append(g.Inputs, g.Residuals...)
}
