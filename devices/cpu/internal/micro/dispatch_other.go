//go:build !amd64 && !arm64

package micro

func (Kernels) multiplyPanel(p *Product) { multiplyGo(p) }
func (Kernels) move(m *move)             { moveGo(m) }
func (Kernels) transform(t *Tiles)       { transformGo(t) }
