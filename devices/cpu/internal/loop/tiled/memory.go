package tiled

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/block"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// read fills a tile with a window of an input. The padding gets ones, on which no op is slow.
func (e *engine) read(tile []float32, format block.Format, w window, operand block.Operand) {
	size := format.DType.Size()
	fill(tile[w.rows*w.columns:], 1)
	if w.isContiguous(format, operand) {
		e.widen(tile, operand.Data[w.row*operand.RowStride:][:w.rows*operand.RowStride], format.DType)
		return
	}
	for r := range w.rows {
		row, data := tile[r*w.columns:][:w.columns], operand.Data
		if format.Layout&block.PerRow != 0 {
			data = data[(w.row+r)*operand.RowStride:]
		}
		if format.Layout&block.PerColumn != 0 {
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
func (e *engine) write(out block.Output, tile, spare []float32, w window, operand block.Operand) {
	format, combine := e.formats[out.Operand], combiners[out.Reduction]
	size := format.DType.Size()
	if w.isContiguous(format, operand) {
		e.narrow(operand.Data[w.row*operand.RowStride:][:len(tile)*size], tile, format.DType)
		return
	}
	for r := range w.rows {
		row, start := tile[r*w.columns:][:w.columns], (w.row+r)*operand.RowStride
		switch format.Layout {
		case block.PerColumn:
			totals, whole := tensor.View[float32](operand.Data[4*w.column:][:4*w.columns]), len(row)&^(laneMultiple-1)
			e.kernels.binary[combine](totals[:whole], totals[:whole], row[:whole])
			if whole < len(row) {
				plainKernels.binary[combine](totals[whole:], totals[whole:], row[whole:])
			}
		case block.PerRow:
			total := &tensor.View[float32](operand.Data[start:][:4])[0]
			if w.column == 0 {
				*total = out.Reduction.Identity()
			}
			for len(row) >= 2*laneMultiple { // combine the halves, as long as they are whole vectors
				half := len(row) / 2 &^ (laneMultiple - 1)
				*total = reduce(out.Reduction, *total, row[2*half:])
				e.kernels.binary[combine](spare[:half], row[:half], row[half:2*half])
				row = spare[:half]
			}
			*total = reduce(out.Reduction, *total, row)
		default:
			e.narrow(operand.Data[start+w.column*size:][:w.columns*size], row, format.DType)
		}
	}
}

// isContiguous reports whether the window has several rows that follow each other in the operand.
func (w window) isContiguous(format block.Format, operand block.Operand) bool {
	return format.Layout == block.Full && w.rows > 1 && operand.RowStride == w.columns*format.DType.Size()
}

var combiners = [...]expr.Op{block.Sum: expr.Add, block.Max: expr.Maximum, block.Min: expr.Minimum}

func reduce(kind block.Reduction, total float32, values []float32) float32 {
	for _, x := range values {
		switch kind {
		case block.Max:
			total = max(total, x)
		case block.Min:
			total = min(total, x)
		default:
			total += x
		}
	}
	return total
}

func (e *engine) widen(dst []float32, src []byte, dtype tensor.DType) {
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

func (e *engine) narrow(dst []byte, src []float32, dtype tensor.DType) {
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
