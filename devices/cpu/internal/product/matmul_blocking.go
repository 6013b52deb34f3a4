package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

// limits are those of a block.
type limits struct{ rows, columns, depth int }

var (
	// The parts of a and b fit a level 2 cache.
	usualLimits = limits{rows: 264, columns: 512, depth: 256}
	// A large b, which comes from memory, is packed half as often, and out is written a third as often.
	// a then streams from the level 3 cache, which keeps up with AVX2.
	deepLimits = limits{rows: 528, columns: 192, depth: 768}
)

// minLargeElements is the size from which b counts as large.
const minLargeElements = 1 << 16

func (g *MatMulGeometry) hasLargeB() bool { return g.N*g.K >= minLargeElements }

// limitsOf chooses the depth, which decides the rounding, without regard to M or to how the operands are stored.
func limitsOf(g *MatMulGeometry, kernels micro.Kernels) limits {
	if !g.hasLargeB() || g.N < deepLimits.columns || kernels.Level() != isa.AVX2 || g.TransposeA || g.DType.IsHalf() {
		return usualLimits
	}
	if g.AType.IsHalf() { // each block stages its a
		return limits{rows: deepLimits.columns, columns: deepLimits.columns, depth: deepLimits.depth}
	}
	return deepLimits
}

// minTaskWork is the number of multiplications that pays for a task's dispatch.
const minTaskWork = 1 << 17

// A cut divides a size into nearly equal parts that start at multiples of a unit.
type cut struct{ size, unit, parts int }

func newCut(size, unit, parts int) cut { return cut{size, unit, min(parts, micro.CeilDiv(size, unit))} }

func (c cut) part(i int) (start, size int) {
	units := micro.CeilDiv(c.size, c.unit)
	start = units * i / c.parts * c.unit
	return start, min(units*(i+1)/c.parts*c.unit, c.size) - start
}

// largest returns a positive multiple of the unit that holds any part.
func (c cut) largest() int {
	return micro.RoundUp(micro.CeilDiv(max(c.size, 1), max(c.parts, 1)), c.unit)
}

// bands returns the pieces of each part, which counts through all shards.
func (c cut) bands(shards []int) (bands [][]piece) {
	for i := range c.parts {
		start, size := c.part(i)
		bands = append(bands, pieces(shards, start, size, size))
	}
	return bands
}

// blocking is the division of a product into blocks and tasks.
type blocking struct {
	down, across                 cut
	rows, columns, depth         int // of the largest block
	panel                        int
	blocks, blocksPerTask, tasks int
	bands                        [][]piece // the rows of each part of down
	inners                       []piece   // of K
}

// blockRules are what a method asks of its blocks.
type blockRules struct {
	most               limits
	height, panel, run int // the units of rows, columns and depth
	// rowCost and columnCost are the times to fetch or pack a value of a and of b, in multiplications.
	rowCost, columnCost int
}

// blockCost estimates the time of a block, in multiplications for each step of K.
func (t blockRules) blockCost(rows, columns int) int {
	return rows*columns + t.rowCost*rows + t.columnCost*columns
}

func chooseBlocks(g *MatMulGeometry, kernels micro.Kernels, threads int) blocking {
	panel := kernels.Panel(g.N)
	return cutBlocks(g, threads, blockRules{
		most: limitsOf(g, kernels), height: kernels.TileRows(panel), panel: panel, run: micro.Unrolling, rowCost: 6, columnCost: 12,
	})
}

// cutBlocks picks the cuts that let the busiest thread finish first.
func cutBlocks(g *MatMulGeometry, threads int, t blockRules) blocking {
	b := blocking{panel: t.panel, depth: micro.EvenPart(g.K, t.most.depth, t.run)}
	threads = min(threads, max(g.Batch*g.M*g.N*g.K/minTaskWork, 1))
	best := -1
	for moreRows := range threads {
		for moreColumns := range threads {
			down := newCut(g.M, t.height, micro.CeilDiv(g.M, t.most.rows)+moreRows)
			across := newCut(g.N, b.panel, micro.CeilDiv(g.N, t.most.columns)+moreColumns)
			rounds := micro.CeilDiv(g.Batch*down.parts*across.parts, threads)
			cost := t.blockCost(down.largest(), across.largest())
			if rounds > 1 {
				cost += (rounds - 1) * t.blockCost(g.M/down.parts, g.N/across.parts)
			}
			if best < 0 || cost < best {
				best, b.down, b.across = cost, down, across
			}
		}
	}
	b.rows, b.columns = b.down.largest(), b.across.largest()
	b.blocksPerTask = micro.CeilDiv(minTaskWork, b.rows*b.columns*max(g.K, micro.Line))
	b.blocks = g.Batch * b.down.parts * b.across.parts
	b.tasks = micro.CeilDiv(b.blocks, b.blocksPerTask)
	b.bands = b.down.bands(g.MShards)
	b.inners = pieces(g.KShards, 0, g.K, b.depth)
	return b
}

// pieces cuts a range that counts through all shards into pieces of at most limit.
func pieces(shards []int, start, size, limit int) (all []piece) {
	for shard, length := range shards {
		for at, end := max(start, 0), min(start+size, length); at < end; at += limit {
			all = append(all, piece{shard, at, min(limit, end-at)})
		}
		start -= length
	}
	return all
}
