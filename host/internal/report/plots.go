package report

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/format/tfevents"
	"github.com/trainhost/trainhost/internal/tensor"
)

// AddPlots writes a step's images and histograms, after its record. Only the event file holds them, so it is flushed at once.
func (r *Recorder) AddPlots(step int64, plots []trace.Plot, now time.Time) {
	add := func(plot tfevents.Plot) {
		r.events.add(tfevents.Event{Time: now, Step: step, Plots: []tfevents.Plot{plot}})
	}
	for _, plot := range plots {
		if plot.Images == nil {
			add(tfevents.NewHistogram(plot.Name, tfevents.Histogram(plot.Histogram)))
			continue
		}
		shape := plot.Images.Shape
		for row := range shape[0] {
			image, err := tfevents.NewImage(fmt.Sprint(plot.Name, "/", row), pixelsOf(plot.Images, row), shape[1], shape[2])
			r.events.err = cmp.Or(r.events.err, err)
			add(image)
		}
	}
	r.events.flush()
}

// pixelsOf rounds and clips one image's values. A NaN is black.
func pixelsOf(images *tensor.Tensor, row int) []byte {
	pixels := make([]byte, images.Shape[1:].Size())
	for i, value := range tensor.View[float32](images.Data)[row*len(pixels):][:len(pixels)] {
		if value > 0 {
			pixels[i] = byte(math.Round(min(float64(value), math.MaxUint8)))
		}
	}
	return pixels
}
