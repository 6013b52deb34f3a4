package micro

// The assembly for bfloat16 has been tested only on an emulator. So before its first use, a process has it compute one small
// product, and goes on with float32 kernels if that differs from the twins'.

import (
	"runtime"
	"slices"
	"sync"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
)

var (
	vectorsWork = sync.OnceValue(BF16{isa.AVX512, false}.matchesTwin)
	tilesWork   = sync.OnceValue(BF16{isa.AVX512, true}.matchesTwin)
)

func (k BF16) matchesTwin() bool { return slices.Equal(k.sample(), BF16{isa.Go, k.tiled}.sample()) }

// sample returns x·x + xᵀ·xᵀ for a square of small integers, whose sums are exact in any order.
func (k BF16) sample() []uint16 {
	const side = 41
	values, starts, stride := make([]float32, side*side), Spaced(side, side), PackedStride(side)
	for i := range values {
		values[i] = float32(i*i%13 - 6)
	}
	m := Floats(values, side)
	x, out := Rows{m.Data, m.DType, starts}, make([]uint16, side*side)
	p := BF16Product{
		A: make([]uint16, Band*stride), B: make([]uint16, PackedSize(side, side)), AStride: stride, Depth: side, Columns: side,
		Out: HalfRows(out, starts), Accumulate: true,
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	k.Begin()
	defer k.End()
	k.Gather(p.A, stride, x, OneRun, side)
	k.Interleave(p.B, x, side)
	k.Multiply(&p)
	k.GatherColumns(p.A, stride, x, side, p.B)
	k.PackColumns(p.B, x, side)
	k.Multiply(&p)
	return out
}
