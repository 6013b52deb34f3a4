package product

// A product of a few rows, as in generation, takes as long as reading b does. So b is never packed: each thread sweeps once through
// its part where it lies, and every row of a takes its turn while a few rows of b are in the cache.
//
// A thread's part should be whole rows of b as it is stored, since the processor's prefetcher runs on past the end of a piece of a row,
// and fetches the next thread's for nothing. Unless b is transposed, those rows are a piece of K, and the threads' sums must be added.

import (
	"sync/atomic"

	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

const (
	// Beyond maxSweptRows, register tiles repay their packing.
	maxSweptRows = 6
	// A b of fewer elements stays in a cache. In shorter rows, the columns that fill no vector would take most of the time.
	minSweptElements = 1 << 11
	minSweptLength   = 32
	// minTaskElements is the part of b that pays for a task's dispatch.
	minTaskElements = 1 << 13
	// minSplitElements is the size of b from which K is divided, and maxInnerParts bounds the sums that one thread then adds.
	minSplitElements = 1 << 16
	maxInnerParts    = 8
)

// sweeps does not depend on the dtype that b is stored as, so neither do the bits of the result.
func (g *MatMulGeometry) sweeps(kernels micro.Kernels) bool {
	length := g.N
	if g.TransposeB {
		length = g.K
	}
	isPlain := len(g.KShards) == 1 && !g.TransposeA
	suitsVectors := length >= minSweptLength || length%micro.SweepLanes == 0
	return isPlain && g.M <= maxSweptRows && g.N*g.K >= minSweptElements && suitsVectors && kernels.Sweeps()
}

// sweepSplit is for a product whose K is divided among tasks.
type sweepSplit struct {
	// partial holds the sums of each task.
	partial micro.Region
	// finished counts the tasks of each block.
	finished []atomic.Int32
}

// planSweeps gives each block all rows, and makes the fewest tasks that keep the threads busy.
func (j *matmulJob) planSweeps() {
	const mostColumns = 4096 // keeps a row's sums in the level 1 cache
	threads := min(j.threads, max(j.Batch*j.N*j.K/minTaskElements, 1))
	parts, innerParts := micro.CeilDiv(j.N, mostColumns), 1
	if !j.TransposeB && j.Batch == 1 && j.N*j.K >= minSplitElements {
		innerParts = min(max(threads/parts, 1), maxInnerParts)
	}
	j.inners = pieces(j.KShards, 0, j.K, micro.RoundUp(micro.CeilDiv(j.K, innerParts), micro.SweepRows))
	parts = micro.RoundUp(parts, micro.CeilDiv(threads/len(j.inners), max(j.Batch, 1)))
	j.down, j.across = newCut(j.M, 1, 1), newCut(j.N, 2*micro.Line, parts)
	j.rows, j.columns = j.down.largest(), j.across.largest()
	j.blocks = j.Batch * j.down.parts * j.across.parts * len(j.inners)
	j.blocksPerTask = micro.CeilDiv(minTaskElements, j.columns*j.K)
	j.tasks = micro.CeilDiv(j.blocks, j.blocksPerTask)
	j.bands = [][]piece{pieces(j.MShards, 0, j.M, j.M)}

	j.stagedA = j.arena.Private(j.rows * j.K)
	j.sums = j.arena.Private(j.rows * j.columns)
	if len(j.inners) > 1 {
		j.split = sweepSplit{j.arena.Shared(j.blocks * j.rows * j.columns), make([]atomic.Int32, j.across.parts)}
	}
	if j.rounds(j.BType) {
		j.packedB = j.arena.Private(micro.RoundingFloats(max(j.K, j.columns)))
	}
}

// sweepPart computes one piece of K for one block.
func (j *matmulJob) sweepPart(part, worker int) {
	b, sums := j.block(part/len(j.inners)), j.sums.For(worker)
	j.sweep(&b, j.inners[part%len(j.inners)], sums, worker)
	if len(j.inners) > 1 && !j.gather(part, sums, b.columns.size) {
		return
	}
	done := 0
	for _, rows := range b.rows {
		j.finish(j.outAt(&b, rows), micro.Floats(sums[done*j.columns:], j.columns), b.columns.start)
		done += rows.size
	}
}

func (j *matmulJob) sweep(b *matmulBlock, inner piece, sums []float32, worker int) {
	a, done := j.stagedA.For(worker), 0
	for _, rows := range b.rows {
		j.kernels.Copy(micro.Floats(a[done*j.K:], j.K), j.aAt(b, rows, inner).Matrix, rows.size, inner.size)
		done += rows.size
	}
	if j.rounds(j.AType) {
		j.kernels.Round(a, j.DType)
	}
	stored := j.bAt(b, inner)
	sweep := micro.Sweep{
		W: stored.Matrix, Rows: stored.rows, Columns: stored.columns,
		X: a, XStride: j.K, Sums: sums, SumsStride: j.columns, Vectors: j.M,
	}
	if j.rounds(j.BType) {
		sweep.RoundTo, sweep.Scratch = j.DType, j.packedB.For(worker)
	}
	if j.TransposeB {
		j.kernels.Dots(&sweep)
	} else {
		clear(sums)
		j.kernels.AddRows(&sweep)
	}
}

// gather hands in the sums of a part, and reports whether it was the last of its block. If so, it leaves the block's total in sums,
// added in the order of K whichever thread came last.
func (j *matmulJob) gather(part int, sums []float32, columns int) bool {
	count, size := len(j.inners), j.rows*j.columns
	block, partial := part/count, j.split.partial.For(0)
	copy(partial[part*size:][:size], sums)
	if int(j.split.finished[block].Add(1)) < count {
		return false
	}
	partial = partial[block*count*size:]
	copy(sums, partial[:size])
	for i := 1; i < count; i++ {
		j.kernels.Add(micro.Floats(sums, j.columns), micro.Floats(partial[i*size:], j.columns), j.M, columns)
	}
	return true
}
