package merge

// Common subexpression elimination works by value numbering. Nodes arrive after their inputs, which are unique
// already, so two nodes are equal exactly if they have the same op, attributes and inputs. A map finds the earlier one.

import (
	"encoding/binary"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// Builder copies nodes into a new graph in which each computation appears once.
type Builder struct {
	graph graph.Builder
	nodes []*graph.Node
	seen  map[nodeKey][]*graph.Value
}

// NewBuilder returns a builder with room for about that many nodes, since to grow its map means to hash every key again.
func NewBuilder(nodes int) *Builder {
	return &Builder{nodes: make([]*graph.Node, 0, nodes), seen: make(map[nodeKey][]*graph.Value, nodes)}
}

type nodeKey struct {
	op            *graph.Op
	variable      *graph.Variable
	attrs, inputs string
}

// Copy returns the results of a node like n on inputs, which are values of this builder. It adds
// the node unless an equal one exists. An effect is always added.
func (b *Builder) Copy(n *graph.Node, inputs []*graph.Value) []*graph.Value {
	if len(n.Outputs) == 0 {
		b.nodes = append(b.nodes, &graph.Node{Op: n.Op, Inputs: inputs, Attrs: n.Attrs, Origin: n.Origin})
		return nil
	}
	key := keyOf(n, inputs)
	if outputs, ok := b.seen[key]; ok && !n.HasEffect() {
		return outputs
	}
	outputs := b.graph.Copy(n, inputs)
	b.seen[key] = outputs
	b.nodes = append(b.nodes, outputs[0].Node)
	return outputs
}

func keyOf(n *graph.Node, inputs []*graph.Value) nodeKey {
	ids := make([]byte, 0, 32)
	for _, input := range inputs {
		ids = binary.AppendUvarint(ids, uint64(input.Node.ID))
		ids = binary.AppendUvarint(ids, uint64(input.Index))
	}
	key := nodeKey{op: n.Op, variable: n.Attrs.Variable(), inputs: string(ids)}
	if n.Op.Name == "literal" && len(n.Outputs[0].Shape) == 0 { // so common that it pays to skip formatting
		key.attrs = n.Outputs[0].DType.String() + string(n.Attrs.Literal().Data)
	} else if len(n.Attrs) > 0 {
		key.attrs = n.Attrs.Key()
	}
	return key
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
	unused := func(n *graph.Node) bool { return !n.HasEffect() && !needed[n.ID] }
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

// Draft records nodes on top of a Builder's values, for a formula that has yet to be copied.
type Draft struct{ graph.Builder }

// Commit passes the nodes of the draft that lead to results through add, inputs first, and returns what results became.
func (d *Draft) Commit(results []*graph.Value, add func(*graph.Node, []*graph.Value) []*graph.Value) []*graph.Value {
	if d.Len() == 0 { // the formula only chose among existing values
		return results
	}
	r := graph.Rewriter{Rule: add}
	r.Import = func(v *graph.Value) *graph.Value {
		if !d.holds(v.Node) {
			return v
		}
		r.Rewrite(v.Node)
		return r.Value(v)
	}
	return r.Values(results)
}

func (d *Draft) holds(n *graph.Node) bool { return n.ID < d.Len() && d.Nodes()[n.ID] == n }
