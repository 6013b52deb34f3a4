package product

// On a core whose adders work beside its multipliers, a large product takes Winograd's inner product, which micro/inner.go explains.
// Both operands are packed: a block's a once for each piece of K, and its b a strip of panels at a time.

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// A panel stays in the level 1 cache, and the tiles stream past it.
var winogradLimits = limits{rows: 528, columns: 2048, depth: 288}

const (
	stripColumns = 64
	// stagedTiles are converted or transposed at a time, before they are packed.
	stagedTiles = 8
	// The times to pack a value of a and one of b, and to check and store one of out, in multiplications.
	winogradRowCost, winogradColumnCost, winogradResultCost = 10, 14, 5
)

// suitsWinograd reports whether the saved multiplications outweigh the padding, and the work that a plain product does not have.
func (g *MatMulGeometry) suitsWinograd(kernels micro.Kernels) bool {
	if !g.Features.Has(isa.SplitAdders) || g.M < 32 || g.N == 0 || g.K == 0 {
		return false
	}
	height, panel := kernels.InnerTile()
	padded := func(shards []int, unit int) (size float64) {
		for _, n := range shards {
			size += float64(micro.RoundUp(n, unit))
		}
		return size
	}
	const multiplied, scaleColumn, worthwhile = 0.83, 3, 0.98
	m, n, k := padded(g.MShards, height), padded([]int{g.N}, panel), padded(g.KShards, micro.InnerRun)
	cost := multiplied*m*n*k + winogradRowCost*m*k + scaleColumn*n*k + winogradResultCost*m*n*float64(len(g.KShards))
	return cost < worthwhile*float64(g.M)*float64(g.N)*float64(g.K)
}

// winogradJob is the state of a matmulJob that takes this way.
type winogradJob struct {
	*matmulJob
	height           int // of a tile
	packedA          micro.Region
	stagesAllColumns bool // or only those of a ragged last panel
}

func (j *matmulJob) planWinograd() *winogradJob {
	w := &winogradJob{matmulJob: j, stagesAllColumns: j.DType.IsHalf() || j.Bias && j.Accumulate}
	w.height, j.panel = j.kernels.InnerTile()
	most := winogradLimits
	if w.stagesAllColumns {
		most.columns = usualLimits.columns
	}
	j.blocking = cutBlocks(&j.MatMulGeometry, j.threads, blockRules{
		most: most, height: w.height, panel: j.panel, run: micro.InnerRun, rowCost: winogradRowCost, columnCost: winogradColumnCost,
	})

	tiles := j.rows/w.height + len(j.MShards) - 1 // each shard starts a tile
	j.aStride = micro.Stagger(j.depth)
	j.stagedA = j.arena.Private(min(tiles, stagedTiles) * w.height * j.aStride)
	w.packedA = j.arena.Private(tiles * (micro.HeadFloats + w.height*j.depth))
	j.packedB = j.arena.Private(stripColumns / j.panel * (micro.HeadFloats + j.panel*j.depth))
	if w.stagesAllColumns {
		j.sums = j.arena.Private(j.rows * j.columns)
	} else if j.N%j.panel != 0 {
		j.sums = j.arena.Private(j.rows * j.panel)
	}
	return w
}

// staged returns the columns at the end of a block whose sums are kept in scratch memory, counted from the block's first.
func (w *winogradJob) staged(b *matmulBlock) (columns piece, stride int) {
	columns.size = b.columns.size % w.panel
	if w.stagesAllColumns {
		columns.size = b.columns.size
	}
	columns.start = b.columns.size - columns.size
	return columns, micro.RoundUp(columns.size, w.panel)
}

func (w *winogradJob) compute(block, worker int) {
	b := w.block(block)
	for i, inner := range w.inners {
		p := micro.InnerProduct{Depth: micro.RoundUp(inner.size, micro.InnerRun)}
		tiles := w.packA(&b, inner, worker)
		for start := 0; start < b.columns.size; start += stripColumns {
			strip := b.strip(start)
			w.packB(&strip, inner, worker)
			if next, found := w.stripAfter(b, i, start); found {
				p.PrefetchRows(next.Matrix, next.rows, next.columns, tiles*micro.CeilDiv(strip.columns.size, w.panel))
			}
			for c := 0; c < strip.columns.size; c += w.panel {
				p.B, p.Redone = w.panelAt(c, p.Depth, worker), 0
				w.multiplyPanel(&p, &b, start+c, i == 0, worker)
				p.Plain = p.Plain || 3*p.Redone > tiles // from there on, trying costs more than it saves
			}
		}
	}
	if columns, stride := w.staged(&b); columns.size > 0 {
		b.columns = piece{start: b.columns.start + columns.start, size: columns.size}
		sums := w.sums.For(worker)
		for _, rows := range b.rows {
			w.finish(w.outAt(&b, rows), micro.Floats(sums, stride), b.columns.start)
			sums = sums[rows.size*stride:]
		}
	}
}

func (b matmulBlock) strip(start int) matmulBlock {
	b.columns = piece{start: b.columns.start + start, size: min(stripColumns, b.columns.size-start)}
	return b
}

// stripAfter returns the part of b that is packed next, which for a large model lies in no cache.
func (w *winogradJob) stripAfter(b matmulBlock, inner, start int) (next window, found bool) {
	if start += stripColumns; start >= b.columns.size {
		inner, start = inner+1, 0
	}
	if inner == len(w.inners) {
		return next, false
	}
	b = b.strip(start)
	return w.bAt(&b, w.inners[inner]), true
}

// packA returns the number of tiles.
func (w *winogradJob) packA(b *matmulBlock, inner piece, worker int) (tiles int) {
	depth := micro.RoundUp(inner.size, micro.InnerRun)
	for _, rows := range b.rows {
		for done := 0; done < rows.size; done += stagedTiles * w.height {
			some := piece{rows.shard, rows.start + done, min(stagedTiles*w.height, rows.size-done)}
			a := w.aAt(b, some, inner).Matrix
			if w.TransposeA || w.AType.IsHalf() || w.DType.IsHalf() || depth != inner.size {
				a = micro.Floats(w.stageRows(w.aAt(b, some, inner), worker), w.aStride)
				for i := range some.size {
					clear(a.Floats()[i*a.Stride:][inner.size:depth])
				}
			}
			w.kernels.PackTiles(w.tileAt(tiles, depth, worker), a.Floats(), a.Stride, some.size, depth)
			tiles += micro.CeilDiv(some.size, w.height)
		}
	}
	return tiles
}

func (w *winogradJob) packB(strip *matmulBlock, inner piece, worker int) {
	b, depth := w.bAt(strip, inner), micro.RoundUp(inner.size, micro.InnerRun)
	for c := 0; c < strip.columns.size; c += w.panel {
		panel, width := w.panelAt(c, depth, worker), min(w.panel, strip.columns.size-c)
		values := panel[micro.HeadFloats:]
		if width < w.panel {
			clear(values)
		}
		w.packPanel(values[:inner.size*w.panel], b, c, width, worker)
		clear(values[inner.size*w.panel:])
		w.kernels.ScalePanel(panel, depth)
	}
}

func (w *winogradJob) tileAt(tile, depth, worker int) []float32 {
	return w.packedA.For(worker)[tile*(micro.HeadFloats+w.height*depth):]
}

func (w *winogradJob) panelAt(column, depth, worker int) []float32 {
	size := micro.HeadFloats + w.panel*depth
	return w.packedB.For(worker)[column/w.panel*size:][:size]
}

// multiplyPanel adds a piece of K to the panel that starts at a column of the block.
func (w *winogradJob) multiplyPanel(p *micro.InnerProduct, b *matmulBlock, column int, isFirst bool, worker int) {
	staged, stride := w.staged(b)
	tile, above := 0, 0
	for _, rows := range b.rows {
		p.A, p.Rows, p.Addend = w.tileAt(tile, p.Depth, worker), rows.size, nil
		isStaged := column >= staged.start
		if isStaged {
			p.C, p.CStride = w.sums.For(worker)[above*stride+column-staged.start:], stride
		} else {
			p.C, p.CStride = w.outAt(b, rows).Floats()[column:], w.N
		}
		switch {
		case !isFirst || w.Accumulate && !isStaged:
			p.Addend, p.AddendStride = p.C, p.CStride
		case w.Bias && !isStaged:
			p.Addend, p.AddendStride = tensor.View[float32](w.bias)[b.columns.start+column:], 0
		}
		w.kernels.MultiplyInner(p)
		tile, above = tile+micro.CeilDiv(rows.size, w.height), above+rows.size
	}
}
