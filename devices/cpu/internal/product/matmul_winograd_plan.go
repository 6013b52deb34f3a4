package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

// A panel stays in the level 1 cache, and a block of out in the level 2 cache.
var winogradLimits = limits{rows: 528, columns: 64, depth: 288}

const (
	// roundFloats is the size of the packed a that a round aims for. It stays in the level 3 cache.
	roundFloats = 5 << 18
	// Threads that have this many tasks each finish together, also where one is held up.
	tasksPerThread = 6
	// Fewer rows do not repay the packing of b.
	minBandRows = 120
	// stagedTiles are converted or transposed at a time, before they are packed.
	stagedTiles = 8
	// minWinogradWork is the number of multiplications that pays for a round's two barriers.
	minWinogradWork = 1 << 20
)

// suitsWinograd reports whether the saved multiplications outweigh the padding, and the work that a plain product does not have.
func (g *MatMulGeometry) suitsWinograd(kernels micro.Kernels) bool {
	if !g.Features.Has(isa.SplitAdders) || g.M < 32 || g.M*g.N*g.K < minWinogradWork {
		return false
	}
	padded := func(shards []int, unit int) (size float64) {
		for _, n := range shards {
			size += float64(micro.RoundUp(n, unit))
		}
		return size
	}
	// These are times, in plain multiplications: for a term, and for a value of a, of b and of out.
	const term, check, worthwhile = 0.83, 5, 0.98
	packA, packB := 10., 3.
	if kernels.Level() == isa.AVX512 { // estimates: multiplications take half the time, and a plain product often leaves b in place
		packA, packB = 20, 24
	}
	if g.M < 2*minBandRows { // the threads share one band, whose tiles pass between their cores
		packA += 10
	}
	height, panel := kernels.InnerTile()
	m, n, k := padded(g.MShards, height), padded([]int{g.N}, panel), padded(g.KShards, micro.InnerRun)
	cost := term*m*n*k + packA*m*k + packB*n*k + check*m*n*float64(len(g.KShards))
	return cost < worthwhile*float64(g.M)*float64(g.N)*float64(g.K)
}

func (j *matmulJob) planWinograd() *winogradJob {
	w := &winogradJob{matmulJob: j, stagesAll: j.DType.IsHalf() || j.Bias && j.Accumulate}
	w.height, j.panel = j.kernels.InnerTile()
	j.depth = micro.EvenPart(j.K, winogradLimits.depth, micro.InnerRun)
	j.inners = pieces(j.KShards, 0, j.K, j.depth)
	roundRows := min(max(roundFloats/(len(j.inners)*j.depth), winogradLimits.rows), j.M)
	w.cutOut(roundRows)
	w.roundBands = max(j.down.parts*roundRows/j.M, 1)
	w.bandTiles = j.rows/w.height + len(j.MShards) - 1 // each shard starts a tile
	w.roundInners = micro.EvenPart(len(j.inners), roundFloats/(w.roundBands*j.rows*j.depth), 1)

	w.packedA = j.arena.Shared(w.roundBands * w.roundInners * w.bandTiles * w.tileFloats(j.depth))
	j.aStride = micro.Stagger(j.depth)
	j.stagedA = j.arena.Private(stagedTiles * w.height * j.aStride)
	j.packedB = j.arena.Private(j.columns / j.panel * w.panelFloats(j.depth))
	switch {
	case !w.stagesAll && j.N%j.panel == 0:
	case w.roundInners < len(j.inners):
		j.sums = j.arena.Shared(w.roundBands * j.across.parts * j.rows * j.columns)
	default:
		j.sums = j.arena.Private(j.rows * j.columns)
	}
	return w
}

// cutOut gives a round of so many rows enough blocks for the threads. Narrower blocks cost nothing, and so come before lower ones.
func (w *winogradJob) cutOut(roundRows int) {
	wanted, bands := 1, micro.CeilDiv(roundRows, winogradLimits.rows)
	if w.threads > 1 {
		wanted = tasksPerThread * w.threads
	}
	strips := max(micro.CeilDiv(w.N, winogradLimits.columns), micro.CeilDiv(wanted, bands))
	w.across = newCut(w.N, w.panel, micro.RoundUp(strips, w.threads))
	bands = max(bands, min(micro.CeilDiv(wanted, w.across.parts), roundRows/minBandRows))
	w.down = newCut(w.M, w.height, max(w.M*bands/roundRows, micro.CeilDiv(w.M, winogradLimits.rows)))
	w.rows, w.columns = w.down.largest(), w.across.largest()
	w.bands = w.down.bands(w.MShards)
}
