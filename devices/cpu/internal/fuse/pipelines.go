package fuse

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
)

const (
	// minPipedBytes is the size, over all replicas, from which a value is better computed again than fetched from memory.
	minPipedBytes = 8 << 20
	// A band of a value should fit a core's own cache several times, and be long enough to hide the cost of a call.
	minBandBytes, bandBytes, maxBandBytes = 32 << 10, 128 << 10, 256 << 10
	// These bound the work that is repeated: how often, its simple instructions for each element, and what it reads for each byte.
	maxPipedReaders, maxPipedCost, maxPipedReading = 3, 12, 1.5
)

// JoinPipelines keeps large values around pools out of memory. The group that computes one
// goes, and each group that reads it becomes a Pipeline that computes it again, band by band.
func JoinPipelines(g *graph.Graph, groups []*Group, replicas int) []*Group {
	readers, piped := readersOf(g, groups), map[*Group]bool{}
	for _, group := range slices.Backward(groups) {
		if len(group.Outputs) != 1 || group.Outputs[0].Bytes() < minPipedBytes/replicas {
			continue
		}
		if own := readers[group.Outputs[0]]; group.canPipe(own) && group.isCheap() {
			for _, reader := range own {
				reader.prepend(group)
				reader.Band = bandRows(group.Outputs[0])
			}
			piped[group] = true
		}
	}
	return slices.DeleteFunc(groups, func(group *Group) bool { return piped[group] })
}

// readersOf lists the groups that read each value. A nil stands for a view of it, or for its leaving the graph.
func readersOf(g *graph.Graph, groups []*Group) map[*graph.Value][]*Group {
	readers := map[*graph.Value][]*Group{}
	note := func(reader *Group, values ...*graph.Value) {
		for _, v := range values {
			if base, _ := Base(v); base != v {
				readers[base] = append(readers[base], nil)
			} else if known := readers[v]; len(known) == 0 || known[len(known)-1] != reader {
				readers[v] = append(known, reader)
			}
		}
	}
	note(nil, g.Outputs...)
	for _, update := range g.Updates {
		note(nil, update.Value)
	}
	for _, group := range groups {
		note(group, group.Inputs...)
	}
	return readers
}

func (g *Group) isPool() bool {
	return g.Kind == Single && g.Nodes[0].Op.Window && !g.Nodes[0].Op.Contraction
}

func (g *Group) last() *Group { return g.stages()[len(g.stages())-1] }

// canPipe reports whether g and the readers of its one output can all work in bands, with
// a pool among them. Between two loops, the choice to load a value has been made already.
func (g *Group) canPipe(readers []*Group) bool {
	out := g.Outputs[0]
	if len(out.Shape) != 4 || bandRows(out) == 0 || len(readers) > maxPipedReaders || slices.Contains(readers, nil) {
		return false
	}
	pools := false
	for _, group := range append([]*Group{g}, readers...) {
		if stage := group.last(); stage.isPool() {
			pools = true
		} else if stage.Kind != Loop || !stage.Loop.Shape.Equal(out.Shape) || stage.Loop.HasWindows() {
			return false
		}
	}
	return pools && !out.Node.Op.Reduction
}

func (g *Group) isCheap() bool {
	var cost, read float64
	for _, n := range g.Nodes {
		cost += instructionCost(n)
	}
	for _, v := range g.Inputs {
		read += float64(v.Bytes())
	}
	return cost <= maxPipedCost && read <= maxPipedReading*float64(g.Outputs[0].Bytes())
}

// bandRows returns how many rows of v a pipeline takes at a time, which divides their number, or 0 if no count suits.
func bandRows(v *graph.Value) int {
	rows := v.Shape[0]
	rowBytes := v.Bytes() / rows
	band := min(rows, max(1, bandBytes/rowBytes))
	for rows%band != 0 {
		band--
	}
	if band*rowBytes < minBandBytes || band*rowBytes > maxBandBytes {
		return 0
	}
	return band
}

// prepend makes g a pipeline that starts with the stages of producer.
func (g *Group) prepend(producer *Group) {
	if g.Kind != Pipeline {
		own := *g
		*g = Group{Kind: Pipeline, Members: []*Group{&own}, Outputs: own.Outputs, Rank: own.Rank, level: own.level}
	}
	g.setStages(slices.Concat(producer.stages(), g.Members))
}
