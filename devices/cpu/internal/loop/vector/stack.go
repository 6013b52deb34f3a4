package vector

import "github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"

// lowerStacked lowers a body that takes expr.StackedRows at a time, each as one Way of the stage Columns. The rows share what
// they load per column, and a column's reduction reaches memory once for all of them.
func lowerStacked(body expr.Body) Program {
	l := newLowering(body)
	totals := make([]Value, len(body.Outputs))
	for row := range expr.StackedRows {
		l.startRow(uint8(row))
		stored := make([]Value, len(body.Outputs))
		for i, out := range body.Outputs {
			switch x, format := l.value(out.Value), body.Operands[out.Operand]; {
			case format.Layout == expr.Full:
				stored[i] = l.narrow(out.Value, format.DType)
			case row == 0:
				totals[i] = x
			default:
				totals[i] = l.combine(out.Reduction, x, totals[i])
			}
		}
		l.store(stored)
	}
	for i, out := range body.Outputs {
		if body.Operands[out.Operand].Layout == expr.PerColumn {
			l.reduceColumn(out, totals[i])
		}
	}
	return Program{Operands: body.Operands, Instrs: l.instrs, Ways: 1, Pitch: body.Pitch}
}
