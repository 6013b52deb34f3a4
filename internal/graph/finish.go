package graph

// A finished graph is a copy of what its outputs need: without aliases, with if nodes in place of guards, and with bodies of
// their own. A loop keeps only the carries, sequences and results that are used. So the copy takes two steps. The first follows
// values back from the outputs, into bodies and out through their parameters. The second copies what the first has marked.

import (
	"errors"
	"maps"
	"slices"
)

// Finish returns the graph of what outputs and updates need. Collectives and effects stay even when
// unused: other replicas wait for the former. The builder remains usable.
func (b *Builder) Finish(outputs []*Value, updates []Update) (*Graph, error) {
	if b.err != nil {
		return nil, b.err
	}
	u := newUsage(extraction{effects: true, guards: true})
	for _, node := range b.nodes {
		if !node.template && (node.Op.Collective || node.Op.Name == "parameter" || node.HasEffect()) {
			u.needNode(node)
		}
	}
	return u.extract(outputs, updates)
}

// Extract returns the graph that computes values and nothing else.
func Extract(values ...*Value) (*Graph, error) {
	return newUsage(extraction{guards: true}).extract(values, nil)
}

// ExtractUnguarded is Extract for values that are wanted whatever the conditions that they were traced under.
func ExtractUnguarded(values ...*Value) (*Graph, error) {
	return newUsage(extraction{}).extract(values, nil)
}

// extraction says what a copy keeps besides the computation of its outputs.
type extraction struct {
	effects, guards bool
}

// usage marks what is needed of a graph or of one node's body.
type usage struct {
	extraction
	values valueSet
	// nodes holds the usage of each needed node's body, or nil.
	nodes   map[*Node]*usage
	pending []*Value

	// The rest is set for a body: its node, the usage of the graph around that, and the place of each parameter.
	owner       *Node
	outer       *usage
	parameterAt map[*Value]int
}

func newUsage(e extraction) *usage {
	return &usage{extraction: e, values: valueSet{}, nodes: map[*Node]*usage{}}
}

func (u *usage) need(values ...*Value) {
	for _, v := range values {
		if !u.values[v] {
			u.values.add(v)
			u.pending = append(u.pending, v)
		}
	}
}

// follow marks all that the needed values need.
func (u *usage) follow() {
	for len(u.pending) > 0 {
		v := u.pending[len(u.pending)-1]
		u.pending = u.pending[:len(u.pending)-1]
		if at, ok := u.parameterAt[v]; ok {
			u.needParameter(at)
			continue
		}
		n := v.Node
		inner := u.needNode(n)
		switch {
		case n.Op.alias:
			u.need(n.Inputs[v.Index])
		case inner != nil && v.Index < n.Attrs.Int("carries"):
			inner.need(n.Body().Parameters[v.Index])
			inner.follow()
		case inner != nil:
			inner.need(n.Body().Outputs[v.Index])
			inner.follow()
		}
	}
}

func (u *usage) needParameter(at int) {
	n := u.owner
	if at < n.Attrs.Int("carries") {
		u.need(n.Body().Outputs[at])
	}
	if !isInlined(n, at) {
		u.outer.need(n.Inputs[at])
	}
}

// needNode returns the usage of the node's body, if it has one.
func (u *usage) needNode(n *Node) *usage {
	if inner, known := u.nodes[n]; known {
		return inner
	}
	u.nodes[n] = nil
	if guard := u.guardOf(n); guard != nil {
		u.need(guard)
	}
	body := n.Body()
	if body == nil {
		if !n.Op.alias {
			u.need(n.Inputs...)
		}
		return nil
	}
	inner := newUsage(extraction{effects: u.effects, guards: true})
	inner.owner, inner.outer, inner.parameterAt = n, u, placesOf(body.Parameters)
	u.nodes[n] = inner
	if n.Op.Name != "scan" { // the condition
		inner.need(body.Parameters[0])
	}
	for _, node := range body.Nodes {
		if u.effects && node.HasEffect() {
			inner.needNode(node)
		}
	}
	inner.follow()
	return inner
}

// guardOf returns the guard that the node's copy is to have.
func (u *usage) guardOf(n *Node) *Value {
	if !u.guards || (u.owner != nil && n.guard == u.owner.Body().guard) {
		return nil
	}
	return n.guard
}

// isInlined reports whether an input is an invariant that one number fills. The body gets its own, which a device can fold.
func isInlined(n *Node, input int) bool {
	if input < max(1, n.Attrs.Int("carries")+n.Attrs.Int("sequences")) {
		return false
	}
	return fillOf(n.Inputs[input]) != nil
}

// fillOf returns the scalar literal that v is or repeats, or nil.
func fillOf(v *Value) *Node {
	n := Resolve(v).Node
	if n.Op.Name == "broadcast_to" {
		n = Resolve(n.Inputs[0]).Node
	}
	if n.Op.Name != "literal" || len(n.Outputs[0].Shape) > 0 {
		return nil
	}
	return n
}

func (u *usage) extract(outputs []*Value, updates []Update) (*Graph, error) {
	u.need(outputs...)
	for _, update := range updates {
		u.need(update.Value)
	}
	u.follow()
	c := copier{usage: u}
	c.copyNodes(slices.SortedFunc(maps.Keys(u.nodes), func(a, b *Node) int { return a.ID - b.ID }))
	return c.finish(outputs, updates)
}

// copier copies what a usage has marked.
type copier struct {
	Builder
	usage   *usage
	copies  Rewriter
	guarded bool
}

func (c *copier) finish(outputs []*Value, updates []Update) (*Graph, error) {
	if c.err != nil {
		return nil, c.err
	}
	g := &Graph{Nodes: c.nodes, Outputs: c.copies.Values(outputs), Updates: c.copies.Updates(updates)}
	if c.guarded {
		return formBranches(g)
	}
	for _, n := range g.Nodes {
		if n.Op.Name == "parameter" {
			g.Parameters = append(g.Parameters, n.Outputs[0])
		}
	}
	slices.SortFunc(g.Parameters, func(a, b *Value) int { return a.Node.Attrs.Int("index") - b.Node.Attrs.Int("index") })
	return g, nil
}

func (c *copier) copyNodes(nodes []*Node) {
	for _, n := range nodes {
		inner, needed := c.usage.nodes[n]
		if !needed || c.err != nil {
			continue
		}
		c.Guard = nil
		if guard := c.usage.guardOf(n); guard != nil {
			c.Guard = c.copies.Value(guard)
			c.guarded = true
		}
		switch {
		case n.Op.Name == "placeholder":
			c.err = errors.New("a value from inside a custom gradient or a loop's body is used outside it")
		case n.Op.alias:
			for i, output := range n.Outputs {
				c.copies.Replace(output, c.copies.Value(n.Inputs[i]))
			}
		case inner != nil:
			c.copyWithBody(n, inner)
		default:
			c.adopt(n.Outputs, c.Copy(n, c.copies.Values(n.Inputs)))
		}
	}
}

// adopt makes copies stand for values. They stay per-replica where an alias said so. In a body that follows from the parameters alone.
func (c *copier) adopt(values, copies []*Value) {
	for i, v := range values {
		if c.usage.owner == nil {
			copies[i].PerReplica = v.PerReplica
		}
		c.copies.Replace(v, copies[i])
	}
}

// copyWithBody copies a loop or a conditional, with the inputs and results that are used.
func (c *copier) copyWithBody(n *Node, used *usage) {
	body := n.Body()
	carries, sequences := n.Attrs.Int("carries"), n.Attrs.Int("sequences")
	inner := copier{usage: used}
	inner.Origin = n.Origin
	// After some turns a carry can depend on any input.
	carriesDiffer := false
	for i, parameter := range body.Parameters {
		carriesDiffer = carriesDiffer || (used.values[parameter] && !isInlined(n, i) && c.copies.Value(n.Inputs[i]).PerReplica)
	}
	var inputs []*Value
	keptCarries, keptSequences := 0, 0
	for i, parameter := range body.Parameters {
		if !used.values[parameter] {
			continue
		}
		if isInlined(n, i) {
			inner.copies.Replace(parameter, inner.BroadcastTo(inner.Copy(fillOf(n.Inputs[i]), nil)[0], parameter.Shape))
			continue
		}
		input := c.copies.Value(n.Inputs[i])
		perReplica := input.PerReplica || (i < carries && (carriesDiffer || n.Outputs[i].PerReplica))
		inner.copies.Replace(parameter, inner.Parameter(len(inputs), parameter.Type, perReplica))
		inputs = append(inputs, input)
		if i < carries {
			keptCarries++
		} else if i < carries+sequences {
			keptSequences++
		}
	}
	var outputs, results []*Value
	for i, result := range n.Outputs {
		if c.usage.values[result] || (i < carries && used.values[body.Parameters[i]]) {
			outputs = append(outputs, body.Outputs[i])
			results = append(results, result)
		}
	}
	inner.copyNodes(body.Nodes)
	finished, err := inner.finish(outputs, nil)
	if err != nil {
		c.err = err
		return
	}
	pruned := n.WithBody(finished)
	pruned.Outputs = results
	if n.Op.Name != "if" {
		pruned.Attrs["carries"] = keptCarries
	}
	if n.Op.Name == "scan" {
		pruned.Attrs["sequences"] = keptSequences
	}
	c.adopt(results, c.Copy(pruned, inputs))
}
