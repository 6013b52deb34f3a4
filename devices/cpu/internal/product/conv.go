package product

import (
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
)

// The conv files compute two-dimensional convolutions of NHWC images with HWIO filters, and their gradients, either
// directly, by Winograd's method, depthwise, or on the processor's own bfloat16 products.
//
// Every method works on blocks of a few rows or images, small enough to stay in a core's cache.
// A block that needs another type, or padding that the method cannot leave out, is staged in scratch memory; windows are never
// unrolled into an im2col buffer.

// convPlan is a pass prepared for one geometry.
type convPlan struct {
	convCommon
	name      string
	signature micro.Signature
	stages    []stage
}

// convCommon is what every method works with.
type convCommon struct {
	ConvGeometry
	kernels micro.Kernels
	threads int
	arena   micro.Arena

	// Set during a Run.
	out, a, b [][]byte
	bias      []byte
	hasFilter []bool // by worker; see withPackedFilter

	// Set during a banded pass.
	resumed bool // the partial sums hold those of earlier bands
	ahead   [2][]byte
}

// A stage is one dispatch to the pool.
type stage struct {
	tasks int
	do    taskFunc
}

type taskFunc func(task, worker int)

func (f taskFunc) Do(task, worker int) { f(task, worker) }

// NewConv plans a pass for an available level and a pool of that many threads. In the plan's Run, images have one buffer
// a shard, and a filter has just one:
//
//	pass                out      a   b
//	ConvForward         y        x   filter
//	ConvInputGradient   dx       dy  filter
//	ConvFilterGradient  dfilter  x   dy
func NewConv(g ConvGeometry, level isa.Level, threads int) (Plan, error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	return newConvPlan(g, level, threads, chooseWinograd(&g, micro.For(level), threads)), nil
}

// newConvPlan uses one of Winograd's methods unless tiled is nil.
func newConvPlan(g ConvGeometry, level isa.Level, threads int, tiled *winograd.Method) *convPlan {
	g.Batches = slices.Clone(g.Batches)
	p := &convPlan{convCommon: convCommon{ConvGeometry: g, kernels: micro.For(level), threads: max(threads, 1)}}
	p.arena.Workers = p.threads
	method := "direct"
	if tiled != nil {
		method = "winograd"
	}
	isDepthwise := g.hasThinGroups(p.kernels.Lanes())
	if isDepthwise {
		method = "depthwise"
	}
	if level == isa.AVX512 && g.fitsHalfVectors(p.kernels.Lanes()) {
		p.kernels = micro.For(isa.AVX2)
	}
	bf16, useBF16 := g.bf16Kernels(p.kernels, tiled)
	if useBF16 {
		method = bf16.Name()
	}
	size, biasBytes := g.DType.Size(), 0
	x, y := micro.Sharded("x", g.Batches, g.x().size()*size), micro.Sharded("y", g.Batches, g.y().size()*size)
	filter := micro.Single("filter", g.taps()*g.In/g.Groups*g.Out*size)
	p.signature = [...]micro.Signature{
		ConvForward: {y, x, filter}, ConvInputGradient: {x, y, filter}, ConvFilterGradient: {filter, x, y},
	}[g.Pass]
	switch {
	case slices.Max(p.signature[0].Bytes) == 0: // there is nothing to write
	case g.Pass == ConvFilterGradient && useBF16:
		p.stages = planBF16Gradient(&p.convCommon, bf16)
	case useBF16:
		p.stages = planBF16Conv(&p.convCommon, bf16)
	case g.Pass == ConvFilterGradient && isDepthwise:
		p.stages = planDepthwiseGradient(&p.convCommon)
	case isDepthwise:
		p.stages = planDepthwise(&p.convCommon)
	case g.Pass == ConvFilterGradient && tiled != nil:
		p.stages = planWinogradGradient(&p.convCommon, *tiled)
	case g.Pass == ConvFilterGradient:
		p.stages = planDirectGradient(&p.convCommon)
	case tiled != nil:
		p.stages = planWinograd(&p.convCommon, *tiled)
	default:
		p.stages = planDirect(&p.convCommon)
	}
	p.name = [...]string{"conv", "conv-dx", "conv-dw"}[g.Pass] + "/" + method + "/" + level.String()
	if g.Bias {
		biasBytes = g.Out * size
	}
	p.signature = append(p.signature, micro.Single("bias", biasBytes), micro.Single("scratch", p.ScratchBytes()))
	return p
}

func (p *convPlan) Name() string { return p.name }

func (p *convPlan) ScratchBytes() int { return p.arena.Bytes() }

func (p *convPlan) Run(pool *parallel.Pool, out, a, b [][]byte, bias, scratch []byte) error {
	if err := p.signature.Check(p.name, out, a, b, [][]byte{bias}, [][]byte{scratch}); err != nil {
		return err
	}
	if pool.Threads() > p.threads {
		return fmt.Errorf("%s: planned for %d threads, but the pool has %d", p.name, p.threads, pool.Threads())
	}
	p.out, p.a, p.b = out, a, b
	p.arena.Bind(scratch)
	clear(p.hasFilter)
	if p.Bias {
		p.bias = bias
	}
	for _, s := range p.stages {
		pool.Run(s.tasks, s.do)
	}
	p.out, p.a, p.b, p.bias = nil, nil, nil, nil
	p.arena.Release()
	return nil
}

// span is a range of indices.
type span struct{ start, size int }

// part returns the i-th part of the given size of the indices below n.
func part(i, size, n int) span { return span{i * size, min(size, n-i*size)} }

// share returns the i-th of count nearly equal parts of items.
func share[T any](items []T, i, count int) []T {
	return items[len(items)*i/count : len(items)*(i+1)/count]
}
