package product

// A weight's gradient sums over the rows of a batch, and each thread has just written its own share of those. Where the result is small
// beside the operands, each thread multiplies its share alone, and only the partial results pass between cores.

import (
	"errors"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

func (g *MatMulGeometry) splitsDepth(kernels micro.Kernels, threads int) bool {
	const minShare, leastRatio = 256, 4
	if _, found := g.bf16Kernels(kernels, g.M); found || g.rounds(g.AType) || g.rounds(g.BType) {
		return false // the parts are float32 products
	}
	share := g.K / threads
	isGradient := g.TransposeA && !g.TransposeB && g.Batch == 1 && len(g.MShards) == 1
	return isGradient && threads > 1 && share >= minShare && g.M*g.N*share >= minTaskWork && leastRatio*g.M*g.N <= share*(g.M+g.N)
}

// depthPlan is a product whose K is divided among the threads.
type depthPlan struct {
	MatMulGeometry
	kernels   micro.Kernels
	signature micro.Signature
	parts     []depthPart
	arena     micro.Arena

	// Set during a Run.
	out, bias []byte
}

type depthPart struct {
	plan          Plan
	pool          *parallel.Pool // of one thread
	pieces        []piece
	out, a, b     [][]byte
	sums, scratch micro.Region
	err           error
}

// depthSumming is the job that adds up the parts.
type depthSumming depthPlan

func newDepthPlan(g MatMulGeometry, level isa.Level, threads int) (Plan, error) {
	p := &depthPlan{MatMulGeometry: g, kernels: micro.For(level), parts: make([]depthPart, threads), arena: micro.Arena{Workers: 1}}
	shares := newCut(g.K, micro.InnerRun, threads)
	for i := range p.parts {
		part := &p.parts[i]
		start, size := shares.part(i)
		part.pieces, part.pool = pieces(g.KShards, start, size, size), parallel.NewPool(1)
		own := MatMulGeometry{
			DType: tensor.Float32, AType: g.AType, BType: g.BType, Batch: 1, M: g.M, N: g.N, TransposeA: true, Features: g.Features,
		}
		for _, piece := range part.pieces {
			own.KShards = append(own.KShards, piece.size)
		}
		var err error
		if part.plan, err = NewMatMul(own, level, 1); err != nil {
			return nil, err
		}
		part.out, part.a, part.b = make([][]byte, 1), make([][]byte, len(part.pieces)), make([][]byte, len(part.pieces))
		part.sums, part.scratch = p.arena.Shared(g.M*g.N), p.arena.Shared(micro.CeilDiv(part.plan.ScratchBytes(), 4))
	}
	p.signature = g.signature(p.ScratchBytes())
	return p, nil
}

func (p *depthPlan) Name() string { return p.parts[0].plan.Name() }

func (p *depthPlan) ScratchBytes() int { return p.arena.Bytes() }

func (p *depthPlan) Run(pool *parallel.Pool, out, a, b [][]byte, bias, scratch []byte) error {
	if err := p.signature.Check(p.Name(), out, a, b, [][]byte{bias}, [][]byte{scratch}); err != nil {
		return err
	}
	p.out = out[0]
	if p.Bias {
		p.bias = bias
	}
	p.arena.Bind(scratch)
	for _, part := range p.parts {
		for i, piece := range part.pieces {
			part.a[i] = a[piece.shard][piece.start*p.M*p.AType.Size():]
			part.b[i] = b[piece.shard][piece.start*p.N*p.BType.Size():]
		}
	}
	pool.Run(len(p.parts), p)
	pool.Run(len(p.parts), (*depthSumming)(p))
	var err error
	for _, part := range p.parts {
		err = errors.Join(err, part.err)
		clear(part.out)
		clear(part.a)
		clear(part.b)
	}
	p.out, p.bias = nil, nil
	p.arena.Release()
	return err
}

// Do implements parallel.Job.
func (p *depthPlan) Do(task, _ int) {
	part := &p.parts[task]
	part.out[0] = p.sumsOf(task).Data
	part.err = part.plan.Run(part.pool, part.out, part.a, part.b, nil, micro.Floats(part.scratch.For(0), 0).Data)
}

func (p *depthPlan) sumsOf(part int) micro.Matrix {
	return micro.Floats(p.parts[part].sums.For(0), p.N)
}

// Do implements parallel.Job. A task adds up some rows, in the sums that its thread wrote.
func (s *depthSumming) Do(task, _ int) {
	p := (*depthPlan)(s)
	start, rows := cut{size: p.M, unit: 1, parts: len(p.parts)}.part(task)
	total := p.sumsOf(task).At(start, 0)
	for other := range p.parts {
		if other != task {
			p.kernels.Add(total, p.sumsOf(other).At(start, 0), rows, p.N)
		}
	}
	p.kernels.Finish(micro.Matrix{Data: p.out, DType: p.DType, Stride: p.N}.At(start, 0), total, rows, p.N, p.bias, p.Accumulate)
}
