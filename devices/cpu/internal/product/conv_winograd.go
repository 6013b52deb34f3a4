package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
)

// filterRows is the number of a filter's source channels that one task transforms.
const filterRows = 16

// winogradMethods returns those that can compute g.
func winogradMethods(g *ConvGeometry) []winograd.Method {
	fits := func(a ConvAxis) bool {
		return a.Kernel == g.Height.Kernel && a.Stride == 1 && a.Dilation == 1 && a.Size > 0 && a.Out() > 0
	}
	if !fits(g.Height) || !fits(g.Width) || g.Groups > 1 || min(g.In, g.Out, g.images()) == 0 {
		return nil
	}
	return winograd.For(g.Height.Kernel)
}

// What transforming and moving one point of a tile's channel, and of a filter, costs in multiplications.
const tileCost, filterCost = 12.5, 25

// chooseWinograd returns the cheapest of Winograd's methods, or nil unless one is clearly cheaper than the direct one.
func chooseWinograd(g *ConvGeometry, kernels micro.Kernels, threads int) (best *winograd.Method) {
	const margin = 0.9 // by which a less accurate method must win
	if min(g.Height.Size, g.Width.Size) < g.Height.Kernel {
		return nil // on smaller images a tap may meet only padding, and its gradient must stay exactly zero
	}
	source, target := g.flow()
	pairs := source.channels * kernels.Pad(target.channels)
	copies := 1
	if g.Pass == ConvFilterGradient {
		copies = max(threads, 1)
	}
	limit := float64(g.images() * target.height * target.width * g.taps() * pairs)
	for _, method := range winogradMethods(g) {
		tiles := g.images() * micro.CeilDiv(target.height, method.Tile) * micro.CeilDiv(target.width, method.Tile)
		cost := float64(tiles*pairs) + tileCost*float64(tiles*(kernels.Pad(g.In)+kernels.Pad(g.Out))) + filterCost*float64(copies*pairs)
		cost *= float64(method.Points())
		if cost < limit && copies*method.Points()*micro.Stagger(pairs) <= maxPartialFloats {
			best, limit = &method, margin*cost
		}
	}
	return best
}

// tiling is what all passes share: the target is cut into tiles, and the tiles of a block are
// transformed a run at a time, so that their products find them in the cache.
type tiling struct {
	*convCommon
	method         winograd.Method
	grid           grid
	run            int
	source, target spectrum
}

// A spectrum is a frame, and room for a run of its transformed tiles.
type spectrum struct {
	frame
	tiles  []micro.Row // between the frame and the run, in the direction of the transform
	point  int         // the run is laid out as [point, tile, channel]
	side   int
	values micro.Region

	// These are set if tiles are read where they lie, although some reach outside the image.
	clips       []micro.Clip // of a block of whole images, or else of one image
	zeros       []float32
	tilesAcross int
}

// runTiles returns the length that a run aims for. A short one stays closer to the core, but
// every run reads the whole transformed filter, or reads and writes its gradient.
func (g *ConvGeometry) runTiles() int {
	switch {
	case g.Pass == ConvFilterGradient:
		return 36
	case g.In*g.Out <= 32*32:
		return 16
	}
	return 24
}

func (c *convCommon) newTiling(method winograd.Method, stageTarget bool) tiling {
	run := c.runTiles()
	source, target := c.flow()
	sourceSweep := func(a ConvAxis) sweep {
		if c.Pass == ConvInputGradient {
			return sweep{a.PadBefore - (a.Kernel - 1), method.Tile, method.Side}
		}
		return sweep{-a.PadBefore, method.Tile, method.Side}
	}
	targetSweep := sweep{0, method.Tile, method.Tile}
	t := tiling{convCommon: c, method: method}
	unit := c.kernels.TileRows(c.kernels.Panel(target.channels))
	if c.Pass == ConvFilterGradient {
		unit = 1 // its tiles are the depth of the products, not their rows
	}
	t.grid = c.newGrid(micro.CeilDiv(target.height, method.Tile), micro.CeilDiv(target.width, method.Tile),
		method.Tile*method.Tile*(c.In+c.Out), run)
	t.run = micro.EvenPart(t.grid.images*t.grid.rows*t.grid.width, run, unit)
	read, written := frameOptions{groups: 1, clipped: c.kernels.Clips()}, frameOptions{groups: 1, stage: stageTarget}
	if c.Pass == ConvFilterGradient {
		written = read
	}
	t.source = t.newSpectrum(c.newFrame(source, &t.grid, sourceSweep(c.Height), sourceSweep(c.Width), read))
	t.target = t.newSpectrum(c.newFrame(target, &t.grid, targetSweep, targetSweep, written))
	return t
}

func (t *tiling) newSpectrum(f frame) spectrum {
	s := spectrum{frame: f, point: micro.Stagger(t.run * f.pixel), side: t.method.Side}
	s.values = t.arena.Private(t.method.Points() * s.point)
	for image := range t.grid.images {
		for row := range t.grid.rows {
			for column := range t.grid.width {
				s.tiles = append(s.tiles, micro.Row{A: f.at(image, row, column), C: len(s.tiles) % t.run * f.pixel})
			}
		}
	}
	if f.staged || f.down.inside(t.grid.height, f.height) && f.across.inside(t.grid.width, f.width) {
		return s
	}
	s.zeros, s.tilesAcross = make([]float32, f.across.extent*f.pixel), t.grid.width
	for row := range t.grid.images * t.grid.height {
		for column := range t.grid.width {
			clip := micro.Clip{Rows: f.down.outside(row%t.grid.height, f.height), Columns: f.across.outside(column, f.width)}
			s.clips = append(s.clips, clip)
		}
	}
	return s
}

// outside returns a bit for each pixel of a position that an image of that size lacks.
func (s sweep) outside(position, size int) (bits uint8) {
	for i := range s.extent {
		if pixel := s.origin + position*s.step + i; pixel < 0 || pixel >= size {
			bits |= 1 << i
		}
	}
	return bits
}

// steps returns the chances to prefetch in the products of so many tiles.
func (t *tiling) steps(p *micro.Product, tiles int) int {
	return t.kernels.Steps(p) * max(tiles/t.run, 1)
}

// expand transforms a run of the tiles of a block and returns them.
func (s *spectrum) expand(transform winograd.Transform, pixels []float32, b convBlock, run span, worker int) []float32 {
	values := s.values.For(worker)
	var clips []micro.Clip
	if s.clips != nil {
		clips = s.clips[b.rows.start*s.tilesAcross+run.start:][:run.size]
	}
	s.kernels.Transform(&micro.Tiles{
		Transform: transform, At: s.tiles[run.start:][:run.size], Channels: s.channels,
		Clips: clips, Zeros: s.zeros, SrcStart: s.corner(b),
		Src: pixels, SrcRow: s.row, SrcColumn: s.pixel,
		Dst: values, DstRow: s.side * s.point, DstColumn: s.point,
	})
	return values
}

// winogradPass computes the forward pass, or the input gradient as that of the flipped filter.
type winogradPass struct {
	tiling
	product        micro.Product // but for its operands
	panels         int
	staged, packed micro.Region
}

func planWinograd(c *convCommon, method winograd.Method) (stages []stage) {
	w := &winogradPass{tiling: c.newTiling(method, c.Accumulate)}
	for i, tile := range w.target.tiles {
		w.target.tiles[i] = micro.Row{A: tile.C, C: tile.A}
	}
	p := &w.product
	*p = micro.Product{Segments: oneSegment, Depth: w.source.channels, AStep: 1, Columns: w.target.channels,
		Batch: w.method.Points(), ABatch: w.source.point, CBatch: w.target.point}
	p.Panel = c.kernels.Panel(p.Columns)
	w.panels = micro.CeilDiv(p.Columns, p.Panel)
	p.BStep, p.BBatch = p.Panel, micro.Stagger(p.Depth*p.Panel)
	p.PanelStep = w.method.Points() * p.BBatch
	for i := range w.run {
		p.Rows = append(p.Rows, micro.Row{A: i * w.source.pixel, C: i * w.target.pixel})
	}
	w.staged = c.arena.Private(w.taps() * filterRows * p.Panel)
	w.packed, stages = c.withPackedFilter(w.panels*p.PanelStep,
		stage{w.panels * micro.CeilDiv(p.Depth, filterRows), w.pack}, stage{len(w.grid.blocks), w.compute})
	return stages
}

// pack lays the transformed filter out as [panel, point, source channel, column of the panel].
func (w *winogradPass) pack(task, worker int) {
	p, panel := &w.product, task%w.panels
	sources := part(task/w.panels, filterRows, p.Depth)
	taps, size := w.staged.For(worker), sources.size*p.Panel
	for i := range w.taps() {
		tap := i
		if w.Pass == ConvInputGradient {
			tap = w.taps() - 1 - i
		}
		w.packFilter(micro.Floats(taps[i*size:], p.Panel), tap, 0, sources, part(panel, p.Panel, p.Columns))
	}
	w.kernels.Transform(&micro.Tiles{
		Transform: w.method.Filter, At: []micro.Row{{C: panel*p.PanelStep + sources.start*p.Panel}}, Channels: size,
		Src: taps, SrcRow: w.method.Kernel * size, SrcColumn: size,
		Dst: w.packed.For(worker), DstRow: w.method.Side * p.BBatch, DstColumn: p.BBatch,
	})
}

func (w *winogradPass) compute(task, worker int) {
	b, p, target := w.grid.blocks[task], w.product, &w.target
	pixels, sums := w.source.load(w.a, b, worker), target.open(w.out, b, worker)
	p.B, p.C = w.packed.For(worker), target.values.For(worker)
	tiles := w.grid.positions(b)
	first, second := w.upcoming(&w.source.frame, &target.frame, w.grid.blocks, task)
	p.Prefetch(first, second, w.steps(&p, tiles))
	for i := range micro.CeilDiv(tiles, w.run) {
		run := part(i, w.run, tiles)
		p.A, p.Rows = w.source.expand(w.method.Input, pixels, b, run, worker), w.product.Rows[:run.size]
		w.kernels.Multiply(&p)
		w.kernels.Transform(&micro.Tiles{
			Transform: w.method.Output, At: target.tiles[run.start:][:run.size], Channels: target.channels,
			Src: p.C, SrcRow: w.method.Side * target.point, SrcColumn: target.point,
			Dst: sums, DstRow: target.row, DstColumn: target.pixel,
		})
	}
	target.store(sums, b)
}
