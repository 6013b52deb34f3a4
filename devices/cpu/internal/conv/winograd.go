package conv

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
)

const (
	winogradKernel = 3
	winogradTaps   = winogradKernel * winogradKernel
	// filterRows is the number of a filter's source channels that one task transforms.
	filterRows = 16
)

func fitsWinograd(g *Geometry) bool {
	fits := func(a Axis) bool {
		return a.Kernel == winogradKernel && a.Stride == 1 && a.Dilation == 1 && a.Size > 0 && a.Out() > 0
	}
	return fits(g.Height) && fits(g.Width) && g.Groups == 1 && min(g.In, g.Out, g.images()) > 0
}

// suitsWinograd reports whether Winograd's method is possible and clearly cheaper.
func suitsWinograd(g *Geometry, kernels micro.Kernels, threads int) bool {
	// What transforming and moving one channel of a tile, and one filter, costs in multiplications.
	const tileCost, filterCost = 450, 900
	if !fitsWinograd(g) || min(g.Height.Size, g.Width.Size) < winogradKernel {
		return false // on smaller images some taps meet only padding, and their gradient is exactly zero
	}
	source, target := g.flow()
	pairs := source.channels * kernels.Pad(target.channels)
	copies := 1
	if g.Pass == FilterGradient {
		copies = max(threads, 1)
	}
	tiles := g.images() * micro.CeilDiv(target.height, winograd.Tile) * micro.CeilDiv(target.width, winograd.Tile)
	cost := tiles*(winograd.Points*pairs+tileCost*(kernels.Pad(g.In)+kernels.Pad(g.Out))) + copies*filterCost*pairs
	return copies*winograd.Points*micro.Stagger(pairs) <= maxPartialFloats &&
		cost < g.images()*target.height*target.width*winogradTaps*pairs
}

// tiling is what all passes share: the target is cut into tiles, and the tiles of a block are
// transformed a run at a time, so that their 36 products find them in the cache.
type tiling struct {
	*common
	grid           grid
	run            int
	source, target spectrum
}

// A spectrum is a frame, and room for a run of its transformed tiles.
type spectrum struct {
	frame
	tiles       []micro.Row // between the frame and the run, in the direction of the transform
	tile, point int         // strides of the run
	values      micro.Region
}

var wRun, wRunG, wLayout = 24, 48, 0

func (c *common) newTiling(run int, stageTarget bool) tiling {
	source, target := c.flow()
	sourceSweep := func(a Axis) sweep {
		if c.Pass == InputGradient {
			return sweep{a.PadBefore - (winogradKernel - 1), winograd.Tile, winograd.Side}
		}
		return sweep{-a.PadBefore, winograd.Tile, winograd.Side}
	}
	targetSweep := sweep{0, winograd.Tile, winograd.Tile}
	t := tiling{common: c}
	t.grid = c.newGrid(micro.CeilDiv(target.height, winograd.Tile), micro.CeilDiv(target.width, winograd.Tile),
		winograd.Tile*winograd.Tile*(c.In+c.Out), run)
	t.run = micro.EvenPart(t.grid.images*t.grid.rows*t.grid.width, run, c.kernels.TileRows(c.kernels.Panel(target.channels)))
	t.source = t.newSpectrum(c.newFrame(source, &t.grid, sourceSweep(c.Height), sourceSweep(c.Width), frameOptions{groups: 1}))
	t.target = t.newSpectrum(c.newFrame(target, &t.grid, targetSweep, targetSweep, frameOptions{groups: 1, stage: stageTarget}))
	return t
}

func (t *tiling) newSpectrum(f frame) spectrum {
	s := spectrum{frame: f, tile: f.pixel, point: micro.Stagger(t.run * f.pixel)}
	s.values = t.arena.Reserve(t.threads, winograd.Points*s.point)
	if wLayout == 1 {
		s.tile, s.point = micro.Stagger(winograd.Points*f.pixel), f.pixel
		s.values = t.arena.Reserve(t.threads, t.run*s.tile)
	}
	for image := range t.grid.images {
		for row := range t.grid.rows {
			for column := range t.grid.width {
				s.tiles = append(s.tiles, micro.Row{A: f.at(image, row, column), C: len(s.tiles) % t.run * s.tile})
			}
		}
	}
	return s
}

// expand transforms a run of the tiles of a block and returns them.
func (s *spectrum) expand(transform winograd.Transform, pixels []float32, run span, worker int) []float32 {
	values := s.values.In(s.memory, worker)
	s.kernels.Transform(&micro.Tiles{
		Transform: transform, At: s.tiles[run.start:][:run.size], Channels: s.channels,
		Src: pixels, SrcRow: s.row, SrcColumn: s.pixel,
		Dst: values, DstRow: winograd.Side * s.point, DstColumn: s.point,
	})
	return values
}

// winogradPass computes the forward pass, or the input gradient as that of the flipped filter.
type winogradPass struct {
	tiling
	product      micro.Product // but for its operands
	panels       int
	taps, packed micro.Region
}

var origin = []micro.Segment{{}}

func planWinograd(c *common) []stage {
	w := &winogradPass{tiling: c.newTiling(wRun, c.Bias || c.Accumulate)}
	for i, tile := range w.target.tiles {
		w.target.tiles[i] = micro.Row{A: tile.C, C: tile.A}
	}
	p := &w.product
	*p = micro.Product{Segments: origin, Depth: w.source.channels, AStep: 1, Columns: w.target.channels,
		Batch: winograd.Points, ABatch: w.source.point, CBatch: w.target.point}
	p.Panel = c.kernels.Panel(p.Columns)
	w.panels = micro.CeilDiv(p.Columns, p.Panel)
	p.BStep, p.BBatch = p.Panel, micro.Stagger(p.Depth*p.Panel)
	p.PanelStep = winograd.Points * p.BBatch
	for i := range w.run {
		p.Rows = append(p.Rows, micro.Row{A: i * w.source.tile, C: i * w.target.tile})
	}
	w.taps = c.arena.Reserve(c.threads, winogradTaps*filterRows*p.Panel)
	w.packed = c.arena.Reserve(1, w.panels*p.PanelStep)
	return []stage{{w.panels * micro.CeilDiv(p.Depth, filterRows), w.pack}, {len(w.grid.blocks), w.compute}}
}

// pack lays the transformed filter out as [panel, point, source channel, column of the panel].
func (w *winogradPass) pack(task, worker int) {
	p, panel := &w.product, task%w.panels
	sources := part(task/w.panels, filterRows, p.Depth)
	taps, size := w.taps.In(w.memory, worker), sources.size*p.Panel
	for i := range winogradTaps {
		tap := i
		if w.Pass == InputGradient {
			tap = winogradTaps - 1 - i
		}
		w.packFilter(micro.Floats(taps[i*size:], p.Panel), tap, 0, sources, part(panel, p.Panel, p.Columns))
	}
	w.kernels.Transform(&micro.Tiles{
		Transform: winograd.Filter, At: []micro.Row{{C: panel*p.PanelStep + sources.start*p.Panel}}, Channels: size,
		Src: taps, SrcRow: winogradKernel * size, SrcColumn: size,
		Dst: w.packed.In(w.memory, 0), DstRow: winograd.Side * p.BBatch, DstColumn: p.BBatch,
	})
}

func (w *winogradPass) compute(task, worker int) {
	b, p, target := w.grid.blocks[task], w.product, &w.target
	pixels, sums := w.source.load(w.a, b, worker), target.open(w.out, b, worker)
	p.B, p.C = w.packed.In(w.memory, 0), target.values.In(w.memory, worker)
	tiles := w.grid.positions(b)
	for i := range micro.CeilDiv(tiles, w.run) {
		run := part(i, w.run, tiles)
		p.A, p.Rows = w.source.expand(winograd.Input, pixels, run, worker), w.product.Rows[:run.size]
		w.kernels.Multiply(&p)
		w.kernels.Transform(&micro.Tiles{
			Transform: winograd.Output, At: target.tiles[run.start:][:run.size], Channels: target.channels,
			Src: p.C, SrcRow: winograd.Side * target.point, SrcColumn: target.point,
			Dst: sums, DstRow: target.row, DstColumn: target.pixel,
		})
	}
	target.store(sums, b)
}
