package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

// Sweeps reports whether Dots and AddRows have assembly. Without it, Multiply is faster.
func (k Kernels) Sweeps() bool { return k.level != isa.Go }

func dots(s *sweep)    { dotsNEON(s) }
func addRows(s *sweep) { addRowsNEON(s) }

//go:noescape
func dotsNEON(p *sweep)

//go:noescape
func addRowsNEON(p *sweep)
