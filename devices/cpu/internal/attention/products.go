package attention

// Each product of a kernel takes one of three ways. Most pack their operands as float32s (products_float.go). Where both hold
// bfloat16s and the processor multiplies those, they stay so (products_bf16.go). A few queries repay no packing, and sweep the
// keys and the values where those lie (products_sweep.go). What has a row for each key is packed once a head, and the rest once a block.

import (
	"math"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// mostSweepingQueries is the number of queries up to which they sweep.
const mostSweepingQueries = 4

// product is that of a Product term, which fills a strip, or of a result, which reads one. Its state is in the worker.
type product interface {
	beginHead(w *worker)
	beginBlock(w *worker)
	// multiply takes the live keys of the block at hand.
	multiply(w *worker, strip []float32)
	endHead(w *worker)
}

// noSteps has the methods that a product may have no use for.
type noSteps struct{}

func (noSteps) beginHead(*worker)  {}
func (noSteps) beginBlock(*worker) {}
func (noSteps) endHead(*worker)    {}

// matrix is an input of a product.
type matrix struct {
	*View
	id int // among a worker's packings
	// byKey is set if it has a vector of channels for each key, and not for each query.
	byKey bool
	// squares sums the squares of each such vector. It is nil unless the kernel skips keys, and the channels or the vectors are adjacent.
	squares expr.Engine
}

// packing is what a worker knows of its copy of a matrix.
type packing struct {
	holds  bool
	offset int // in the input
	// norm bounds the length of the vectors. It is NaN if nothing is known.
	norm float32
}

func (k *Kernel) newMatrix(v *View, byKey bool) matrix {
	m := matrix{View: v, id: len(k.matrices), byKey: byKey}
	switch {
	case k.skips && m.hasRows():
		m.squares = k.newEngine(squaresBody(v.DType, expr.PerRow))
	case k.skips && m.step() == 1:
		m.squares = k.newEngine(squaresBody(v.DType, expr.PerColumn))
	}
	k.matrices = append(k.matrices, m)
	return m
}

func (m matrix) hasRows() bool { return m.Channel == 1 || m.Width == 1 }

// step returns the distance between the vectors.
func (m matrix) step() int {
	if m.byKey {
		return m.Key
	}
	return m.Query
}

func squaresBody(dtype tensor.DType, sums expr.Layout) expr.Body {
	body := expr.Body{Operands: []expr.Format{{DType: dtype, Layout: expr.Full}, {DType: tensor.Float32, Layout: sums}}}
	x := body.Program.Input(0)
	body.Outputs = []expr.Output{{Value: body.Program.Apply(expr.Mul, x, x), Operand: 1, Reduction: expr.ReduceSum}}
	return body
}

// measureNorm bounds the vectors of the head's keys, or of the block's queries.
func (w *worker) measureNorm(m matrix, count int) {
	w.packed[m.id].norm = unknown.low
	if m.squares == nil {
		return
	}
	rows, columns, stride := count, m.Width, m.step()
	if !m.hasRows() {
		rows, columns, stride = m.Width, count, m.Channel
	}
	sums := w.columnHighs.For(w.id)[:count]
	clear(sums)
	w.operands[0] = expr.Operand{Data: w.input(m.View, 0, 0).lines(0).Data, RowStride: stride * m.DType.Size()}
	w.operands[1] = floatOperand(sums, 1)
	w.runEngine(m.squares, rows, columns)
	// The margins cover the rounding of the sums, here and in a product, and squares that underflow.
	w.packed[m.id].norm = float32(math.Sqrt(float64(intervalOf(sums).high)))*1.01 + 1e-15
}

// holdsKeys reports whether the worker has packed the head's keys or values already, as where heads share them.
// If not, it measures them, and the caller must pack them.
func (w *worker) holdsKeys(m matrix) bool {
	state, offset := &w.packed[m.id], w.start(m.View)
	if state.holds && state.offset == offset {
		return true
	}
	*state = packing{holds: true, offset: offset}
	w.measureNorm(m, w.Keys)
	return false
}

// sweeps reports whether the kernel reads the keys and the values in place.
func (k *Kernel) sweeps() bool {
	if k.Queries > mostSweepingQueries || !k.micro.Sweeps() {
		return false
	}
	for _, term := range k.Terms {
		if term.Kind == Product && term.Views[1].Channel != 1 {
			return false
		}
	}
	for _, result := range k.Results {
		if result.Kind == ByQuery && result.Matrix.Channel != 1 {
			return false
		}
	}
	return true
}

func (k *Kernel) planProducts() {
	for id, term := range k.Terms {
		if term.Kind != Product {
			continue
		}
		plan := &k.terms[id]
		plan.queries, plan.keys = k.newMatrix(&term.Views[0], false), k.newMatrix(&term.Views[1], true)
		switch {
		case k.sweeps():
			plan.product = k.newSweptScores(plan.queries, plan.keys)
		case k.takesBF16(plan.queries.View) && k.takesBF16(plan.keys.View):
			plan.product = k.newBF16Scores(plan.queries, plan.keys)
		default:
			plan.product = k.newFloatScores(plan.queries, plan.keys)
		}
		k.products = append(k.products, plan.product)
	}
	k.results = make([]resultPlan, len(k.Results))
	for i := range k.Results {
		if r := &k.Results[i]; r.Kind == ByQuery || r.Kind == ByKey {
			k.results[i].matrix = k.newMatrix(&r.Matrix, r.Kind == ByQuery)
			k.results[i].product = k.newResultProduct(r, k.results[i].matrix)
			k.products = append(k.products, k.results[i].product)
		}
	}
}

func (k *Kernel) newResultProduct(r *Result, m matrix) product {
	isBF16 := k.Terms[r.Term].DType == tensor.BFloat16 && k.takesBF16(m.View) && !k.sweeps()
	switch {
	case r.Kind == ByKey && isBF16:
		return k.newBF16ByKey(m, &r.Out)
	case r.Kind == ByKey:
		return k.newFloatByKey(m, &r.Out)
	case k.sweeps():
		return k.newSweptByQuery(m, &r.Out)
	case isBF16:
		return k.newBF16ByQuery(m, &r.Out)
	}
	return k.newFloatByQuery(m, &r.Out)
}

// writeQueries stores a block's rows of a ByQuery result.
func (w *worker) writeQueries(out *View, sums []float32) {
	w.write(w.output(out, out.Query, out.Channel), micro.Floats(sums, w.micro.Pad(out.Width)), w.count, out.Width)
}

// boundScores returns an interval that holds a Product term.
func (w *worker) boundScores(id int) interval {
	plan := &w.terms[id]
	size := w.packed[plan.queries.id].norm * w.packed[plan.keys.id].norm
	if x := (interval{-size, size}); x.isFinite() {
		return x
	}
	return unknown
}

// resultMatricesAreFinite reports whether a weight of zero adds zero to every result.
func (w *worker) resultMatricesAreFinite() bool {
	for _, plan := range w.results {
		if plan.product == nil {
			continue
		}
		if finite := w.packed[plan.matrix.id].norm <= math.MaxFloat32; !finite {
			return false
		}
	}
	return true
}
