package fuse

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// productKey is equal for matrix products and convolutions that differ only in their number of rows.
type productKey struct {
	op      *graph.Op
	dtype   tensor.DType
	product graph.Product
	window  graph.Window
	// weights is the operand that has no rows. It is nil where the rows are summed over.
	weights, bias *graph.Value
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
	return key, true
}

// findTerms recognizes products, and what a product's kernel can add to one that nothing else
// reads: a bias, or more weight gradients.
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
		key, _ := keyOf(product.terms[0])
		if key.weights != nil && key.op.Name != "conv_input_grad" && isBiasOf(v, other) {
			own.terms, own.bias, product.absorbed = product.terms, other, true
			f.store(other)
			return
		}
		if more := &f.facts[other.Node.ID]; key.weights == nil && key.dtype == tensor.Float32 && more.canExtend() {
			if otherKey, _ := keyOf(more.terms[0]); otherKey == key {
				own.terms, product.absorbed, more.absorbed = append(product.terms, more.terms...), true, true
				return
			}
		}
	}
}

func (f *facts) canExtend() bool { return len(f.terms) > 0 && f.readers == 1 && f.bias == nil }

// isBiasOf reports whether bias has one value for each column of product.
func isBiasOf(product, bias *graph.Value) bool {
	columns := product.Shape[len(product.Shape)-1]
	return len(bias.Shape) == 1 && bias.Shape[0] == columns
}

// placeProduct puts a product beside others with the same weights, such as those of other replicas.
func (f *fuser) placeProduct(n *graph.Node) {
	own := &f.facts[n.ID]
	first := own.terms[0]
	key, _ := keyOf(first)
	key.bias = own.bias
	group := f.lastProduct[key]
	switch rows := first.Inputs[:1]; {
	case key.weights == nil:
		group = f.newGroup(Summed, first.ID)
	case group == nil || !f.canRead(group, rows) || f.homeOf(rows[0]) == group:
		group = f.newGroup(Shards, first.ID)
		group.Bias, f.lastProduct[key] = own.bias, group
	}
	for _, term := range own.terms {
		f.read(group, term.Inputs)
	}
	if own.bias != nil {
		group.follow(f.homeOf(own.bias))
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
}
