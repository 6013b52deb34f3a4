package product

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

// A matrix product is cut into blocks of out (matmul_blocking.go). A task computes whole blocks, a piece of K at a time
// (matmul_job.go), and stages an operand in scratch memory only if its type or layout calls for it (matmul_operands.go).
// A product of very few rows has a way of its own (matmul_sweep.go), and so has a large one on some cores (matmul_winograd.go).
// So has one of bfloat16s, where the processor multiplies those (matmul_bf16.go). A deep one may be cut along K first (matmul_depth.go).

// MatMulGeometry describes out[Batch, M, N] = a[Batch, M, K] · b[Batch, K, N], all dense and row-major.
// Any size may be 0.
type MatMulGeometry struct {
	DType      tensor.DType
	Batch      int // 1 for a plain product
	M, N, K    int
	TransposeA bool // a is stored as [Batch, K, M]
	TransposeB bool // b is stored as [Batch, N, K]

	// AType and BType, if set, are what the operands are stored as. Their elements are converted to DType as they are read.
	AType, BType tensor.DType

	// MShards, if set, replaces M by the sizes of several shards. Each has its own a and
	// out, and all share b.
	MShards []int
	// KShards, if set, replaces K likewise. Each shard has its own a and b, and the one out
	// is the sum of their products. It excludes MShards.
	KShards []int

	Bias       bool // add a vector of N to every row
	Accumulate bool // add to what out holds

	Features isa.Features // that the plan may use
}

// matmulPlan is a product prepared for one geometry.
type matmulPlan struct {
	job       matmulJob
	name      string
	signature micro.Signature
}

// NewMatMul plans a product for an available level and a pool of that many threads.
func NewMatMul(g MatMulGeometry, level isa.Level, threads int) (Plan, error) {
	return newMatMul(g, level, threads, (*MatMulGeometry).suitsWinograd)
}

func newMatMul(g MatMulGeometry, level isa.Level, threads int, suitsWinograd func(*MatMulGeometry, micro.Kernels) bool) (Plan, error) {
	g.AType, g.BType = cmp.Or(g.AType, g.DType), cmp.Or(g.BType, g.DType)
	for _, dtype := range []tensor.DType{g.DType, g.AType, g.BType} {
		if dtype != tensor.Float32 && !dtype.IsHalf() {
			return nil, fmt.Errorf("matmul: no kernel for %v; use float32, float16 or bfloat16", dtype)
		}
	}
	if len(g.MShards) > 0 && len(g.KShards) > 0 {
		return nil, errors.New("matmul: both M and K are sharded; shard only one")
	}
	g.MShards, g.M = shards(g.MShards, g.M)
	g.KShards, g.K = shards(g.KShards, g.K)
	if min(g.Batch, g.N, slices.Min(g.MShards), slices.Min(g.KShards)) < 0 {
		return nil, fmt.Errorf("matmul: a size is negative in %+v", g)
	}
	if threads = max(threads, 1); g.splitsDepth(micro.For(level), threads) {
		return newDepthPlan(g, level, threads)
	}
	p := &matmulPlan{name: "matmul/" + level.String()}
	p.job.plan(g, micro.For(level), threads, suitsWinograd(&g, micro.For(level)))
	if p.job.winograd != nil {
		p.name = "matmul/winograd/" + level.String()
	}
	if p.job.bf16 != nil {
		p.name = "matmul/" + p.job.bf16.halfKernels.Name() + "/" + level.String()
	}
	p.signature = g.signature(p.ScratchBytes())
	return p, nil
}

func (g *MatMulGeometry) signature(scratchBytes int) micro.Signature {
	size := func(dtype tensor.DType) int { return g.Batch * dtype.Size() }
	a, biasBytes := micro.Sharded("a", g.MShards, g.K*size(g.AType)), 0
	if len(g.KShards) > 1 {
		a = micro.Sharded("a", g.KShards, g.M*size(g.AType))
	}
	if g.Bias {
		biasBytes = g.N * g.DType.Size()
	}
	return micro.Signature{
		micro.Sharded("out", g.MShards, g.N*size(g.DType)), a, micro.Sharded("b", g.KShards, g.N*size(g.BType)),
		micro.Single("bias", biasBytes), micro.Single("scratch", scratchBytes),
	}
}

func shards(sizes []int, whole int) (_ []int, total int) {
	if len(sizes) == 0 {
		return []int{whole}, whole
	}
	for _, n := range sizes {
		total += n
	}
	return slices.Clone(sizes), total
}

func (p *matmulPlan) Name() string { return p.name }

func (p *matmulPlan) ScratchBytes() int { return p.job.arena.Bytes() }

func (p *matmulPlan) Run(pool *parallel.Pool, out, a, b [][]byte, bias, scratch []byte) error {
	j := &p.job
	if err := p.signature.Check(p.name, out, a, b, [][]byte{bias}, [][]byte{scratch}); err != nil {
		return err
	}
	if pool.Threads() > j.threads {
		return fmt.Errorf("%s: planned for %d threads, but the pool has %d", p.name, j.threads, pool.Threads())
	}
	j.bind(out, a, b, bias, scratch)
	if j.winograd != nil {
		j.winograd.run(pool)
	} else {
		pool.Run(j.tasks, j)
	}
	j.release()
	return nil
}
