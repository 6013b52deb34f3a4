package hlo

// A loop or a conditional becomes a StableHLO while or if, whose regions read invariants and sequences from around them.
// A scan is a while that counts its turns, and writes each output into a stack that it carries.
//
// A region cannot stop at an index that is out of range. It hands on the first one as a finding, and
// after the node that takes its place among the program's checks.

import (
	"cmp"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var int64Scalar = typed(tensor.Int64, nil)

// finding is two int64 scalars: the number of one of a body's checks, and the index that failed it. That is Padding if none failed.
type finding struct {
	check, index value
}

func (w *writer) noFinding() finding {
	return finding{check: w.fill(int64Scalar, 0), index: w.fill(int64Scalar, graph.Padding)}
}

// firstFinding looks for a failure among the results of firstStray.
func (w *writer) firstFinding(strays []value) finding {
	if len(strays) == 0 {
		return w.noFinding()
	}
	all := w.concat(0, strays...)
	failed := w.compare(all, "NE", w.like(all, graph.Padding))
	check := w.reduce("minimum", w.where(failed, w.iota(all.Type, 0), float64(all.Shape[0]-1)), 0)
	return finding{check: check, index: w.rowAt(all, check)}
}

// earlier returns first, unless only second is a failure.
func (w *writer) earlier(first, second finding) finding {
	failed := w.compare(first.index, "NE", w.like(first.index, graph.Padding))
	return finding{
		check: w.apply("select", failed, first.check, second.check),
		index: w.apply("select", failed, first.index, second.index),
	}
}

// report makes a body's checks the lowering's own.
func (l *lowering) report(checks []Check, found finding) {
	if len(checks) == 0 {
		return
	}
	each := typed(tensor.Int64, tensor.Shape{len(checks)})
	failed := l.compare(l.iota(each, 0), "EQ", l.broadcast(found.check, each.Shape))
	l.strays = append(l.strays, l.where(failed, l.broadcast(found.index, each.Shape), graph.Padding))
	l.Checks = append(l.Checks, checks...)
}

// inlined is a body that has been written into a region.
type inlined struct {
	outputs []value
	checks  []Check
	found   finding
	err     error
}

// inline writes a body. After an error its outputs have no names, and the text is of no use.
func (l *lowering) inline(body *graph.Graph, arguments []value) inlined {
	inner := &lowering{writer: l.writer, replicas: l.replicas, values: map[*graph.Value]value{}}
	for i, parameter := range body.Parameters {
		inner.values[parameter] = arguments[i]
	}
	var err error
	for _, n := range body.Nodes {
		err = cmp.Or(err, inner.lower(n))
	}
	return inlined{outputs: inner.valuesOf(body.Outputs), checks: inner.Checks, found: l.firstFinding(inner.strays), err: err}
}

// state is what passes into and out of a region.
type state struct {
	// tensors may include empty ones, which have no name and stay out of the text.
	tensors []value
	found   finding
}

func (s state) operands() []value {
	named := slices.DeleteFunc(slices.Clone(s.tensors), func(v value) bool { return v.Shape.Size() == 0 })
	return append(named, s.found.check, s.found.index)
}

// with returns a state of the same types, whose operands are the given ones.
func (s state) with(operands []value) state {
	tensors := slices.Clone(s.tensors)
	for i, v := range tensors {
		if v.Shape.Size() > 0 {
			tensors[i] = operands[0]
			operands = operands[1:]
		}
	}
	return state{tensors: tensors, found: finding{check: operands[0], index: operands[1]}}
}

func typesOf(values []value) []tensor.Type {
	types := make([]tensor.Type, len(values))
	for i, v := range values {
		types[i] = v.Type
	}
	return types
}

func (w *writer) zeros(t tensor.Type) value {
	if t.Shape.Size() == 0 {
		return value{Type: t}
	}
	return w.fill(t, 0)
}

func (l *lowering) conditional(n *graph.Node, in []value) ([]value, error) {
	var body inlined
	results := state{found: finding{check: value{Type: int64Scalar}, index: value{Type: int64Scalar}}}
	for _, output := range n.Outputs {
		results.tensors = append(results.tensors, value{Type: output.Type})
	}
	taken := block{body: func([]value) []value {
		body = l.inline(n.Body(), in)
		return state{tensors: body.outputs, found: body.found}.operands()
	}}
	skipped := block{body: func([]value) []value {
		nothing := state{found: l.noFinding()}
		for _, output := range n.Outputs {
			nothing.tensors = append(nothing.tensors, l.zeros(output.Type))
		}
		return nothing.operands()
	}}
	results = results.with(l.emitBlocks("if", typesOf(results.operands()), "", in[:1], taken, skipped))
	l.report(body.checks, results.found)
	return results.tensors, body.err
}

// loop writes a scan or a while loop. The tensors of its state are the node's results, and then the number of turns so far.
func (l *lowering) loop(n *graph.Node, in []value) ([]value, error) {
	first := state{tensors: slices.Clone(in[:n.Attrs.Int("carries")]), found: l.noFinding()}
	for _, stack := range n.Outputs[len(first.tensors):] {
		first.tensors = append(first.tensors, l.zeros(stack.Type))
	}
	if n.Turns() == 0 {
		return first.tensors, nil
	}
	counter := len(n.Outputs)
	first.tensors = append(first.tensors, l.fill(typed(indexType(n.Turns()), nil), 0))
	types := typesOf(first.operands())

	condition := block{types, func(operands []value) []value {
		s := first.with(operands)
		goesOn := l.compare(s.tensors[counter], "LT", l.like(s.tensors[counter], float64(n.Turns())))
		if n.Op.Name == "while" {
			goesOn = l.apply("and", goesOn, s.tensors[0])
		}
		return []value{goesOn}
	}}
	var body inlined
	turn := block{types, func(operands []value) []value {
		s := first.with(operands)
		body = l.turn(n, in, s.tensors)
		if len(body.checks) > 0 {
			s.found = l.earlier(s.found, body.found)
		}
		return s.operands()
	}}
	last := first.with(l.emitBlocks("while", types, "", first.operands(), condition, turn))
	l.report(body.checks, last.found)
	return last.tensors[:counter], body.err
}

// turn writes one turn of a loop, and replaces the tensors of its state by the next turn's.
func (l *lowering) turn(n *graph.Node, in, tensors []value) inlined {
	carries, counter := n.Attrs.Int("carries"), len(n.Outputs)
	position := tensors[counter]
	if n.Attrs.Bool("reverse") {
		position = l.apply("subtract", l.like(position, float64(n.Turns()-1)), position)
	}
	arguments := slices.Concat(tensors[:carries], in[carries:])
	for i := range n.Attrs.Int("sequences") {
		arguments[carries+i] = l.rowAt(in[carries+i], position)
	}
	body := l.inline(n.Body(), arguments)
	copy(tensors[:carries], body.outputs)
	for i := carries; i < counter; i++ {
		tensors[i] = l.withRow(tensors[i], position, body.outputs[i])
	}
	tensors[counter] = l.apply("add", tensors[counter], l.like(tensors[counter], 1))
	return body
}

// rowAt returns x[position].
func (w *writer) rowAt(x, position value) value {
	row := typed(x.DType, x.Shape[1:])
	if row.Shape.Size() == 0 {
		return value{Type: row}
	}
	kept := x.Shape.With(0, 1)
	operands := slices.Concat([]value{x}, w.startOfRow(x, position))
	return w.reshape(w.emit("dynamic_slice", typed(x.DType, kept), "slice_sizes = "+array(kept...), operands...), row.Shape)
}

// withRow returns x with row at position.
func (w *writer) withRow(x, position, row value) value {
	if row.Shape.Size() == 0 {
		return x
	}
	operands := slices.Concat([]value{x, w.reshape(row, x.Shape.With(0, 1))}, w.startOfRow(x, position))
	return w.emit("dynamic_update_slice", x.Type, "", operands...)
}

func (w *writer) startOfRow(x, position value) []value {
	start := slices.Repeat([]value{w.like(position, 0)}, len(x.Shape))
	start[0] = position
	return start
}
