package fuse

// A weight's gradient is a product with the layer's input, which is therefore kept from the forward pass. But that input is often an
// instruction or two away from what the backward pass of the layer before loads anyway, as with an activation or a normalization. That
// loop then writes the input again, and the product waits for it. So about a third of a transformer's activations need not be kept.

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/internal/graph"
)

const (
	// minRepeatedElements is the size from which a value is worth any trouble to drop.
	minRepeatedElements = 1 << 16
	// maxRepeatCost bounds the simple instructions that a loop takes on.
	maxRepeatCost = 6
)

// repeat is a value of the forward pass that a loop of the backward pass writes once more, as again, for some products.
type repeat struct {
	original, again *graph.Value
	loop            *Group
	products        []*Group
}

// addRepeats follows the placing of all nodes. It reports whether it added any, and so changed what groups depend on.
func (f *fuser) addRepeats(g *graph.Graph) bool {
	repeats := f.findRepeats(g)
	// A product that leads to one of the loops, as in a step with two passes, cannot wait for it.
	leads := map[*Group]bool{}
	var pending []*Group
	for _, r := range repeats {
		pending = append(pending, r.loop)
	}
	for ; len(pending) > 0; pending = pending[1:] {
		if group := pending[0]; !leads[group] {
			leads[group] = true
			pending = append(pending, group.needs...)
		}
	}
	added := false
	for _, r := range repeats {
		if slices.ContainsFunc(r.products, func(product *Group) bool { return leads[product] }) {
			continue
		}
		r.again = &graph.Value{Type: r.original.Type, Node: r.original.Node}
		r.loop.repeats = append(r.loop.repeats, r)
		r.loop.follow(f.homeOf(r.original))
		for _, product := range r.products {
			product.repeats = append(product.repeats, r)
			product.follow(r.loop)
		}
		added = true
	}
	return added
}

func (f *fuser) findRepeats(g *graph.Graph) []*repeat {
	// keptFor counts the nodes of the backward pass that read each value's memory.
	keptFor := map[*graph.Value]int{}
	for _, n := range g.Nodes {
		for _, v := range n.Inputs {
			if base, _ := Base(v); n.Origin.Backward && !isView(n) {
				keptFor[base]++
			}
		}
	}
	var repeats []*repeat
	byValue := map[*graph.Value]*repeat{}
	for _, group := range f.groups {
		for _, n := range group.Nodes {
			if group.Kind != Summed || n.Op.Name != "dot" || !n.Origin.Backward {
				continue
			}
			for _, v := range n.Inputs {
				base, _ := Base(v)
				if base.Node.Origin.Backward || base.Bytes() != v.Bytes() || v.Shape.Size() < minRepeatedElements {
					continue
				}
				if byValue[base] == nil {
					byValue[base] = &repeat{original: base}
					repeats = append(repeats, byValue[base])
				}
				byValue[base].products = append(byValue[base].products, group)
			}
		}
	}
	return slices.DeleteFunc(repeats, func(r *repeat) bool {
		leavesGraph := f.facts[r.original.Node.ID].lastReader == len(g.Nodes)
		return leavesGraph || keptFor[r.original] > len(r.products) || !f.findLoop(r)
	})
}

// findLoop sets the loop of the backward pass that has at hand all the large values that r follows from, if there is one.
func (f *fuser) findLoop(r *repeat) bool {
	space, home, cost := r.original.Shape, f.homeOf(r.original), 0.0
	for pending, visited := []*graph.Value{r.original}, 0; len(pending) > 0; pending, visited = pending[1:], visited+1 {
		v := pending[0]
		if v.Shape.Size() < space.Size() {
			continue
		}
		reader := f.lastLoop[dataOf(v)]
		if v != r.original && reader != nil && reader.isBackward() && (r.loop == nil || r.loop == reader) {
			r.loop = reader
			continue
		}
		if !f.inRegisters(v, space) || f.homeOf(v) != home || visited > maxRepeated {
			return false
		}
		cost += instructionCost(v.Node)
		pending = append(pending, v.Node.Inputs...)
	}
	return r.loop != nil && cost <= maxRepeatCost && r.loop.level > home.level && r.loop.Loop.Shape.Equal(space) &&
		!f.facts[r.original.Node.ID].update
}

func (g *Group) isBackward() bool { return g.Nodes[len(g.Nodes)-1].Origin.Backward }

// writeRepeats adds a loop's repeats to its outputs.
func (b *body) writeRepeats() {
	for _, r := range b.group.repeats {
		out := loop.Output{Value: b.compute(r.original.Node), DType: r.original.DType}
		b.group.Loop.Outputs = append(b.group.Loop.Outputs, out)
		b.group.Outputs = append(b.group.Outputs, r.again)
	}
}

// readRepeats has a group of products read the repeats in place of their originals.
func (g *Group) readRepeats() {
	for _, r := range g.repeats {
		for i, v := range g.Inputs {
			if base, _ := Base(v); base == r.original {
				view := &graph.Node{ID: v.Node.ID, Op: graph.Lookup("reshape"), Inputs: []*graph.Value{r.again}}
				g.Inputs[i] = &graph.Value{Type: v.Type, Node: view}
			}
		}
	}
}
