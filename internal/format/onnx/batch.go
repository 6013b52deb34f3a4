package onnx

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Two traces show how each size follows the batch. Their row counts are primes that no layer is likely to treat specially.
const firstRows, secondRows = 101, 103

// checkedRows are further batch sizes whose traces must be what the first two predict.
var checkedRows = []int{1, 2, 3, 256}

// length is an integer that is perRow * rows + base.
type length struct{ perRow, base int }

func (l length) fixed() bool     { return l.perRow == 0 }
func (l length) at(rows int) int { return l.perRow*rows + l.base }

func (l length) String() string {
	name := "batch"
	if l.perRow != 1 {
		name = fmt.Sprintf("%d*batch", l.perRow)
	}
	if l.base != 0 {
		name += fmt.Sprintf("%+d", l.base)
	}
	return name
}

// sizes says how a graph, traced at firstRows, follows the batch. It holds each node's twin from the
// trace at secondRows. A node that has none stays as it is.
type sizes map[*graph.Node]*graph.Node

func (s sizes) twin(n *graph.Node) *graph.Node {
	if twin := s[n]; twin != nil {
		return twin
	}
	return n
}

func fitLength(first, second int) length {
	perRow := (second - first) / (secondRows - firstRows)
	return length{perRow, first - perRow*firstRows}
}

func (s sizes) shape(v *graph.Value) []length {
	shape := make([]length, len(v.Shape))
	for axis, other := range s.twin(v.Node).Outputs[v.Index].Shape {
		shape[axis] = fitLength(v.Shape[axis], other)
	}
	return shape
}

func (s sizes) shapeAt(v *graph.Value, rows int) (shape tensor.Shape) {
	for _, l := range s.shape(v) {
		shape = append(shape, l.at(rows))
	}
	return shape
}

func (s sizes) attr(n *graph.Node, name string) length {
	return fitLength(n.Attrs.Int(name), s.twin(n).Attrs.Int(name))
}

// scaling returns a literal as factor * rows^power. The power is 1 for a count of rows, -1 for a
// mean's weight, and 0 for all others, which have no factor.
func (s sizes) scaling(n *graph.Node) (factor float64, power int) {
	first, second := n.Attrs.Literal(), s.twin(n).Attrs.Literal()
	switch {
	case first.Shape.Size() != 1 || second.Shape.Size() != 1 || bytes.Equal(first.Data, second.Data):
		return 0, 0
	case math.Abs(second.At(0)) > math.Abs(first.At(0)):
		return first.At(0) / firstRows, 1
	}
	return first.At(0) * firstRows, -1
}

// literalIs reports whether literal n has the given value for that many rows.
func (s sizes) literalIs(n *graph.Node, rows int, value *tensor.Tensor) bool {
	factor, power := s.scaling(n)
	if power == 0 {
		return bytes.Equal(n.Attrs.Literal().Data, value.Data)
	}
	const rounding = 1e-6
	want := factor * math.Pow(float64(rows), float64(power))
	return len(value.Data) > 0 && math.Abs(value.At(0)-want) <= rounding*math.Abs(want) && (value.DType.IsFloat() || factor == math.Trunc(factor))
}

// generalize returns the lowered graph and how it follows the batch size.
func generalize(source Source) (*graph.Graph, sizes, error) {
	trace := func(rows int) (*graph.Graph, error) {
		t, err := source.Trace(rows)
		if err != nil {
			return nil, fmt.Errorf("with batches of %d: %w; %s", rows, err, fixAdvice)
		}
		return lower(t)
	}
	if source.Fixed {
		t, err := source.Trace(source.Rows)
		if err != nil {
			return nil, nil, err
		}
		g, err := lower(t)
		return g, nil, err
	}
	first, err := trace(firstRows)
	if err != nil {
		return nil, nil, err
	}
	var s sizes
	for _, rows := range slices.Concat([]int{secondRows, source.Rows}, checkedRows) {
		other, err := trace(rows)
		if err == nil && s == nil {
			s, err = pair(first, other)
		}
		if err == nil {
			err = (&check{sizes: s, first: first, traced: other, rows: rows, matched: sizes{}}).values(first.Outputs, other.Outputs)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return first, s, nil
}

const fixAdvice = "export for one batch size with --batch-size"

func differs(n *graph.Node, rows int) error {
	return n.Failed(fmt.Errorf("it computes something else for batches of %d and %d, not just in proportion to them (op %s); "+
		"take the row count as a tensor and reshape with -1, or %s", firstRows, rows, n.Op.Name, fixAdvice))
}

func pair(first, second *graph.Graph) (sizes, error) {
	s := sizes{}
	for i, n := range first.Nodes[:min(len(first.Nodes), len(second.Nodes))] {
		twin := second.Nodes[i]
		if n.Op != twin.Op || n.Origin != twin.Origin || len(n.Outputs[0].Shape) != len(twin.Outputs[0].Shape) {
			// The layer that differs is the one with more ops in the second trace, if there is one.
			if twin.Origin != n.Origin && opsOf(second, twin.Origin) > opsOf(first, twin.Origin) {
				n = twin
			}
			return nil, differs(n, secondRows)
		}
		s[n] = twin
	}
	return s, nil
}

func opsOf(g *graph.Graph, origin graph.Origin) (count int) {
	for _, n := range g.Nodes {
		if n.Origin == origin {
			count++
		}
	}
	return count
}

// check compares a graph, as sizes says it is for that many rows, with the one that was traced for them.
type check struct {
	sizes
	first, traced *graph.Graph
	rows          int
	matched       map[*graph.Node]*graph.Node
}

func (c *check) values(predicted, traced []*graph.Value) error {
	for i, v := range predicted {
		v, other := c.skipIdle(v, c.sizes), c.skipIdle(traced[i], nil)
		if err := c.nodes(v.Node, other.Node); err != nil {
			return err
		}
	}
	return nil
}

func (c *check) nodes(n, other *graph.Node) error {
	if c.matched[n] == other {
		return nil
	}
	if c.matched[n] != nil || n.Op != other.Op || len(n.Inputs) != len(other.Inputs) {
		if opsOf(c.traced, other.Origin) > opsOf(c.first, other.Origin) {
			n = other
		}
		return differs(n, c.rows)
	}
	c.matched[n] = other
	// Inputs come first, so that the error names the earliest layer that differs.
	if err := c.values(n.Inputs, other.Inputs); err != nil {
		return err
	}
	result := tensor.Type{DType: n.Outputs[0].DType, Shape: c.shapeAt(n.Outputs[0], c.rows)}
	if !result.Equal(other.Outputs[0].Type) || settings(n) != settings(other) || c.attr(n, "begin").at(c.rows) != other.Attrs.Int("begin") ||
		(n.Op.Name == "literal" && !c.literalIs(n, c.rows, other.Attrs.Literal())) {
		return differs(n, c.rows)
	}
	return nil
}

// skipIdle looks through ops that change nothing at this batch size, which a trace may or may not record.
func (c *check) skipIdle(v *graph.Value, s sizes) *graph.Value {
	for {
		n := v.Node
		idle := n.Op.Name == "reshape" || n.Op.Name == "broadcast_to"
		if n.Op.Name == "mul" && n.Inputs[1].Node.Op.Name == "literal" {
			idle = s.literalIs(n.Inputs[1].Node, c.rows, tensor.Scalar(v.DType, 1))
		}
		if !idle || !s.shapeAt(v, c.rows).Equal(s.shapeAt(n.Inputs[0], c.rows)) {
			return v
		}
		v = n.Inputs[0]
	}
}

// settings describes the attributes that may not follow the batch size.
func settings(n *graph.Node) string {
	a := maps.Clone(n.Attrs)
	for _, name := range []string{"shape", "length", "depth", "begin", "end", "value"} {
		delete(a, name)
	}
	if n.Op.Window {
		window := graph.WindowOf(n)
		window.Batch = 0
		a["window"] = window
	}
	return a.Key()
}
