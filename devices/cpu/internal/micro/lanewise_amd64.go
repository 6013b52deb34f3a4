package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

func (k Kernels) multiplyLanes(p *LaneProduct) {
	switch k.level {
	case isa.AVX512:
		multiplyLanesAVX512(p)
	case isa.AVX2:
		multiplyLanesAVX2(p)
	default:
		multiplyLanesGo(p)
	}
}

//go:noescape
func multiplyLanesAVX2(p *LaneProduct)

//go:noescape
func multiplyLanesAVX512(p *LaneProduct)

// shuffle reports whether it has a kernel for s.
func (k Kernels) shuffle(s *shuffling) bool {
	if k.level == isa.Go || len(s.steps) == 0 {
		return false
	}
	shuffleAVX2(s)
	return true
}

//go:noescape
func shuffleAVX2(p *shuffling)
