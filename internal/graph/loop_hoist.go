package graph

// A product of a turn's slice with a weight does not need the carry, and one tall product for all turns is several
// times faster than a flat one in each. So it is computed before the loop, with whatever leads to it from the
// sequences, and the body gets its result as one more sequence. That happens before any gradient is taken, so the
// product's gradients lie outside the loop too.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// A loop may be there to keep a result small, as when it goes over blocks of a large product. So a product with more
// than widestHoistedProduct columns stays in it. So does a value of over largeTurn elements, which is enough for a
// fast product, if its stack would have more than largeStack.
const (
	widestHoistedProduct = 1 << 14
	largeTurn            = 1 << 16
	largeStack           = 1 << 26
)

func (d *loopDraft) hoistProducts(b *Builder) {
	stacks := map[*Value]*Value{}
	for _, sequence := range d.sequences {
		stacks[sequence.parameter] = sequence.input
	}
	hoisted := map[*Node]bool{}
	for _, n := range d.leadingToProducts() {
		stacks[n.Outputs[0]] = d.forAllTurns(b, n, stacks)
		if n.Op.Name == "dot" {
			hoisted[n] = true
			d.sequences = append(d.sequences, binding{n.Outputs[0], stacks[n.Outputs[0]]})
		}
	}
	d.nodes = slices.DeleteFunc(d.nodes, func(n *Node) bool { return hoisted[n] })
}

// leadingToProducts returns the products that can be hoisted, and the nodes between them and the sequences.
func (d *loopDraft) leadingToProducts() []*Node {
	stackable := valueSet{}
	for _, sequence := range d.sequences {
		stackable.add(sequence.parameter)
	}
	needsCarry := func(v *Value) bool { return d.varying[v] && !stackable[v] }
	var candidates []*Node
	for _, n := range d.nodes {
		if d.canStack(n) && !slices.ContainsFunc(n.Inputs, needsCarry) {
			stackable.add(n.Outputs[0])
			candidates = append(candidates, n)
		}
	}
	var leading []*Node
	wanted := valueSet{}
	for _, n := range slices.Backward(candidates) {
		if n.Op.Name == "dot" || wanted[n.Outputs[0]] {
			wanted.add(n.Inputs...)
			leading = append(leading, n)
		}
	}
	slices.Reverse(leading)
	return leading
}

// canStack reports whether forAllTurns knows the node.
func (d *loopDraft) canStack(n *Node) bool {
	if len(n.Outputs) != 1 || (n.guard != nil && n.guard != d.guard) {
		return false
	}
	result := n.Outputs[0].Shape
	stack := slices.Concat(tensor.Shape{d.length}, result)
	if stack.Check() != nil || (result.Size() > largeTurn && stack.Size() > largeStack) {
		return false
	}
	switch n.Op.Name {
	case "dot":
		return len(result) == 2 && result[1] <= widestHoistedProduct && !n.Attrs.Bool("transpose_a") && !d.varying[n.Inputs[1]]
	case "gather":
		return n.Attrs.Int("axis") == 0 && !d.varying[n.Inputs[0]]
	case "reshape", "slice":
		return true
	}
	return n.Op.Elementwise
}

// forAllTurns returns the stack of a node's result, given those of its varying inputs.
func (d *loopDraft) forAllTurns(b *Builder, n *Node, stacks map[*Value]*Value) *Value {
	defer func(origin Origin) { b.Origin = origin }(b.Origin)
	b.Origin = n.Origin
	stacked := slices.Concat(tensor.Shape{d.length}, n.Outputs[0].Shape)
	first := stacks[n.Inputs[0]]
	switch n.Op.Name {
	case "dot":
		return b.Reshape(b.Call("dot", n.Attrs, b.joinTurns(first), n.Inputs[1]), stacked)
	case "gather":
		return b.Op("gather", n.Inputs[0], stacks[n.Inputs[1]])
	case "reshape":
		return b.Reshape(first, stacked)
	case "slice":
		return b.Call("slice", Attrs{"axis": n.Attrs.Int("axis") + 1, "begin": n.Attrs.Int("begin"), "end": n.Attrs.Int("end")}, first)
	}
	operands := slices.Clone(n.Inputs)
	for i, input := range n.Inputs {
		if d.varying[input] { // its turns must line up with the result's when it broadcasts
			ones := slices.Repeat(tensor.Shape{1}, len(stacked)-1-len(input.Shape))
			operands[i] = b.Reshape(stacks[input], slices.Concat(stacked[:1], ones, input.Shape))
		}
	}
	return b.Call(n.Op.Name, n.Attrs, operands...)
}

// joinTurns makes one axis of a stack's first two.
func (b *Builder) joinTurns(stack *Value) *Value {
	return b.Reshape(stack, slices.Concat(tensor.Shape{stack.Shape[0] * stack.Shape[1]}, stack.Shape[2:]))
}
