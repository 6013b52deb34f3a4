package graph

// A loop or a conditional is a node with a body: a graph whose parameters match the node's inputs one to one, and whose
// outputs match its results. A body holds no input, variable or collective.
//
// While a step is traced, a body only points at nodes of the builder, aliases among them, and any value can be its
// parameter. Finish gives each body nodes of its own, with a node of the op parameter for each parameter.

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

func init() {
	body := Attr{Name: "body", Kind: kindOpaque}
	carries := Attr{Name: "carries", Kind: KindInt}
	define(Op{
		Name: "parameter", Internal: true, Doc: "What a body gets for one input of its node.", Traits: Traits{Source: true, Exact: true},
		Attrs: []Attr{{Name: "index", Kind: KindInt}, dtypeAttr, shapeAttr, {Name: "per_replica", Kind: KindBool}},
		infer: declaredType,
	})
	define(Op{
		Name: "scan", Internal: true, Inputs: names("x..."), infer: notApplicable, partialGradient: scanGradient,
		Attrs: []Attr{body, carries, {Name: "sequences", Kind: KindInt}, {Name: "length", Kind: KindInt}, {Name: "reverse", Kind: KindBool}},
		Doc: "Runs its body once for each position of axis 0 of the sequences. The inputs are carries, sequences and invariants. " +
			"The results are the last carries, and then each further output of the body, stacked by position.",
	})
	define(Op{
		Name: "while", Internal: true, Inputs: names("x..."), infer: notApplicable,
		Attrs: []Attr{body, carries, {Name: "max_turns", Kind: KindInt}},
		Doc: "Runs its body while the first carry, a bool scalar, is true, and at most max_turns times. " +
			"The inputs are carries and invariants, and the results the last carries.",
		gradient: func(b *Builder, n *Node, _ []*Value) []*Value {
			b.err = n.Failed(errors.New("a gradient reaches a while loop, which has none; use scan, or put stop_gradient on its results"))
			return nil
		},
	})
	define(Op{
		Name: "if", Internal: true, Inputs: names("x..."), Attrs: []Attr{body}, infer: notApplicable,
		Doc: "The outputs of its body if the first input, a bool scalar, is true. Otherwise the body does not run, and they are zeros.",
	})
}

func notApplicable([]*Value, Attrs) ([]tensor.Type, error) {
	return nil, errors.New("a node with a body comes only from a Loop or a guard")
}

// Body returns the graph that a loop or a conditional runs, and nil for any other node.
func (n *Node) Body() *Graph { return get[*Graph](n.Attrs, "body") }

// WithBody returns a node like n with another body, to hand to Copy or Clone.
func (n *Node) WithBody(body *Graph) *Node {
	changed := *n
	changed.Attrs = maps.Clone(n.Attrs)
	changed.Attrs["body"] = body
	return &changed
}

// Turns returns how often a node runs its body at most.
func (n *Node) Turns() int {
	switch n.Op.Name {
	case "scan":
		return n.Attrs.Int("length")
	case "while":
		return n.Attrs.Int("max_turns")
	}
	return 1
}

// Holds reports whether n matches, or a node in its body at any depth does.
func (n *Node) Holds(matches func(*Node) bool) bool {
	if matches(n) {
		return true
	}
	body := n.Body()
	return body != nil && slices.ContainsFunc(body.Nodes, func(inner *Node) bool { return inner.Holds(matches) })
}

// CallsHost reports whether n is a host call, or has one in its body.
func (n *Node) CallsHost() bool {
	return n.Holds(func(n *Node) bool { return n.Op.Name == "host_call" })
}

// HasEffect reports whether a node must run even if no result is used: it is a host call without results, or its body has one.
func (n *Node) HasEffect() bool {
	return n.Holds(func(n *Node) bool { return len(n.Outputs) == 0 && n.Body() == nil })
}

// KeepsOrder holds for collectives and for nodes that call the host. Others can see the order of those, so no pass may change it.
func (n *Node) KeepsOrder() bool { return n.Op.Collective || n.CallsHost() }

// Walk visits nodes in order, and after each node those of its body. turns is how often a node runs at most.
// It is a float, since the product of nested loops' lengths can overflow an int.
func Walk(nodes []*Node, visit func(n *Node, turns float64)) { walk(nodes, 1, visit) }

func walk(nodes []*Node, turns float64, visit func(n *Node, turns float64)) {
	for _, n := range nodes {
		visit(n, turns)
		if body := n.Body(); body != nil {
			walk(body.Nodes, turns*float64(n.Turns()), visit)
		}
	}
}

// Parameter is what a body that is being built gets for its node's input at index. Finish keeps them all.
func (b *Builder) Parameter(index int, t tensor.Type, perReplica bool) *Value {
	return b.Call("parameter", Attrs{"index": index, "dtype": t.DType, "shape": t.Shape, "per_replica": perReplica})
}

// digest is equal for finished bodies that compute the same.
func (g *Graph) digest() []byte {
	hash := sha256.New()
	for _, n := range g.Nodes {
		fmt.Fprintln(hash, n.Op.Name, n.Attrs.Key())
		for _, input := range n.Inputs {
			fmt.Fprintln(hash, input.Node.ID, input.Index)
		}
	}
	for _, output := range g.Outputs {
		fmt.Fprintln(hash, "output", output.Node.ID, output.Index)
	}
	return hash.Sum(nil)
}

// dependencies returns a node's inputs, its guard, and what its custom gradient uses.
// A guard that is implied, because a whole body is under it, is left out.
func (n *Node) dependencies(implied *Value) []*Value {
	dependencies := slices.Clip(n.Inputs)
	if n.guard != nil && n.guard != implied {
		dependencies = append(dependencies, n.guard)
	}
	if rule := get[*customRule](n.Attrs, "rule"); rule != nil {
		dependencies = append(dependencies, rule.captured...)
	}
	return dependencies
}

// enclosure is a part of a trace that is to run apart from the rest: a body, or a custom gradient.
type enclosure struct {
	nodes   []*Node
	outputs []*Value
	// varying holds the values that belong to it: its placeholders, and the results of its nodes.
	varying valueSet
	// guard is the one that all of it was traced under.
	guard *Value
}

// dependents returns the nodes that depend on a varying value, and marks their results as varying. It leaves out those
// that depend on another placeholder among the nodes: they belong to an inner loop or to a custom gradient.
func (e *enclosure) dependents(nodes []*Node) []*Node {
	var dependents []*Node
	foreign := valueSet{}
	for _, n := range nodes {
		dependencies := n.dependencies(e.guard)
		switch {
		case n.Op.Name == "placeholder" && !e.varying[n.Outputs[0]], foreign.hasAny(dependencies):
			foreign.add(n.Outputs...)
		case e.varying.hasAny(dependencies):
			e.varying.add(n.Outputs...)
			dependents = append(dependents, n)
		}
	}
	return dependents
}

// captured returns the values from outside that the nodes and the outputs use.
func (e *enclosure) captured() []*Value {
	var captured []*Value
	seen := valueSet{}
	capture := func(values []*Value) {
		for _, v := range values {
			if !e.varying[v] && !seen[v] {
				seen.add(v)
				captured = append(captured, v)
			}
		}
	}
	for _, n := range e.nodes {
		capture(n.dependencies(e.guard))
	}
	capture(e.outputs)
	return captured
}

// valueSet holds values by identity.
type valueSet map[*Value]bool

func (s valueSet) add(values ...*Value) {
	for _, v := range values {
		s[v] = true
	}
}

func (s valueSet) hasAny(values []*Value) bool {
	return slices.ContainsFunc(values, func(v *Value) bool { return s[v] })
}

// placesOf maps each value to its place in the list.
func placesOf(values []*Value) map[*Value]int {
	places := make(map[*Value]int, len(values))
	for i, v := range values {
		places[v] = i
	}
	return places
}
