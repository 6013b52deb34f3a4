package model_test

// The oracle of the methods' tests is a small network in float64, whose gradients are finite differences.
// It shares no code with the host, and knows nothing of replicas or batches.

import (
	"math"
	"slices"
)

// network is the oracle's model as a job. Its weights are a vector: see spans.
const network = "model: [{type: dense, name: hidden, units: 3}, tanh, {type: dense, name: out, units: 2}]\n"

var spans = map[string][2]int{"hidden/kernel": {0, 6}, "hidden/bias": {6, 9}, "out/kernel": {9, 15}, "out/bias": {15, 17}}

const (
	firstOfOut = 9
	allWeights = 17
	allRows    = 7
)

type vector []float64

func wave(length int, frequency float64) vector {
	v := make(vector, length)
	for i := range v {
		v[i] = 0.8 * math.Sin(frequency*float64(i+1))
	}
	return v
}

var startingWeights, inputRows, labelRows = wave(allWeights, 1.7), wave(2*allRows, 0.9), wave(2*allRows, 2.3)

// plus returns v + scale w.
func (v vector) plus(scale float64, w vector) vector {
	sum := slices.Clone(v)
	for i := range sum {
		sum[i] += scale * w[i]
	}
	return sum
}

func (v vector) times(scale float64) vector { return make(vector, len(v)).plus(scale, v) }

func (v vector) sum() (total float64) {
	for _, x := range v {
		total += x
	}
	return total
}

func (v vector) squares() (total float64) {
	for _, x := range v {
		total += x * x
	}
	return total
}

func (v vector) norm() float64 { return math.Sqrt(v.squares()) }

// within returns v with zeros outside [begin, end).
func (v vector) within(begin, end int) vector {
	part := make(vector, len(v))
	copy(part[begin:], v[begin:end])
	return part
}

func (v vector) signs() vector {
	signs := make(vector, len(v))
	for i, x := range v {
		signs[i] = math.Copysign(1, x)
	}
	return signs
}

func slopeOf(f func(vector) float64, at vector) vector {
	const h = 1e-4
	slope := make(vector, len(at))
	for i := range at {
		moved := slices.Clone(at)
		moved[i] = at[i] + h
		above := f(moved)
		moved[i] = at[i] - h
		slope[i] = (above - f(moved)) / (2 * h)
	}
	return slope
}

// affine takes a kernel followed by its bias.
func affine(weights, x vector, in, out int) (y vector) {
	for row := range slices.Chunk(x, in) {
		for j := range out {
			sum := weights[in*out+j]
			for i := range in {
				sum += row[i] * weights[i*out+j]
			}
			y = append(y, sum)
		}
	}
	return y
}

func hiddenOf(w, x vector) vector { return affine(w, x, 2, 3) }

func outOf(w, hidden vector) vector {
	activations := make(vector, len(hidden))
	for i, h := range hidden {
		activations[i] = math.Tanh(h)
	}
	return affine(w[firstOfOut:], activations, 3, 2)
}

func forward(w, x vector) vector { return outOf(w, hiddenOf(w, x)) }

func meanSquare(a, b vector) float64 { return a.plus(-1, b).squares() / float64(len(a)) }

func lossAt(w vector) float64 { return meanSquare(forward(w, inputRows), labelRows) }

// adamState is one optimizer's. Its epsilon is large, so that the step depends on the size of the gradient.
type adamState struct {
	m, v  [allWeights + 1]float64
	count float64
}

const slowAdam = "{type: adam, learning_rate: 0.1, epsilon: 0.01}"

func (a *adamState) step(w, g vector) vector {
	a.count++
	rate := 0.1 * math.Sqrt(1-math.Pow(0.999, a.count)) / (1 - math.Pow(0.9, a.count))
	w = slices.Clone(w)
	for i := range w {
		a.m[i] += 0.1 * (g[i] - a.m[i])
		a.v[i] += 0.001 * (g[i]*g[i] - a.v[i])
		w[i] -= rate * a.m[i] / (math.Sqrt(a.v[i]) + 0.01)
	}
	return w
}
