package fuse

// A convolution needs only one image at a time, and so do most loops around it. A pipeline takes a band of images through
// all of them, so a value that passes between them is read from a cache, and is not stored unless others read it too.
// With batch normalization, a layer is then one pass over memory forward, and one backward:
//
//	normalize, activate -> conv -> each image's moments
//	the norm's gradient; normalize and activate again -> conv_kernel_grad, conv_input_grad -> sums for the next norm's gradient
//
// Each large convolution starts a pipeline, which then takes in its neighbours. The groups are first put in an order that they
// could run in. A group may move to the pipeline's place in it if it passes none that it depends on or that depend on it,
// which rules out cycles.

import (
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

const (
	// minConvBytes is the size of a convolution's larger images, over all replicas, from which they leave the cores' own caches.
	minConvBytes                  = 1 << 20
	maxImageBytes, maxFilterBytes = 4 << 20, 1 << 20
	// Each thread packs the filter for itself, to up to about four times its size. Many threads had better share a large one.
	smallFilterBytes, maxFilterCopiesBytes = 160 << 10, 2 << 20
	// A band aims for bandBytes, or for filterShare times the size of the filter, which it reads whole. It is at least one image.
	filterShare = 4
	// minBandPixels fills the tiles of the products.
	minBandPixels = 64
	maxStages     = 12
)

// Machine is what the choice of pipelines depends on.
type Machine struct{ Threads, Replicas int }

// Bands reports whether n is a pass of a convolution that runs in a pipeline, if it has neighbours to take in.
func (m Machine) Bands(n *graph.Node) bool { return m.convBand(n) > 0 }

func isConv(n *graph.Node) bool { return n.Op.Window && n.Op.Contraction }

// convBand returns the number of images in a band of n, which divides theirs, or 0 if n is better left whole.
func (m Machine) convBand(n *graph.Node) int {
	if !isConv(n) {
		return 0
	}
	w, size := graph.WindowOf(n), n.Outputs[0].DType.Size()
	in, out, filter := w.InShape().Size()*size, w.OutShape().Size()*size, w.KernelShape().Size()*4
	if min(in, out, filter) == 0 || max(in, out)*m.Replicas < minConvBytes || filter > maxFilterBytes {
		return 0
	}
	image, pixels := max(in, out)/w.Batch, w.Out[0]*w.Out[1]
	if image > maxImageBytes || filter > smallFilterBytes && filter*m.Threads > maxFilterCopiesBytes {
		return 0
	}
	least, aim := (minBandPixels+pixels-1)/pixels, max(bandBytes, filterShare*filter)/image
	best := 0
	for band := least; band <= max(aim, 4*least); band++ {
		if w.Batch%band == 0 && m.sharesEvenly(w.Batch/band) && (best == 0 || band <= aim) {
			best = band
		}
	}
	return best
}

// sharesEvenly reports whether the threads are idle for at most an eighth of the time if each replica has that many bands.
func (m Machine) sharesEvenly(bands int) bool {
	threads := m.Threads
	for common := m.Replicas; common > 1; common-- {
		if m.Threads%common == 0 && m.Replicas%common == 0 {
			threads = m.Threads / common
			break
		}
	}
	rounds := (bands + threads - 1) / threads
	return bands > 1 && 8*bands >= 7*rounds*threads
}

// convPiper grows the pipelines of convolutions.
type convPiper struct {
	order    []*Group // nil where one has left
	position map[*Group]int
	writer   map[*graph.Value]*Group
	readers  map[*graph.Value][]*Group // by the value that owns the memory
	leaving  map[*graph.Value]bool     // from the graph
}

// JoinConvs makes pipelines of large convolutions and their neighbours.
func JoinConvs(g *graph.Graph, groups []*Group, m Machine) []*Group {
	if !slices.ContainsFunc(groups, m.bandsAll) {
		return groups
	}
	var separate []*Group
	for _, group := range groups {
		if m.bandsAll(group) {
			separate = append(separate, m.startPipelines(group)...)
		} else {
			separate = append(separate, group)
		}
	}
	p := newConvPiper(g, separate)
	for _, grow := range []func(*Group){p.joinGradients, p.takeReaders, p.repeatWriters, p.takeWriters} {
		for _, group := range p.order {
			if group != nil && group.hasConv() {
				grow(group)
			}
		}
	}
	return p.finish()
}

func (m Machine) bandsAll(g *Group) bool {
	return (g.Kind == Shards || g.Kind == Summed) && !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return !m.Bands(n) })
}

func (g *Group) hasConv() bool { return g.Kind == Pipeline && slices.ContainsFunc(g.Nodes, isConv) }

// startPipelines returns a pipeline for each product of g, and a loop if they must be added up.
func (m Machine) startPipelines(g *Group) (groups []*Group) {
	var terms []*graph.Value
	for i, n := range g.Nodes {
		stage := &Group{Kind: g.Kind, Nodes: []*graph.Node{n}, Outputs: n.Outputs, Bias: g.Bias, Rank: n.ID}
		if g.Kind == Shards {
			stage.Outputs = g.Outputs[i : i+1]
		}
		if g.Residuals != nil {
			stage.Residuals, stage.Rank = g.Residuals[i:i+1], stage.Outputs[0].Node.ID
		}
		stage.listOperands()
		terms = append(terms, stage.Outputs[0])
		groups = append(groups, &Group{
			Kind: Pipeline, Members: []*Group{stage}, Band: m.convBand(n), Rank: stage.Rank,
			Nodes: stage.Nodes, Inputs: stage.Inputs, Outputs: stage.Outputs,
		})
	}
	if g.Kind == Summed && len(terms) > 1 {
		groups = append(groups, sumLoop(terms, g.Outputs[0]))
	}
	return groups
}

func newConvPiper(g *graph.Graph, groups []*Group) *convPiper {
	p := &convPiper{
		position: map[*Group]int{}, writer: map[*graph.Value]*Group{},
		readers: map[*graph.Value][]*Group{}, leaving: map[*graph.Value]bool{},
	}
	for _, v := range g.Results() {
		p.leaving[baseOf(v)] = true
	}
	for _, group := range groups {
		p.enter(group, group)
	}
	var visit func(group *Group)
	visit = func(group *Group) {
		if _, placed := p.position[group]; placed {
			return
		}
		for _, earlier := range p.writersFor(group) {
			visit(earlier)
		}
		p.position[group] = len(p.order)
		p.order = append(p.order, group)
	}
	for _, group := range slices.SortedStableFunc(slices.Values(groups), func(a, b *Group) int { return a.Rank - b.Rank }) {
		visit(group)
	}
	return p
}

func baseOf(v *graph.Value) *graph.Value {
	base, _ := Base(v)
	return base
}

// enter notes that owner does the reading and writing of group.
func (p *convPiper) enter(group, owner *Group) {
	for _, v := range group.Outputs {
		p.writer[v] = owner
	}
	p.enterReader(group, owner)
}

func (p *convPiper) enterReader(group, owner *Group) {
	for _, v := range group.Inputs {
		if base := baseOf(v); !slices.Contains(p.readers[base], owner) {
			p.readers[base] = append(p.readers[base], owner)
		}
	}
}

func (p *convPiper) remove(group *Group) {
	p.order[p.position[group]] = nil
	for _, v := range group.Inputs {
		p.readers[baseOf(v)] = slices.DeleteFunc(p.readers[baseOf(v)], func(reader *Group) bool { return reader == group })
	}
}

// writersFor returns the other groups that must run just before group, and readersOf those just after. Both may have repeats.
func (p *convPiper) writersFor(group *Group) (writers []*Group) {
	for _, v := range group.Inputs {
		if writer := p.writer[baseOf(v)]; writer != nil && writer != group {
			writers = append(writers, writer)
		}
	}
	if group.After != nil {
		writers = append(writers, group.After)
	}
	return writers
}

func (p *convPiper) readersOf(group *Group) (readers []*Group) {
	for _, v := range group.Outputs {
		readers = append(readers, p.readers[v]...)
	}
	return slices.DeleteFunc(readers, func(reader *Group) bool { return reader == group })
}

// take moves group into a pipeline, and reports whether it could.
func (p *convPiper) take(pipeline, group *Group) bool {
	if group == pipeline || p.order[p.position[group]] == nil {
		return false
	}
	first, second, neighbours := pipeline, group, p.writersFor(group)
	if p.position[group] < p.position[pipeline] {
		first, second, neighbours = group, pipeline, p.readersOf(group)
	}
	isPassed := func(other *Group) bool {
		return p.position[first] < p.position[other] && p.position[other] < p.position[second]
	}
	if slices.ContainsFunc(neighbours, isPassed) || !canFollow(first, second, pipeline.Rows()) {
		return false
	}
	p.remove(group)
	p.enter(group, pipeline)
	pipeline.Outputs = slices.Concat(first.Outputs, second.Outputs)
	pipeline.setStages(slices.Concat(first.stages(), second.stages()))
	return true
}

// canFollow reports whether second can run on each band of the rows as soon as first has.
func canFollow(first, second *Group, rows int) bool {
	stages := slices.Concat(first.stages(), second.stages())
	if len(stages) > maxStages || slices.ContainsFunc(stages, func(stage *Group) bool { return !stage.canBand(rows) }) {
		return false
	}
	banded := map[*graph.Value]bool{}
	for _, stage := range stages {
		for i, v := range stage.Inputs {
			hasRows, isOwn := banded[baseOf(v)]
			if isOwn && (!hasRows || !stage.ReadsBands(i) || v.Bytes() != baseOf(v).Bytes()) {
				return false
			}
		}
		for i, v := range stage.Outputs {
			banded[v] = stage.WritesBands(i)
		}
	}
	return true
}

// joinGradients joins the two gradients of a convolution, which read the same dy.
func (p *convPiper) joinGradients(pipeline *Group) {
	n := pipeline.Nodes[0]
	if len(pipeline.Members) > 1 || n.Op.Name != "conv_kernel_grad" {
		return
	}
	for _, other := range p.readers[baseOf(n.Inputs[1])] {
		m := other.Nodes[0]
		isSibling := other.hasConv() && len(other.Members) == 1 && m.Op.Name == "conv_input_grad" && graph.WindowOf(m) == graph.WindowOf(n)
		if isSibling && (p.take(other, pipeline) || p.take(pipeline, other)) {
			return
		}
	}
}

// takeReaders takes in what reads the pipeline's results, then what reads theirs, and so on.
func (p *convPiper) takeReaders(pipeline *Group) {
	takes := func(reader *Group) bool { return !reader.hasConv() && p.take(pipeline, reader) }
	for slices.ContainsFunc(p.readersOf(pipeline), takes) {
		continue
	}
}

// takeWriters does the same with what writes its operands.
func (p *convPiper) takeWriters(pipeline *Group) {
	takes := func(writer *Group) bool { return !writer.hasConv() && p.take(pipeline, writer) }
	for slices.ContainsFunc(p.writersFor(pipeline), takes) {
		continue
	}
}

// repeatWriters removes the cheap loops whose result only a few pipelines read, each of which then computes it again.
func (p *convPiper) repeatWriters(pipeline *Group) {
	for _, writer := range p.writersFor(pipeline) {
		if writer.Kind != Loop || p.order[p.position[writer]] == nil || len(writer.Outputs) > 1 || p.leaving[writer.Outputs[0]] {
			continue
		}
		readers := p.readersOf(writer)
		refuses := func(reader *Group) bool { return !reader.hasConv() || !canFollow(writer, reader, reader.Rows()) }
		if len(readers) > maxPipedReaders || !writer.isCheap() || slices.ContainsFunc(readers, refuses) {
			continue
		}
		p.remove(writer)
		for _, reader := range readers {
			p.enterReader(writer, reader)
			reader.prepend(writer)
		}
	}
}

// finish returns the groups. Pipelines keep only the outputs that others read, and one that took nothing in is undone.
func (p *convPiper) finish() []*Group {
	groups := slices.DeleteFunc(p.order, func(group *Group) bool { return group == nil })
	needed := maps.Clone(p.leaving)
	for _, group := range groups {
		for _, v := range group.Inputs {
			needed[baseOf(v)] = true
		}
	}
	for _, group := range groups {
		if group.hasConv() {
			group.Outputs = slices.DeleteFunc(slices.Clone(group.Outputs), func(v *graph.Value) bool { return !needed[v] })
			if len(group.Members) == 1 {
				*group = *group.Members[0]
			}
		}
		group.level = 0
		for _, earlier := range p.writersFor(group) {
			group.follow(earlier)
		}
	}
	slices.Reverse(groups)
	return groups
}
