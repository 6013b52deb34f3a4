package cpu

// A frozen variable is a cast of its memory. These rules move that cast, and those of mixed precision, to the kernels that
// read the variable. A product then converts a panel at a time, a gather its rows, and a loop what it has in registers.

import (
	"maps"
	"slices"

	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
)

// storedAttr marks a body's parameter that is a frozen variable's memory.
const storedAttr = "stored"

// isStored reports whether v is the memory of a frozen variable, or a part of that.
func isStored(v *graph.Value) bool {
	switch n := v.Node; n.Op.Name {
	case "reshape", "slice":
		return isStored(n.Inputs[0])
	case "variable":
		return n.Attrs.Variable().Stored != 0
	default:
		return n.Op.Name == "parameter" && n.Attrs.Bool(storedAttr)
	}
}

// storedBehind returns the frozen memory that v is a cast of to a float, or nil.
func storedBehind(v *graph.Value) *graph.Value {
	x := operandOf("cast", v)
	if x == nil || !isStored(x) || !v.DType.IsFloat() {
		return nil
	}
	return x
}

// readStored returns a source as a cast of memory that has the type of stored.
func readStored(add func(*graph.Node, []*graph.Value) []*graph.Value, source *graph.Node, stored *graph.Value) []*graph.Value {
	narrow := *source
	narrow.Outputs = []*graph.Value{stored}
	cast := &graph.Node{Op: graph.Lookup("cast"), Outputs: source.Outputs, Origin: source.Origin}
	cast.Attrs = graph.Attrs{"dtype": source.Outputs[0].DType}
	return add(cast, add(&narrow, nil))
}

// castAfterView reshapes or slices frozen memory before it is converted.
func castAfterView(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	stored := storedBehind(in[0])
	if stored == nil || (n.Op.Name != "reshape" && n.Op.Name != "slice") {
		return nil
	}
	return b.Cast(b.Call(n.Op.Name, n.Attrs, stored), in[0].DType)
}

// storedOperands returns the operands of a product, with one of them as it is stored if it can be. The other keeps the result's dtype.
func storedOperands(in []*graph.Value) []*graph.Value {
	for i, v := range slices.Backward(in) {
		if stored := storedBehind(v); stored != nil {
			return slices.Replace(slices.Clone(in), i, i+1, stored)
		}
	}
	return in
}

// passStored gives a body those of its invariants that are frozen as they are stored, and has it convert them.
func passStored(n *graph.Node, in []*graph.Value) (*graph.Node, []*graph.Value) {
	body := n.Body()
	passed, stored := slices.Clone(in), map[*graph.Node]*graph.Value{}
	for i := n.Attrs.Int("carries") + n.Attrs.Int("sequences"); i < len(in); i++ {
		if behind := storedBehind(in[i]); behind != nil {
			passed[i] = behind
		}
		if isStored(passed[i]) {
			stored[body.Parameters[i].Node] = passed[i]
		}
	}
	if len(stored) == 0 {
		return n, in
	}
	b := merge.NewBuilder(len(body.Nodes))
	r := graph.Rewriter{Rule: func(inner *graph.Node, inputs []*graph.Value) []*graph.Value {
		if stored[inner] == nil {
			return b.Copy(inner, inputs)
		}
		marked := *inner
		marked.Attrs = maps.Clone(inner.Attrs)
		marked.Attrs[storedAttr], marked.Attrs["dtype"] = true, stored[inner].DType
		return readStored(b.Copy, &marked, stored[inner])
	}}
	r.Rewrite(body.Nodes...)
	parameters := r.Values(body.Parameters)
	for i, parameter := range body.Parameters {
		if stored[parameter.Node] != nil {
			parameters[i] = operandOf("cast", parameters[i])
		}
	}
	converting := b.Finish(r.Values(body.Outputs), nil)
	converting.Parameters = parameters
	return n.WithBody(converting), passed
}
