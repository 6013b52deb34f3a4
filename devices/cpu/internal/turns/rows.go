package turns

// The rows of a batch seldom meet in a recurrence. Then each thread can take some of them through all turns, in a lane of its own:
// it never waits for another, and no value moves between the cores' caches. The price is that each lane reads the whole weights.
//
// A lane has a copy of the body for fewer rows. The copy is made from the outputs back: a node that treats each row on its own
// asks for its operands' rows. Any other value is computed whole and sliced, provided that this repeats no part of the recurrence.

import (
	"maps"
	"slices"

	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
)

// Lane is a share of the rows of a body.
type Lane struct {
	// Body is for the rows from Begin up to End, of so many.
	Body             *graph.Graph
	Begin, End, Rows int
	// Split tells the parameters that are the lane's own rows. All carries and outputs are, and no invariant is.
	Split []bool
}

// SplitRows returns the lanes of a node's simplified body, or nil if its rows meet or it is faster as a whole.
func SplitRows(n *graph.Node, body *graph.Graph, threads int) []Lane {
	if (n.Op.Name != "scan" && !IsChain(n)) || len(body.Outputs) == 0 || len(body.Outputs[0].Shape) == 0 {
		return nil
	}
	s := splitter{body: body, rows: body.Outputs[0].Shape[0]}
	count := countLanes(body, n.Turns(), s.rows, threads)
	if count < 2 || !s.survey(n.Attrs.Int("carries"), n.Attrs.Int("sequences")) {
		return nil
	}
	lanes := make([]Lane, count)
	for i := range lanes {
		lanes[i] = s.lane(s.rows*i/count, s.rows*(i+1)/count)
	}
	return lanes
}

type splitter struct {
	body *graph.Graph
	rows int
	// split holds the parameters that a lane gets its own rows of.
	split valueSet
	// inPart and inWhole hold the values that a lane needs its rows of, and all of.
	inPart, inWhole valueSet
}

func (s *splitter) hasRows(v *graph.Value) bool { return len(v.Shape) > 0 && v.Shape[0] == s.rows }

// survey reports whether the body can be split.
func (s *splitter) survey(carries, sequences int) bool {
	lacksRows := func(v *graph.Value) bool { return !s.hasRows(v) }
	if slices.ContainsFunc(s.body.Outputs, lacksRows) {
		return false
	}
	s.split = setOf(slices.DeleteFunc(slices.Clone(s.body.Parameters[:carries+sequences]), lacksRows))
	recurrent := maps.Clone(s.split)
	for _, n := range s.body.Nodes {
		if n.Body() != nil || n.CallsHost() || n.Op.OnHost {
			return false
		}
		if recurrent.spread(n) || n.Op.Contraction {
			recurrent.add(n.Outputs)
		}
	}
	s.inPart, s.inWhole = setOf(s.body.Outputs), valueSet{}
	for _, n := range slices.Backward(s.body.Nodes) {
		if s.inPart.hasAny(n.Outputs) && !s.split[n.Outputs[0]] {
			s.needRows(n)
		}
		if s.inWhole.hasAny(n.Outputs) {
			if recurrent.hasAny(n.Outputs) {
				return false
			}
			s.inWhole.add(n.Inputs)
		}
	}
	return true
}

func (s *splitter) needRows(n *graph.Node) {
	if !s.keepsRows(n) {
		s.inWhole.add(n.Outputs)
		return
	}
	for i, v := range n.Inputs {
		if s.followsRows(n, i) {
			s.inPart[v] = true
		} else {
			s.inWhole[v] = true
		}
	}
}

// keepsRows reports whether each row of a node's result needs only that row of the operands that have rows.
func (s *splitter) keepsRows(n *graph.Node) bool {
	switch {
	case len(n.Outputs) != 1 || n.Op.Indices != nil:
		return false
	case n.Op.Elementwise, n.Op.Name == "broadcast_to":
		return true
	case n.Op.AlongAxis:
		return n.Attrs.Int("axis") > 0
	case n.Op.Reduction:
		return !slices.Contains(n.Attrs.Ints("axes"), 0)
	}
	switch n.Op.Name {
	case "reshape":
		return s.hasRows(n.Inputs[0])
	case "transpose":
		return n.Attrs.Ints("permutation")[0] == 0
	case "dot":
		return len(n.Outputs[0].Shape) > 2 || !n.Attrs.Bool("transpose_a")
	}
	return false
}

// followsRows reports whether an operand of a node that keeps rows has them, and is not the same for all.
func (s *splitter) followsRows(n *graph.Node, input int) bool {
	v, rank := n.Inputs[input], len(n.Outputs[0].Shape)
	switch {
	case n.Op.Elementwise, n.Op.Name == "broadcast_to":
		return len(v.Shape) == rank && s.hasRows(v)
	case n.Op.Name == "dot":
		return input == 0 || rank > 2
	}
	return true
}

func (s *splitter) lane(begin, end int) Lane {
	b := merge.NewBuilder(len(s.body.Nodes))
	wholes := graph.Rewriter{Rule: b.Copy}
	parts := graph.Rewriter{Import: func(v *graph.Value) *graph.Value {
		slice := &graph.Node{Op: graph.Lookup("slice"), Attrs: graph.Attrs{"axis": 0, "begin": begin, "end": end}, Origin: v.Node.Origin}
		slice.Outputs = []*graph.Value{v}
		return b.Copy(withRows(slice, end-begin), []*graph.Value{wholes.Value(v)})[0]
	}}
	for _, n := range s.body.Nodes {
		if s.inWhole.hasAny(n.Outputs) {
			wholes.Rewrite(n)
		}
		if !s.inPart.hasAny(n.Outputs) || (!s.split[n.Outputs[0]] && !s.keepsRows(n)) {
			continue
		}
		inputs := wholes.Values(n.Inputs)
		for i, v := range n.Inputs {
			if s.followsRows(n, i) {
				inputs[i] = parts.Value(v)
			}
		}
		parts.Replace(n.Outputs[0], b.Copy(withRows(n, end-begin), inputs)[0])
	}

	lane := Lane{Begin: begin, End: end, Rows: s.rows}
	parameters := wholes.Values(s.body.Parameters)
	for i, v := range s.body.Parameters {
		lane.Split = append(lane.Split, s.split[v])
		switch {
		case s.split[v] && s.inPart[v]:
			parameters[i] = parts.Value(v)
		case s.split[v]: // nothing reads it
			parameters[i] = withRows(v.Node, end-begin).Outputs[0]
		}
	}
	lane.Body = b.Finish(parts.Values(s.body.Outputs), nil)
	lane.Body.Parameters = parameters
	return lane
}

// withRows returns a node like n, whose one result has another number of rows.
func withRows(n *graph.Node, rows int) *graph.Node {
	changed, result := *n, *n.Outputs[0]
	result.Node, result.Shape = &changed, result.Shape.With(0, rows)
	changed.Outputs = []*graph.Value{&result}
	if _, hasShape := n.Attrs["shape"]; hasShape {
		changed.Attrs = maps.Clone(n.Attrs)
		changed.Attrs["shape"] = []int(result.Shape)
	}
	return &changed
}
