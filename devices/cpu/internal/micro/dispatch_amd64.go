package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

func (k Kernels) multiplyPanel(p *Product) {
	switch k.level {
	case isa.AVX512:
		multiplyAVX512(p)
	case isa.AVX2:
		multiplyAVX2(p)
	default:
		multiplyGo(p)
	}
}

func (k Kernels) move(m *move) {
	const avx2Lanes = 8
	switch {
	case k.level == isa.Go || m.columns < avx2Lanes || m.kind == transpose && m.rows < avx2Lanes:
		moveGo(m)
	case m.kind == transpose:
		transposeAVX2(m)
	case k.level == isa.AVX512 && m.columns >= k.lanes:
		moveAVX512(m)
	default:
		moveAVX2(m)
	}
}

func (k Kernels) transform(t *Tiles) {
	switch k.level {
	case isa.AVX512:
		transformAVX512(t)
	case isa.AVX2:
		transformAVX2(t)
	default:
		transformGo(t)
	}
}

//go:noescape
func multiplyAVX2(p *Product)

//go:noescape
func multiplyAVX512(p *Product)

//go:noescape
func moveAVX2(p *move)

//go:noescape
func moveAVX512(p *move)

//go:noescape
func transposeAVX2(p *move)

//go:noescape
func transformAVX2(p *Tiles)

//go:noescape
func transformAVX512(p *Tiles)
