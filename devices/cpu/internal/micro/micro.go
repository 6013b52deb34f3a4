// Package micro holds the inner loops that are written in assembly: one product of register tiles (multiply), those of a vector
// with a matrix (sweep) and of channels that do not mix (lanewise), copies that convert or transpose (move) or pick channels (shuffle),
// Winograd's transforms (transform), pools and random numbers (noise).
// Each has a plain Go twin in the file of its name, which is the place to start, and assembly that cmd/asmgen generates.
//
// No kernel masks lanes. Products and transforms work on whole vectors, so callers stage rows
// of other lengths in padded scratch memory. Lanes never mix, so the padding may hold garbage.
// The assembly checks no bounds. Offsets and strides count elements.
package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

//go:generate go run -tags asmgen ../cmd/asmgen multiply_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen multiply_arm64.s
//go:generate go run -tags asmgen ../cmd/asmgen inner_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen sweep_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen sweep_arm64.s
//go:generate go run -tags asmgen ../cmd/asmgen move_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen move_arm64.s
//go:generate go run -tags asmgen ../cmd/asmgen transpose_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen transpose_arm64.s
//go:generate go run -tags asmgen ../cmd/asmgen lanewise_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen shuffle_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen transform_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen transform_arm64.s
//go:generate go run -tags asmgen ../cmd/asmgen pool_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen pool_arm64.s
//go:generate go run -tags asmgen ../cmd/asmgen noise_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen bf16_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen bf16_pack_amd64.s

// Line is the number of float32s in a cache line.
const Line = 16

const lineBytes = 4 * Line

// Kernels are the loops of one instruction set.
type Kernels struct {
	level isa.Level
	lanes int
}

// For returns the kernels of a level, which must be available.
func For(level isa.Level) Kernels {
	switch level {
	case isa.AVX512:
		return Kernels{level, 16}
	case isa.AVX2:
		return Kernels{level, 8}
	case isa.NEON:
		return Kernels{level, neonLanes}
	}
	return Kernels{level, goLanes}
}

// Level returns the instruction set.
func (k Kernels) Level() isa.Level { return k.level }

// Lanes returns the number of float32s in a vector.
func (k Kernels) Lanes() int { return k.lanes }

// Pad rounds n up to whole vectors.
func (k Kernels) Pad(n int) int { return RoundUp(n, k.lanes) }

// CeilDiv returns the number of parts of the given size that cover n.
func CeilDiv(n, size int) int { return (n + size - 1) / size }

// RoundUp returns the least multiple of unit that is at least n.
func RoundUp(n, unit int) int { return CeilDiv(n, unit) * unit }

// EvenPart returns the size of the fewest equal parts of at most limit that cover n,
// rounded up to a positive multiple of unit.
func EvenPart(n, limit, unit int) int {
	n = max(n, 1)
	return RoundUp(CeilDiv(n, CeilDiv(n, max(limit, 1))), unit)
}

// Stagger rounds a stride up to an odd number of cache lines, so that rows that far apart
// spread over all sets of a cache.
func Stagger(stride int) int { return (CeilDiv(stride, Line) | 1) * Line }
