package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

// matmulJob cuts out into blocks. A task computes whole blocks, so no sum crosses threads. It packs
// b into panels, and reads a and writes out in place where their type and layout allow it.
type matmulJob struct {
	MatMulGeometry
	kernels micro.Kernels
	threads int

	blocking

	// swept is set for a product of few rows, which matmul_sweep.go computes.
	swept bool
	split sweepSplit
	// winograd is set for a large product, which matmul_winograd.go computes.
	winograd *winogradJob
	// bf16 is set for a product of bfloat16s that matmul_bf16.go computes.
	bf16 *bf16Job

	stageA, packB, stageOut bool
	aStride                 int           // of the staged a
	tables                  [][]micro.Row // by shard of a

	arena                  micro.Arena
	stagedA, packedB, sums micro.Region

	// Set during a Run.
	out, a, b [][]byte
	bias      []byte
}

func (j *matmulJob) init(g MatMulGeometry, kernels micro.Kernels, threads int) {
	*j = matmulJob{MatMulGeometry: g, kernels: kernels, threads: threads}
	j.out, j.b = make([][]byte, len(g.MShards)), make([][]byte, len(g.KShards))
	j.a = make([][]byte, max(len(j.out), len(j.b)))
	j.arena.Workers = threads
}

func (j *matmulJob) plan(g MatMulGeometry, kernels micro.Kernels, threads int, winograd bool) {
	j.init(g, kernels, threads)
	j.swept = g.sweeps(kernels)
	if j.swept {
		j.planSweeps()
		return
	}
	if bf16, found := g.bf16Kernels(kernels, g.M); found {
		j.bf16 = j.planBF16(bf16, false)
		return
	}
	if winograd {
		j.winograd = j.planWinograd()
		return
	}
	j.blocking = chooseBlocks(&g, kernels, threads)
	ragged := g.N%kernels.Lanes() != 0
	j.stageA = g.DType.IsHalf() || g.AType.IsHalf() || g.TransposeA
	j.packB = g.DType.IsHalf() || g.BType.IsHalf() || g.TransposeB || ragged || j.paysToPack()
	j.stageOut = g.DType.IsHalf() || g.Bias || ragged
	if j.stageA {
		j.aStride = micro.Stagger(j.depth)
		j.stagedA = j.arena.Private(j.rows * j.aStride)
	}
	if j.packB {
		j.packedB = j.arena.Private(j.depth * j.columns)
	}
	outStride := g.N
	if j.stageOut {
		outStride = j.columns
		j.sums = j.arena.Private(j.rows * j.columns)
	}
	for _, k := range g.KShards {
		rowStep := k
		if j.stageA {
			rowStep = j.aStride
		}
		table := make([]micro.Row, j.rows)
		for i := range table {
			table[i] = micro.Row{A: i * rowStep, C: i * outStride}
		}
		j.tables = append(j.tables, table)
	}
}

// paysToPack reports whether copying b into panels takes less time than it saves. Wide panels
// are read from the level 2 cache either way, unless their rows lie so far apart that they evict each other.
func (j *matmulJob) paysToPack() bool {
	const widePanel, nearFloats = 4 * micro.Line, 128 << 10
	cached := j.panel >= widePanel && j.depth*j.N <= nearFloats
	return j.N > j.panel && j.M > 2*j.kernels.TileRows(j.panel) && !cached
}

func (j *matmulJob) bind(out, a, b [][]byte, bias, scratch []byte) {
	copy(j.out, out)
	copy(j.a, a)
	copy(j.b, b)
	j.bias = bias
	j.arena.Bind(scratch)
	clear(j.split.finished)
}

func (j *matmulJob) release() {
	clear(j.out)
	clear(j.a)
	clear(j.b)
	j.bias = nil
	j.arena.Release()
}

// piece is a range of M, N or K that lies in one shard.
type piece struct{ shard, start, size int }

// matmulBlock is a part of one product's out.
type matmulBlock struct {
	batch   int
	rows    []piece
	columns piece
}

func (j *matmulJob) block(i int) matmulBlock {
	b := matmulBlock{batch: i / j.across.parts / j.down.parts, rows: j.bands[i/j.across.parts%j.down.parts]}
	b.columns.start, b.columns.size = j.across.part(i % j.across.parts)
	return b
}

// Do implements parallel.Job.
func (j *matmulJob) Do(task, worker int) {
	if j.bf16 != nil {
		j.bf16.do(part(task, j.blocksPerTask, j.blocks), worker)
		return
	}
	for i := task * j.blocksPerTask; i < min((task+1)*j.blocksPerTask, j.blocks); i++ {
		if j.swept {
			j.sweepPart(i, worker)
		} else {
			j.compute(i, worker)
		}
	}
}

func (j *matmulJob) compute(block, worker int) {
	b := j.block(block)
	var p micro.Product
	p.Segments, p.AStep, p.Columns, p.Panel, p.Batch = oneSegment, 1, b.columns.size, j.panel, 1
	p.Accumulate = j.Accumulate && !j.stageOut
	for i, inner := range j.inners {
		p.Depth = inner.size
		j.loadB(&p, j.bAt(&b, inner), worker)
		if j.packB && j.hasLargeB() {
			j.prefetchAfter(&p, block, i)
		}
		done := 0
		for _, rows := range b.rows {
			j.loadA(&p, j.aAt(&b, rows, inner), worker)
			j.multiply(&p, &b, rows, j.tables[inner.shard], done, worker)
			done += rows.size
		}
		p.Accumulate = true
	}
	done := 0
	for _, rows := range b.rows {
		if j.K == 0 {
			j.multiply(&p, &b, rows, j.tables[0], done, worker) // an empty sum is zero
		}
		if j.stageOut {
			j.finish(j.outAt(&b, rows), micro.Floats(j.sums.For(worker)[done*j.columns:], j.columns), b.columns.start)
		}
		done += rows.size
	}
}

// prefetchAfter has p fetch the part of b that is packed next, which for a large model lies in no cache.
func (j *matmulJob) prefetchAfter(p *micro.Product, block, inner int) {
	inner++
	if inner == len(j.inners) {
		block, inner = block+1, 0
	}
	if block == j.blocks {
		return
	}
	b := j.block(block)
	next := j.bAt(&b, j.inners[inner])
	tiles := micro.CeilDiv(p.Columns, j.panel) * (j.rows / j.kernels.TileRows(j.panel))
	p.PrefetchRows(next.Matrix, next.rows, next.columns, tiles)
}

// multiply adds one piece of K to one piece of a block's rows, which has others above it.
func (j *matmulJob) multiply(p *micro.Product, b *matmulBlock, rows piece, table []micro.Row, above, worker int) {
	p.Rows = table[:rows.size]
	if j.stageOut {
		p.C = j.sums.For(worker)[above*j.columns:]
	} else {
		p.C = j.outAt(b, rows).Floats()
	}
	j.kernels.Multiply(p)
}

func (j *matmulJob) finish(out window, sums micro.Matrix, column int) {
	var bias []byte
	if j.Bias {
		bias = j.bias[column*j.DType.Size():]
	}
	j.kernels.Finish(out.Matrix, sums, out.rows, out.columns, bias, j.Accumulate)
}
