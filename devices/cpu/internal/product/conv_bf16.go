package product

// Where the processor multiplies bfloat16s, a convolution is a matrix product with a row for each pixel. The windows of a few
// pixels at a time are copied into packed rows, which stay in the cache. Winograd's method has no such form, as its transformed
// tiles need more than 8 bits, so it remains the better one unless the kernels are several times as fast.

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
	"github.com/trainhost/trainhost/internal/tensor"
)

// maxWindow bounds the packed rows and panels, which hold whole windows.
const maxWindow = 8 << 10

// bf16Kernels returns the kernels for bfloat16, if they apply and are clearly cheaper than the float32 method.
func (g *ConvGeometry) bf16Kernels(kernels micro.Kernels, tiled *winograd.Method) (micro.BF16, bool) {
	source, target := g.flow()
	if g.DType != tensor.BFloat16 || g.Groups > 1 || g.images()*source.size()*target.size() == 0 || g.taps()*source.channels > maxWindow {
		return micro.BF16{}, false
	}
	bf16, found := micro.BF16For(kernels.Level(), g.Features)
	const worthwhile = 0.9
	return bf16, found && g.bf16Cost(bf16) < worthwhile*g.float32Cost(tiled)
}

// The costs below are for a pixel of y, in float32 multiplications, of which AVX-512 does 32 in a cycle.

func (g *ConvGeometry) float32Cost(tiled *winograd.Method) float64 {
	const conversionCost = 3
	source, target := g.flow()
	pairs, channels := float64(source.channels*micro.RoundUp(target.channels, micro.Line)), float64(g.In+g.Out)
	if tiled == nil {
		return float64(g.taps())*pairs + conversionCost*channels
	}
	tiles := micro.CeilDiv(target.height, tiled.Tile) * micro.CeilDiv(target.width, tiled.Tile)
	points := float64(tiles*tiled.Points()) / float64(target.height*target.width)
	return points*(pairs+tileCost*channels) + conversionCost*channels
}

func (g *ConvGeometry) bf16Cost(kernels micro.BF16) float64 {
	const gatherCost, interleaveCost, storeCost = 48, 80, 128 // for a line
	// AMX peaks at 16 times the float32 rate, but mostly waits for the caches.
	speedup := 2.0
	if kernels.Tiled() {
		speedup = 8
	}
	source, target := g.flow()
	run, runs := g.Width.Kernel*source.channels, g.Height.Kernel
	if g.Width.Dilation > 1 {
		run, runs = source.channels, g.taps()
	}
	lines, panels := runs*micro.CeilDiv(run, micro.HalfLine), micro.CeilDiv(target.channels, micro.HalfLine)
	if g.Pass == ConvFilterGradient {
		multiplied := runs * micro.RoundUp(run, micro.Line) * micro.RoundUp(g.Out, micro.Line)
		return float64(multiplied)/speedup + float64(interleaveCost*(lines+3*panels))
	}
	phases := 1
	if g.Pass == ConvInputGradient {
		phases = g.Height.Stride * g.Width.Stride
	}
	depth := phases * kernels.PadDepth(micro.CeilDiv(runs*run, phases))
	return float64(depth*micro.RoundUp(target.channels, micro.Line))/speedup + float64(gatherCost*lines+storeCost*phases*panels)
}

// A halfFrame is a frame that stays in bfloat16. It copies only to put zeros around the image.
type halfFrame struct{ frame }

func (c *convCommon) newHalfFrame(s imageShape, g *grid, down, across sweep, clipped bool) halfFrame {
	f := frame{convCommon: c, imageShape: s, down: down, across: across, pixel: s.channels}
	f.row, f.image, f.columns = s.width*f.pixel, s.size(), across.reach(g.width)
	f.staged = !clipped && (!down.inside(g.height, s.height) || !across.inside(g.width, s.width))
	if f.staged {
		f.row = f.columns * f.pixel
		f.image = down.reach(g.rows) * f.row
		f.staging = c.arena.Private(micro.CeilDiv(g.images*f.image, 2))
	}
	return halfFrame{f}
}

// load returns the memory of a block, from its origin on.
func (f *halfFrame) load(shards [][]byte, b convBlock, worker int) []uint16 {
	if !f.staged {
		return tensor.View[uint16](f.pixels(shards[b.shard], b.images.start, f.top(b), f.across.origin).Data)
	}
	values := micro.Halves(f.staging.For(worker))
	rows, columns := f.overlap(b)
	first := (rows.start-f.top(b))*f.row + (columns.start-f.across.origin)*f.pixel
	filled := 0
	for i := range b.images.size {
		for y := 0; y < rows.size && columns.size > 0; y++ {
			start, src := first+i*f.image+y*f.row, f.pixels(shards[b.shard], b.images.start+i, rows.start+y, columns.start)
			clear(values[filled:start])
			filled = start + copy(values[start:], tensor.View[uint16](src.Data)[:columns.size*f.pixel])
		}
	}
	clear(values[filled : (b.images.size-1)*f.image+f.down.reach(b.rows.size)*f.row])
	return values
}

// starts returns where each of so many rows and columns of positions starts, in each image of a whole block.
func (f *halfFrame) starts(g *grid, rows, columns, offset int) (starts []int) {
	for image := range g.images {
		for row := range rows {
			for column := range columns {
				starts = append(starts, f.at(image, row, column)+offset)
			}
		}
	}
	return starts
}

// windowRuns are the stretches of a frame that make up a window, in the order of its taps.
type windowRuns struct {
	runs   []int
	length int
}

func (w windowRuns) depth() int { return len(w.runs) * w.length }

// runsOf joins each row of taps into one run if they are neighbours. The taps' offsets ascend.
func (f *halfFrame) runsOf(rowTaps, columnTaps []reach) windowRuns {
	w := windowRuns{length: f.channels}
	if n := len(columnTaps); n > 0 && columnTaps[n-1].offset-columnTaps[0].offset == n-1 {
		w.length, columnTaps = n*f.channels, columnTaps[:1]
	}
	for _, r := range rowTaps {
		for _, c := range columnTaps {
			w.runs = append(w.runs, r.offset*f.row+c.offset*f.pixel)
		}
	}
	return w
}

// bf16Conv computes the forward pass or the input gradient, in phases as direct does.
type bf16Conv struct {
	*convCommon
	bf16            micro.BF16
	grid            grid
	source, target  halfFrame
	phases          []bf16Phase
	band            int // the pixels that are packed at a time
	panels          int
	filterRows      []int
	packed, windows micro.Region
}

type bf16Phase struct {
	windowRuns
	row, width       int   // as in phase
	sources, targets []int // of its pixels
	taps             []int // where they start in the filter
	start            int   // in the packed filter
	stride           int   // of its packed windows
	windowRows       []int // a panel's worth of those
	chunk            int   // the columns that stay in the level 2 cache
}

func planBF16Conv(c *convCommon, kernels micro.BF16) (stages []stage) {
	const minPixels = 2 * micro.Band
	d := &bf16Conv{convCommon: c, bf16: kernels}
	source, target := c.flow()
	down, rowTaps := c.Height.walk(c.Pass)
	across, columnTaps := c.Width.walk(c.Pass)
	for _, taps := range slices.Concat(rowTaps, columnTaps) {
		slices.SortFunc(taps, func(a, b reach) int { return a.offset - b.offset })
	}
	ys, xs := len(rowTaps), len(columnTaps)
	d.grid = c.newGrid(micro.CeilDiv(target.height, ys), micro.CeilDiv(target.width, xs),
		down.step*across.step*source.channels+ys*xs*target.channels, minPixels)
	d.source = c.newHalfFrame(source, &d.grid, down, across, false)
	d.target = c.newHalfFrame(target, &d.grid, sweep{0, ys, ys}, sweep{0, xs, xs}, true)

	// Few windows at a time stay in the level 1 cache, but a filter of several chunks is read again for each band.
	d.band, d.panels = micro.RoundUp(24, kernels.Strip()), micro.CeilDiv(target.channels, micro.HalfLine)
	size, widest := 0, 0
	for y := range rowTaps {
		for x := range columnTaps {
			ph := d.newPhase(y, x, rowTaps[y], columnTaps[x])
			ph.start = size
			size += micro.PackedSize(ph.depth(), target.channels)
			widest = max(widest, ph.stride)
			if ph.chunk < target.channels {
				d.band = micro.Band
			}
			d.phases = append(d.phases, ph)
		}
	}
	d.windows = c.arena.Private(max(d.band, micro.HalfLine) * widest / 2)
	d.filterRows = micro.Spaced(c.taps()*c.In, c.Out)
	d.packed, stages = c.withPackedFilter(size/2, stage{len(d.phases) * d.panels, d.pack}, stage{len(d.grid.blocks), d.compute})
	return stages
}

func (d *bf16Conv) newPhase(y, x int, rowTaps, columnTaps []reach) bf16Phase {
	ph := bf16Phase{windowRuns: d.source.runsOf(rowTaps, columnTaps), row: y, width: micro.CeilDiv(d.target.width-x, d.target.across.step)}
	rows := d.phaseRows(&ph, span{0, d.grid.rows})
	ph.sources = d.source.starts(&d.grid, rows, ph.width, 0)
	ph.targets = d.target.starts(&d.grid, rows, ph.width, y*d.target.row+x*d.target.pixel)
	for _, r := range rowTaps {
		for _, c := range columnTaps {
			ph.taps = append(ph.taps, (r.tap*d.Width.Kernel+c.tap)*d.In*d.Out)
		}
	}
	ph.stride = micro.PackedStride(ph.depth())
	ph.windowRows = micro.Spaced(micro.HalfLine, ph.stride)
	ph.chunk = micro.EvenPart(d.target.channels, chunkColumns*bf16Limits.depth/max(ph.depth(), 1), micro.HalfLine)
	return ph
}

// phaseRows returns how many rows of a band have pixels of the phase.
func (d *bf16Conv) phaseRows(ph *bf16Phase, band span) int {
	return min(band.size, micro.CeilDiv(d.target.height-ph.row, d.target.down.step)-band.start)
}

func (d *bf16Conv) panelAt(ph *bf16Phase, column, worker int) []uint16 {
	return micro.Halves(d.packed.For(worker))[ph.start+micro.PackedSize(ph.depth(), column):]
}

// pack packs one panel of a phase's filter.
func (d *bf16Conv) pack(task, worker int) {
	ph, columns := &d.phases[task/d.panels], part(task%d.panels, micro.HalfLine, d.target.channels)
	panel, filter := d.panelAt(ph, columns.start, worker), micro.Rows{Data: d.b[0], DType: d.DType, Starts: d.filterRows}
	if d.Pass == ConvForward {
		d.bf16.Interleave(panel, filter.From(columns.start), columns.size)
		return
	}
	// A column is one input channel's row of each tap.
	gathered := micro.Halves(d.windows.For(worker))
	filter.Starts = d.filterRows[columns.start:][:columns.size]
	d.bf16.Gather(gathered, ph.stride, filter, ph.taps, d.Out)
	d.bf16.PackColumns(panel, micro.HalfRows(gathered, ph.windowRows[:columns.size]), ph.depth())
}

func (d *bf16Conv) compute(task, worker int) {
	b, channels := d.grid.blocks[task], d.target.channels
	source, target := d.source.load(d.a, b, worker), d.target.load(d.out, b, worker)
	p := micro.BF16Product{A: micro.Halves(d.windows.For(worker)), Accumulate: d.Accumulate}
	first, second := d.upcoming(&d.source.frame, &d.target.frame, d.grid.blocks, task)
	steps := 0
	for i := range d.phases {
		steps += d.bf16.Prefetches(len(d.phases[i].sources), channels, d.phases[i].depth())
	}
	p.Ahead = [...]micro.Trickle{micro.TrickleOf(first, steps), micro.TrickleOf(second, steps)}

	d.bf16.Begin()
	for i := range d.phases {
		ph := &d.phases[i]
		p.Depth, p.AStride = ph.depth(), ph.stride
		if p.Depth == 0 && p.Accumulate {
			continue
		}
		pixels := b.images.size * d.phaseRows(ph, b.rows) * ph.width
		for start := 0; start < pixels; start += d.band {
			end := min(start+d.band, pixels)
			d.bf16.Gather(p.A, ph.stride, micro.HalfRows(source, ph.sources[start:end]), ph.runs, ph.length)
			for column := 0; column < channels; column += ph.chunk {
				p.B, p.Columns = d.panelAt(ph, column, worker), min(ph.chunk, channels-column)
				p.Out = micro.HalfRows(target[column:], ph.targets[start:end])
				if d.Bias {
					p.Bias = d.bias[column*d.DType.Size():]
				}
				d.bf16.Multiply(&p)
			}
		}
	}
	d.bf16.End()
}
