package pooling

import "github.com/trainhost/trainhost/devices/cpu/internal/isa"

//go:generate go run ./generate -out vectors_amd64.s

// vectors computes the channels that fill whole vectors, and leaves the others in s.
func vectors(level isa.Level, pass Pass, s *strip) {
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
func poolAVX2(s *strip, pass Pass)

//go:noescape
func poolAVX512(s *strip, pass Pass)
