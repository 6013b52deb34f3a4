package product

// A product of a few rows, as in generation, takes as long as reading b does. So b is never packed: each thread sweeps once through
// its columns where they lie, and every row of a takes its turn while a sweep's part of b is in the cache.

import "github.com/trainhost/trainhost/devices/cpu/internal/micro"

const (
	// Beyond maxSweptRows, register tiles repay their packing.
	maxSweptRows = 6
	// A b of fewer elements stays in a cache, and one with shorter rows has too little for a sweep to do.
	minSweptElements = 1 << 12
	minSweptLength   = 32
	// minTaskElements is the part of b that pays for a task's dispatch.
	minTaskElements = 1 << 14
)

// sweeps does not depend on the dtype that b is stored as, so neither do the bits of the result.
func (g *MatMulGeometry) sweeps(kernels micro.Kernels) bool {
	length := g.N
	if g.TransposeB {
		length = g.K
	}
	isPlain := len(g.KShards) == 1 && !g.TransposeA
	return isPlain && g.M <= maxSweptRows && g.N*g.K >= minSweptElements && length >= minSweptLength && kernels.Sweeps()
}

// planSweeps gives each block all rows and all of K, and the fewest blocks that keep the threads busy.
func (j *matmulJob) planSweeps() {
	const mostColumns = 4096 // keeps a row's sums in the level 1 cache
	threads := min(j.threads, max(j.Batch*j.N*j.K/minTaskElements, 1))
	parts := micro.RoundUp(micro.CeilDiv(j.N, mostColumns), micro.CeilDiv(threads, max(j.Batch, 1)))
	j.down, j.across = newCut(j.M, 1, 1), newCut(j.N, 2*micro.Line, parts)
	j.rows, j.columns = j.down.largest(), j.across.largest()
	j.blocks = j.Batch * j.down.parts * j.across.parts
	j.blocksPerTask = micro.CeilDiv(minTaskElements, j.columns*j.K)
	j.tasks = micro.CeilDiv(j.blocks, j.blocksPerTask)
	j.bands = [][]piece{pieces(j.MShards, 0, j.M, j.M)}

	j.stagedA = j.arena.Private(j.rows * j.K)
	j.sums = j.arena.Private(j.rows * j.columns)
	if j.rounds(j.BType) {
		j.packedB = j.arena.Private(micro.SweepRows * max(j.K, j.columns))
	}
}

func (j *matmulJob) sweepBlock(b matmulBlock, worker int) {
	all, a, sums := piece{size: j.K}, j.stagedA.For(worker), j.sums.For(worker)
	done := 0
	for _, rows := range b.rows {
		j.kernels.Copy(micro.Floats(a[done*j.K:], j.K), j.aAt(&b, rows, all).Matrix, rows.size, j.K)
		done += rows.size
	}
	if j.rounds(j.AType) {
		j.round(a, worker)
	}
	if !j.TransposeB {
		clear(sums)
	}
	stored := j.bAt(&b, all)
	// The rows of a sweep lie far apart, so that each goes on where it left off. The processor's own prefetcher
	// follows such long streams, and gets more from memory than instructions can.
	apart := stored.rows / micro.SweepRows
	j.sweep(stored, 0, apart, micro.SweepRows, worker)
	if swept := apart * micro.SweepRows; swept < stored.rows {
		j.sweep(stored, swept, 1, stored.rows-swept, worker)
	}
	done = 0
	for _, rows := range b.rows {
		j.finish(j.outAt(&b, rows), micro.Floats(sums[done*j.columns:], j.columns), b.columns.start)
		done += rows.size
	}
}

// sweep multiplies all rows of a by count*apart rows of a block's part of b, from start on. It takes count of them at a time.
func (j *matmulJob) sweep(b window, start, apart, count, worker int) {
	var memory [micro.SweepRows]float32
	few, a, sums := memory[:count], j.stagedA.For(worker), j.sums.For(worker)
	rowBytes, rounds := b.Stride*b.DType.Size(), j.rounds(j.BType)
	spaced := micro.Matrix{DType: b.DType, Stride: b.Stride * apart}
	w := &spaced
	if rounds {
		w = new(micro.Floats(j.packedB.For(worker)[:count*b.columns], b.columns))
	}
	for first := start; first < start+apart; first++ {
		spaced.Data = b.Data[first*rowBytes:]
		if rounds {
			j.kernels.Copy(*w, spaced, count, b.columns)
			j.round(w.Floats(), worker)
		}
		for row := range j.M {
			x, own := a[row*j.K:][:j.K], sums[row*j.columns:]
			if j.TransposeB {
				j.kernels.Dots(few, w, x, b.Stride)
				for i, sum := range few {
					own[first+i*apart] = sum
				}
				continue
			}
			for i := range few {
				few[i] = x[first+i*apart]
			}
			j.kernels.AddRows(own[:b.columns], w, few, b.Stride)
		}
	}
}
