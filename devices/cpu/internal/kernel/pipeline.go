package kernel

import (
	"cmp"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// pipeline takes a band of rows at a time through all its stages, so that what passes between them stays in a core's cache.
type pipeline struct {
	Kernel
	banding
	serial Target // a stage runs within one task
	places map[*graph.Value]place

	shares *spreader
	lanes  []lane // by task
	// totals reduce the bands' own results, in a fixed order.
	totals []bandStep
}

// lane is one task's kernels, which have their own scratch.
type lane struct {
	steps []bandStep
	err   error
}

func (t Target) pipeline(g *fuse.Group) (*Kernel, error) {
	first := g.Members[0].Outputs[0]
	p := &pipeline{
		banding: banding{rows: first.Shape[0], band: fuse.BandRows(first)},
		serial:  Target{Level: t.Level, Features: t.Features, Threads: 1}, places: map[*graph.Value]place{},
	}
	p.shares = t.spreader(p.bands(), workPerTask, p.runBands)
	if err := p.plan(g); err != nil {
		p.Close()
		return nil, err
	}
	p.Name, p.stages = "pipeline", p.shares.stages(p.finish)
	p.Run = inTurn(p.shares.run, func(*Call) error { return p.finish() })
	p.InPlace = func(output, input int) bool { return p.inPlace(g, output, input) }
	return &p.Kernel, nil
}

func (p *pipeline) plan(g *fuse.Group) error {
	for i, v := range g.Inputs {
		p.places[v] = p.operand(inInput, i, v.Type)
	}
	last := g.Members[len(g.Members)-1]
	for i, v := range g.Outputs {
		switch {
		case last.Kind != fuse.Loop || last.Loop.Outputs[i].Reduction == loop.Store:
			p.places[v] = p.operand(inOutput, i, v.Type)
		case p.cuts(last.Loop.Outputs[i].Shape):
			p.places[v] = p.operand(inOutput, i, tensor.Type{DType: v.DType, Shape: last.Loop.Outputs[i].Shape})
		default:
			if err := p.addTotal(i, v, last.Loop.Outputs[i].Reduction); err != nil {
				return err
			}
		}
	}
	p.lanes = make([]lane, p.shares.tasks)
	for task := range p.lanes {
		for _, stage := range g.Members {
			k, err := p.stageKernel(stage)
			if err != nil {
				return err
			}
			if stage != last {
				p.places[stage.Outputs[0]] = p.reserve(stage.Outputs[0].Bytes() / p.bands())
			}
			p.lanes[task].steps = append(p.lanes[task].steps, p.step(k, p.placesOf(stage.Inputs), p.placesOf(stage.Outputs)))
		}
	}
	return nil
}

// addTotal plans an output that is reduced over the rows. Each band leaves its own result in scratch.
func (p *pipeline) addTotal(output int, v *graph.Value, reduction loop.Reduction) error {
	partials := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{p.bands(), v.Shape.Size()}}
	spec := loop.Spec{Shape: partials.Shape, Inputs: []tensor.Type{partials}}
	spec.Outputs = []loop.Output{{Value: spec.Program.Input(0), DType: v.DType, Reduction: reduction, Shape: partials.Shape[1:]}}
	k, err := p.serial.loop(spec)
	if err != nil {
		return err
	}
	all, each := p.reserve(partials.Bytes()), partials.Bytes()/p.bands()
	p.totals = append(p.totals, p.step(k, []place{all}, []place{{memory: inOutput, index: output, bytes: v.Bytes()}}))
	p.places[v] = place{memory: inScratch, offset: all.offset, stride: each, bytes: each}
	return nil
}

func (p *pipeline) stageKernel(stage *fuse.Group) (*Kernel, error) {
	if stage.Kind != fuse.Loop {
		return p.serial.poolImages(stage.Nodes[0], p.band)
	}
	spec := stage.Loop
	spec.Shape, spec.Inputs, spec.Outputs = p.cut(spec.Shape), slices.Clone(spec.Inputs), slices.Clone(spec.Outputs)
	for i, in := range spec.Inputs {
		spec.Inputs[i].Shape = p.cut(in.Shape)
	}
	for i, out := range spec.Outputs {
		if spec.Outputs[i].Shape = p.cut(out.Shape); out.Reduction != loop.Store && !p.cuts(out.Shape) {
			spec.Outputs[i].DType = tensor.Float32
		}
	}
	return p.serial.loop(spec)
}

func (p *pipeline) reserve(bytes int) place {
	at := place{memory: inScratch, offset: p.ScratchBytes, bytes: bytes}
	p.ScratchBytes += wholeLines(bytes)
	return at
}

func (p *pipeline) placesOf(values []*graph.Value) (places []place) {
	for _, v := range values {
		places = append(places, p.places[v])
	}
	return places
}

func (p *pipeline) step(k *Kernel, in, out []place) bandStep {
	p.loops = append(p.loops, k.loops...)
	call := Call{In: make([][]byte, len(in)), Out: make([][]byte, len(out))}
	return bandStep{kernel: k, in: in, out: out, scratch: p.reserve(k.ScratchBytes), call: call}
}

// inPlace asks only the last stage, since the others have finished with a band when it writes.
func (p *pipeline) inPlace(g *fuse.Group, output, input int) bool {
	read, written := p.places[g.Inputs[input]], p.places[g.Outputs[output]]
	if written.memory != inOutput || written.stride != read.stride {
		return false
	}
	last := &p.lanes[0].steps[len(g.Members)-1]
	for i, at := range last.in {
		if at == read && !last.kernel.InPlace(output, i) {
			return false
		}
	}
	return true
}

func (p *pipeline) runBands(c *Call, share part) {
	l := &p.lanes[share.task]
	var err error
	for band := share.begin; band < share.end; band++ {
		for i := range l.steps {
			err = cmp.Or(err, l.steps[i].run(c, band))
		}
	}
	l.err = err
}

func (p *pipeline) finish() (err error) {
	for i := range p.lanes {
		err = cmp.Or(err, p.lanes[i].err)
	}
	for i := range p.totals {
		err = cmp.Or(err, p.totals[i].run(p.shares.call, 0))
	}
	return err
}
