package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

func (k Kernels) multiplyInner(p *InnerProduct) {
	switch k.level {
	case isa.AVX512:
		multiplyInnerAVX512(p)
	case isa.AVX2:
		multiplyInnerAVX2(p)
	default:
		k.multiplyInnerGo(p)
	}
}

func (k Kernels) measureRows(s *scaling) {
	if k.level == isa.Go {
		s.measureGo(s.stride, 1)
	} else {
		measureRowsAVX2(s)
	}
}

func (k Kernels) scaleRows(s *scaling) {
	switch k.level {
	case isa.AVX512:
		scaleRowsAVX512(s)
	case isa.AVX2:
		scaleRowsAVX2(s)
	default:
		s.scaleRowsGo()
	}
}

func (k Kernels) measureColumns(s *scaling) {
	switch k.level {
	case isa.AVX512:
		measureColumnsAVX512(s)
	case isa.AVX2:
		measureColumnsAVX2(s)
	default:
		s.measureGo(1, s.stride)
	}
}

func (k Kernels) scaleColumns(s *scaling) {
	switch k.level {
	case isa.AVX512:
		scaleColumnsAVX512(s)
	case isa.AVX2:
		scaleColumnsAVX2(s)
	default:
		s.scaleColumnsGo()
	}
}

//go:noescape
func multiplyInnerAVX2(p *InnerProduct)

//go:noescape
func multiplyInnerAVX512(p *InnerProduct)

//go:noescape
func measureRowsAVX2(p *scaling)

//go:noescape
func scaleRowsAVX2(p *scaling)

//go:noescape
func scaleRowsAVX512(p *scaling)

//go:noescape
func measureColumnsAVX2(p *scaling)

//go:noescape
func measureColumnsAVX512(p *scaling)

//go:noescape
func scaleColumnsAVX2(p *scaling)

//go:noescape
func scaleColumnsAVX512(p *scaling)
