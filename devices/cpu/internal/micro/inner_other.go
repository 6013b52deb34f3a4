//go:build !amd64

package micro

func (k Kernels) multiplyInner(p *InnerProduct) { k.multiplyInnerGo(p) }
func (Kernels) measureRows(s *scaling)          { s.measureGo(s.stride, 1) }
func (Kernels) measureColumns(s *scaling)       { s.measureGo(1, s.stride) }
func (Kernels) scaleRows(s *scaling)            { s.scaleRowsGo() }
func (Kernels) scaleColumns(s *scaling)         { s.scaleColumnsGo() }
