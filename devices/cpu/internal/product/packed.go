package product

// A recurrence multiplies a few rows by the same weight in each turn, and packing the weight would take a good part of each product.
// So a Packer packs it once, in the order in which the products read it: blocks of K, and in each block panels of columns.
// That is one stream, which the hardware fetches ahead better than prefetch instructions do. Threads share out the panels.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// maxPackedDepth keeps the widest panel in a level 2 cache.
	maxPackedDepth = 512
	// stripElements is the part of b that is read in one direction.
	stripElements = 1 << 16
	// shortTileRows is the height of the tile that takes the last few rows.
	shortTileRows = 4
)

// Packer packs the b of some products. It serves one Run at a time.
type Packer interface {
	// Bytes returns the size of the packed b.
	Bytes() int
	// Run packs b, and allocates nothing.
	Run(pool *parallel.Pool, packed, b []byte) error
	// NewMatMul plans a product that takes the packed memory as its b. It is a plain one, whose a has its dtype and is not
	// transposed, and suits up to a few hundred rows. The bits of a row's result depend neither on the other rows nor on the threads.
	NewMatMul(g MatMulGeometry, threads int) (Plan, error)
}

// floatPacker packs as float32.
type floatPacker struct {
	geometry            MatMulGeometry
	kernels             micro.Kernels
	depth, panel, width int // of a block, of a panel, and of all panels
	columns             cut

	// Set during a Run.
	packed []float32
	b      []byte
}

// PaysToPack reports whether products of that many rows gain from a packed b. Those that widen a lose if it is large,
// as each thread widens all of it. Tall and wide ones gain more from Winograd's inner product.
func PaysToPack(g MatMulGeometry, level isa.Level) bool {
	const maxWidened, tall, wide = 1 << 16, 240, 512
	_, rows := shards(g.MShards, g.M)
	if _, found := g.bf16Kernels(micro.For(level), rows); found {
		return true
	}
	g.MShards, g.KShards, g.M = []int{rows}, []int{g.K}, rows
	if rows >= tall && g.N >= wide && g.suitsWinograd(micro.For(level)) {
		return false
	}
	return !g.DType.IsHalf() || rows*g.K < maxWidened
}

// NewPacker plans the packing of a b that is not empty, for products of about M rows.
func NewPacker(g MatMulGeometry, level isa.Level, threads int) Packer {
	g.BType = cmp.Or(g.BType, g.DType)
	_, total := shards(g.MShards, g.M)
	if kernels, found := g.bf16Kernels(micro.For(level), total); found {
		return newBF16Packer(g, level, kernels, threads)
	}
	p := &floatPacker{geometry: g, kernels: micro.For(level), depth: micro.EvenPart(g.K, maxPackedDepth, micro.Unrolling)}
	p.panel = panelFor(p.kernels, g.M, g.N)
	p.width = micro.RoundUp(g.N, p.panel)
	p.columns = newCut(g.N, p.panel, max(1, min(threads, g.K*g.N/minTaskElements)))
	return p
}

// panelFor returns the usual panel, unless the rows fill the tiles of one that is three vectors wide better.
func panelFor(kernels micro.Kernels, rows, columns int) int {
	computedRows := func(panel int) int {
		height := kernels.TileRows(panel)
		if rest := rows % height; rest > 0 && rest <= shortTileRows {
			return rows - rest + min(height, shortTileRows)
		}
		return micro.RoundUp(rows, height)
	}
	usual, other := kernels.Panel(columns), 3*kernels.Lanes()
	if kernels.Level() != isa.Go && columns >= 2*other && 20*computedRows(other) < 19*computedRows(usual) {
		return other
	}
	return usual
}

func (p *floatPacker) Bytes() int { return 4 * p.geometry.K * p.width }

// at returns where the panel of a column starts in the block of a row, and that block's depth.
func (p *floatPacker) at(row, column int) (offset, depth int) {
	depth = min(p.depth, p.geometry.K-row)
	return row*p.width + column*depth, depth
}

func (p *floatPacker) Run(pool *parallel.Pool, packed, b []byte) error {
	if err := p.geometry.checkPacking(packed, b, p.Bytes()); err != nil {
		return err
	}
	p.packed, p.b = tensor.View[float32](packed), b
	pool.Run(p.columns.parts, p)
	p.packed, p.b = nil, nil
	return nil
}

// Do implements parallel.Job.
func (p *floatPacker) Do(task, _ int) {
	start, size := p.columns.part(task)
	for row := 0; row < p.geometry.K; row += p.depth {
		for column := start; column < start+size; column += p.panel {
			p.packPanel(row, column)
		}
	}
}

func (p *floatPacker) packPanel(row, column int) {
	g := &p.geometry
	offset, depth := p.at(row, column)
	panel, width := p.packed[offset:][:depth*p.panel], min(p.panel, g.N-column)
	if width < p.panel { // what the memory held before could be denormal, and slow
		clear(panel)
	}
	b := windowOf(p.b, g.BType, 0, g.K, g.N, piece{start: row, size: depth}, piece{start: column, size: width}, g.TransposeB)
	g.fillPanel(p.kernels, micro.Floats(panel, p.panel), b, 0, width)
}

// packedPlan is a product whose b is packed already.
type packedPlan struct {
	MatMulGeometry
	layout    *floatPacker
	signature micro.Signature
	columns   cut

	stageOut           bool
	aStride, outStride int // as the kernel sees them
	rows               []micro.Row
	arena              micro.Arena
	stagedA, sums      micro.Region

	// Every other product takes the strips of b from the last, which are those that the caches still hold. That changes no sum.
	backwards bool

	// Set during a Run, for the shard at hand.
	m               int
	out, a, b, bias []byte
}

func (g *MatMulGeometry) checkPacking(packed, b []byte, packedBytes int) error {
	if len(packed) < packedBytes || len(b) < g.K*g.N*g.BType.Size() {
		return fmt.Errorf("pack: buffers of %d and %d bytes are too short for %d by %d", len(packed), len(b), g.K, g.N)
	}
	return nil
}

// checkPackedFor returns an error unless the product can read a b that was packed for another.
func (g *MatMulGeometry) checkPackedFor(other *MatMulGeometry) error {
	isPlain := g.Batch == 1 && !g.TransposeA && len(g.KShards) == 0 && cmp.Or(g.AType, g.DType) == g.DType
	if !isPlain || g.N != other.N || g.K != other.K || g.DType != other.DType {
		return fmt.Errorf("matmul: a b that is packed for %+v does not suit %+v", *other, *g)
	}
	return nil
}

func (p *floatPacker) NewMatMul(g MatMulGeometry, threads int) (Plan, error) {
	if err := g.checkPackedFor(&p.geometry); err != nil {
		return nil, err
	}
	g.MShards, _ = shards(g.MShards, g.M)
	m := slices.Max(g.MShards)
	plan := &packedPlan{MatMulGeometry: g, layout: p, aStride: g.K, outStride: g.N}
	plan.columns = newCut(g.N, p.panel, max(1, min(threads, m*g.K*g.N/minTaskWork)))
	plan.arena.Workers = threads
	if g.DType.IsHalf() {
		plan.aStride = micro.Stagger(g.K)
		plan.stagedA = plan.arena.Private(m * plan.aStride)
	}
	plan.stageOut = g.DType.IsHalf() || g.N%p.kernels.Lanes() != 0
	if plan.stageOut {
		plan.outStride = micro.Stagger(plan.columns.largest())
		plan.sums = plan.arena.Private(m * plan.outStride)
	}
	for i := range m {
		plan.rows = append(plan.rows, micro.Row{A: i * plan.aStride, C: i * plan.outStride})
	}
	plan.signature = g.packedSignature(p.Bytes(), plan.ScratchBytes())
	return plan, nil
}

func (g *MatMulGeometry) packedSignature(packedBytes, scratchBytes int) micro.Signature {
	size, biasBytes := g.DType.Size(), 0
	if g.Bias {
		biasBytes = g.N * size
	}
	return micro.Signature{
		micro.Sharded("out", g.MShards, g.N*size), micro.Sharded("a", g.MShards, g.K*size), micro.Single("b", packedBytes),
		micro.Single("bias", biasBytes), micro.Single("scratch", scratchBytes),
	}
}

func (p *packedPlan) Name() string { return "matmul/packed/" + p.layout.kernels.Level().String() }

func (p *packedPlan) ScratchBytes() int { return p.arena.Bytes() }

func (p *packedPlan) Run(pool *parallel.Pool, out, a, b [][]byte, bias, scratch []byte) error {
	if err := p.signature.Check("matmul/packed", out, a, b, [][]byte{bias}, [][]byte{scratch}); err != nil {
		return err
	}
	if pool.Threads() > p.arena.Workers {
		return fmt.Errorf("%s: planned for %d threads, but the pool has %d", p.Name(), p.arena.Workers, pool.Threads())
	}
	p.arena.Bind(scratch)
	p.b, p.bias = b[0], bias
	for shard, m := range p.MShards {
		if m > 0 {
			p.m, p.out, p.a = m, out[shard], a[shard]
			pool.Run(p.columns.parts, p)
			p.backwards = !p.backwards
		}
	}
	p.out, p.a, p.b, p.bias = nil, nil, nil, nil
	p.arena.Release()
	return nil
}

// Do implements parallel.Job.
func (p *packedPlan) Do(task, worker int) {
	start, columns := p.columns.part(task)
	a := p.floatsOfA(worker)
	strips := newCut(columns, p.layout.panel, micro.CeilDiv(columns*p.K, stripElements))
	for i := range strips.parts {
		if p.backwards {
			i = strips.parts - 1 - i
		}
		first, size := strips.part(i)
		p.multiplyStrip(a, start+first, size, worker)
	}
}

func (p *packedPlan) multiplyStrip(a []float32, start, columns, worker int) {
	kernels, panel := p.layout.kernels, p.layout.panel
	out := micro.Matrix{Data: p.out, DType: p.DType, Stride: p.N}.At(0, start)
	var product micro.Product
	product.Rows, product.Segments, product.Columns, product.Batch = p.rows[:p.m], oneSegment, columns, 1
	product.AStep, product.BStep, product.Panel = 1, panel, panel
	if p.stageOut {
		product.C = p.sums.For(worker)
	} else {
		product.C, product.Accumulate = out.Floats(), p.Accumulate
	}
	for row := 0; row < p.K; row += p.layout.depth {
		offset, depth := p.layout.at(row, start)
		product.A = a[row:]
		product.B, product.Depth, product.PanelStep = tensor.View[float32](p.b)[offset:], depth, depth*panel
		kernels.Multiply(&product)
		product.Accumulate = true
	}

	var bias []byte
	if p.Bias {
		bias = p.bias[start*p.DType.Size():]
	}
	switch {
	case p.stageOut:
		kernels.Finish(out, micro.Floats(product.C, p.outStride), p.m, columns, bias, p.Accumulate)
	case p.Bias:
		kernels.Add(out, micro.Matrix{Data: bias, DType: p.DType}, p.m, columns)
	}
}

func (p *packedPlan) floatsOfA(worker int) []float32 {
	a := micro.Matrix{Data: p.a, DType: p.DType, Stride: p.K}
	if !p.DType.IsHalf() {
		return a.Floats()
	}
	staged := p.stagedA.For(worker)
	p.layout.kernels.Copy(micro.Floats(staged, p.aStride), a, p.m, p.K)
	return staged
}
