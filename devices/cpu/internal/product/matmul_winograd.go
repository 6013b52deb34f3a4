package product

// On a core whose adders work beside its multipliers, a large product takes Winograd's inner product, which micro/inner.go explains.
// It goes in rounds, each for some bands of rows and some pieces of K (matmul_winograd_plan.go). First the threads pack that part of a
// together. Then each takes narrow blocks of out, and packs their part of b for itself.

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

type winogradJob struct {
	*matmulJob
	height, bandTiles       int // the rows of a tile, and the most tiles of a band
	roundBands, roundInners int
	stagesAll               bool // whether all sums go through scratch memory, and not only those of a ragged block
	packedA                 micro.Region

	// The round at hand.
	batch, firstBand, firstInner, innerCount int
}

// winogradPacking is the first half of a round.
type winogradPacking winogradJob

func (w *winogradJob) run(pool *parallel.Pool) {
	for w.batch = 0; w.batch < w.Batch; w.batch++ {
		for w.firstBand = 0; w.firstBand < len(w.bands); w.firstBand += w.roundBands {
			bands := min(w.roundBands, len(w.bands)-w.firstBand)
			for w.firstInner = 0; w.firstInner < len(w.inners); w.firstInner += w.roundInners {
				w.innerCount = min(w.roundInners, len(w.inners)-w.firstInner)
				pool.Run(bands*w.groups()*w.innerCount, (*winogradPacking)(w))
				pool.Run(bands*w.across.parts, w)
			}
		}
	}
}

// groups returns how many times stagedTiles cover a band.
func (w *winogradJob) groups() int { return micro.CeilDiv(w.bandTiles, stagedTiles) }

func (w *winogradJob) tileFloats(depth int) int  { return micro.HeadFloats + w.height*depth }
func (w *winogradJob) panelFloats(depth int) int { return micro.HeadFloats + w.panel*depth }

// tilesAt returns a band's packed tiles for a piece of K. Both count from the round's first.
func (w *winogradJob) tilesAt(band, inner int) []float32 {
	return w.packedA.For(0)[(band*w.innerCount+inner)*w.bandTiles*w.tileFloats(w.depth):]
}

// Do implements parallel.Job. It packs a group of a band's tiles for a piece of K.
func (p *winogradPacking) Do(task, worker int) {
	w := (*winogradJob)(p)
	band, group, i := task/w.innerCount/w.groups(), task/w.innerCount%w.groups(), task%w.innerCount
	b, inner := matmulBlock{batch: w.batch}, w.inners[w.firstInner+i]
	depth, shardTile := micro.RoundUp(inner.size, micro.InnerRun), 0
	for _, rows := range w.bands[w.firstBand+band] {
		from := max(group*stagedTiles-shardTile, 0) * w.height
		if to := min(((group+1)*stagedTiles-shardTile)*w.height, rows.size); from < to {
			packed := w.tilesAt(band, i)[(shardTile+from/w.height)*w.tileFloats(depth):]
			a, stride := w.paddedRows(w.aAt(&b, piece{rows.shard, rows.start + from, to - from}, inner), to-from, inner.size, worker)
			w.kernels.PackTiles(packed, a, stride, to-from, depth)
		}
		shardTile += micro.CeilDiv(rows.size, w.height)
	}
}

// paddedRows returns a as rows of float32 that are whole runs long.
func (w *winogradJob) paddedRows(a window, rows, depth, worker int) (_ []float32, stride int) {
	padded := micro.RoundUp(depth, micro.InnerRun)
	if !w.TransposeA && !w.AType.IsHalf() && !w.DType.IsHalf() && padded == depth {
		return a.Floats(), a.Stride
	}
	staged := w.stageRows(a, worker)
	for i := range rows {
		clear(staged[i*w.aStride:][depth:padded])
	}
	return staged, w.aStride
}

func (w *winogradJob) blockOf(task int) matmulBlock {
	b := matmulBlock{batch: w.batch, rows: w.bands[w.firstBand+task/w.across.parts]}
	b.columns.start, b.columns.size = w.across.part(task % w.across.parts)
	return b
}

// Do implements parallel.Job. It adds the round's pieces of K to a block.
func (w *winogradJob) Do(task, worker int) {
	b := w.blockOf(task)
	var sums []float32
	if w.stagesAll || b.columns.size%w.panel != 0 {
		if sums = w.sums.For(worker); w.roundInners < len(w.inners) {
			sums = sums[task*w.rows*w.columns:] // they are kept for the next round
		}
	}
	var p micro.InnerProduct
	for i := range w.innerCount {
		inner := w.inners[w.firstInner+i]
		p.Depth, p.Plain = micro.RoundUp(inner.size, micro.InnerRun), false
		w.packB(&b, inner, worker)
		w.prefetchAfter(&p, task, i)
		for c := 0; c < b.columns.size; c += w.panel {
			p.A, p.B, p.Redone = w.tilesAt(task/w.across.parts, i), w.panelAt(c, p.Depth, worker), 0
			w.multiplyPanel(&p, &b, c, w.firstInner+i == 0, sums)
			p.Plain = p.Plain || 3*p.Redone > w.bandTiles // trying costs more than it saves
		}
	}
	if sums != nil && w.firstInner+w.innerCount == len(w.inners) {
		for _, rows := range b.rows {
			w.finish(w.outAt(&b, rows), micro.Floats(sums, w.columns), b.columns.start)
			sums = sums[rows.size*w.columns:]
		}
	}
}

// prefetchAfter has p fetch the part of b that this thread most likely packs next, which for a large model lies in no cache.
func (w *winogradJob) prefetchAfter(p *micro.InnerProduct, task, inner int) {
	if inner++; inner == w.innerCount {
		task, inner = task+1, 0
	}
	b := w.blockOf(task % w.across.parts)
	next := w.bAt(&b, w.inners[w.firstInner+inner])
	p.PrefetchRows(next.Matrix, next.rows, next.columns, w.rows/w.height*micro.CeilDiv(b.columns.size, w.panel))
}

func (w *winogradJob) panelAt(column, depth, worker int) []float32 {
	size := w.panelFloats(depth)
	return w.packedB.For(worker)[column/w.panel*size:][:size]
}

func (w *winogradJob) packB(block *matmulBlock, inner piece, worker int) {
	b, depth := w.bAt(block, inner), micro.RoundUp(inner.size, micro.InnerRun)
	for c := 0; c < block.columns.size; c += w.panel {
		panel, width := w.panelAt(c, depth, worker), min(w.panel, block.columns.size-c)
		values := panel[micro.HeadFloats:]
		if width < w.panel {
			clear(values)
		}
		w.fillPanel(w.kernels, micro.Floats(values[:inner.size*w.panel], w.panel), b, c, width)
		clear(values[inner.size*w.panel:])
		w.kernels.ScalePanel(panel, depth)
	}
}

// multiplyPanel adds a piece of K to the panel that starts at a column of the block. It writes to out unless the block has sums.
func (w *winogradJob) multiplyPanel(p *micro.InnerProduct, b *matmulBlock, column int, isFirst bool, sums []float32) {
	above := 0
	for _, rows := range b.rows {
		p.Rows, p.Addend = rows.size, nil
		if sums != nil {
			p.C, p.CStride = sums[above*w.columns+column:], w.columns
		} else {
			p.C, p.CStride = w.outAt(b, rows).Floats()[column:], w.N
		}
		switch {
		case !isFirst || w.Accumulate && sums == nil:
			p.Addend, p.AddendStride = p.C, p.CStride
		case w.Bias && sums == nil:
			p.Addend, p.AddendStride = tensor.View[float32](w.bias)[b.columns.start+column:], 0
		}
		w.kernels.MultiplyInner(p)
		p.A, above = p.A[micro.CeilDiv(rows.size, w.height)*w.tileFloats(p.Depth):], above+rows.size
	}
}
