// Package pooling computes max and average pools of float32 HWC images, and their gradients.
package pooling

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/graph"
)

//go:generate go run ./generate/arm64

// Pass says what is computed.
type Pass uint8

// The first largest pixel of a window is its maximum, but a NaN beats all before it. An average
// leaves padding out.
const (
	Max Pass = iota
	MaxGradient
	Average
	AverageGradient
	// Where the windows tile the image, a gradient is stored instead of added up.
	maxGradientTiled
	averageGradientTiled
)

// Plan is a pass prepared for one geometry. It is safe for concurrent use.
type Plan struct {
	window graph.Window
	pass   Pass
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

// New returns a plan. Every window must hold at least one pixel.
func New(w graph.Window, pass Pass, level isa.Level) Plan {
	tiled := w.Size == w.Stride && w.Before == [2]int{} && w.Out[0]*w.Size[0] >= w.In[0] && w.Out[1]*w.Size[1] >= w.In[1]
	switch {
	case tiled && pass == MaxGradient:
		pass = maxGradientTiled
	case tiled && pass == AverageGradient:
		pass = averageGradientTiled
	}
	return Plan{w, pass, level}
}

// InPlace reports whether Image's out may be the very memory of its first.
func (p *Plan) InPlace() bool { return p.pass == maxGradientTiled }

// Image computes one image from the first and the last input of the pass, which are the same for
// all but MaxGradient: x for a pool, x and dy for MaxGradient, and dy for AverageGradient.
func (p *Plan) Image(out, first, last []float32) {
	w := &p.window
	x, y := first, out
	if p.pass != Max && p.pass != Average {
		y = last
	}
	dx := out
	switch p.pass {
	case Max, Average:
		dx = x
	case AverageGradient, averageGradientTiled:
		x = dx
	}
	// The assembly trusts these lengths.
	x, dx, y = x[:w.In[0]*w.In[1]*w.InChannels], dx[:w.In[0]*w.In[1]*w.InChannels], y[:w.Out[0]*w.Out[1]*w.InChannels]
	if p.pass == MaxGradient || p.pass == AverageGradient {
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
			if vectors(p.level, p.pass, &s); s.channels > 0 {
				plain(p.pass, &s)
			}
		}
	}
}

// span returns the pixels under a window along one axis, without the padding.
func (p *Plan) span(axis, window int) (first, count int) {
	w := &p.window
	begin := window*w.Stride[axis] - w.Before[axis]
	first = max(begin, 0)
	return first, min(begin+w.Size[axis], w.In[axis]) - first
}
