package conformance

import (
	"hash/fnv"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// usualRows splits unevenly over both 2 and 3 replicas.
const usualRows = 5

// evenRows splits evenly over 2 replicas, and over 2 classes.
const evenRows = 4

// batch describes the data of one step. A row's values depend only on the batch's
// number and the row's position, so that every way to split a batch sees the same rows.
type batch struct {
	// number also decides the plugin's random numbers.
	number int64
	// The batch is rows from first on. With a period, they repeat after that many.
	first, rows, period int
	inference           bool
	// masked counts the last rows, whose labels a metric that tallies must leave out.
	masked int

	// rounded inputs are exact in 16 bits. The squares of large ones overflow float16.
	rounded, large bool
	padding        padding
	distortion     *distortion
	redrawn        redrawn
	// reseed gives the plugin other random numbers, and laterBy is added to global_step.
	reseed  int64
	laterBy int
	// gradientScale, when set, and zeroRate are for optimizers.
	gradientScale *float64
	zeroRate      bool
}

// redrawn gives an input other values, from some row on.
type redrawn struct {
	input string
	from  int
}

// trainingBatches returns a batch of each size, numbered in order.
func trainingBatches(sizes ...int) []batch {
	batches := make([]batch, len(sizes))
	for i, rows := range sizes {
		batches[i] = batch{number: int64(i), rows: rows}
	}
	return batches
}

// usualBatches is a short run: three steps and an evaluation.
func usualBatches() []batch {
	return append(trainingBatches(usualRows, usualRows, usualRows), batch{number: 3, rows: usualRows, inference: true})
}

// noBatchAxis marks a tensor that is the same for all rows.
const noBatchAxis = -1

// draw returns the tensor of that name for the batch, with its rows along axis.
// value maps a number drawn evenly from [0, 1) to an element.
func (b batch) draw(name string, of tensor.Type, axis int, value func(u float64) float64) *tensor.Tensor {
	hash := fnv.New32a()
	hash.Write([]byte(name))
	key := int64(hash.Sum32()) + b.number<<32
	drawn := tensor.New(of.DType, of.Shape)
	rows, stretch := 1, of.Shape.Size() // stretch is how many elements in a row belong to one batch row
	if axis != noBatchAxis {
		rows = max(b.rows, 1)
		stretch = max(of.Shape[axis:].Size()/rows, 1)
	}
	for i := range of.Shape.Size() {
		row := 0
		if axis != noBatchAxis {
			row = b.first + i/stretch%rows
		}
		if b.period > 0 {
			row %= b.period
		}
		if name == b.redrawn.input && row >= b.redrawn.from {
			row = -1 - row
		}
		within := i/(stretch*rows)*stretch + i%stretch
		drawn.Set(i, value(float64(graph.Noise(graph.NoiseBase(key, row), within))))
	}
	return drawn
}

func between(low, high float64) func(u float64) float64 {
	return func(u float64) float64 { return low + u*(high-low) }
}
