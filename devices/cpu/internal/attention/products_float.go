package attention

import "github.com/trainhost/trainhost/devices/cpu/internal/micro"

const (
	// panelFloats is the part of a panel that stays in the first-level cache while all rows of a block pass it.
	panelFloats = 4096
	// keyRows is the number of keys whose sums one call adds to.
	keyRows = 96
)

// panels is a matrix as float32s in panels of columns, with zeros after the last column.
type panels struct {
	matrix
	panel  int
	memory micro.Region
}

func (k *Kernel) newPanels(m matrix, rows, columns, panel int) panels {
	return panels{matrix: m, panel: panel, memory: k.arena.Private(rows * micro.RoundUp(columns, panel))}
}

func (m *panels) pack(w *worker, rowStride, columnStride, rows, columns int) {
	src, memory := w.input(m.View, rowStride, columnStride), m.memory.For(w.id)[:rows*micro.RoundUp(columns, m.panel)]
	for first := 0; first < columns; first += m.panel {
		panel, width := memory[first*rows:][:m.panel*rows], min(m.panel, columns-first)
		if width < m.panel {
			clear(panel)
		}
		w.read(micro.Floats(panel, m.panel), src.from(0, first), rows, width)
	}
}

// product returns the worker's product, set up for m as a second operand of that many packed rows.
func (m *panels) product(w *worker, rows int) *micro.Product {
	p := &w.floatProduct
	p.Segments, p.Batch = oneSegment, 1
	p.BStep, p.Panel, p.PanelStep = m.panel, m.panel, m.panel*rows
	return p
}

var oneSegment = []micro.Segment{{}}

func rowTable(count, aStride, cStride int) []micro.Row {
	rows := make([]micro.Row, count)
	for i := range rows {
		rows[i] = micro.Row{A: i * aStride, C: i * cStride}
	}
	return rows
}

type floatScores struct {
	noSteps
	queries, keys panels
	rows          []micro.Row
}

func (k *Kernel) newFloatScores(queries, keys matrix) product {
	width := queries.Width
	return &floatScores{
		queries: k.newPanels(queries, k.rows, width, width),
		keys:    k.newPanels(keys, width, k.Keys, k.micro.Panel(panelFloats)),
		rows:    rowTable(k.rows, width, k.stride),
	}
}

func (s *floatScores) beginHead(w *worker) {
	if m := &s.keys; !w.holdsKeys(m.matrix) {
		m.pack(w, m.Channel, m.Key, m.Width, w.Keys)
	}
}

func (s *floatScores) beginBlock(w *worker) {
	m := &s.queries
	m.pack(w, m.Query, m.Channel, w.count, m.Width)
}

func (s *floatScores) multiply(w *worker, strip []float32) {
	width, first := s.keys.Width, w.live.begin-w.live.begin%s.keys.panel
	p := s.keys.product(w, width)
	p.A, p.B, p.C = s.queries.memory.For(w.id), s.keys.memory.For(w.id)[first*width:], strip[first:]
	p.Rows, p.Depth, p.AStep, p.Columns, p.Accumulate = s.rows[:w.count], width, 1, w.live.end-first, false
	w.micro.Multiply(p)
}

// floatResult has a row of whole vectors of sums for each query of a block, or for each key.
type floatResult struct {
	noSteps
	panels
	out  *View
	sums micro.Region
	rows []micro.Row
}

type floatByQuery struct{ floatResult }

func (k *Kernel) newFloatByQuery(m matrix, out *View) product {
	padded := k.micro.Pad(m.Width)
	return &floatByQuery{floatResult{
		panels: k.newPanels(m, k.Keys, m.Width, k.micro.Panel(m.Width)),
		out:    out, sums: k.arena.Private(k.rows * padded), rows: rowTable(k.rows, k.stride, padded),
	}}
}

func (r *floatByQuery) beginHead(w *worker) {
	if !w.holdsKeys(r.matrix) {
		r.pack(w, r.Key, r.Channel, w.Keys, r.Width)
	}
}

func (r *floatByQuery) multiply(w *worker, strip []float32) {
	p, step := r.product(w, w.Keys), panelFloats/r.panel/micro.Unrolling*micro.Unrolling
	p.C, p.Rows, p.AStep, p.Columns = r.sums.For(w.id), r.rows[:w.count], 1, r.Width
	for key := w.live.begin; key < w.live.end; key += step {
		p.A, p.B = strip[key:], r.memory.For(w.id)[key*r.panel:]
		p.Depth, p.Accumulate = min(step, w.live.end-key), key > w.live.begin
		w.micro.Multiply(p)
	}
	w.writeQueries(r.out, p.C)
}

type floatByKey struct{ floatResult }

func (k *Kernel) newFloatByKey(m matrix, out *View) product {
	padded := k.micro.Pad(m.Width)
	return &floatByKey{floatResult{
		panels: k.newPanels(m, k.rows, m.Width, k.micro.Panel(m.Width)),
		out:    out, sums: k.arena.Private(k.Keys * padded), rows: rowTable(keyRows, 1, padded),
	}}
}

func (r *floatByKey) beginHead(w *worker) { clear(r.sums.For(w.id)) }

func (r *floatByKey) beginBlock(w *worker) { r.pack(w, r.Query, r.Channel, w.count, r.Width) }

func (r *floatByKey) multiply(w *worker, strip []float32) {
	p, sums := r.product(w, w.count), r.sums.For(w.id)
	p.B, p.Depth, p.AStep, p.Columns, p.Accumulate = r.memory.For(w.id), w.count, w.stride, r.Width, true
	for key := w.live.begin; key < w.live.end; key += keyRows {
		p.A, p.C, p.Rows = strip[key:], sums[key*w.micro.Pad(r.Width):], r.rows[:min(keyRows, w.live.end-key)]
		w.micro.Multiply(p)
	}
}

func (r *floatByKey) endHead(w *worker) {
	w.write(w.output(r.out, r.out.Key, r.out.Channel), micro.Floats(r.sums.For(w.id), w.micro.Pad(r.Width)), w.Keys, r.Width)
}
