package fuse

import (
	"cmp"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// body writes the program of one loop.
type body struct {
	*fuser
	group  *Group
	values map[*graph.Value]expr.Value
	nodes  []*graph.Node
}

// writeLoop fills in a loop's program, inputs and outputs, and leaves in Nodes what it really computes.
func (f *fuser) writeLoop(group *Group) {
	b := body{fuser: f, group: group, values: map[*graph.Value]expr.Value{}}
	results := slices.DeleteFunc(slices.Clone(group.Nodes), func(n *graph.Node) bool { return !f.facts[n.ID].stored })
	for _, v := range b.borrowed(results) {
		b.value(v)
	}
	for _, n := range results {
		result := n.Outputs[0]
		out := loop.Output{DType: result.DType, Reduction: reductions[n.Op.Name]}
		switch {
		case n.Op.Reduction:
			out.Value, out.Shape = b.value(n.Inputs[0]), graph.KeptShape(spaceOf(n), n.Attrs.Ints("axes"))
			b.nodes = append(b.nodes, n)
		case n.Op.Name == "concat":
			b.concatenate(&out, n)
		default:
			out.Value = b.value(result)
		}
		group.Loop.Outputs, group.Outputs = append(group.Loop.Outputs, out), append(group.Outputs, result)
	}
	b.writeRepeats()
	slices.SortFunc(b.nodes, func(x, y *graph.Node) int { return x.ID - y.ID })
	group.Nodes = b.nodes
}

func (b *body) owns(v *graph.Value) bool { return b.facts[v.Node.ID].home == b.group }

// borrowed lists what results need from outside the loop. Values that leave the least choice come
// first, since the others may be cheap to compute from what those load.
func (b *body) borrowed(results []*graph.Node) []*graph.Value {
	var values []*graph.Value
	b.epoch++
	for pending := slices.Clone(results); len(pending) > 0; pending = pending[1:] {
		for _, v := range pending[0].Inputs {
			if !b.owns(v) {
				values = append(values, v)
			} else if own := &b.facts[v.Node.ID]; own.mark != b.epoch {
				own.mark, pending = b.epoch, append(pending, v.Node)
			}
		}
	}
	choice := func(v *graph.Value) int {
		if !b.repeatable(v) {
			return 0
		} else if !b.facts[v.Node.ID].stored {
			return 1
		}
		return 2
	}
	slices.SortStableFunc(values, func(x, y *graph.Value) int { return cmp.Or(choice(x)-choice(y), x.Node.ID-y.Node.ID) })
	return values
}

func (b *body) value(v *graph.Value) expr.Value {
	result, done := b.values[v]
	if done {
		return result
	}
	switch {
	case isConstant(v):
		result = b.group.Loop.Program.Const(float32(v.Node.Attrs.Literal().At(0)))
	case b.owns(v) || b.worthRepeating(v):
		result = b.compute(v.Node)
	case b.readsInPlace(v):
		result = b.group.Loop.Program.Input(len(b.group.Inputs))
		b.group.addWindow(v)
	default:
		b.load(v)
		result = b.group.Loop.Program.Input(len(b.group.Inputs))
		b.group.Inputs, b.group.Loop.Inputs = append(b.group.Inputs, v), append(b.group.Loop.Inputs, v.Type)
	}
	b.values[v] = result
	return result
}

// load has v's group store it: for this loop's chain alone, if they share that.
func (b *body) load(v *graph.Value) {
	if b.sharesChain(v) {
		base, _ := Base(v)
		b.facts[base.Node.ID].stored = true
	} else {
		b.store(v)
	}
}

func (b *body) sharesChain(v *graph.Value) bool {
	home := b.homeOf(v)
	return b.group.chain != nil && home != nil && home.chain == b.group.chain
}

// compute rounds every 16-bit result, so that a value is the same whether or not it is stored.
func (b *body) compute(n *graph.Node) expr.Value {
	b.nodes = append(b.nodes, n)
	args := make([]expr.Value, len(n.Inputs))
	for i, v := range n.Inputs {
		args[i] = b.value(v)
	}
	return Emit(&b.group.Loop.Program, n.Op, n.Outputs[0].DType, args)
}

// Emit appends an op that fits a loop to a program, and rounds its result to dtype.
func Emit(program *expr.Program, op *graph.Op, dtype tensor.DType, args []expr.Value) expr.Value {
	result := args[0]
	if instruction, known := Instruction(op); known {
		result = program.Apply(instruction, args...)
	}
	switch {
	case op.Exact:
	case dtype == tensor.Float16:
		result = program.Apply(expr.RoundFloat16, result)
	case dtype == tensor.BFloat16:
		result = program.Apply(expr.RoundBFloat16, result)
	case dtype == tensor.Bool && op.Name == "cast":
		result = program.Apply(expr.NotEqual, result, program.Const(0))
	}
	return result
}
