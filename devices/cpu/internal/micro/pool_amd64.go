package micro

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

// poolVectors computes the channels that fill whole vectors, and leaves the others in s.
func poolVectors(level isa.Level, pass PoolPass, s *strip) {
	rest := s.channels
	if s.channels = rest &^ 15; level == isa.AVX512 && s.channels > 0 {
		poolAVX512(s, pass)
		rest = s.skip(rest)
	}
	if s.channels = rest &^ 7; level != isa.Go && s.channels > 0 {
		poolAVX2(s, pass)
		rest = s.skip(rest)
	}
	s.channels = rest
}

// skip moves past the strip's channels, and returns how many of total are left.
func (s *strip) skip(total int) int {
	s.x, s.dx, s.y = s.x[s.channels:], s.dx[s.channels:], s.y[s.channels:]
	return total - s.channels
}

//go:noescape
func poolAVX2(s *strip, pass PoolPass)

//go:noescape
func poolAVX512(s *strip, pass PoolPass)
