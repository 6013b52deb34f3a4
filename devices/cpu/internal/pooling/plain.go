package pooling

import "math"

// plain is the Go twin of the assembly.
func plain(pass Pass, s *strip) {
	for window := range s.windows {
		y := s.y[window*s.pixel:][:s.channels]
		for channel := range y {
			corner := window*s.window + channel
			switch pass {
			case Max:
				y[channel] = s.x[s.winner(corner)]
			case MaxGradient:
				s.dx[s.winner(corner)] += y[channel]
			case maxGradientTiled:
				winner := s.winner(corner)
				s.each(corner, func(at int) { s.dx[at] = 0 })
				s.dx[winner] = y[channel]
			case Average:
				var sum float32
				s.each(corner, func(at int) { sum += s.x[at] })
				y[channel] = sum * s.share
			case AverageGradient:
				s.each(corner, func(at int) { s.dx[at] += float32(y[channel] * s.share) })
			case averageGradientTiled:
				s.each(corner, func(at int) { s.dx[at] = y[channel] * s.share })
			}
		}
	}
}

// each visits one channel of the window that starts at corner.
func (s *strip) each(corner int, visit func(at int)) {
	for row := range s.rows {
		for column := range s.columns {
			visit(corner + row*s.row + column*s.pixel)
		}
	}
}

func (s *strip) winner(corner int) int {
	best := corner
	s.each(corner, func(at int) {
		if s.x[at] > s.x[best] || math.IsNaN(float64(s.x[at])) {
			best = at
		}
	})
	return best
}
