package graph

import (
	"errors"
	"maps"
	"slices"
)

// Finish returns the graph of what outputs and updates need. Collectives and host
// calls without results stay even when unused: other replicas wait for the
// former, and the latter exist for their effect. The builder remains usable.
func (b *Builder) Finish(outputs []*Value, updates []Update) (*Graph, error) {
	if b.err != nil {
		return nil, b.err
	}
	roots := slices.Clone(outputs)
	for _, update := range updates {
		roots = append(roots, update.Value)
	}
	var effects []*Node
	template := make([]bool, len(b.nodes)) // nodes of a custom gradient, which only its copies run
	for _, node := range b.nodes {
		template[node.ID] = node.Op.Name == "placeholder" ||
			slices.ContainsFunc(node.Inputs, func(v *Value) bool { return template[v.Node.ID] })
		if (node.Op.Collective || len(node.Outputs) == 0) && !template[node.ID] {
			effects = append(effects, node)
		}
	}
	return extract(roots, effects, len(outputs), updates)
}

// Extract returns the graph that computes values and nothing else.
func Extract(values ...*Value) (*Graph, error) { return extract(values, nil, len(values), nil) }

func extract(roots []*Value, effects []*Node, outputs int, updates []Update) (*Graph, error) {
	for _, root := range roots {
		effects = append(effects, Resolve(root).Node)
	}
	needed := ancestors(effects, Resolve, -1)
	if slices.ContainsFunc(needed, func(n *Node) bool { return n.Op.Name == "placeholder" }) {
		return nil, errors.New("a value from inside a custom gradient is used outside it")
	}
	var compact Builder
	r := Rewriter{Rule: compact.Clone}
	// Only aliases are left without a copy. Each stands for the copy of what it aliases.
	r.Import = func(alias *Value) *Value { return r.Value(alias.aliased) }
	r.Rewrite(needed...)
	return &Graph{Nodes: compact.nodes, Outputs: r.Values(roots[:outputs]), Updates: r.Updates(updates)}, nil
}

// ancestors returns roots and the nodes that they depend on, in order. It follows
// each input through view, and does not go to nodes whose ID is floor or lower.
func ancestors(roots []*Node, view func(*Value) *Value, floor int) []*Node {
	seen := map[*Node]bool{}
	for pending := slices.Clone(roots); len(pending) > 0; {
		node := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[node] || node.ID <= floor {
			continue
		}
		seen[node] = true
		for _, input := range node.Inputs {
			pending = append(pending, view(input).Node)
		}
	}
	return slices.SortedFunc(maps.Keys(seen), func(a, b *Node) int { return a.ID - b.ID })
}
