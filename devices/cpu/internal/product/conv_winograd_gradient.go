package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

// winogradGradient sums the filter gradient over all tiles while it is still transformed, as
// [point, input channel, output channel], and transforms it back once.
type winogradGradient struct {
	tiling
	product  micro.Product // but for its operands and depth
	partials partials
	staged   micro.Region
}

func planWinogradGradient(c *convCommon) []stage {
	w := &winogradGradient{tiling: c.newTiling(false)}
	p, stride := &w.product, w.target.pixel
	*p = micro.Product{Segments: oneSegment, AStep: w.source.pixel, BStep: w.target.pixel, Columns: c.Out,
		Batch: w.method.Points(), ABatch: w.source.point, BBatch: w.target.point, CBatch: micro.Stagger(c.In * stride)}
	p.Panel = c.kernels.Panel(p.Columns)
	p.PanelStep, p.AdjacentPairs = p.Panel, c.In%2 == 0
	for channel := range c.In {
		p.Rows = append(p.Rows, micro.Row{A: channel, C: channel * stride})
	}
	w.partials = c.newPartials(len(w.grid.blocks), w.method.Points()*p.CBatch)
	w.staged = c.arena.Private(w.taps() * filterRows * stride)
	return []stage{{len(w.partials.sums), w.compute}, {micro.CeilDiv(c.In, filterRows), w.finish}}
}

func (w *winogradGradient) compute(task, worker int) {
	p := w.product
	p.C, p.Accumulate = w.partials.sums[task].For(worker), w.resumed
	blocks := share(w.grid.blocks, task, len(w.partials.sums))
	for n, b := range blocks {
		x, dy := w.source.load(w.a, b, worker), w.target.load(w.b, b, worker)
		tiles := w.grid.positions(b)
		first, second := w.upcoming(&w.source.frame, &w.target.frame, blocks, n)
		p.Prefetch(first, second, w.steps(&p, tiles))
		for i := range micro.CeilDiv(tiles, w.run) {
			run := part(i, w.run, tiles)
			p.A = w.source.expand(w.method.Input, x, run, worker)
			p.B = w.target.expand(w.method.OutputGradient, dy, run, worker)
			p.Depth = run.size
			w.kernels.Multiply(&p)
			p.Accumulate = true
		}
	}
}

func (w *winogradGradient) finish(task, worker int) {
	channels, stride, point := part(task, filterRows, w.In), w.target.pixel, w.product.CBatch
	taps, size := w.staged.For(worker), channels.size*stride
	sums := w.partials.total(channels.start*stride, point, w.method.Points(), size)
	w.kernels.Transform(&micro.Tiles{
		Transform: w.method.FilterGradient, At: []micro.Row{{}}, Channels: size,
		Src: sums.Floats(), SrcRow: w.method.Side * point, SrcColumn: point,
		Dst: taps, DstRow: w.method.Kernel * size, DstColumn: size,
	})
	for tap := range w.taps() {
		out := w.filter(w.out[0]).At(tap*w.In+channels.start, 0)
		w.kernels.Finish(out, micro.Floats(taps[tap*size:], stride), channels.size, w.Out, nil, w.Accumulate)
	}
}
