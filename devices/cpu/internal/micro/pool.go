package micro

import (
	"math"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/graph"
)

// This file computes max and average pools of float32 HWC images, and their gradients, one strip of windows at a time.

// PoolPass says what is computed.
type PoolPass uint8

// The first largest pixel of a window is its maximum, but a NaN beats all before it. An average
// leaves padding out.
const (
	MaxPool PoolPass = iota
	MaxPoolGradient
	AveragePool
	AveragePoolGradient
	// Where the windows tile the image, a gradient is stored instead of added up.
	maxGradientTiled
	averageGradientTiled
)

// PoolPlan is a pass prepared for one geometry. It is safe for concurrent use.
type PoolPlan struct {
	window graph.Window
	pass   PoolPass
	level  isa.Level
}

// strip is neighbouring windows in one row that cover equally many pixels, for some of their channels.
// Each slice starts at the first of those channels in the first window. Distances count elements.
type strip struct {
	x, dx                  []float32 // the side of the windows
	y                      []float32 // the pooled side: the result, or its gradient
	windows, rows, columns int
	channels               int
	pixel, row, window     int // from one to the next, on the side of the windows
	share                  float32
}

// NewPoolPlan returns a plan. Every window must hold at least one pixel.
func NewPoolPlan(w graph.Window, pass PoolPass, level isa.Level) PoolPlan {
	tiled := w.Size == w.Stride && w.Before == [2]int{} && w.Out[0]*w.Size[0] >= w.In[0] && w.Out[1]*w.Size[1] >= w.In[1]
	switch {
	case tiled && pass == MaxPoolGradient:
		pass = maxGradientTiled
	case tiled && pass == AveragePoolGradient:
		pass = averageGradientTiled
	}
	return PoolPlan{w, pass, level}
}

// InPlace reports whether Image's out may be the very memory of its first.
func (p *PoolPlan) InPlace() bool { return p.pass == maxGradientTiled }

// Image computes one image from the first and the last input of the pass, which are the same for
// all but MaxPoolGradient: x for a pool, x and dy for MaxPoolGradient, and dy for AveragePoolGradient.
func (p *PoolPlan) Image(out, first, last []float32) {
	w := &p.window
	x, y := first, out
	if p.pass != MaxPool && p.pass != AveragePool {
		y = last
	}
	dx := out
	switch p.pass {
	case MaxPool, AveragePool:
		dx = x
	case AveragePoolGradient, averageGradientTiled:
		x = dx
	}
	// The assembly trusts these lengths.
	x, dx, y = x[:w.In[0]*w.In[1]*w.InChannels], dx[:w.In[0]*w.In[1]*w.InChannels], y[:w.Out[0]*w.Out[1]*w.InChannels]
	if p.pass == MaxPoolGradient || p.pass == AveragePoolGradient {
		clear(dx)
	}
	s := strip{pixel: w.InChannels, row: w.In[1] * w.InChannels, window: w.Stride[1] * w.InChannels}
	for row := range w.Out[0] {
		var top, left int
		top, s.rows = p.span(0, row)
		for column := 0; column < w.Out[1]; column += s.windows {
			left, s.columns = p.span(1, column)
			if s.windows = 1; s.columns == w.Size[1] {
				s.windows = min(w.Out[1]-column, (w.In[1]-w.Size[1]-left)/w.Stride[1]+1)
			}
			corner := top*s.row + left*s.pixel
			s.x, s.dx, s.y = x[corner:], dx[corner:], y[(row*w.Out[1]+column)*s.pixel:]
			s.channels, s.share = w.InChannels, 1/float32(s.rows*s.columns)
			if poolVectors(p.level, p.pass, &s); s.channels > 0 {
				poolGo(p.pass, &s)
			}
		}
	}
}

// span returns the pixels under a window along one axis, without the padding.
func (p *PoolPlan) span(axis, window int) (first, count int) {
	w := &p.window
	begin := window*w.Stride[axis] - w.Before[axis]
	first = max(begin, 0)
	return first, min(begin+w.Size[axis], w.In[axis]) - first
}

// poolGo is the Go twin of the assembly.
func poolGo(pass PoolPass, s *strip) {
	for window := range s.windows {
		y := s.y[window*s.pixel:][:s.channels]
		for channel := range y {
			corner := window*s.window + channel
			switch pass {
			case MaxPool:
				y[channel] = s.x[s.winner(corner)]
			case MaxPoolGradient:
				s.dx[s.winner(corner)] += y[channel]
			case maxGradientTiled:
				winner := s.winner(corner)
				s.each(corner, func(at int) { s.dx[at] = 0 })
				s.dx[winner] = y[channel]
			case AveragePool:
				var sum float32
				s.each(corner, func(at int) { sum += s.x[at] })
				y[channel] = sum * s.share
			case AveragePoolGradient:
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
