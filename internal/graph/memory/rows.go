package memory

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// rowCount is the number of rows of a head's product. A value has those rows if its first axes multiply
// to that number: [batch, time, classes] has the rows of [batch * time, classes].
type rowCount int

// axes returns how many of a shape's first axes count the rows, or 0 if it does not have them.
func (r rowCount) axes(shape tensor.Shape) int {
	if shape.Size() == 0 {
		return 0
	}
	for count := range len(shape) {
		if shape[:count+1].Size() == int(r) {
			return count + 1
		}
	}
	return 0
}

// rowShape returns the shape of one of v's rows.
func (r rowCount) rowShape(v *graph.Value) tensor.Shape { return v.Shape[r.axes(v.Shape):] }

// use is how a node reads one of its inputs.
type use uint8

const (
	// byRow reads each row of the input for the same row of the result.
	byRow use = iota
	// whole reads all of the input for every row, as of a weight.
	whole
	// repeated broadcasts the input along only some of the axes that count the rows.
	repeated
)

// form describes a node that can run on some of the rows at a time.
type form struct {
	uses []use
	// isTotal says that the result has no rows, but is a sum over them.
	isTotal bool
}

// keepsRows reports whether each row of the node's result follows from that row of its inputs. The form may be nil.
func (f *form) keepsRows() bool { return f != nil && !f.isTotal }

// formOf returns nil for a node that mixes the rows, or does not have them.
func (r rowCount) formOf(n *graph.Node) *form {
	if len(n.Outputs) != 1 || len(n.Inputs) == 0 || n.Origin.OnHost {
		return nil
	}
	f := &form{uses: make([]use, len(n.Inputs))}
	in, out := r.axes(n.Inputs[0].Shape), r.axes(n.Outputs[0].Shape)
	fits := false
	switch name := n.Op.Name; {
	case n.Op.Elementwise, name == "broadcast_to":
		fits = out > 0
		for i, input := range n.Inputs {
			f.uses[i] = broadcastUse(aligned(input, n.Outputs[0])[:out], n.Outputs[0].Shape[:out])
		}
	case name == "reshape", name == "one_hot", name == "softmax_cross_entropy":
		fits = in > 0 && out > 0
	case name == "dot":
		p := graph.ProductOf(n)
		f.isTotal = p.TransposeA
		fits = len(n.Inputs[0].Shape) == 2 && in == 1 && n.Outputs[0].Shape.Size() > 0 && (!p.TransposeA || !p.TransposeB)
		if !f.isTotal {
			f.uses[1] = whole
		}
	case n.Op.Reduction:
		rowsLeft := graph.KeptShape(n.Inputs[0].Shape, n.Attrs.Ints("axes"))[:in].Size()
		f.isTotal = rowsLeft == 1
		fits = in > 0 && (rowsLeft == int(r) || f.isTotal && name == "sum")
	case n.Op.AlongAxis, name == "scatter_along":
		fits = in > 0 && out > 0 && n.Attrs.Int("axis") >= in
		if n.Op.Indices != nil && name != "gather_along" && name != "scatter_along" { // only those have indices for each line
			f.uses[n.Op.Indices.Input] = whole
		}
	}
	isEmpty := func(v *graph.Value) bool { return v.Shape.Size() == 0 }
	if !fits || slices.ContainsFunc(n.Inputs, isEmpty) {
		return nil
	}
	return f
}

// aligned returns the shape of an operand with as many axes as the result that it broadcasts to.
func aligned(operand, result *graph.Value) tensor.Shape {
	ones := slices.Repeat(tensor.Shape{1}, len(result.Shape)-len(operand.Shape))
	return slices.Concat(ones, operand.Shape)
}

// broadcastUse compares the axes that count a result's rows with those of an operand.
func broadcastUse(operand, result tensor.Shape) use {
	switch {
	case operand.Equal(result):
		return byRow
	case operand.Size() == 1:
		return whole
	}
	return repeated
}
