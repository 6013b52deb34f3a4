package graph

// A pass never changes a node. It makes a copy of the graph: it visits the nodes in order, and a rule gives the values
// that stand for each one's results, built on those that stand for its inputs. Rewriter does the bookkeeping for every
// such pass, and is the only code that maps a node's operands into a copy.

// Rewrite returns a copy of a finished graph or body in which rule has replaced each node. The rule gets the copies of
// the node's inputs, and b.Clone(n, inputs) keeps the node as it is. What it adds to b has the node's origin.
// Nodes that the outputs, updates and effects no longer need are left out.
func Rewrite(g *Graph, rule func(b *Builder, n *Node, inputs []*Value) ([]*Value, error)) (*Graph, error) {
	var b Builder
	r := Rewriter{Rule: func(n *Node, inputs []*Value) []*Value {
		if b.err != nil {
			return nil
		}
		b.Origin = n.Origin
		results, err := rule(&b, n, inputs)
		if err != nil {
			b.err = err
			return nil
		}
		return results
	}}
	r.Rewrite(g.Nodes...)
	return b.Finish(r.Values(g.Outputs), r.Updates(g.Updates))
}

// RewriteDeep is Rewrite for the nodes of bodies too. The rule gets a loop or a conditional with its new body,
// and must keep the parameters of a body as they are.
func RewriteDeep(g *Graph, rule func(b *Builder, n *Node, inputs []*Value) ([]*Value, error)) (*Graph, error) {
	return Rewrite(g, func(b *Builder, n *Node, inputs []*Value) ([]*Value, error) {
		if n.Body() == nil {
			return rule(b, n, inputs)
		}
		body, err := RewriteDeep(n.Body(), rule)
		if err != nil {
			return nil, err
		}
		return rule(b, n.WithBody(body), inputs)
	})
}

// Rewriter copies nodes through a rule, and remembers which value stands for which. It serves the passes that
// Rewrite does not: those that copy part of a graph, choose their own order, or end in other outputs.
type Rewriter struct {
	// Rule returns the values that stand for n's results, given those that stand for its inputs.
	// If it returns nil, the results are not replaced.
	Rule func(n *Node, inputs []*Value) []*Value
	// Import, when set, is asked once for what stands for a value that has not been replaced. Without it such
	// a value stands for itself, which suits a copy into the builder that the nodes came from.
	Import func(v *Value) *Value

	replacements map[*Value]*Value
}

// Rewrite passes nodes through the rule, in the order given.
func (r *Rewriter) Rewrite(nodes ...*Node) {
	if r.replacements == nil {
		r.replacements = make(map[*Value]*Value, len(nodes))
	}
	for _, n := range nodes {
		results := r.Rule(n, r.Values(n.Inputs))
		if results == nil {
			continue
		}
		for i, output := range n.Outputs {
			r.replacements[output] = results[i]
		}
	}
}

// Replace makes replacement stand for v from now on.
func (r *Rewriter) Replace(v, replacement *Value) {
	if r.replacements == nil {
		r.replacements = map[*Value]*Value{}
	}
	r.replacements[v] = replacement
}

// Replaced reports whether the rule, Replace or Import has given a value that stands for v.
func (r *Rewriter) Replaced(v *Value) bool { return r.replacements[v] != nil }

// Value returns the value that stands for v.
func (r *Rewriter) Value(v *Value) *Value {
	if replacement, ok := r.replacements[v]; ok {
		return replacement
	}
	if r.Import == nil {
		return v
	}
	imported := r.Import(v)
	r.Replace(v, imported)
	return imported
}

// Values returns the values that stand for values, in a new slice.
func (r *Rewriter) Values(values []*Value) []*Value {
	replaced := make([]*Value, len(values))
	for i, v := range values {
		replaced[i] = r.Value(v)
	}
	return replaced
}

// Updates returns updates of the same variables to the values that stand for theirs.
func (r *Rewriter) Updates(updates []Update) []Update {
	var replaced []Update
	for _, update := range updates {
		replaced = append(replaced, Update{Variable: update.Variable, Value: r.Value(update.Value)})
	}
	return replaced
}
