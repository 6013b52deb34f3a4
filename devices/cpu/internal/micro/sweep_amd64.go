package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

// Sweeps reports whether Dots and AddRows have assembly. Without it, Multiply is faster.
func (k Kernels) Sweeps() bool { return k.level != isa.Go }

func dots(s *sweep)    { dotsAVX2(s) }
func addRows(s *sweep) { addRowsAVX2(s) }

//go:noescape
func dotsAVX2(p *sweep)

//go:noescape
func addRowsAVX2(p *sweep)
