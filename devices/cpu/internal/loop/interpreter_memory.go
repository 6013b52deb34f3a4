package loop

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// read fills a tile with a window of an input. The padding gets ones, on which no op is slow.
func (e *interpreter) read(tile []float32, format expr.Format, w tileWindow, operand expr.Operand) {
	size := format.DType.Size()
	fill(tile[w.rows*w.columns:], 1)
	if w.isContiguous(format, operand) {
		e.widen(tile, operand.Data[w.row*operand.RowStride:][:w.rows*operand.RowStride], format.DType)
		return
	}
	for r := range w.rows {
		row, data := tile[r*w.columns:][:w.columns], operand.Data
		if format.Layout&expr.PerRow != 0 {
			data = data[(w.row+r)*operand.RowStride:]
		}
		if format.Layout&expr.PerColumn != 0 {
			e.widen(row, data[w.column*size:][:w.columns*size], format.DType)
			continue
		}
		e.widen(row[:1], data[:size], format.DType)
		whole := len(row) &^ (laneMultiple - 1)
		e.kernels.fill(row[:whole], row[0])
		fill(row[whole:], row[0])
	}
}

// write sends a tile to a window of an output. It may overwrite spare.
func (e *interpreter) write(out expr.Output, tile, spare []float32, w tileWindow, operand expr.Operand) {
	format, combine := e.formats[out.Operand], combiners[out.Reduction]
	size := format.DType.Size()
	if w.isContiguous(format, operand) {
		e.narrow(operand.Data[w.row*operand.RowStride:][:len(tile)*size], tile, format.DType)
		return
	}
	for r := range w.rows {
		row, start := tile[r*w.columns:][:w.columns], (w.row+r)*operand.RowStride
		switch format.Layout {
		case expr.PerColumn:
			totals, whole := tensor.View[float32](operand.Data[4*w.column:][:4*w.columns]), len(row)&^(laneMultiple-1)
			e.kernels.binary[combine](totals[:whole], totals[:whole], row[:whole])
			if whole < len(row) {
				plainKernels.binary[combine](totals[whole:], totals[whole:], row[whole:])
			}
		case expr.PerRow:
			total := &tensor.View[float32](operand.Data[start:][:4])[0]
			if w.column == 0 {
				*total = out.Reduction.Identity()
			}
			for len(row) >= 2*laneMultiple { // combine the halves, as long as they are whole vectors
				half := len(row) / 2 &^ (laneMultiple - 1)
				*total = reduceInto(out.Reduction, *total, row[2*half:])
				e.kernels.binary[combine](spare[:half], row[:half], row[half:2*half])
				row = spare[:half]
			}
			*total = reduceInto(out.Reduction, *total, row)
		default:
			e.narrow(operand.Data[start+w.column*size:][:w.columns*size], row, format.DType)
		}
	}
}

// isContiguous reports whether the window has several rows that follow each other in the operand.
func (w tileWindow) isContiguous(format expr.Format, operand expr.Operand) bool {
	return format.Layout == expr.Full && w.rows > 1 && operand.RowStride == w.columns*format.DType.Size()
}

var combiners = [...]expr.Op{expr.ReduceSum: expr.Add, expr.ReduceMax: expr.Maximum, expr.ReduceMin: expr.Minimum}

func reduceInto(kind expr.Reduction, total float32, values []float32) float32 {
	for _, x := range values {
		switch kind {
		case expr.ReduceMax:
			total = max(total, x)
		case expr.ReduceMin:
			total = min(total, x)
		default:
			total += x
		}
	}
	return total
}

func (e *interpreter) widen(dst []float32, src []byte, dtype tensor.DType) {
	switch dtype {
	case tensor.Float16, tensor.BFloat16:
		e.moves.Copy(micro.Floats(dst, 0), micro.Matrix{Data: src, DType: dtype}, 1, len(src)/2)
	case tensor.Bool:
		for i, b := range src {
			dst[i] = float32(b)
		}
	default:
		copy(dst, tensor.View[float32](src))
	}
}

func (e *interpreter) narrow(dst []byte, src []float32, dtype tensor.DType) {
	switch dtype {
	case tensor.Float16, tensor.BFloat16:
		e.moves.Copy(micro.Matrix{Data: dst, DType: dtype}, micro.Floats(src, 0), 1, len(src))
	case tensor.Bool:
		for i, x := range src {
			dst[i] = byte(truth(x != 0))
		}
	default:
		copy(tensor.View[float32](dst), src)
	}
}
