package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

// BandedConv is one thread's part of a pass whose images come a few at a time, as in a pipeline. It packs the filter only
// once, and sums a filter gradient over many bands. The caller flushes denormals, and sees to the buffers' sizes.
type BandedConv struct {
	plan      *convPlan
	out, a, b [1][]byte
}

// NewBandedConv plans bands of so many images, by the method that suits the whole pass on that many threads.
func NewBandedConv(g ConvGeometry, images int, level isa.Level, threads int) (*BandedConv, error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	tiled := chooseWinograd(&g, micro.For(level), threads)
	g.Batches, g.banded = []int{images}, true
	c := &BandedConv{plan: newConvPlan(g, level, 1, tiled)}
	c.plan.out, c.plan.a, c.plan.b = c.out[:], c.a[:], c.b[:]
	return c, nil
}

// Name returns a short label for profiles.
func (c *BandedConv) Name() string { return c.plan.name }

// ScratchBytes returns the size of the scratch memory, which must be left alone from Begin to End.
func (c *BandedConv) ScratchBytes() int { return c.plan.ScratchBytes() }

// Begin starts a pass.
func (c *BandedConv) Begin(scratch []byte) {
	c.plan.arena.Bind(scratch)
	c.plan.resumed = false
	clear(c.plan.hasFilter)
}

// Run computes a band, with operands like those of a Plan, and meanwhile prefetches the memory in ahead.
// A filter gradient ignores out.
func (c *BandedConv) Run(out, a, b, bias []byte, ahead [2][]byte) {
	p := c.plan
	c.out[0], c.a[0], c.b[0], p.ahead = out, a, b, ahead
	if p.Bias {
		p.bias = bias
	}
	p.stages[0].runInTurn()
	p.resumed = true
}

// Flush writes the filter gradient of the bands since the last Flush, of which there is at least one, in float32.
func (c *BandedConv) Flush(out []byte) {
	c.out[0] = out
	for _, s := range c.plan.stages[1:] {
		s.runInTurn()
	}
	c.plan.resumed = false
}

// End lets go of the buffers.
func (c *BandedConv) End() {
	p := c.plan
	c.out[0], c.a[0], c.b[0], p.bias, p.ahead = nil, nil, nil, nil, [2][]byte{}
	p.arena.Release()
}

func (s stage) runInTurn() {
	for task := range s.tasks {
		s.do(task, 0)
	}
}

// upcoming returns the memory to prefetch during one of the blocks: the next block of a pass's two frames, or else a
// share of what the caller of a banded pass will need.
func (c *convCommon) upcoming(source, target *frame, blocks []convBlock, i int) (first, second []byte) {
	if c.banded {
		return share(c.ahead[0], i, len(blocks)), share(c.ahead[1], i, len(blocks))
	}
	targets := c.out
	if c.Pass == ConvFilterGradient {
		targets = c.b
	}
	return source.upcoming(c.a, blocks[i+1:]), target.upcoming(targets, blocks[i+1:])
}
