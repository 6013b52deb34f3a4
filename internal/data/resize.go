package data

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/tensor"
)

// resizer stretches the float images of an array batch by batch, with the filter that image files get.
// Unlike the image libraries it takes any values and any number of channels.
type resizer struct {
	from          source.ImageShape
	rows, columns []taps
}

// taps makes one line of the result from the source's lines from first on.
type taps struct {
	first   int
	weights []float32
}

// resizeTo makes the column's rows images of that height and width. Nil changes nothing.
func (c *splitColumn) resizeTo(size []int) error {
	if size == nil {
		return nil
	}
	from, err := source.AsImage(c.row.Shape)
	switch {
	case err != nil:
		return fmt.Errorf("data.resize %w", err)
	case c.row.DType != tensor.Float32:
		return fmt.Errorf("%s takes integers, which data.resize cannot blend; remove it from %s", c.entry.user(), c.entry.shown())
	case from.Height != size[0] || from.Width != size[1]:
		c.resizer = &resizer{from: from, rows: triangles(from.Height, size[0]), columns: triangles(from.Width, size[1])}
		c.row.Shape = slices.Concat(size, c.row.Shape[2:])
	}
	return nil
}

// triangles interpolates linearly, and widens to cover every source line when it shrinks.
func triangles(from, to int) []taps {
	ratio := float64(from) / float64(to)
	radius, all := max(ratio, 1), make([]taps, to)
	for i := range all {
		centre := float64((float64(i)+0.5)*ratio) - 0.5 // the conversion forbids fusing, which differs by CPU
		t, sum := taps{first: max(int(math.Floor(centre-radius))+1, 0)}, float32(0)
		for line := t.first; line < from && float64(line) < centre+radius; line++ {
			weight := float32(1 - math.Abs(float64(line)-centre)/radius)
			t.weights, sum = append(t.weights, weight), sum+weight
		}
		for j := range t.weights {
			t.weights[j] /= sum
		}
		all[i] = t
	}
	return all
}

// scratch returns room for an image of the source, and for one that has only its width changed.
func (r *resizer) scratch() (source, between []float32) {
	lines := r.from.Height * r.from.Channels
	return make([]float32, lines*r.from.Width), make([]float32, lines*len(r.columns))
}

func (r *resizer) apply(out, source, between []float32) {
	sourceLine, line := r.from.Width*r.from.Channels, len(r.columns)*r.from.Channels
	for y := range r.from.Height {
		blend(between[y*line:][:line], source[y*sourceLine:], r.columns)
	}
	blend(out, between, r.rows)
}

// blend fills out with a line for each of all.
func blend(out, source []float32, all []taps) {
	length := len(out) / len(all)
	clear(out)
	for i, t := range all {
		line := out[i*length:][:length]
		for j, weight := range t.weights {
			for k, value := range source[(t.first+j)*length:][:length] {
				line[k] += float32(weight * value)
			}
		}
	}
}
