package onnx

import (
	"bytes"
	"context"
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

// turns is how often a node runs its body at most.
func (s sizes) turns(n *graph.Node) length { return fitLength(n.Turns(), s.twin(n).Turns()) }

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
func generalize(ctx context.Context, source Source) (*graph.Graph, sizes, error) {
	trace := func(rows int) (*graph.Graph, error) {
		t, err := source.Trace(rows)
		if err != nil {
			return nil, fmt.Errorf("with batches of %d: %w; %s", rows, err, fixAdvice)
		}
		return lower(ctx, t, source.Weights)
	}
	if source.Fixed {
		t, err := source.Trace(source.Rows)
		if err != nil {
			return nil, nil, err
		}
		g, err := lower(ctx, t, source.Weights)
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
			s = sizes{}
			err = s.pair(first, other)
		}
		if err == nil {
			err = newCheck(s, first, other, rows).values(first.Outputs, other.Outputs)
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

// pair makes twins of the nodes of two graphs, and of their bodies.
func (s sizes) pair(first, second *graph.Graph) error {
	sameRank := func(a, b *graph.Value) bool { return len(a.Shape) == len(b.Shape) }
	for i, n := range first.Nodes[:min(len(first.Nodes), len(second.Nodes))] {
		twin := second.Nodes[i]
		if n.Op != twin.Op || n.Origin != twin.Origin || !slices.EqualFunc(n.Outputs, twin.Outputs, sameRank) {
			// The layer that differs is the one with more ops in the second trace, if there is one.
			if twin.Origin != n.Origin && opsOf(second, twin.Origin) > opsOf(first, twin.Origin) {
				n = twin
			}
			return differs(n, secondRows)
		}
		s[n] = twin
		if n.Body() == nil {
			continue
		}
		if err := s.pair(n.Body(), twin.Body()); err != nil {
			return err
		}
	}
	return nil
}

func opsOf(g *graph.Graph, origin graph.Origin) (count int) {
	graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
		if n.Origin == origin {
			count++
		}
	})
	return count
}

// check compares a graph, as sizes says it is for that many rows, with the one that was traced for them.
//
// It follows values back from the outputs. A trace for one row records fewer reshapes, which can change what a body takes from
// around it and which ops a conditional holds. So it looks through invariants and conditionals, whose selects it does compare.
type check struct {
	sizes
	first, traced *graph.Graph
	rows          int
	matched       map[[2]*graph.Node]bool
	// owners has the loop or the conditional of each parameter of both graphs.
	owners map[*graph.Value]*graph.Node
}

func newCheck(s sizes, first, traced *graph.Graph, rows int) *check {
	c := &check{sizes: s, first: first, traced: traced, rows: rows, matched: map[[2]*graph.Node]bool{}}
	c.owners = map[*graph.Value]*graph.Node{}
	graph.Walk(slices.Concat(first.Nodes, traced.Nodes), func(n *graph.Node, _ float64) {
		if n.Body() != nil {
			for _, parameter := range n.Body().Parameters {
				c.owners[parameter] = n
			}
		}
	})
	return c
}

func (c *check) values(predicted, traced []*graph.Value) error {
	for i, v := range predicted {
		v, other := c.skipIdle(v, c.sizes), c.skipIdle(traced[i], nil)
		if v.Index != other.Index {
			return differs(v.Node, c.rows)
		}
		if err := c.nodes(v.Node, other.Node); err != nil {
			return err
		}
	}
	return nil
}

func (c *check) nodes(n, other *graph.Node) error {
	if c.matched[[2]*graph.Node{n, other}] {
		return nil
	}
	sources, otherSources := c.sourcesOf(n), c.sourcesOf(other)
	if n.Op != other.Op || len(sources) != len(otherSources) || len(n.Outputs) != len(other.Outputs) {
		if opsOf(c.traced, other.Origin) > opsOf(c.first, other.Origin) {
			n = other
		}
		return differs(n, c.rows)
	}
	c.matched[[2]*graph.Node{n, other}] = true
	// Inputs come first, so that the error names the earliest layer that differs.
	if err := c.values(sources, otherSources); err != nil {
		return err
	}
	if !c.alike(n, other) {
		return differs(n, c.rows)
	}
	return nil
}

// sourcesOf returns the values that define a node's results. A carry or a slice is defined by its loop.
func (c *check) sourcesOf(n *graph.Node) []*graph.Value {
	if owner := c.owners[n.Outputs[0]]; owner != nil {
		return owner.Outputs[:1]
	}
	if n.Body() != nil {
		return slices.Concat(n.Inputs[:firstInvariant(n)], n.Body().Outputs)
	}
	return n.Inputs
}

func firstInvariant(n *graph.Node) int { return n.Attrs.Int("carries") + n.Attrs.Int("sequences") }

// alike compares the results' types and the attributes of two nodes of one op.
func (c *check) alike(n, other *graph.Node) bool {
	for i, v := range n.Outputs {
		result := tensor.Type{DType: v.DType, Shape: c.shapeAt(v, c.rows)}
		if !result.Equal(other.Outputs[i].Type) {
			return false
		}
	}
	if n.Op.Name == "literal" {
		return c.literalIs(n, c.rows, other.Attrs.Literal())
	}
	return settings(n) == settings(other) && c.attr(n, "begin").at(c.rows) == other.Attrs.Int("begin") &&
		c.turns(n).at(c.rows) == other.Turns()
}

// beyondBody returns what an invariant or a conditional's result stands for, and any other value as it is.
func (c *check) beyondBody(v *graph.Value) *graph.Value {
	for {
		owner, index := c.owners[v], v.Node.Attrs.Int("index")
		switch {
		case owner != nil && index >= firstInvariant(owner):
			v = owner.Inputs[index]
		case v.Node.Op.Name == "if":
			v = v.Node.Body().Outputs[v.Index]
		default:
			return v
		}
	}
}

// skipIdle looks through ops that change nothing at this batch size, which a trace may or may not record.
func (c *check) skipIdle(v *graph.Value, s sizes) *graph.Value {
	for {
		v = c.beyondBody(v)
		n := v.Node
		idle := n.Op.Name == "reshape" || n.Op.Name == "broadcast_to"
		if n.Op.Name == "mul" {
			factor := c.beyondBody(n.Inputs[1]).Node
			idle = factor.Op.Name == "literal" && s.literalIs(factor, c.rows, tensor.Scalar(v.DType, 1))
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
	for _, name := range []string{"shape", "length", "depth", "begin", "end", "max_turns", "body"} {
		delete(a, name)
	}
	if n.Op.Window {
		window := graph.WindowOf(n)
		window.Batch = 0
		a["window"] = window
	}
	return a.Key()
}
