package attention

import "github.com/trainhost/trainhost/devices/cpu/internal/micro"

// A kernel that sweeps skips no keys: to prove that it may, it would have to read them all.

type sweptScores struct {
	noSteps
	queries, keys matrix
	memory        micro.Region // of the queries
}

func (k *Kernel) newSweptScores(queries, keys matrix) product {
	return &sweptScores{queries: queries, keys: keys, memory: k.arena.Private(k.rows * queries.Width)}
}

func (p *sweptScores) multiply(w *worker, strip []float32) {
	q, k, queries := p.queries, p.keys, p.memory.For(w.id)
	w.read(micro.Floats(queries, q.Width), w.input(q.View, q.Query, q.Channel), w.count, q.Width)
	w.micro.Dots(&micro.Sweep{
		W: w.input(k.View, k.Key, 1).lines(k.Key), Rows: w.Keys, Columns: k.Width,
		X: queries, XStride: q.Width, Vectors: w.count, Sums: strip, SumsStride: w.stride,
	})
}

type sweptByQuery struct {
	noSteps
	values matrix
	out    *View
	sums   micro.Region
}

func (k *Kernel) newSweptByQuery(values matrix, out *View) product {
	return &sweptByQuery{values: values, out: out, sums: k.arena.Private(k.rows * k.micro.Pad(out.Width))}
}

func (p *sweptByQuery) multiply(w *worker, strip []float32) {
	v, sums := p.values, p.sums.For(w.id)
	clear(sums)
	w.micro.AddRows(&micro.Sweep{
		W: w.input(v.View, v.Key, 1).lines(v.Key), Rows: w.Keys, Columns: v.Width,
		X: strip, XStride: w.stride, Vectors: w.count, Sums: sums, SumsStride: w.micro.Pad(v.Width),
	})
	w.writeQueries(p.out, sums)
}
