package find

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

// mostKernels bounds how often a region's scores are computed.
const mostKernels = 4

// Attention returns a graph like the simplified graph g with kernels in place of its attention, or g itself if it has none.
// The kernels' work is divided for that many threads.
func Attention(g *graph.Graph, threads int) (*graph.Graph, error) {
	if !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Op.Name == "exp" && !n.Origin.Backward }) {
		return g, nil
	}
	for regions := newSurvey(g).regions(); len(regions) > 0; {
		w := newRewriter(g, regions, threads)
		cheap := slices.DeleteFunc(slices.Clone(regions), func(r *region) bool { return w.kernelCounts[r] > mostKernels })
		if len(cheap) == len(regions) {
			return w.rewrite()
		}
		regions = cheap
	}
	return g, nil
}

// group is the sinks of one kernel.
type group struct {
	region *region
	sinks  []*sink
}

type rewriter struct {
	graph   *graph.Graph
	threads int
	// sinkAt and needed are by node ID.
	sinkAt       []*sink
	needed       []bool
	groups       map[*sink]*group
	kernelCounts map[*region]int
	// before holds, for a node that keeps its order, the previous such node.
	before map[*graph.Node]*graph.Node

	builder graph.Builder
	copies  graph.Rewriter
	copied  []bool
	// stepped holds the results of places' steps, which the forward and the backward kernel share.
	stepped map[stepKey]*graph.Value
}

type stepKey struct {
	input *graph.Value
	step  *graph.Node
}

func newRewriter(g *graph.Graph, regions []*region, threads int) *rewriter {
	w := &rewriter{
		graph: g, threads: threads, sinkAt: make([]*sink, len(g.Nodes)), needed: make([]bool, len(g.Nodes)),
		groups: map[*sink]*group{}, kernelCounts: map[*region]int{}, before: map[*graph.Node]*graph.Node{},
		copied: make([]bool, len(g.Nodes)), stepped: map[stepKey]*graph.Value{},
	}
	for _, r := range regions {
		for _, s := range r.sinks {
			w.sinkAt[s.out.value.Node.ID] = s
		}
	}
	w.findNeeded()
	w.formGroups()
	return w
}

// inputsOf returns what a node reads in the new graph.
func (w *rewriter) inputsOf(n *graph.Node) []*graph.Value {
	s := w.sinkAt[n.ID]
	if s == nil {
		return n.Inputs
	}
	var inputs []*graph.Value
	if s.matrix.value != nil {
		inputs = append(inputs, s.matrix.value)
	}
	for _, id := range s.region.termsFor([]*sink{s}) {
		for _, p := range s.region.terms[id].places {
			inputs = append(inputs, p.value)
		}
	}
	return inputs
}

func (w *rewriter) findNeeded() {
	for _, v := range w.graph.Results() {
		w.needed[v.Node.ID] = true
	}
	for _, n := range slices.Backward(w.graph.Nodes) {
		w.needed[n.ID] = w.needed[n.ID] || n.HasEffect()
		if w.needed[n.ID] {
			for _, input := range w.inputsOf(n) {
				w.needed[input.Node.ID] = true
			}
		}
	}
}

// formGroups joins the sinks of a region that have equally many kernels on the longest path to them. No path leads from one
// of those to another, nor back to them from a later group, so the new graph has no cycle.
func (w *rewriter) formGroups() {
	type key struct {
		region *region
		level  int
	}
	groups, levels := map[key]*group{}, make([]int, len(w.graph.Nodes))
	var ordered *graph.Node
	for _, n := range w.graph.Nodes {
		if !w.needed[n.ID] {
			continue
		}
		for _, input := range w.inputsOf(n) {
			levels[n.ID] = max(levels[n.ID], levels[input.Node.ID])
		}
		if n.KeepsOrder() {
			if ordered != nil {
				w.before[n], levels[n.ID] = ordered, max(levels[n.ID], levels[ordered.ID])
			}
			ordered = n
		}
		s := w.sinkAt[n.ID]
		if s == nil {
			continue
		}
		levels[n.ID]++
		own := key{s.region, levels[n.ID]}
		if groups[own] == nil {
			groups[own] = &group{region: s.region}
			w.kernelCounts[s.region]++
		}
		groups[own].sinks = append(groups[own].sinks, s)
		w.groups[s] = groups[own]
	}
}

// rewrite copies the graph in its order, which a device takes for a hint. A kernel stands where its first sink stood,
// and what its other sinks read moves before it.
func (w *rewriter) rewrite() (*graph.Graph, error) {
	w.copies.Rule = w.builder.Clone
	w.copies.Import = func(v *graph.Value) *graph.Value {
		w.copy(v.Node)
		return w.copies.Value(v)
	}
	for _, n := range w.graph.Nodes {
		if w.needed[n.ID] {
			w.copy(n)
		}
	}
	w.copies.Import = nil // a parameter that nothing reads is in no graph, and stands for itself
	return &graph.Graph{
		Nodes: w.builder.Nodes(), Parameters: w.copies.Values(w.graph.Parameters),
		Outputs: w.copies.Values(w.graph.Outputs), Updates: w.copies.Updates(w.graph.Updates),
	}, w.builder.Err()
}

func (w *rewriter) copy(n *graph.Node) {
	if w.copied[n.ID] {
		return
	}
	if s := w.sinkAt[n.ID]; s != nil {
		for _, other := range w.groups[s].sinks {
			w.copied[other.out.value.Node.ID] = true
		}
		w.addKernel(w.groups[s])
		return
	}
	w.copied[n.ID] = true
	if earlier := w.before[n]; earlier != nil {
		w.copy(earlier)
	}
	w.copies.Rewrite(n)
}

// applySteps runs the steps of a place on x.
func (w *rewriter) applySteps(x *graph.Value, steps []*graph.Node) *graph.Value {
	b := &w.builder
	for _, n := range steps {
		key := stepKey{x, n}
		if w.stepped[key] == nil {
			b.Origin = n.Origin
			inputs := make([]*graph.Value, len(n.Inputs))
			for i, input := range n.Inputs {
				inputs[i] = x
				if isScalarLiteral(input) {
					inputs[i] = b.Scalar(input.DType, input.Node.Attrs.Literal().At(0))
				}
			}
			w.stepped[key] = b.Call(n.Op.Name, n.Attrs, inputs...)
		}
		x = w.stepped[key]
	}
	return x
}
