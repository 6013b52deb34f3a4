package kernel

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// pipeline takes a band of rows at a time through all its stages, so that what passes between them stays in a core's cache.
type pipeline struct {
	Kernel
	group  *fuse.Group
	bands  int
	serial Target // a stage runs within one task

	lanes  []lane // by worker
	chunks []part // of the bands, each with the lane that starts on it
	call   *Call  // during a run
	// totals reduce the partial results of bands or chunks, in a fixed order. partials has the first of each.
	totals   []bandStep
	partials map[*graph.Value]place
	reserved [inLane + 1]int // bytes, by kind of memory
}

// lane is one thread's kernels, which have their own scratch.
type lane struct {
	steps []bandStep // by stage
	convs []*convStage
	begun bool // in this run
	err   error
}

func (t Target) pipeline(g *fuse.Group) (*Kernel, error) {
	p := &pipeline{group: g, bands: g.Rows() / g.Band, serial: t, partials: map[*graph.Value]place{}}
	p.serial.Threads = 1
	p.lanes = make([]lane, min(t.Threads, p.bands))
	p.cutChunks()
	p.Name = "pipeline"
	if err := p.plan(t.Threads); err != nil {
		p.Close()
		return nil, err
	}
	for _, conv := range p.lanes[0].convs {
		p.Name += " " + conv.Name()
	}
	p.Run, p.InPlace = p.run, p.inPlace
	p.stages = stages{tasks: len(p.lanes), begin: func(c *Call) error { p.begin(c); return nil }, do: p.runLane, finish: p.finish}
	return &p.Kernel, nil
}

func (p *pipeline) plan(threads int) error {
	for _, stage := range p.group.Members {
		for i := range stage.Outputs {
			if stage.WritesBands(i) {
				continue
			}
			if err := p.addTotal(stage, i); err != nil {
				return err
			}
		}
	}
	for task := range p.lanes {
		p.reserved[inLane] = 0
		l, written := &p.lanes[task], map[*graph.Value]place{}
		for _, stage := range p.group.Members {
			k, err := p.stageKernel(l, stage, threads)
			if err != nil {
				return err
			}
			l.steps = append(l.steps, p.step(k, inLane, p.inputsOf(stage, written), p.outputsOf(stage, written)))
		}
		l.assignPrefetches()
	}
	p.reserve(inLane, 4*micro.Gap(p.reserved[inLane]/4))
	p.ScratchBytes = p.reserved[inScratch] + len(p.lanes)*p.reserved[inLane]
	return nil
}

// addTotal plans an output that is reduced over the rows. A loop leaves a result in scratch for each band, and a filter's
// gradient one for each chunk.
func (p *pipeline) addTotal(stage *fuse.Group, output int) error {
	v, count, reduction := stage.Outputs[output], len(p.chunks), loop.Sum
	if stage.Kind == fuse.Loop {
		count, reduction = p.bands, stage.Loop.Outputs[output].Reduction
	}
	partials := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{count, v.Shape.Size()}}
	spec := loop.Spec{Shape: partials.Shape, Inputs: []tensor.Type{partials}}
	spec.Outputs = []loop.Output{{Value: spec.Program.Input(0), DType: v.DType, Reduction: reduction, Shape: partials.Shape[1:]}}
	k, err := p.serial.loop(spec)
	if err != nil {
		return err
	}
	all, each := p.reserve(inScratch, partials.Bytes()), partials.Bytes()/count
	total := place{memory: inOutput, index: slices.Index(p.group.Outputs, v), bytes: v.Bytes()}
	p.totals = append(p.totals, p.step(k, inScratch, []place{all}, []place{total}))
	p.partials[v] = place{memory: inScratch, offset: all.offset, stride: each, bytes: each}
	return nil
}

// operand returns the place of one of the pipeline's own inputs or outputs.
func (p *pipeline) operand(memory memoryKind, index int, v *graph.Value, banded bool) place {
	at := place{memory: memory, index: index, bytes: v.Bytes()}
	if banded {
		at.bytes /= p.bands
		at.stride = at.bytes
	}
	return at
}

func (p *pipeline) inputsOf(stage *fuse.Group, written map[*graph.Value]place) (places []place) {
	for i, v := range stage.Inputs {
		base, _ := fuse.Base(v)
		at, isOwn := written[base]
		if !isOwn {
			at = p.operand(inInput, slices.Index(p.group.Inputs, v), v, stage.ReadsBands(i))
		}
		places = append(places, at)
	}
	return places
}

func (p *pipeline) outputsOf(stage *fuse.Group, written map[*graph.Value]place) (places []place) {
	for i, v := range stage.Outputs {
		at := p.partials[v]
		switch index := slices.Index(p.group.Outputs, v); {
		case stage.Kind == fuse.Summed:
			at = place{memory: inScratch} // convStage has it
		case !stage.WritesBands(i):
		case index >= 0:
			at = p.operand(inOutput, index, v, true)
		default:
			at = p.reserve(inLane, v.Bytes()/p.bands)
		}
		written[v] = at
		places = append(places, at)
	}
	return places
}

func (p *pipeline) stageKernel(l *lane, stage *fuse.Group, threads int) (*Kernel, error) {
	switch band := p.group.Band; stage.Kind {
	case fuse.Loop:
		return p.serial.loop(bandOfLoop(stage, band))
	case fuse.Single:
		return p.serial.poolImages(stage.Nodes[0], band)
	default:
		return p.convKernel(l, stage, threads)
	}
}

// bandOfLoop returns a stage's loop over so many rows. What it reduces over them stays in float32.
func bandOfLoop(stage *fuse.Group, rows int) loop.Spec {
	spec := stage.Loop
	spec.Shape, spec.Inputs, spec.Outputs = spec.Shape.With(0, rows), slices.Clone(spec.Inputs), slices.Clone(spec.Outputs)
	for i, in := range spec.Inputs {
		if stage.ReadsBands(i) {
			spec.Inputs[i].Shape = in.Shape.With(0, rows)
		}
	}
	for i, out := range spec.Outputs {
		if !stage.WritesBands(i) {
			spec.Outputs[i].DType = tensor.Float32
		} else if out.Reduction != loop.Store {
			spec.Outputs[i].Shape = out.Shape.With(0, rows)
		}
	}
	return spec
}

func (p *pipeline) reserve(memory memoryKind, bytes int) place {
	at := place{memory: memory, offset: p.reserved[memory], bytes: bytes}
	p.reserved[memory] += wholeLines(bytes)
	return at
}

// laneMemory returns a task's own scratch.
func (p *pipeline) laneMemory(c *Call, task int) []byte {
	spacing := evenSpacing(c.Scratch, len(p.lanes))
	return c.Scratch[max(p.reserved[inScratch]+task*p.reserved[inLane], task*spacing):]
}

func (p *pipeline) step(k *Kernel, scratch memoryKind, in, out []place) bandStep {
	p.loops = append(p.loops, k.loops...)
	call := Call{In: make([][]byte, len(in)), Out: make([][]byte, len(out))}
	return bandStep{kernel: k, in: in, out: out, scratch: p.reserve(scratch, k.ScratchBytes), call: call}
}

// inPlace allows an output in the memory of an input whose band the stages have finished with when one of them writes it.
func (p *pipeline) inPlace(output, input int) bool {
	isRead := func(at place) bool { return at.memory == inInput && at.index == input }
	isWritten := false
	for _, s := range p.lanes[0].steps {
		written := slices.IndexFunc(s.out, func(at place) bool { return at.memory == inOutput && at.index == output })
		for i, at := range s.in {
			if isRead(at) && (at.stride == 0 || isWritten || written >= 0 && !s.kernel.InPlace(written, i)) {
				return false
			}
		}
		isWritten = isWritten || written >= 0
	}
	return isWritten
}
