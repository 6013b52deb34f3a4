package matmul

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// job cuts out into blocks. A task computes whole blocks, so no sum crosses threads. It packs
// b into panels, and reads a and writes out in place where their type and layout allow it.
type job struct {
	Geometry
	kernels micro.Kernels
	threads int

	blocking

	stageA, packB, stageOut bool
	aStride                 int           // of the staged a
	tables                  [][]micro.Row // by shard of a

	arena                  micro.Arena
	stagedA, packedB, sums micro.Region

	// Set during a Run.
	out, a, b [][]byte
	bias      []byte
}

func (j *job) plan(g Geometry, kernels micro.Kernels, threads int) {
	*j = job{Geometry: g, kernels: kernels, threads: threads, blocking: chooseBlocks(&g, kernels, threads)}
	j.arena.Workers = threads
	ragged := g.N%kernels.Lanes() != 0
	j.stageA = g.DType.IsHalf() || g.TransposeA
	j.packB = g.DType.IsHalf() || g.TransposeB || ragged || (g.N > j.panel && g.M > 2*kernels.TileRows(j.panel))
	j.stageOut = g.DType.IsHalf() || g.Bias || ragged
	if j.stageA {
		lines := j.rows
		if j.aStride = micro.Stagger(j.depth); g.TransposeA {
			lines, j.aStride = j.depth, micro.Stagger(j.rows)
		}
		j.stagedA = j.arena.Private(lines * j.aStride)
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
		if g.TransposeA {
			rowStep = 1
		} else if j.stageA {
			rowStep = j.aStride
		}
		table := make([]micro.Row, j.rows)
		for i := range table {
			table[i] = micro.Row{A: i * rowStep, C: i * outStride}
		}
		j.tables = append(j.tables, table)
	}
	j.out, j.b = make([][]byte, len(g.MShards)), make([][]byte, len(g.KShards))
	j.a = make([][]byte, max(len(j.out), len(j.b)))
}

func (j *job) bind(out, a, b [][]byte, bias, scratch []byte) {
	copy(j.out, out)
	copy(j.a, a)
	copy(j.b, b)
	j.bias = bias
	j.arena.Bind(scratch)
}

func (j *job) release() {
	clear(j.out)
	clear(j.a)
	clear(j.b)
	j.bias = nil
	j.arena.Release()
}

// block is a part of one product's out. Its rows count through all shards.
type block struct {
	worker, batch   int
	row, rows       int
	column, columns int
}

// piece is the part of a block's rows, or of K, that lies in one shard.
type piece struct {
	shard, start, size int
	offset             int // from the block's first row
}

// Do implements parallel.Job.
func (j *job) Do(task, worker int) {
	perBatch := j.down.parts * j.across.parts
	for i := task * j.blocksPerTask; i < min((task+1)*j.blocksPerTask, j.Batch*perBatch); i++ {
		b := block{worker: worker, batch: i / perBatch}
		b.row, b.rows = j.down.part(i % perBatch / j.across.parts)
		b.column, b.columns = j.across.part(i % j.across.parts)
		j.compute(&b)
	}
}

func (j *job) compute(b *block) {
	var p micro.Product
	p.Columns, p.Panel, p.Batch = b.columns, j.panel, 1
	p.Accumulate = j.Accumulate && !j.stageOut
	segments := [1]micro.Segment{}
	p.Segments = segments[:]
	for shard, size := range j.KShards {
		for start := 0; start < size; start += j.depth {
			inner := piece{shard: shard, start: start, size: min(j.depth, size-start)}
			p.Depth = inner.size
			j.loadB(&p, b, inner)
			for rows := range j.pieces(b) {
				j.loadA(&p, b, rows, inner)
				j.multiply(&p, b, rows, shard)
			}
			p.Accumulate = true
		}
	}
	for rows := range j.pieces(b) {
		if j.K == 0 {
			j.multiply(&p, b, rows, 0) // an empty sum is zero
		}
		if j.stageOut {
			var bias []byte
			if j.Bias {
				bias = j.bias[b.column*j.DType.Size():]
			}
			j.kernels.Finish(j.outAt(b, rows), micro.Floats(j.sumsAt(b, rows), j.columns), rows.size, b.columns, bias, j.Accumulate)
		}
	}
}

func (j *job) pieces(b *block) func(yield func(piece) bool) {
	return func(yield func(piece) bool) {
		first := 0
		for shard, size := range j.MShards {
			begin, end := max(b.row, first), min(b.row+b.rows, first+size)
			if begin < end && !yield(piece{shard, begin - first, end - begin, begin - b.row}) {
				return
			}
			first += size
		}
	}
}

func (j *job) multiply(p *micro.Product, b *block, rows piece, innerShard int) {
	p.Rows = j.tables[innerShard][:rows.size]
	if j.stageOut {
		p.C = j.sumsAt(b, rows)
	} else {
		p.C = j.outAt(b, rows).Floats()
	}
	j.kernels.Multiply(p)
}

func (j *job) sumsAt(b *block, rows piece) []float32 {
	return j.sums.For(b.worker)[rows.offset*j.columns:]
}

func (j *job) outAt(b *block, rows piece) micro.Matrix {
	return j.matrix(j.out[rows.shard], j.N).At(b.batch*j.MShards[rows.shard]+rows.start, b.column)
}

func (j *job) matrix(data []byte, stride int) micro.Matrix {
	return micro.Matrix{Data: data, DType: j.DType, Stride: stride}
}

func (j *job) loadA(p *micro.Product, b *block, rows, inner piece) {
	m, k := j.MShards[rows.shard], j.KShards[inner.shard]
	data := j.a[rows.shard+inner.shard] // one of the two is 0
	if j.stageA {
		p.A = j.stagedA.For(b.worker)
	}
	if j.TransposeA {
		a := j.matrix(data, m).At(b.batch*k+inner.start, rows.start)
		j.kernels.Copy(micro.Floats(p.A, j.aStride), a, inner.size, rows.size)
		p.AStep = j.aStride
		return
	}
	p.AStep = 1
	a := j.matrix(data, k).At(b.batch*m+rows.start, inner.start)
	if j.stageA {
		j.kernels.Copy(micro.Floats(p.A, j.aStride), a, rows.size, inner.size)
	} else {
		p.A = a.Floats()
	}
}

func (j *job) loadB(p *micro.Product, b *block, inner piece) {
	k, data := j.KShards[inner.shard], j.b[inner.shard]
	if !j.packB {
		p.B, p.BStep, p.PanelStep = tensor.View[float32](data)[(b.batch*k+inner.start)*j.N+b.column:], j.N, j.panel
		return
	}
	p.B, p.BStep, p.PanelStep = j.packedB.For(b.worker), j.panel, inner.size*j.panel
	for c := 0; c < b.columns; c += j.panel {
		panel, width := micro.Floats(p.B[c*inner.size:], j.panel), min(j.panel, b.columns-c)
		if j.TransposeB {
			j.kernels.Transpose(panel, j.matrix(data, k).At(b.batch*j.N+b.column+c, inner.start), width, inner.size)
		} else {
			j.kernels.Copy(panel, j.matrix(data, j.N).At(b.batch*k+inner.start, b.column+c), inner.size, width)
		}
	}
}
