package attention

// Products run on micro.Multiply, in float32. A worker packs what has a row for each key once a head, and what has a row for
// each query once a block. A few queries do not repay that: they sweep the keys and the values where those lie.

import (
	"math"

	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
)

const (
	// panelFloats is the part of a panel that stays in the first-level cache while all rows of a block pass it.
	panelFloats = 4096
	// keyRows is the number of keys whose sums one call adds to.
	keyRows = 96
	// mostSweepingQueries is the number of queries up to which they sweep.
	mostSweepingQueries = 4
)

// matrix is an operand of a product, as a worker packs it: in panels of columns, with zeros after the last column.
type matrix struct {
	*View
	id     int // among the worker's packings
	panel  int
	memory micro.Region
}

// packing is what a worker knows of a matrix's memory.
type packing struct {
	holds     bool
	offset    int // in the input
	magnitude float32
}

// scoresPlan is the product of a Product term.
type scoresPlan struct {
	queries, keys matrix
	rows          []micro.Row
}

// resultPlan is the product of a ByQuery or ByKey result.
type resultPlan struct {
	matrix matrix
	// sums has a row of whole vectors for each query of a block, or for each key.
	sums micro.Region
	rows []micro.Row
}

var oneSegment = []micro.Segment{{}}

func (k *Kernel) newMatrix(v *View, rows, columns, panel int) matrix {
	k.matrices++
	return matrix{View: v, id: k.matrices - 1, panel: panel, memory: k.arena.Private(rows * micro.RoundUp(columns, panel))}
}

func rowTable(count, aStride, cStride int) []micro.Row {
	rows := make([]micro.Row, count)
	for i := range rows {
		rows[i] = micro.Row{A: i * aStride, C: i * cStride}
	}
	return rows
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
	k.sweeping = k.sweeps()
	packedKeys := k.Keys
	if k.sweeping {
		packedKeys = 0
	}
	for id, term := range k.Terms {
		if term.Kind != Product {
			continue
		}
		width := term.Views[0].Width
		k.terms[id].scores = &scoresPlan{
			queries: k.newMatrix(&term.Views[0], k.rows, width, width),
			keys:    k.newMatrix(&term.Views[1], width, packedKeys, k.micro.Panel(panelFloats)),
			rows:    rowTable(k.rows, width, k.stride),
		}
	}
	k.results = make([]resultPlan, len(k.Results))
	for i := range k.Results {
		view := &k.Results[i].Matrix
		padded, panel := k.micro.Pad(view.Width), k.micro.Panel(view.Width)
		switch k.Results[i].Kind {
		case ByQuery:
			k.results[i] = resultPlan{
				matrix: k.newMatrix(view, packedKeys, view.Width, panel),
				sums:   k.arena.Private(k.rows * padded), rows: rowTable(k.rows, k.stride, padded),
			}
		case ByKey:
			k.results[i] = resultPlan{
				matrix: k.newMatrix(view, k.rows, view.Width, panel),
				sums:   k.arena.Private(k.Keys * padded), rows: rowTable(keyRows, 1, padded),
			}
		}
	}
}

// pack fills a matrix's memory, unless that holds src already, as where heads share their keys.
func (w *worker) pack(m *matrix, src strided, rows, columns int) {
	state := &w.packed[m.id]
	if m.Query == 0 && m.Key != 0 && state.holds && state.offset == src.offset {
		return
	}
	memory := m.memory.For(w.id)[:rows*micro.RoundUp(columns, m.panel)]
	for first := 0; first < columns; first += m.panel {
		panel, width := memory[first*rows:][:m.panel*rows], min(m.panel, columns-first)
		if width < m.panel {
			clear(panel)
		}
		w.read(micro.Floats(panel, m.panel), src.from(0, first), rows, width)
	}
	*state = packing{holds: true, offset: src.offset}
	if w.skips {
		state.magnitude = w.magnitudeOf(memory)
	}
}

// packKeys starts a head.
func (w *worker) packKeys() {
	for id := range w.terms {
		if plan := w.terms[id].scores; plan != nil && !w.sweeping {
			m := &plan.keys
			w.pack(m, w.input(m.View, m.Channel, m.Key), m.Width, w.Keys)
		}
	}
	for i := range w.results {
		switch m := &w.results[i].matrix; {
		case w.Results[i].Kind == ByQuery && !w.sweeping:
			w.pack(m, w.input(m.View, m.Key, m.Channel), w.Keys, m.Width)
		case w.Results[i].Kind == ByKey:
			clear(w.results[i].sums.For(w.id))
		}
	}
}

// packQueries starts a block.
func (w *worker) packQueries() {
	pack := func(m *matrix) { w.pack(m, w.input(m.View, m.Query, m.Channel), w.count, m.Width) }
	for id := range w.terms {
		if plan := w.terms[id].scores; plan != nil {
			pack(&plan.queries)
		}
	}
	for i := range w.results {
		if w.Results[i].Kind == ByKey {
			pack(&w.results[i].matrix)
		}
	}
}

// boundScores returns an interval that holds a Product term. The factor 2 is for the rounding of its sums.
func (w *worker) boundScores(id int) interval {
	plan := w.terms[id].scores
	size := w.packed[plan.queries.id].magnitude * w.packed[plan.keys.id].magnitude * float32(2*plan.keys.Width)
	if x := (interval{-size, size}); x.isFinite() {
		return x
	}
	return unknown
}

// resultMatricesAreFinite reports whether a weight of zero adds zero to every result.
func (w *worker) resultMatricesAreFinite() bool {
	for i := range w.results {
		if m := &w.results[i].matrix; m.View != nil {
			if finite := w.packed[m.id].magnitude <= math.MaxFloat32; !finite {
				return false
			}
		}
	}
	return true
}

// beginProduct returns the worker's product, set up for a second operand of that many packed rows.
func (w *worker) beginProduct(b *matrix, packedRows int) *micro.Product {
	p := &w.product
	p.Segments, p.Batch = oneSegment, 1
	p.BStep, p.Panel, p.PanelStep = b.panel, b.panel, b.panel*packedRows
	return p
}

// multiplyScores computes a Product term for the live keys.
func (w *worker) multiplyScores(id int) {
	plan, strip := w.terms[id].scores, w.terms[id].memory.For(w.id)
	if w.sweeping {
		w.sweepKeys(plan, strip)
		return
	}
	width, first := plan.keys.Width, w.live.begin-w.live.begin%plan.keys.panel
	p := w.beginProduct(&plan.keys, width)
	p.A, p.B, p.C = plan.queries.memory.For(w.id), plan.keys.memory.For(w.id)[first*width:], strip[first:]
	p.Rows, p.Depth, p.AStep, p.Columns, p.Accumulate = plan.rows[:w.count], width, 1, w.live.end-first, false
	w.micro.Multiply(p)
}

func (w *worker) multiplyByQuery(r *Result, plan *resultPlan, strip []float32) {
	m, sums := &plan.matrix, plan.sums.For(w.id)
	if w.sweeping {
		w.sweepValues(m, sums, strip)
	} else {
		p, step := w.beginProduct(m, w.Keys), panelFloats/m.panel/granule*granule
		p.C, p.Rows, p.AStep, p.Columns = sums, plan.rows[:w.count], 1, m.Width
		for key := w.live.begin; key < w.live.end; key += step {
			p.A, p.B = strip[key:], m.memory.For(w.id)[key*m.panel:]
			p.Depth, p.Accumulate = min(step, w.live.end-key), key > w.live.begin
			w.micro.Multiply(p)
		}
	}
	w.write(w.output(&r.Out, r.Out.Query, r.Out.Channel), micro.Floats(sums, w.micro.Pad(m.Width)), w.count, m.Width)
}

func (w *worker) multiplyByKey(plan *resultPlan, strip []float32) {
	m, sums := &plan.matrix, plan.sums.For(w.id)
	p := w.beginProduct(m, w.count)
	p.B, p.Depth, p.AStep, p.Columns, p.Accumulate = m.memory.For(w.id), w.count, w.stride, m.Width, true
	for key := w.live.begin; key < w.live.end; key += keyRows {
		p.A, p.C, p.Rows = strip[key:], sums[key*w.micro.Pad(m.Width):], plan.rows[:min(keyRows, w.live.end-key)]
		w.micro.Multiply(p)
	}
}

// finishHead writes the results that all blocks have added to.
func (w *worker) finishHead() {
	for i := range w.Results {
		if out := &w.Results[i].Out; w.Results[i].Kind == ByKey {
			sums := micro.Floats(w.results[i].sums.For(w.id), w.micro.Pad(out.Width))
			w.write(w.output(out, out.Key, out.Channel), sums, w.Keys, out.Width)
		}
	}
}

func (w *worker) sweepKeys(plan *scoresPlan, strip []float32) {
	m := &plan.keys
	w.micro.Dots(&micro.Sweep{
		W: w.input(m.View, m.Key, 1).lines(m.Key), Rows: w.Keys, Columns: m.Width,
		X: plan.queries.memory.For(w.id), XStride: m.Width, Vectors: w.count, Sums: strip, SumsStride: w.stride,
	})
}

func (w *worker) sweepValues(m *matrix, sums, strip []float32) {
	clear(sums)
	w.micro.AddRows(&micro.Sweep{
		W: w.input(m.View, m.Key, 1).lines(m.Key), Rows: w.Keys, Columns: m.Width,
		X: strip, XStride: w.stride, Vectors: w.count, Sums: sums, SumsStride: w.micro.Pad(m.Width),
	})
}
