package product

import "github.com/trainhost/trainhost/devices/cpu/internal/micro"

// bf16Gradient computes the transpose of the filter gradient, as a product of dyᵀ and the windows of x whose depth is the pixels.
// That way only dy has to be transposed, and the windows, which are several times as large, are packed from where they lie.
type bf16Gradient struct {
	*convCommon
	bf16             micro.BF16
	grid             grid
	x, dy            halfFrame
	windows, pixels  []int // where they start in x and in dy
	chunks           []windowChunk
	depth            int // the pixels that are packed at a time
	weights          int // of an output channel
	sumsRows         []int
	partials         partials
	slices           int // of the chunks, for the threads that get no partial sum of their own
	packedDY, panels micro.Region
	transposed       micro.Region
}

// A windowChunk is a stretch of a window that is packed at once.
type windowChunk struct {
	offset  int // in the frame
	weights span
}

// finishedWeights are transposed by one task.
const finishedWeights = 64

func planBF16Gradient(c *convCommon, kernels micro.BF16) []stage {
	const minPixels = 256 // the sums are read and written for each block
	d := &bf16Gradient{convCommon: c, bf16: kernels, weights: c.taps() * c.In}
	down, rowTaps := c.Height.walk(c.Pass)
	across, columnTaps := c.Width.walk(c.Pass)
	y, unit := c.y(), sweep{0, 1, 1}
	d.grid = c.newGrid(y.height, y.width, down.step*across.step*c.In+c.Out, minPixels)
	d.x = c.newHalfFrame(c.x(), &d.grid, down, across, false)
	d.dy = c.newHalfFrame(y, &d.grid, unit, unit, true)
	d.windows, d.pixels = d.x.starts(&d.grid, d.grid.rows, y.width, 0), d.dy.starts(&d.grid, d.grid.rows, y.width, 0)
	d.depth = micro.EvenPart(len(d.pixels), bf16Limits.depth, micro.HalfLine)

	w := d.x.runsOf(rowTaps[0], columnTaps[0])
	width := micro.EvenPart(w.length, chunkColumns, micro.HalfLine)
	for r, run := range w.runs {
		for start := 0; start < w.length; start += width {
			d.chunks = append(d.chunks, windowChunk{run + start, span{r*w.length + start, min(width, w.length-start)}})
		}
	}
	d.sumsRows = micro.Spaced(c.Out, d.stride())
	d.partials = c.newPartials(len(d.grid.blocks), c.Out*d.stride())
	d.slices = min(c.threads/len(d.partials.sums), len(d.chunks))
	d.packedDY = c.arena.Private(micro.RoundUp(c.Out, micro.HalfLine) * micro.PackedStride(d.depth) / 2)
	d.panels = c.arena.Private(micro.PackedSize(d.depth, width) / 2)
	d.transposed = c.arena.Private(finishedWeights * c.Out)
	return []stage{{len(d.partials.sums) * d.slices, d.compute}, {micro.CeilDiv(d.weights, finishedWeights), d.finish}}
}

// stride returns that of the sums.
func (d *bf16Gradient) stride() int { return micro.Stagger(d.weights) }

func (d *bf16Gradient) compute(task, worker int) {
	partial, chunks := task/d.slices, share(d.chunks, task%d.slices, d.slices)
	sums := micro.Floats(d.partials.sums[partial].For(worker), d.stride())
	out := micro.Rows{Data: sums.Data, DType: sums.DType, Starts: d.sumsRows}
	p := micro.BF16Product{
		A: micro.Halves(d.packedDY.For(worker)), B: micro.Halves(d.panels.For(worker)), AStride: micro.PackedStride(d.depth),
		Accumulate: d.resumed,
	}
	blocks, steps := share(d.grid.blocks, partial, len(d.partials.sums)), d.bf16.Prefetches(d.Out, d.weights/d.slices, len(d.pixels))
	d.bf16.Begin()
	for i, b := range blocks {
		first, second := d.upcoming(&d.x.frame, &d.dy.frame, blocks, i)
		p.Ahead = [...]micro.Trickle{micro.TrickleOf(first, steps), micro.TrickleOf(second, steps)}
		x, dy := d.x.load(d.a, b, worker), d.dy.load(d.b, b, worker)
		for start, pixels := 0, d.grid.positions(b); start < pixels; start += d.depth {
			p.Depth = min(d.depth, pixels-start)
			d.bf16.GatherColumns(p.A, p.AStride, micro.HalfRows(dy, d.pixels[start:][:p.Depth]), d.Out, p.B)
			for _, chunk := range chunks {
				p.Out, p.Columns = out.From(chunk.weights.start), chunk.weights.size
				d.bf16.Interleave(p.B, micro.HalfRows(x[chunk.offset:], d.windows[start:][:p.Depth]), p.Columns)
				d.bf16.Multiply(&p)
			}
			p.Accumulate = true
		}
	}
	d.bf16.End()
}

func (d *bf16Gradient) finish(task, worker int) {
	weights, transposed := part(task, finishedWeights, d.weights), micro.Floats(d.transposed.For(worker), d.Out)
	d.kernels.Transpose(transposed, d.partials.total(weights.start, d.stride(), d.Out, weights.size), d.Out, weights.size)
	d.kernels.Finish(d.filter(d.out[0]).At(weights.start, 0), transposed, weights.size, d.Out, nil, d.Accumulate)
}
