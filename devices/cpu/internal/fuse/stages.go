package fuse

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// stages returns the groups that a pipeline runs in turn. Any other group is its own only stage.
func (g *Group) stages() []*Group {
	if g.Kind == Pipeline {
		return g.Members
	}
	return []*Group{g}
}

// setStages gives a pipeline those stages, each once, and lists what they need from outside.
func (g *Group) setStages(stages []*Group) {
	g.Members, g.Nodes, g.Inputs = nil, nil, nil
	var written []*graph.Value
	for _, stage := range stages {
		if slices.Contains(g.Members, stage) {
			continue
		}
		for _, v := range stage.Inputs {
			if !slices.Contains(written, baseOf(v)) && !slices.Contains(g.Inputs, v) {
				g.Inputs = append(g.Inputs, v)
			}
		}
		g.Members = append(g.Members, stage)
		g.Nodes = append(g.Nodes, stage.Nodes...)
		written = append(written, stage.Outputs...)
	}
}

// Rows returns the number of images that a pipeline, or one of its stages, cuts into bands.
func (g *Group) Rows() int {
	stage := g.stages()[0]
	if stage.Kind == Loop {
		return stage.Loop.Shape[0]
	}
	return graph.WindowOf(stage.Nodes[0]).Batch
}

// canBand reports whether g can be a stage of a pipeline over so many images.
func (g *Group) canBand(rows int) bool {
	if g.Kind == Loop {
		const minRank = 3
		space := g.Loop.Shape
		fits := len(space) >= minRank && space[0] == rows && space.Size() > 0 && 4*space[1:].Size() <= maxImageBytes
		return fits && !slices.ContainsFunc(g.Loop.Outputs, func(out loop.Output) bool { return len(out.Parts) > 0 })
	}
	if len(g.Nodes) != 1 || !g.Nodes[0].Op.Window || g.Rows() != rows {
		return false
	}
	return !slices.ContainsFunc(slices.Concat(g.Inputs, g.Outputs), func(v *graph.Value) bool {
		return v.Bytes() == 0 || v.Bytes() > rows*maxImageBytes
	})
}

// ReadsBands reports whether a stage needs only a band's own part of one of its inputs.
func (g *Group) ReadsBands(input int) bool {
	switch g.Kind {
	case Loop:
		return g.hasRows(g.Loop.Inputs[input].Shape)
	case Shards:
		return input == 0 || input >= len(g.Inputs)-len(g.Residuals)
	}
	return true
}

// WritesBands reports whether each band of a stage completes its own part of an output. Any other is reduced over the rows.
func (g *Group) WritesBands(output int) bool {
	if g.Kind == Loop {
		out := g.Loop.Outputs[output]
		return out.Reduction == loop.Store || g.hasRows(out.Shape)
	}
	return g.Kind != Summed
}

func (g *Group) hasRows(shape tensor.Shape) bool {
	return len(shape) == len(g.Loop.Shape) && shape[0] == g.Loop.Shape[0]
}

// sumLoop returns a loop that adds up terms of sum's type.
func sumLoop(terms []*graph.Value, sum *graph.Value) *Group {
	g := &Group{Kind: Loop, Nodes: []*graph.Node{sum.Node}, Inputs: terms, Outputs: []*graph.Value{sum}, Rank: sum.Node.ID}
	g.Loop.Shape = terms[0].Shape
	program := &g.Loop.Program
	total := program.Input(0)
	for i, term := range terms {
		g.Loop.Inputs = append(g.Loop.Inputs, term.Type)
		if i > 0 {
			total = program.Apply(expr.Add, total, program.Input(i))
		}
	}
	g.Loop.Outputs = []loop.Output{{Value: total, DType: sum.DType}}
	return g
}
