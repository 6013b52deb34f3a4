package attention

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// A strip holds float32s. Its term has been rounded to bfloat16 if these products take it, so to pack it loses nothing.

// takesBF16 reports whether an input can be multiplied without widening it.
func (k *Kernel) takesBF16(v *View) bool {
	return k.hasBF16 && v.DType == tensor.BFloat16 && v.Channel == 1
}

// halfMatrix is an input with a row for each query of a block or for each key, and the memory that it is packed into.
type halfMatrix struct {
	matrix
	stride int
	starts []int
	memory micro.Region
}

func (k *Kernel) newHalfMatrix(m matrix, rows, stride, packedSize int) halfMatrix {
	// The kernels take the keys a line at a time.
	k.granule = micro.HalfLine
	k.usesBF16 = true
	return halfMatrix{matrix: m, stride: stride, starts: micro.Spaced(rows, stride), memory: k.arena.Private(micro.CeilDiv(packedSize, 2))}
}

// packedRowsSize returns the size of a first operand.
func (k *Kernel) packedRowsSize(rows, depth int) int {
	return micro.RoundUp(rows, k.bf16.Strip()) * micro.PackedStride(depth)
}

func (m *halfMatrix) packed(w *worker) []uint16 { return micro.Halves(m.memory.For(w.id)) }

// source returns so many rows of the input.
func (m *halfMatrix) source(w *worker, rows int) micro.Rows {
	data := w.input(m.View, m.stride, 1).lines(m.stride).Data
	return micro.Rows{Data: data, DType: tensor.BFloat16, Starts: m.starts[:rows]}
}

func floatRows(data []float32, starts []int) micro.Rows {
	return micro.Rows{Data: micro.Floats(data, 0).Data, DType: tensor.Float32, Starts: starts}
}

func (w *worker) multiplyBF16(p micro.BF16Product) {
	w.bf16Product = p
	w.bf16.Multiply(&w.bf16Product)
}

type bf16Scores struct {
	noSteps
	queries, keys halfMatrix
	stripRows     []int
}

func (k *Kernel) newBF16Scores(queries, keys matrix) product {
	return &bf16Scores{
		queries:   k.newHalfMatrix(queries, k.rows, queries.Query, k.packedRowsSize(k.rows, queries.Width)),
		keys:      k.newHalfMatrix(keys, k.Keys, keys.Key, micro.PackedSize(keys.Width, k.Keys)),
		stripRows: micro.Spaced(k.rows, k.stride),
	}
}

func (s *bf16Scores) beginHead(w *worker) {
	if m := &s.keys; !w.holdsKeys(m.matrix) {
		w.bf16.PackColumns(m.packed(w), m.source(w, w.Keys), m.Width)
	}
}

func (s *bf16Scores) beginBlock(w *worker) {
	m := &s.queries
	w.bf16.Gather(m.packed(w), micro.PackedStride(m.Width), m.source(w, w.count), micro.OneRun, m.Width)
}

func (s *bf16Scores) multiply(w *worker, strip []float32) {
	width := s.keys.Width
	w.multiplyBF16(micro.BF16Product{
		A: s.queries.packed(w), AStride: micro.PackedStride(width), B: s.keys.packed(w)[micro.PackedSize(width, w.live.begin):],
		Depth: width, Columns: w.live.length(), Out: floatRows(strip[w.live.begin:], s.stripRows[:w.count]),
	})
}

// bf16Result packs the live part of a strip into weights.
type bf16Result struct {
	noSteps
	halfMatrix
	out                *View
	weights, sums      micro.Region
	stripRows, sumRows []int
}

type bf16ByQuery struct{ bf16Result }

func (k *Kernel) newBF16ByQuery(m matrix, out *View) product {
	padded := k.micro.Pad(m.Width)
	return &bf16ByQuery{bf16Result{
		halfMatrix: k.newHalfMatrix(m, k.Keys, m.Key, micro.PackedSize(k.Keys, m.Width)), out: out,
		weights: k.arena.Private(k.packedRowsSize(k.rows, k.Keys) / 2), sums: k.arena.Private(k.rows * padded),
		stripRows: micro.Spaced(k.rows, k.stride), sumRows: micro.Spaced(k.rows, padded),
	}}
}

func (r *bf16ByQuery) beginHead(w *worker) {
	if !w.holdsKeys(r.matrix) {
		w.bf16.Interleave(r.packed(w), r.source(w, w.Keys), r.Width)
	}
}

func (r *bf16ByQuery) multiply(w *worker, strip []float32) {
	weights, sums, depth := micro.Halves(r.weights.For(w.id)), r.sums.For(w.id), w.live.length()
	stride := micro.PackedStride(w.Keys)
	w.bf16.Gather(weights, stride, floatRows(strip[w.live.begin:], r.stripRows[:w.count]), micro.OneRun, depth)
	// The panels are deeper than the live keys, so each is a product of its own.
	for column := 0; column < r.Width; column += micro.HalfLine {
		w.multiplyBF16(micro.BF16Product{
			A: weights, AStride: stride, B: r.packed(w)[micro.PackedSize(w.Keys, column)+w.live.begin*micro.HalfLine:],
			Depth: depth, Columns: min(micro.HalfLine, r.Width-column), Out: floatRows(sums[column:], r.sumRows[:w.count]),
		})
	}
	w.writeQueries(r.out, sums)
}

// bf16ByKey sums the transpose of its result, which spares it transposing the strip.
type bf16ByKey struct {
	bf16Result
	// turned holds keyRows rows of the result.
	turned micro.Region
}

func (k *Kernel) newBF16ByKey(m matrix, out *View) product {
	return &bf16ByKey{
		bf16Result: bf16Result{
			halfMatrix: k.newHalfMatrix(m, k.rows, m.Query, k.packedRowsSize(micro.RoundUp(m.Width, micro.HalfLine), k.rows)), out: out,
			weights: k.arena.Private(micro.PackedSize(k.rows, k.Keys) / 2), sums: k.arena.Private(m.Width * k.stride),
			stripRows: micro.Spaced(k.rows, k.stride), sumRows: micro.Spaced(m.Width, k.stride),
		},
		turned: k.arena.Private(keyRows * m.Width),
	}
}

func (r *bf16ByKey) beginHead(w *worker) { clear(r.sums.For(w.id)) }

func (r *bf16ByKey) beginBlock(w *worker) {
	spare := micro.Halves(r.weights.For(w.id))
	w.bf16.GatherColumns(r.packed(w), micro.PackedStride(w.rows), r.source(w, w.count), r.Width, spare)
}

func (r *bf16ByKey) multiply(w *worker, strip []float32) {
	weights := micro.Halves(r.weights.For(w.id))
	w.bf16.Interleave(weights, floatRows(strip[w.live.begin:], r.stripRows[:w.count]), w.live.length())
	w.multiplyBF16(micro.BF16Product{
		A: r.packed(w), AStride: micro.PackedStride(w.rows), B: weights, Depth: w.count, Columns: w.live.length(),
		Out: floatRows(r.sums.For(w.id)[w.live.begin:], r.sumRows), Accumulate: true,
	})
}

func (r *bf16ByKey) endHead(w *worker) {
	out, sums, turned := w.output(r.out, r.out.Key, r.out.Channel), r.sums.For(w.id), micro.Floats(r.turned.For(w.id), r.Width)
	for key := 0; key < w.Keys; key += keyRows {
		count := min(keyRows, w.Keys-key)
		w.micro.Transpose(turned, micro.Floats(sums[key:], w.stride), r.Width, count)
		w.write(out.from(key, 0), turned, count, r.Width)
	}
}
