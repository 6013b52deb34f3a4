// Package cse builds graphs in which each computation appears once.
package cse

import (
	"encoding/binary"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// Builder copies nodes into a new graph. The zero value is ready to use.
type Builder struct {
	graph graph.Builder
	nodes []*graph.Node
	seen  map[key][]*graph.Value
}

type key struct {
	op            *graph.Op
	variable      *graph.Variable
	attrs, inputs string
}

// Copy returns the results of a node like n on inputs, which are values of this builder. It adds
// the node unless an equal one exists. A node without results is an effect, and is always added.
func (b *Builder) Copy(n *graph.Node, inputs []*graph.Value) []*graph.Value {
	if len(n.Outputs) == 0 {
		b.nodes = append(b.nodes, &graph.Node{Op: n.Op, Inputs: inputs, Attrs: n.Attrs, Origin: n.Origin})
		return nil
	}
	ids := make([]byte, 0, 32)
	for _, input := range inputs {
		ids = binary.AppendUvarint(binary.AppendUvarint(ids, uint64(input.Node.ID)), uint64(input.Index))
	}
	k := key{op: n.Op, variable: n.Attrs.Variable(), inputs: string(ids)}
	if n.Op.Name == "literal" && len(n.Outputs[0].Shape) == 0 { // so common that it pays to skip formatting
		k.attrs = n.Outputs[0].DType.String() + string(n.Attrs.Literal().Data)
	} else if len(n.Attrs) > 0 {
		k.attrs = n.Attrs.Key()
	}
	outputs, found := b.seen[k]
	if !found {
		if b.seen == nil {
			b.seen = map[key][]*graph.Value{}
		}
		outputs = b.graph.Copy(n, inputs)
		b.seen[k], b.nodes = outputs, append(b.nodes, outputs[0].Node)
	}
	return outputs
}

// Draft records nodes on top of a Builder's values, for a formula that has yet to be copied.
type Draft struct{ graph.Builder }

// Commit passes the nodes of the draft that lead to results through add, inputs first, and returns
// what results became. given lists the values that the formula started from.
func (d *Draft) Commit(given, results []*graph.Value, add func(*graph.Node, []*graph.Value) []*graph.Value) []*graph.Value {
	copies := make(map[*graph.Value]*graph.Value, len(given)+d.Len())
	for _, v := range given {
		copies[v] = v
	}
	var visit func(values []*graph.Value) []*graph.Value
	visit = func(values []*graph.Value) []*graph.Value {
		committed := make([]*graph.Value, len(values))
		for i, v := range values {
			if copies[v] == nil {
				for at, output := range add(v.Node, visit(v.Node.Inputs)) {
					copies[v.Node.Outputs[at]] = output
				}
			}
			committed[i] = copies[v]
		}
		return committed
	}
	return visit(results)
}

// Finish returns the graph of the effects and of what outputs and updates need. It uses the builder up.
func (b *Builder) Finish(outputs []*graph.Value, updates []graph.Update) *graph.Graph {
	needed := make([]bool, b.graph.Len())
	for _, v := range outputs {
		needed[v.Node.ID] = true
	}
	for _, update := range updates {
		needed[update.Value.Node.ID] = true
	}
	unused := func(n *graph.Node) bool { return len(n.Outputs) > 0 && !needed[n.ID] }
	for _, n := range slices.Backward(b.nodes) {
		if !unused(n) {
			for _, v := range n.Inputs {
				needed[v.Node.ID] = true
			}
		}
	}
	g := &graph.Graph{Nodes: slices.DeleteFunc(b.nodes, unused), Outputs: outputs, Updates: updates}
	for id, n := range g.Nodes {
		n.ID = id
	}
	*b = Builder{}
	return g
}

// Renaming maps the values of one graph, by node ID, to their copies in another.
type Renaming [][]*graph.Value

// Of returns the copy of v.
func (r Renaming) Of(v *graph.Value) *graph.Value { return r[v.Node.ID][v.Index] }

// OfAll returns the copies of values.
func (r Renaming) OfAll(values []*graph.Value) []*graph.Value {
	copies := make([]*graph.Value, len(values))
	for i, v := range values {
		copies[i] = r.Of(v)
	}
	return copies
}
