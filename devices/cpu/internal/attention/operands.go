package attention

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// strided is a matrix within an input or an output.
type strided struct {
	data                    []byte
	dtype                   tensor.DType
	offset                  int
	rowStride, columnStride int
}

func (s strided) from(row, column int) strided {
	s.offset += row*s.rowStride + column*s.columnStride
	return s
}

// lines views s as adjacent elements in lines that lie stride apart.
func (s strided) lines(stride int) micro.Matrix {
	return micro.Matrix{Data: s.data[s.offset*s.dtype.Size():], DType: s.dtype, Stride: stride}
}

// start returns where a view has the first query of the block at hand.
func (w *worker) start(v *View) int {
	offset := v.Offset + w.part*v.Part + w.first*v.Query
	for axis, at := range w.head {
		offset += at * v.Heads[axis]
	}
	return offset
}

func (w *worker) input(v *View, rowStride, columnStride int) strided {
	return strided{w.in[v.Operand], v.DType, w.start(v), rowStride, columnStride}
}

func (w *worker) output(v *View, rowStride, columnStride int) strided {
	return strided{w.out[v.Operand], v.DType, w.start(v), rowStride, columnStride}
}

// read converts elements of any dtype to float32.
func (k *Kernel) read(dst micro.Matrix, src strided, rows, columns int) {
	switch {
	case src.dtype.IsFloat() && src.columnStride == 1:
		k.micro.Copy(dst, src.lines(src.rowStride), rows, columns)
	case src.dtype.IsFloat() && src.rowStride == 1:
		k.micro.Transpose(dst, src.lines(src.columnStride), columns, rows)
	case src.dtype == tensor.Int32:
		convert(dst, tensor.View[int32](src.data), src, rows, columns)
	case src.dtype == tensor.Bool:
		convert(dst, src.data, src, rows, columns)
	default:
		elements, floats := tensor.Tensor{DType: src.dtype, Data: src.data}, dst.Floats()
		for row := range rows {
			for column := range columns {
				floats[row*dst.Stride+column] = float32(elements.At(src.from(row, column).offset))
			}
		}
	}
}

func convert[T int32 | byte](dst micro.Matrix, elements []T, src strided, rows, columns int) {
	floats := dst.Floats()
	for row := range rows {
		line, at := floats[row*dst.Stride:][:columns], src.from(row, 0).offset
		for column := range line {
			line[column] = float32(elements[at+column*src.columnStride])
		}
	}
}

// write converts float32s to any dtype.
func (k *Kernel) write(dst strided, src micro.Matrix, rows, columns int) {
	switch {
	case dst.dtype.IsFloat() && dst.columnStride == 1:
		k.micro.Copy(dst.lines(dst.rowStride), src, rows, columns)
	case dst.dtype == tensor.Float32 && dst.rowStride == 1:
		k.micro.Transpose(dst.lines(dst.columnStride), src, rows, columns)
	default:
		elements, floats := tensor.Tensor{DType: dst.dtype, Data: dst.data}, src.Floats()
		for row := range rows {
			for column := range columns {
				elements.Set(dst.from(row, column).offset, float64(floats[row*src.Stride+column]))
			}
		}
	}
}

// extent returns the rows and columns that a term of that layout has in the block at hand.
func (w *worker) extent(layout expr.Layout) (rows, columns int) {
	rows, columns = 1, 1
	if layout&expr.PerRow != 0 {
		rows = w.count
	}
	if layout&expr.PerColumn != 0 {
		columns = w.Keys
	}
	return rows, columns
}

// rowStride returns the distance between the rows in the memory of a term of that layout.
func (k *Kernel) rowStride(layout expr.Layout) int {
	if layout == expr.Full {
		return k.stride
	}
	return 1
}

// load readies a Load term for the block at hand.
func (w *worker) load(id int) {
	plan, view := &w.terms[id], &w.Terms[id].Views[0]
	if !plan.inPlace {
		rows, columns := w.extent(plan.layout)
		w.read(micro.Floats(plan.memory.For(w.id), w.rowStride(plan.layout)), w.input(view, view.Query, view.Key), rows, columns)
	}
	w.measure(id)
}

// operand returns the memory of a term for an engine, from a key on.
func (w *worker) operand(id, key int) expr.Operand {
	plan := &w.terms[id]
	if plan.inPlace {
		view := &w.Terms[id].Views[0]
		lines := w.input(view, view.Query, 1).from(0, key).lines(view.Query)
		return expr.Operand{Data: lines.Data, RowStride: view.Query * view.DType.Size()}
	}
	if plan.layout&expr.PerColumn == 0 {
		key = 0
	}
	return floatOperand(plan.memory.For(w.id)[key:], w.rowStride(plan.layout))
}

func floatOperand(data []float32, stride int) expr.Operand {
	return expr.Operand{Data: micro.Floats(data, stride).Data, RowStride: 4 * stride}
}

func (w *worker) runEngine(engine expr.Engine, rows, columns int) {
	engine.Run(rows, columns, w.operands, micro.Floats(w.engineScratch.For(w.id), 0).Data)
}

// drawNoise fills a Noise term with the numbers that the op has at those positions.
func (w *worker) drawNoise(id int) {
	term, strip := &w.Terms[id], w.terms[id].memory.For(w.id)
	view := &term.Views[0]
	key := tensor.Tensor{DType: view.DType, Data: w.in[view.Operand]}
	base, start := graph.NoiseBase(int64(key.At(0)), term.Stream), w.start(view)
	for row := range w.count {
		micro.FillNoise(w.micro.Level(), strip[row*w.stride:][w.live.begin:w.live.end], base, start+row*view.Query+w.live.begin)
	}
}
