package conv

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
)

// winogradGradient sums the filter gradient over all tiles while it is still transformed, as
// [point, input channel, output channel], and transforms it back once.
type winogradGradient struct {
	tiling
	product  micro.Product // but for its operands and depth
	partials partials
	taps     micro.Region
}

func planWinogradGradient(c *common) []stage {
	w := &winogradGradient{tiling: c.newTiling(wRunG, false)}
	p, stride := &w.product, w.target.pixel
	*p = micro.Product{Segments: origin, AStep: w.source.tile, BStep: w.target.tile, Columns: c.Out,
		Batch: winograd.Points, ABatch: w.source.point, BBatch: w.target.point, CBatch: micro.Stagger(c.In * stride)}
	p.Panel = c.kernels.Panel(p.Columns)
	p.PanelStep = p.Panel
	for channel := range c.In {
		p.Rows = append(p.Rows, micro.Row{A: channel, C: channel * stride})
	}
	w.partials = c.newPartials(len(w.grid.blocks), winograd.Points*p.CBatch)
	w.taps = c.arena.Reserve(c.threads, winogradTaps*filterRows*stride)
	return []stage{{w.partials.count, w.compute}, {micro.CeilDiv(c.In, filterRows), w.finish}}
}

func (w *winogradGradient) compute(task, worker int) {
	p := w.product
	p.C = w.partials.region.In(w.memory, task)
	for _, b := range share(w.grid.blocks, task, w.partials.count) {
		x, dy := w.source.load(w.a, b, worker), w.target.load(w.b, b, worker)
		tiles := w.grid.positions(b)
		for i := range micro.CeilDiv(tiles, w.run) {
			run := part(i, w.run, tiles)
			p.A = w.source.expand(winograd.Input, x, run, worker)
			p.B = w.target.expand(winograd.OutputGradient, dy, run, worker)
			p.Depth = run.size
			w.kernels.Multiply(&p)
			p.Accumulate = true
		}
	}
}

func (w *winogradGradient) finish(task, worker int) {
	channels, stride, point := part(task, filterRows, w.In), w.target.pixel, w.product.CBatch
	taps, size := w.taps.In(w.memory, worker), channels.size*stride
	sums := w.partials.total(channels.start*stride, point, winograd.Points, size)
	w.kernels.Transform(&micro.Tiles{
		Transform: winograd.FilterGradient, At: []micro.Row{{}}, Channels: size,
		Src: sums.Floats(), SrcRow: winograd.Side * point, SrcColumn: point,
		Dst: taps, DstRow: winogradKernel * size, DstColumn: size,
	})
	for tap := range winogradTaps {
		out := w.filter(w.out[0]).At(tap*w.In+channels.start, 0)
		w.kernels.Finish(out, micro.Floats(taps[tap*size:], stride), channels.size, w.Out, nil, w.Accumulate)
	}
}
