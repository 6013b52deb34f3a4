package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

// poolVectors computes the channels that fill whole vectors, and leaves the others in s.
func poolVectors(level isa.Level, pass PoolPass, s *strip) {
	if level == isa.Go || s.channels < 4 {
		return
	}
	whole, rest := s.channels&^3, s.channels&3
	s.channels = whole
	poolNEON(s, pass)
	s.x, s.dx, s.y, s.channels = s.x[whole:], s.dx[whole:], s.y[whole:], rest
}

//go:noescape
func poolNEON(s *strip, pass PoolPass)
