package model

import (
	"slices"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// A loss or a metric knows nothing of ignored labels, and may add up several labels itself, as a mean over
// the last axis does. This file reads the graph that it traced, and goes back through such sums to the
// term of each label. The host can then weigh those terms, or leave them out, whoever wrote the plugin.

// dependence says how a value follows from the labels.
type dependence int

const (
	onNoLabel dependence = iota
	// onOwnLabel means that each element depends on the label at its own position, and no other.
	onOwnLabel
	onManyLabels
)

// termFinder splits the results of one plugin's call. The trace must have rows.
type termFinder struct {
	t          *trace.Tracer
	labels     *graph.Value
	dependence map[*graph.Value]dependence
	// varies marks the values that depend on the labels or the predictions.
	varies map[*graph.Value]bool
	terms  map[*graph.Value]*graph.Value
}

// newTermFinder reads the nodes from first on.
func newTermFinder(t *trace.Tracer, first int, predictions, labels *graph.Value) *termFinder {
	f := &termFinder{
		t: t, labels: labels, dependence: map[*graph.Value]dependence{labels: onOwnLabel},
		varies: map[*graph.Value]bool{predictions: true, labels: true}, terms: map[*graph.Value]*graph.Value{},
	}
	for _, n := range t.Nodes()[first:] {
		inherited, varies := onNoLabel, false
		for i, input := range n.Inputs {
			own := f.dependence[input]
			if own == onOwnLabel && !f.keepsPositions(n, i) {
				own = onManyLabels
			}
			inherited = max(inherited, own)
			varies = varies || f.varies[input]
		}
		for _, output := range n.Outputs {
			f.dependence[output], f.varies[output] = inherited, varies
		}
	}
	return f
}

// labelAxes returns how many of a shape's first axes hold a position for each label, or -1.
func (f *termFinder) labelAxes(shape tensor.Shape) int {
	for rank := range len(shape) + 1 {
		if shape[:rank].Size() == f.labels.Shape.Size() {
			return rank
		}
	}
	return -1
}

// keepsPositions reports whether a node leaves what one of its inputs has at each label's position at that position.
func (f *termFinder) keepsPositions(n *graph.Node, input int) bool {
	if len(n.Outputs) != 1 {
		return false
	}
	from, to := n.Inputs[input].Shape, n.Outputs[0].Shape
	axes := f.labelAxes(from)
	switch op := n.Op.Name; {
	case f.labelAxes(to) < 0:
		return false
	case op == "reshape", op == "one_hot", op == "softmax_cross_entropy":
		return true
	case op == "gather":
		return input == 1 && n.Attrs.Int("axis") == 0
	case n.Op.Reduction:
		return !slices.ContainsFunc(n.Attrs.Ints("axes"), func(axis int) bool { return axis < axes && from[axis] > 1 })
	case op == "broadcast_to", n.Op.Elementwise, !n.Op.Primitive():
		return from.Size() == to.Size() || len(from) == len(to) && from[:axes].Equal(to[:axes])
	}
	return false
}

// termsOf returns a float32 term for each label, in the labels' shape, whose sum is that of v. It is nil if there are none.
func (f *termFinder) termsOf(v *graph.Value) *graph.Value {
	terms, known := f.terms[v]
	if !known {
		terms = f.split(v)
		f.terms[v] = terms
	}
	return terms
}

func (f *termFinder) split(v *graph.Value) *graph.Value {
	t, in := f.t, v.Node.Inputs
	if f.dependence[v] != onManyLabels && f.labelAxes(v.Shape) >= 0 {
		return sumByLabel(t, v, f.labels.Shape)
	}
	isFactor := func(operand *graph.Value) bool { return operand.Shape.Size() == 1 && !f.varies[operand] }
	apply := func(op string, operand, factor *graph.Value) *graph.Value {
		terms := f.termsOf(operand)
		if terms == nil {
			return nil
		}
		return t.Op(op, terms, t.Reshape(t.Cast(factor, tensor.Float32), nil))
	}
	switch op := v.Node.Op.Name; {
	case op == "sum", op == "reshape", op == "cast" && v.DType.IsFloat():
		return f.termsOf(in[0])
	case op == "neg":
		return apply("mul", in[0], t.Scalar(tensor.Float32, -1))
	case (op == "mul" || op == "div" && v.DType.IsFloat()) && isFactor(in[1]):
		return apply(op, in[0], in[1])
	case op == "mul" && isFactor(in[0]):
		return apply(op, in[1], in[0])
	case (op == "add" || op == "sub") && in[0].Shape.Size() == v.Shape.Size() && in[1].Shape.Size() == v.Shape.Size():
		left, right := f.termsOf(in[0]), f.termsOf(in[1])
		if left != nil && right != nil {
			return t.Op(op, left, right)
		}
	}
	return nil
}

// sumByLabel adds up the values at each label's position, which are on v's last axes.
func sumByLabel(t *trace.Tracer, v *graph.Value, labels tensor.Shape) *graph.Value {
	v = t.Cast(v, tensor.Float32)
	if each := v.Shape.Size() / labels.Size(); each != 1 {
		v = t.Call("sum", graph.Attrs{"axes": 1}, t.Reshape(v, tensor.Shape{labels.Size(), each}))
	}
	return t.Reshape(v, labels)
}
