package memory

// A head's loop is a while over a list of row numbers, with the rows that count at its start. Each turn gathers a block of them from
// the inputs, runs the members on it, and puts the results in carries: into their rows, or onto a total. The last block is filled up
// with copies of a real row, so that it holds nothing that the batch does not. Their results are dropped.

import (
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// mostExactInteger is the last of the whole numbers that float32 holds without a gap.
const mostExactInteger = 1 << 24

// blockLoop builds the loop of one phase.
type blockLoop struct {
	*head
	outer *graph.Builder
	// copies maps the old graph's values to those of outer.
	copies    *graph.Rewriter
	blockRows int

	body graph.Builder
	// inputs are the operands of the loop's node, and parameters what stands for its invariants in the body.
	inputs     []*graph.Value
	parameters map[*graph.Value]*graph.Value
	// blocks holds a turn's part of each of the old graph's values.
	blocks map[*graph.Value]*graph.Value
	// sources has the row that each row of a block is read from, and targets the same with Padding for those that only fill it up.
	sources, targets *graph.Value
}

// add adds the loop to outer, and makes its results stand for exits. mask is nil if every row counts.
func (l *blockLoop) add(exits []*graph.Value, mask *graph.Value) error {
	if len(exits) == 0 {
		return nil
	}
	outer, b := l.outer, &l.body
	outer.Origin, b.Origin = l.product.Origin, l.product.Origin
	l.parameters, l.blocks = map[*graph.Value]*graph.Value{}, map[*graph.Value]*graph.Value{}
	order, count := l.listRows(mask)
	start := outer.Scalar(tensor.Int32, 0)
	l.addParameter(outer.Op("less", start, count))
	offset := l.addParameter(start)
	carries := make([]*graph.Value, len(exits))
	for i, v := range exits {
		carries[i] = l.addParameter(outer.Fill(l.carryType(v), 0))
	}

	l.chooseRows(l.invariant(order), l.invariant(count), offset)
	for _, n := range l.membersFor(exits) {
		first := b.Len()
		b.Origin = n.Origin
		l.blocks[n.Outputs[0]] = l.compute(n)
		for _, added := range b.Nodes()[first:] {
			added.GradientOf = n.GradientOf
		}
	}
	next := b.Add(offset, b.Like(offset, float64(l.blockRows)))
	outputs := []*graph.Value{b.Op("less", next, l.invariant(count)), next}
	for i, v := range exits {
		b.Origin = v.Node.Origin
		part := b.Cast(l.blocks[v], carries[i].DType)
		if l.isTotal(v) {
			outputs = append(outputs, b.Add(carries[i], part))
		} else {
			outputs = append(outputs, b.Scatter("update", carries[i], l.targets, part))
		}
	}
	body, err := b.Finish(outputs, nil)
	if err != nil {
		return err
	}

	attrs := graph.Attrs{"body": body, "carries": len(outputs), "max_turns": divideUp(int(l.rows), l.blockRows)}
	last := outer.Copy(&graph.Node{Op: graph.Lookup("while"), Attrs: attrs, Outputs: outputs, Origin: l.product.Origin}, l.inputs)
	for i, result := range last[len(last)-len(exits):] {
		v := exits[i]
		outer.Origin = v.Node.Origin
		l.copies.Replace(v, outer.Reshape(outer.Cast(result, v.DType), v.Shape))
	}
	return outer.Err()
}

// listRows returns the numbers of the rows, in whole blocks, and how many of the first ones count.
func (l *blockLoop) listRows(mask *graph.Value) (order, count *graph.Value) {
	b, rows := l.outer, int(l.rows)
	if mask == nil {
		order = b.Call("iota", graph.Attrs{"length": rows})
		count = b.Scalar(tensor.Int32, float64(rows))
	} else {
		counts := b.Cast(b.Reshape(l.copies.Value(mask), tensor.Shape{rows}), tensor.Int32)
		order = b.Call("argsort", graph.Attrs{"descending": true}, counts)
		count = b.Sum(counts)
	}
	return b.Pad(order, 0, 0, divideUp(rows, l.blockRows)*l.blockRows-rows, 0), count
}

// chooseRows sets the sources and targets of the turn that starts at an offset into the order.
func (l *blockLoop) chooseRows(order, count, offset *graph.Value) {
	b := &l.body
	listed := b.Call("dynamic_slice", graph.Attrs{"axis": 0, "length": l.blockRows}, order, offset)
	counts := b.Op("less", b.Add(b.Call("iota", graph.Attrs{"length": l.blockRows}), offset), count)
	l.sources = b.Select(counts, listed, b.Call("slice", graph.Attrs{"axis": 0, "end": 1}, listed))
	l.targets = b.Select(counts, listed, b.Like(listed, graph.Padding))
}

// carryType is wide enough that a total is rounded to 16 bits only at the end, and is a number, as a scatter needs.
func (l *blockLoop) carryType(v *graph.Value) tensor.Type {
	switch {
	case l.isTotal(v) && v.DType.IsHalf():
		return tensor.Type{DType: tensor.Float32, Shape: v.Shape}
	case l.isTotal(v):
		return v.Type
	case v.DType == tensor.Bool:
		return tensor.Type{DType: tensor.Int32, Shape: withRows(int(l.rows), l.rows.rowShape(v))}
	}
	return tensor.Type{DType: v.DType, Shape: withRows(int(l.rows), l.rows.rowShape(v))}
}

func withRows(count int, row tensor.Shape) tensor.Shape {
	return slices.Concat(tensor.Shape{count}, row)
}

// addParameter passes a value of outer to the body.
func (l *blockLoop) addParameter(input *graph.Value) *graph.Value {
	l.inputs = append(l.inputs, input)
	return l.body.Parameter(len(l.inputs)-1, input.Type, true)
}

// invariant is addParameter for a value that may be asked for again.
func (l *blockLoop) invariant(input *graph.Value) *graph.Value {
	if l.parameters[input] == nil {
		l.parameters[input] = l.addParameter(input)
	}
	return l.parameters[input]
}

// membersFor returns the members that lead to exits within a loop, in the graph's order.
func (l *blockLoop) membersFor(exits []*graph.Value) []*graph.Node {
	needed := map[*graph.Node]bool{}
	for _, v := range exits {
		needed[v.Node] = true
	}
	var nodes []*graph.Node
	for _, n := range slices.Backward(l.graph.Nodes) {
		if !needed[n] {
			continue
		}
		nodes = append(nodes, n)
		for i, input := range n.Inputs {
			if l.staysInLoop(n, i) {
				needed[input.Node] = true
			}
		}
	}
	slices.Reverse(nodes)
	return nodes
}

// gather returns a turn's rows of a value of outer.
func (l *blockLoop) gather(input *graph.Value) *graph.Value {
	rows := l.outer.Reshape(input, withRows(int(l.rows), l.rows.rowShape(input)))
	return l.body.Op("gather", l.invariant(rows), l.sources)
}

// operand returns what a member reads of one input in a turn.
func (l *blockLoop) operand(n *graph.Node, i int) *graph.Value {
	input, result := n.Inputs[i], n.Outputs[0]
	if l.staysInLoop(n, i) {
		return l.blocks[input]
	}
	outside := l.copies.Value(input)
	switch use := l.forms[n.ID].uses[i]; {
	case use == byRow:
		return l.gather(outside)
	case use == repeated:
		axes := l.rows.axes(result.Shape)
		return l.gather(l.outer.BroadcastTo(outside, slices.Concat(result.Shape[:axes], aligned(input, result)[axes:])))
	case n.Op.Contraction:
		return l.weight(outside)
	case n.Op.AlongAxis:
		return l.invariant(outside)
	}
	row := input.Shape[max(0, len(input.Shape)-len(l.rows.rowShape(result))):] // without the axes that it is broadcast along
	return l.invariant(l.outer.Reshape(outside, row))
}

// weight passes a product's second operand as it is stored. The body transposes and widens it,
// which a device can do within the product. Before the loop, that would take a copy of the whole.
func (l *blockLoop) weight(v *graph.Value) *graph.Value {
	n := v.Node
	if n.Op.Name == "transpose" || n.Op.Name == "cast" && n.Inputs[0].Bytes() < v.Bytes() {
		return l.body.Copy(n, []*graph.Value{l.weight(n.Inputs[0])})[0]
	}
	return l.invariant(v)
}

// compute returns a member's result for a turn's rows.
func (l *blockLoop) compute(n *graph.Node) *graph.Value {
	b, result := &l.body, n.Outputs[0]
	operands := make([]*graph.Value, len(n.Inputs))
	for i := range operands {
		operands[i] = l.operand(n, i)
	}
	shape := result.Shape
	if l.isTotal(result) {
		l.dropFillers(operands)
	} else {
		shape = withRows(l.blockRows, l.rows.rowShape(result))
	}
	attrs := maps.Clone(n.Attrs)
	rowAxes := l.rows.axes(n.Inputs[0].Shape)
	switch name := n.Op.Name; {
	case name == "reshape":
		return b.Reshape(operands[0], shape)
	case name == "broadcast_to":
		return b.BroadcastTo(operands[0], shape)
	case name == "one_hot" && attrs.Int("depth") <= mostExactInteger:
		return l.oneHot(operands[0], attrs.Int("depth"), result.DType)
	case n.Op.Reduction:
		attrs["axes"] = blockAxes(attrs.Ints("axes"), rowAxes, l.isTotal(result))
	case n.Op.AlongAxis, name == "scatter_along":
		attrs["axis"] = attrs.Int("axis") - rowAxes + 1
	}
	return b.Reshape(b.Call(n.Op.Name, attrs, operands...), shape)
}

// blockAxes renumbers the axes of a reduction for an operand whose rows are one axis.
func blockAxes(axes []int, rowAxes int, overRows bool) []int {
	renumbered := []int{}
	if overRows {
		renumbered = append(renumbered, 0)
	}
	for _, axis := range axes {
		if axis >= rowAxes {
			renumbered = append(renumbered, axis-rowAxes+1)
		}
	}
	return renumbered
}

// dropFillers keeps the rows that fill up a block out of a total. For a product, zeros in the smaller operand do that.
func (l *blockLoop) dropFillers(operands []*graph.Value) {
	b, smaller := &l.body, 0
	if len(operands) > 1 && operands[1].Bytes() < operands[0].Bytes() {
		smaller = 1
	}
	ones := slices.Repeat(tensor.Shape{1}, len(operands[smaller].Shape)-1)
	counts := b.Op("not_equal", l.targets, b.Like(l.targets, graph.Padding))
	operands[smaller] = b.Mask(b.Reshape(counts, withRows(l.blockRows, ones)), operands[smaller])
}

// oneHot is the op as a comparison of floats, which a device fuses into what reads it, and never stores.
// The gather checks the indices. The classes are numbered from 1, since it gives 0 for Padding.
func (l *blockLoop) oneHot(indices *graph.Value, depth int, dtype tensor.DType) *graph.Value {
	b := &l.body
	fromZero := l.outer.Call("iota", graph.Attrs{"length": depth, "dtype": tensor.Float32})
	classes := l.invariant(l.outer.Add(fromZero, l.outer.Like(fromZero, 1)))
	own := b.Reshape(b.Op("gather", classes, indices), slices.Concat(indices.Shape, tensor.Shape{1}))
	return b.Cast(b.Op("equal", own, classes), dtype)
}
