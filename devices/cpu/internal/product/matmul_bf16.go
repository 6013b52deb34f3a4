package product

// Where the processor multiplies bfloat16s, a block packs each element of its operands once. For each piece of K it packs b a chunk
// of panels at a time, which stays in the level 2 cache while all bands of a's rows pass by. a is packed as it meets the first chunk.
// The kernel adds the bias and rounds as it stores, so float32 sums reach memory only between pieces of K.
// While one band is multiplied, the next band and the next chunk are prefetched.

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// At this depth a strip of a fits the level 1 cache, and a chunk takes 256 KiB.
var bf16Limits = limits{rows: 6 * micro.Band, columns: 1024, depth: 512}

const chunkColumns = 256

// bf16Kernels returns the kernels for bfloat16, if they apply and there is enough work to repay their packing.
func (g *MatMulGeometry) bf16Kernels(kernels micro.Kernels, rows int) (micro.BF16, bool) {
	const minDepth, minWork = 4, 1 << 10
	if g.DType != tensor.BFloat16 || g.K < minDepth || rows*g.N*g.K < minWork {
		return micro.BF16{}, false
	}
	return micro.BF16For(kernels.Level(), g.Features)
}

// bf16Job is the state of a matmulJob that takes this way.
type bf16Job struct {
	*matmulJob
	halfKernels micro.BF16
	rowBands    [][]piece     // of each part of down, with at most micro.Band rows each
	starts      map[int][]int // of rows, by their stride
	sumsStride  int
	keepsA      bool // for a second chunk
	prepacked   bool // b is what a bf16Packer wrote
	panelOfA    micro.Region
}

func (j *matmulJob) planBF16(kernels micro.BF16, prepacked bool) *bf16Job {
	// The times to pack a value of a and one of b, in multiplications.
	rowCost, columnCost := 8, 12
	if kernels.Tiled() {
		rowCost, columnCost = 40, 60
	}
	if j.TransposeA {
		rowCost *= 2
	}
	if prepacked {
		columnCost /= 3
	}
	j.blocking = cutBlocks(&j.MatMulGeometry, j.threads, blockRules{
		most: bf16Limits, height: kernels.Strip(), panel: micro.HalfLine, run: micro.HalfLine, rowCost: rowCost, columnCost: columnCost,
	})
	h := &bf16Job{matmulJob: j, halfKernels: kernels, starts: map[int][]int{}, keepsA: j.columns > chunkColumns, prepacked: prepacked}
	kept := 1
	for i := range j.down.parts {
		start, size := j.down.part(i)
		h.rowBands = append(h.rowBands, pieces(j.MShards, start, size, micro.Band))
		if h.keepsA {
			kept = max(kept, len(h.rowBands[i]))
		}
	}
	j.aStride = micro.PackedStride(j.depth)
	j.stagedA = j.arena.Private(kept * micro.Band * j.aStride / 2)
	if !prepacked {
		j.packedB = j.arena.Private(micro.PackedSize(j.depth, min(j.columns, chunkColumns)) / 2)
	}
	if j.TransposeA {
		h.panelOfA = j.arena.Private(micro.PanelSize(j.depth) / 2)
	}
	if len(j.inners) > 1 {
		h.sumsStride = micro.Stagger(j.columns)
		j.sums = j.arena.Private(j.rows * h.sumsStride)
	}
	for _, strides := range [][]int{j.MShards, j.KShards, {j.N, h.sumsStride}} {
		for _, stride := range strides {
			h.starts[stride] = micro.Spaced(max(j.depth, min(max(j.rows, j.columns), chunkColumns)), stride)
		}
	}
	return h
}

func (h *bf16Job) rowsOf(w window) micro.Rows {
	return micro.Rows{Data: w.Data, DType: w.DType, Starts: h.starts[w.Stride][:w.rows]}
}

// A bf16Step is one chunk of a block's columns, in one piece of K.
type bf16Step struct {
	matmulBlock     // with just the chunk's columns, and its rows in bands
	inner, left int // the piece of K, and the columns of the block before the chunk
}

// step returns the i-th step of a block, if it has that many.
func (h *bf16Job) step(block, i int) (s bf16Step, found bool) {
	s.matmulBlock = h.block(block)
	chunks := micro.CeilDiv(s.columns.size, chunkColumns)
	chunk := part(i%chunks, micro.EvenPart(s.columns.size, chunkColumns, micro.HalfLine), s.columns.size)
	s.rows, s.inner, s.left = h.rowBands[block/h.across.parts%h.down.parts], i/chunks, chunk.start
	s.columns = piece{start: s.columns.start + chunk.start, size: chunk.size}
	return s, s.inner < len(h.inners)
}

// do computes some blocks.
func (h *bf16Job) do(blocks span, worker int) {
	h.halfKernels.Begin()
	for block := blocks.start; block < blocks.start+blocks.size; block++ {
		s, found := h.step(block, 0)
		for i := 1; found; i++ {
			var next bf16Step
			if next, found = h.step(block, i); !found {
				next, _ = h.step((block+1)%h.blocks, 0) // which this worker is likely to get
			}
			h.compute(&s, &next, worker)
			s = next
		}
	}
	h.halfKernels.End()
}

func (h *bf16Job) compute(s, next *bf16Step, worker int) {
	inner := h.inners[s.inner]
	p := micro.BF16Product{B: h.chunk(s, worker), AStride: h.aStride, Depth: inner.size, Columns: s.columns.size}
	steps := 0
	for _, rows := range s.rows {
		steps += h.halfKernels.Prefetches(rows.size, p.Columns, p.Depth)
	}
	p.Ahead[0] = h.chunkAhead(next, steps)

	above := 0
	for band, rows := range s.rows {
		p.A = h.packedBand(band, worker)
		if s.left == 0 {
			h.packBand(p.A, h.aAt(&s.matmulBlock, rows, inner), worker)
		}
		if steps := h.halfKernels.Prefetches(rows.size, p.Columns, p.Depth); band+1 < len(s.rows) {
			p.Ahead[1] = h.bandAhead(s, band+1, steps, worker)
		} else {
			p.Ahead[1] = h.bandAhead(next, 0, steps, worker)
		}
		h.setOut(&p, s, rows, above, worker)
		h.halfKernels.Multiply(&p)
		above += rows.size
	}
}

// chunk returns a step's part of b, packed.
func (h *bf16Job) chunk(s *bf16Step, worker int) []uint16 {
	inner := h.inners[s.inner]
	if h.prepacked {
		return packedPart(h.b[0], h.N, h.depth, inner, s.columns)
	}
	packed := micro.Halves(h.packedB.For(worker))
	packBF16(h.halfKernels, packed, h.rowsOf(h.bAt(&s.matmulBlock, inner)), inner.size, s.columns.size, h.TransposeB)
	return packed
}

func packBF16(kernels micro.BF16, packed []uint16, b micro.Rows, depth, columns int, transposed bool) {
	if transposed {
		kernels.PackColumns(packed, b, depth)
	} else {
		kernels.Interleave(packed, b, columns)
	}
}

// chunkAhead returns the memory that a step reads for its part of b.
func (h *bf16Job) chunkAhead(s *bf16Step, steps int) micro.Trickle {
	if h.prepacked {
		return micro.TrickleOf(micro.HalfRows(h.chunk(s, 0), nil).Data, steps)
	}
	b := h.bAt(&s.matmulBlock, h.inners[s.inner])
	return micro.NewTrickle(b.Matrix, b.rows, b.columns, steps)
}

func (h *bf16Job) packedBand(band, worker int) []uint16 {
	if !h.keepsA {
		band = 0
	}
	return micro.Halves(h.stagedA.For(worker))[band*micro.Band*h.aStride:][:micro.Band*h.aStride]
}

func (h *bf16Job) packBand(packed []uint16, a window, worker int) {
	if h.TransposeA {
		h.halfKernels.GatherColumns(packed, h.aStride, h.rowsOf(a), a.columns, micro.Halves(h.panelOfA.For(worker)))
	} else {
		h.halfKernels.Gather(packed, h.aStride, h.rowsOf(a), micro.OneRun, a.columns)
	}
}

// bandAhead returns the memory that a step reads for one band of a.
func (h *bf16Job) bandAhead(s *bf16Step, band, steps, worker int) micro.Trickle {
	if s.left > 0 {
		return micro.TrickleOf(micro.HalfRows(h.packedBand(band, worker), nil).Data, steps)
	}
	a := h.aAt(&s.matmulBlock, s.rows[band], h.inners[s.inner])
	return micro.NewTrickle(a.Matrix, a.rows, a.columns, steps)
}

// setOut has the last piece of K write to out, and the others to the block's sums. The band has so many rows above it there.
func (h *bf16Job) setOut(p *micro.BF16Product, s *bf16Step, rows piece, above, worker int) {
	var sums micro.Matrix
	if len(h.inners) > 1 {
		sums = micro.Floats(h.sums.For(worker), h.sumsStride).At(above, s.left)
	}
	if s.inner > 0 {
		p.Partial, p.PartialStride = sums.Floats(), sums.Stride
	}
	if s.inner < len(h.inners)-1 {
		p.Out = h.rowsOf(window{Matrix: sums, rows: rows.size})
		return
	}
	p.Out, p.Accumulate = h.rowsOf(h.outAt(&s.matmulBlock, rows)), h.Accumulate
	if h.Bias {
		p.Bias = h.bias[s.columns.start*h.DType.Size():]
	}
}
