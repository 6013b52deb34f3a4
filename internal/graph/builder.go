package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Builder records nodes. The zero value is ready to use.
//
// Apply returns its error. The other methods keep the first error for Err and
// Finish and go on with stand-in values, so that a formula reads as one.
type Builder struct {
	// Origin is stamped on new nodes.
	Origin Origin
	// Guard, when set, is a bool scalar without which new nodes need not run: their results are then zeros or anything else.
	// So whatever uses them must select by it. Gradients keep their node's guard.
	Guard *Value
	// GuardIndices, when set, wraps the indices of ops that check them at run time.
	GuardIndices func(indices *Value) *Value
	// AfterProduct, when set, gives what stands for the result of each new dot node.
	AfterProduct func(product *Value) (*Value, error)
	// Check, when set, is asked after each new node whether to go on. Its error stops even a long formula.
	Check func() error

	nodes  []*Node
	loops  []*Loop // the open ones, from the outermost
	weight int
	err    error
}

// Weight returns the sum of the weights of the nodes so far.
func (b *Builder) Weight() int { return b.weight }

// Weight is what a node counts for against a limit: one, and one more for each input or result past the eighth.
func (n *Node) Weight() int { return 1 + max(0, len(n.Inputs)+len(n.Outputs)-8) }

// Len returns the number of nodes so far.
func (b *Builder) Len() int { return len(b.nodes) }

// Nodes returns the nodes so far, with the aliases and unused ones that Finish drops. The slice must not be modified.
func (b *Builder) Nodes() []*Node { return b.nodes }

// Err returns the first error of a method that returns none.
func (b *Builder) Err() error { return b.err }

// Apply adds the op and returns its results. A random op needs ApplyRandom.
func (b *Builder) Apply(op *Op, inputs []*Value, attrs Attrs) ([]*Value, error) {
	return b.ApplyRandom(op, inputs, attrs, nil)
}

// ApplyRandom is Apply for an op that may be random. If it is, it draws from source.
func (b *Builder) ApplyRandom(op *Op, inputs []*Value, attrs Attrs, source RandomSource) ([]*Value, error) {
	if b.err != nil {
		return nil, b.err
	}
	outputs, err := b.apply(op, inputs, attrs, source)
	if err == nil {
		err, b.err = b.err, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s(%s): %w", op.Name, describeInputs(inputs), err)
	}
	return outputs, nil
}

func (b *Builder) apply(op *Op, inputs []*Value, given Attrs, source RandomSource) ([]*Value, error) {
	if want := len(op.Inputs); len(inputs) < want || (len(inputs) > want && !op.variadic()) {
		return nil, fmt.Errorf("it takes (%s), but got %d inputs", strings.Join(op.Inputs, ", "), len(inputs))
	}
	attrs, err := op.bindAttrs(given)
	if err != nil {
		return nil, err
	}
	if op.sample != nil {
		return b.draw(op, attrs, source)
	}
	if op.expand != nil {
		return op.expand(b, inputs, attrs)
	}
	types, err := op.infer(inputs, attrs)
	if err != nil {
		return nil, err
	}
	for _, t := range types {
		if err := t.Shape.Check(); err != nil {
			return nil, err
		}
	}
	inputs = slices.Clone(inputs)
	if op.Indices != nil && b.GuardIndices != nil {
		at := op.Indices.Input
		inputs[at] = b.GuardIndices(inputs[at])
	}
	outputs := b.add(op, inputs, attrs, types).Outputs
	if op.Name == "dot" && b.AfterProduct != nil {
		product, err := b.AfterProduct(outputs[0])
		return list(product), err
	}
	return outputs, nil
}

func (b *Builder) add(op *Op, inputs []*Value, attrs Attrs, types []tensor.Type) *Node {
	perReplica := attrs.Bool("per_replica") || slices.ContainsFunc(inputs, func(v *Value) bool { return v.PerReplica })
	if variable := attrs.Variable(); variable != nil {
		perReplica = variable.Local
	}
	node := &Node{ID: len(b.nodes), Op: op, Inputs: inputs, Attrs: attrs, Origin: b.Origin}
	if !op.Source && !op.Collective && !op.alias && op.Name != "placeholder" {
		node.guard = b.Guard
	}
	node.template = op.Name == "placeholder" || slices.ContainsFunc(node.dependencies(nil), func(v *Value) bool { return v.Node.template })
	for i, t := range types {
		value := &Value{Type: t, Node: node, Index: i, PerReplica: perReplica && !op.Collective}
		if op.alias && !attrs.Bool("per_replica") {
			value.PerReplica = inputs[i].PerReplica
		}
		if op.alias {
			value.aliased = Resolve(inputs[i])
		}
		node.Outputs = append(node.Outputs, value)
	}
	b.nodes, b.weight = append(b.nodes, node), b.weight+node.Weight()
	if body := node.Body(); body != nil && b.Check != nil { // bodies can share nodes, and Finish copies them for each
		Walk(body.Nodes, func(n *Node, _ float64) { b.weight += n.Weight() })
	}
	if b.Check != nil && b.err == nil {
		b.err = b.Check()
	}
	return node
}

// Copy adds a node like n, which may be from another graph, on inputs of the same types as n's.
func (b *Builder) Copy(n *Node, inputs []*Value) []*Value {
	node := b.add(n.Op, inputs, n.Attrs, typesOf(n.Outputs))
	node.Origin, node.GradientOf = n.Origin, n.GradientOf
	return node.Outputs
}

// Clone is Copy for a node of a finished graph, whose results stay per-replica or mirrored as they are.
// Copy would work that out anew, and miss what an alias said before Finish removed it.
func (b *Builder) Clone(n *Node, inputs []*Value) []*Value {
	outputs := b.Copy(n, inputs)
	for i, output := range outputs {
		output.PerReplica = n.Outputs[i].PerReplica
	}
	return outputs
}

// Calls adds the named op and returns its results.
func (b *Builder) Calls(name string, attrs Attrs, inputs ...*Value) []*Value {
	outputs, err := b.Apply(ops[name], inputs, attrs)
	if err == nil {
		return outputs
	}
	b.err = err
	standIn := &Value{Type: tensor.Type{DType: tensor.Float32}, Node: &Node{Op: ops["placeholder"]}}
	if len(inputs) > 0 {
		standIn = inputs[0]
	}
	const mostFixedResults = 3
	return slices.Repeat(list(standIn), max(len(inputs), mostFixedResults))
}

// Call adds the named op and returns its first result.
func (b *Builder) Call(name string, attrs Attrs, inputs ...*Value) *Value {
	return b.Calls(name, attrs, inputs...)[0]
}

// Op adds an op that needs no attributes.
func (b *Builder) Op(name string, inputs ...*Value) *Value { return b.Call(name, nil, inputs...) }

func describeInputs(inputs []*Value) string {
	const mostShown = 6
	var parts []string
	for _, input := range inputs[:min(len(inputs), mostShown)] {
		parts = append(parts, input.String())
	}
	if len(inputs) > mostShown {
		parts = append(parts, "...")
	}
	return strings.Join(parts, ", ")
}
