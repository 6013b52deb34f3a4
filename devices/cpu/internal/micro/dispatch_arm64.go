package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

func (k Kernels) multiplyPanel(p *Product) {
	if k.level == isa.NEON {
		multiplyNEON(p)
	} else {
		multiplyGo(p)
	}
}

func (k Kernels) move(m *move) {
	switch {
	case k.level == isa.Go || m.columns < neonLanes || m.kind == transpose && m.rows < neonLanes:
		moveGo(m)
	case m.kind == transpose:
		transposeNEON(m)
	default:
		moveNEON(m)
	}
}

func (k Kernels) transform(t *Tiles) {
	if k.level == isa.NEON {
		transformNEON(t)
	} else {
		transformGo(t)
	}
}

//go:noescape
func multiplyNEON(p *Product)

//go:noescape
func moveNEON(p *move)

//go:noescape
func transposeNEON(p *move)

//go:noescape
func transformNEON(p *Tiles)
