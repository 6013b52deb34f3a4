//go:build !amd64

package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

// NEON has the lanewise tile within its Multiply, which takes one vector of channels at a time.
func (k Kernels) multiplyLanes(p *LaneProduct) {
	if k.level == isa.Go {
		multiplyLanesGo(p)
		return
	}
	k.Multiply(&Product{
		A: p.A, B: p.B, C: p.C, Rows: p.Rows, Segments: p.Segments, Accumulate: p.Accumulate,
		Lanewise: true, Depth: 1, Columns: k.lanes, Panel: k.lanes,
		Batch: p.Channels / k.lanes, ABatch: k.lanes, BBatch: k.lanes, CBatch: k.lanes,
	})
}

func (Kernels) shuffle(*shuffling) bool { return false }
