package memory

// Generation reads the logits of a prompt's last token alone. Taking one row commutes with each node that treats the rows on
// their own, so the slice moves up through those whose other rows nothing reads. That is the head, and the end of the last block.

import (
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// SliceEarly returns a graph that computes only the row that g gives. That is g itself, unless its one output is a dynamic_slice
// of one row.
func SliceEarly(g *graph.Graph) (*graph.Graph, error) {
	if len(g.Outputs) != 1 {
		return g, nil
	}
	slice := g.Outputs[0].Node
	if slice.Op.Name != "dynamic_slice" || slice.Attrs.Int("axis") != 0 || slice.Attrs.Int("length") != 1 {
		return g, nil
	}
	s := rowSlicer{rows: rowCount(slice.Inputs[0].Shape[0]), sliced: map[*graph.Value]*graph.Value{}}
	if s.rows == 1 {
		return g, nil
	}
	s.findMembers(g, slice)
	s.copies = &graph.Rewriter{Rule: func(n *graph.Node, inputs []*graph.Value) []*graph.Value {
		if n != slice {
			return s.b.Clone(n, inputs)
		}
		s.offset = inputs[1]
		for _, member := range s.members {
			s.b.Origin = member.Origin
			s.sliced[member.Outputs[0]] = s.compute(member)
		}
		return []*graph.Value{s.b.Reshape(s.rowOf(n.Inputs[0]), n.Outputs[0].Shape)}
	}}
	s.copies.Rewrite(g.Nodes...)
	return s.b.Finish(s.copies.Values(g.Outputs), s.copies.Updates(g.Updates))
}

// rowSlicer copies a graph, and computes its members for one row. Nothing then reads their whole copies, so Finish drops those.
type rowSlicer struct {
	rows rowCount
	// members is in the graph's order.
	members []*graph.Node

	b      graph.Builder
	copies *graph.Rewriter
	offset *graph.Value
	// sliced holds the row of the old graph's values, with a first axis of 1.
	sliced map[*graph.Value]*graph.Value
}

// findMembers finds the nodes that keep the rows, and whose results reach nothing but the slice.
func (s *rowSlicer) findMembers(g *graph.Graph, slice *graph.Node) {
	neededWhole := map[*graph.Value]bool{slice.Inputs[1]: true}
	for _, v := range g.Results() {
		neededWhole[v] = true
	}
	neededByRow := map[*graph.Value]bool{slice.Inputs[0]: true}
	for _, n := range slices.Backward(g.Nodes) {
		if n == slice {
			continue
		}
		f := s.rows.formOf(n)
		// A node with indices checks all of them, whichever results are read.
		isMember := f.keepsRows() && n.Op.Indices == nil && !slices.Contains(f.uses, repeated) &&
			neededByRow[n.Outputs[0]] && !neededWhole[n.Outputs[0]]
		for i, input := range n.Inputs {
			if isMember && f.uses[i] == byRow {
				neededByRow[input] = true
			} else {
				neededWhole[input] = true
			}
		}
		if isMember {
			s.members = append(s.members, n)
		}
	}
	slices.Reverse(s.members)
}

// rowOf slices a value that is computed whole, when it is first asked for.
func (s *rowSlicer) rowOf(v *graph.Value) *graph.Value {
	if s.sliced[v] == nil {
		all := s.b.Reshape(s.copies.Value(v), withRows(int(s.rows), s.rows.rowShape(v)))
		s.sliced[v] = s.b.Call("dynamic_slice", graph.Attrs{"axis": 0, "length": 1}, all, s.offset)
	}
	return s.sliced[v]
}

// compute returns the row of a member's result.
func (s *rowSlicer) compute(n *graph.Node) *graph.Value {
	b, result, uses := &s.b, n.Outputs[0], s.rows.formOf(n).uses
	row := s.rows.rowShape(result)
	operands := make([]*graph.Value, len(n.Inputs))
	for i, input := range n.Inputs {
		switch {
		case uses[i] == byRow:
			operands[i] = s.rowOf(input)
		case n.Op.Contraction:
			operands[i] = s.copies.Value(input)
		default: // without the axes that it is broadcast along
			operands[i] = b.Reshape(s.copies.Value(input), input.Shape[max(0, len(input.Shape)-len(row)):])
		}
	}
	shape := withRows(1, row)
	attrs := maps.Clone(n.Attrs)
	rowAxes := s.rows.axes(n.Inputs[0].Shape)
	switch {
	case n.Op.Name == "reshape":
		return b.Reshape(operands[0], shape)
	case n.Op.Name == "broadcast_to":
		return b.BroadcastTo(operands[0], shape)
	case n.Op.Reduction:
		attrs["axes"] = blockAxes(attrs.Ints("axes"), rowAxes, false)
	case n.Op.AlongAxis:
		attrs["axis"] = attrs.Int("axis") - rowAxes + 1
	}
	return b.Reshape(b.Call(n.Op.Name, attrs, operands...), shape)
}
