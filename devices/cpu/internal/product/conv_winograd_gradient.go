package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
)

// winogradGradient sums the filter gradient over all tiles while it is still transformed, and transforms it back once.
// The sums are laid out as [panel, point, input channel, column of the panel], the order in which each run adds to them.
type winogradGradient struct {
	tiling
	product     micro.Product // of one panel, but for its operands and depth
	panels      int
	panelFloats int
	partials    partials
	staged      micro.Region
}

func planWinogradGradient(c *convCommon, method winograd.Method) []stage {
	w := &winogradGradient{tiling: c.newTiling(method, false)}
	p, panel := &w.product, c.kernels.Panel(c.Out)
	*p = micro.Product{
		Segments: oneSegment, AStep: w.source.pixel, BStep: w.target.pixel, Panel: panel, AdjacentPairs: c.In%2 == 0,
		Batch: w.method.Points(), ABatch: w.source.point, BBatch: w.target.point, CBatch: micro.Stagger(c.In * panel),
	}
	for channel := range c.In {
		p.Rows = append(p.Rows, micro.Row{A: channel, C: channel * panel})
	}
	w.panels, w.panelFloats = micro.CeilDiv(c.Out, panel), w.method.Points()*p.CBatch
	w.partials = c.newPartials(len(w.grid.blocks), w.panels*w.panelFloats)
	w.staged = c.arena.Private(w.taps() * filterRows * panel)
	return []stage{{len(w.partials.sums), w.compute}, {w.panels * micro.CeilDiv(c.In, filterRows), w.finish}}
}

func (w *winogradGradient) compute(task, worker int) {
	p, sums := w.product, w.partials.sums[task].For(worker)
	p.Accumulate = w.resumed
	blocks := share(w.grid.blocks, task, len(w.partials.sums))
	for n, b := range blocks {
		x, dy := w.source.load(w.a, b, worker), w.target.load(w.b, b, worker)
		tiles := w.grid.positions(b)
		first, second := w.upcoming(&w.source.frame, &w.target.frame, blocks, n)
		p.Columns = w.Out
		p.Prefetch(first, second, w.steps(&p, tiles))
		for i := range micro.CeilDiv(tiles, w.run) {
			run := part(i, w.run, tiles)
			p.A, p.Depth = w.source.expand(w.method.Input, x, b, run, worker), run.size
			gradients := w.target.expand(w.method.OutputGradient, dy, b, run, worker)
			for panel := range w.panels {
				columns := part(panel, p.Panel, w.Out)
				p.B, p.C, p.Columns = gradients[columns.start:], sums[panel*w.panelFloats:], columns.size
				w.kernels.Multiply(&p)
			}
			p.Accumulate = true
		}
	}
}

func (w *winogradGradient) finish(task, worker int) {
	panel, stride, point := task%w.panels, w.product.Panel, w.product.CBatch
	channels, columns := part(task/w.panels, filterRows, w.In), part(panel, stride, w.Out)
	taps, size := w.staged.For(worker), channels.size*stride
	sums := w.partials.total(panel*w.panelFloats+channels.start*stride, point, w.method.Points(), size)
	w.kernels.Transform(&micro.Tiles{
		Transform: w.method.FilterGradient, At: []micro.Row{{}}, Channels: size,
		Src: sums.Floats(), SrcRow: w.method.Side * point, SrcColumn: point,
		Dst: taps, DstRow: w.method.Kernel * size, DstColumn: size,
	})
	for tap := range w.taps() {
		out := w.filter(w.out[0]).At(tap*w.In+channels.start, columns.start)
		w.kernels.Finish(out, micro.Floats(taps[tap*size:], stride), channels.size, columns.size, nil, w.Accumulate)
	}
}
