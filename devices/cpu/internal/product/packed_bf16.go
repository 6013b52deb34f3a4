package product

import (
	"fmt"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

// bf16Packer packs all the chunks that a bf16Job would: the pieces of K one after another, and in each all panels.
type bf16Packer struct {
	geometry MatMulGeometry
	level    isa.Level
	kernels  micro.BF16
	inners   []piece
	depth    int // of a whole piece
	columns  cut
	starts   []int // of the rows of b, as it is stored

	// Set during a Run.
	packed, b []byte
}

func newBF16Packer(g MatMulGeometry, level isa.Level, kernels micro.BF16, threads int) *bf16Packer {
	p := &bf16Packer{geometry: g, level: level, kernels: kernels, depth: micro.EvenPart(g.K, bf16Limits.depth, micro.HalfLine)}
	p.inners = pieces([]int{g.K}, 0, g.K, p.depth)
	p.columns = newCut(g.N, micro.HalfLine, max(micro.CeilDiv(g.N, chunkColumns), min(threads, g.K*g.N/minTaskElements)))
	p.starts = micro.Spaced(p.depth, g.N)
	if g.TransposeB {
		p.starts = micro.Spaced(p.columns.largest(), g.K)
	}
	return p
}

// packedPart returns the panels of some columns in one piece of K. All pieces before it have that depth.
func packedPart(packed []byte, n, depth int, inner, columns piece) []uint16 {
	start := inner.start/depth*micro.PackedSize(depth, n) + micro.PackedSize(inner.size, columns.start)
	return tensor.View[uint16](packed)[start:][:micro.PackedSize(inner.size, columns.size)]
}

func (p *bf16Packer) Bytes() int { return 2 * len(p.inners) * micro.PackedSize(p.depth, p.geometry.N) }

func (p *bf16Packer) Run(pool *parallel.Pool, packed, b []byte) error {
	if err := p.geometry.checkPacking(packed, b, p.Bytes()); err != nil {
		return err
	}
	p.packed, p.b = packed, b
	pool.Run(p.columns.parts, p)
	p.packed, p.b = nil, nil
	return nil
}

// Do implements parallel.Job.
func (p *bf16Packer) Do(task, _ int) {
	g := &p.geometry
	var columns piece
	columns.start, columns.size = p.columns.part(task)
	for _, inner := range p.inners {
		b := windowOf(p.b, g.BType, 0, g.K, g.N, inner, columns, g.TransposeB)
		rows := micro.Rows{Data: b.Data, DType: b.DType, Starts: p.starts[:b.rows]}
		packBF16(p.kernels, packedPart(p.packed, g.N, p.depth, inner, columns), rows, inner.size, columns.size, g.TransposeB)
	}
}

func (p *bf16Packer) NewMatMul(g MatMulGeometry, threads int) (Plan, error) {
	if err := g.checkPackedFor(&p.geometry); err != nil {
		return nil, err
	}
	g.AType, g.KShards = g.DType, []int{g.K}
	g.MShards, g.M = shards(g.MShards, g.M)
	plan := &matmulPlan{name: fmt.Sprintf("matmul/packed/%s/%v", p.kernels.Name(), p.level)}
	plan.job.init(g, micro.For(p.level), max(threads, 1))
	plan.job.bf16 = plan.job.planBF16(p.kernels, true)
	plan.signature = g.packedSignature(p.Bytes(), plan.ScratchBytes())
	return plan, nil
}
