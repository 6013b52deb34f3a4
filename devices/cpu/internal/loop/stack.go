package loop

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/jit"
)

// A short body with values or sums for each column, such as a batch normalization's, spends most of its time on loading and
// storing those. Generated code then takes several rows at a time, and the main stage is left with the remainder.

const (
	maxStackedInstrs = 32
	// minStackedElements repays generating the code for one more pitch.
	minStackedElements = 1 << 12
)

// planStack returns an engine that takes body through expr.StackedRows at a time, or nil if that does not pay.
func (k *Kernel) planStack(body expr.Body, target target) expr.Engine {
	body.Pitch = k.fold * k.columns.length
	isLarge := k.blockRows >= expr.StackedRows*k.fold && k.blockRows*k.blockColumns >= minStackedElements
	if !target.generate || !isLarge || body.Pitch > maxTableColumns || k.columnBlocks > 1 || len(body.Program) > maxStackedInstrs {
		return nil
	}
	hasColumns := false
	for i, format := range body.Operands {
		switch format.Layout {
		case expr.Scalar:
		case expr.PerColumn:
			hasColumns = true
		case expr.PerRow:
			return nil
		case expr.Full:
			if k.operands[i].rowStride != body.Pitch*format.DType.Size() {
				return nil
			}
		}
	}
	if !hasColumns {
		return nil
	}
	engine, _ := jit.New(body, target.level)
	return engine
}

// runStacked runs the whole stacks among so many rows, moves the views past them, and returns the number of rows left.
func (k *Kernel) runStacked(t *task, rows, columns int, work []byte) int {
	stacks := rows / (expr.StackedRows * k.fold)
	if k.stackStage == nil || stacks == 0 {
		return rows
	}
	views := t.views[:len(k.operands)]
	for i := range views {
		views[i].RowStride *= expr.StackedRows
	}
	k.stackStage.Run(stacks, k.fold*columns, t.views, work)
	left := rows - stacks*expr.StackedRows*k.fold
	for i := range views {
		if left > 0 {
			views[i].Data = views[i].Data[stacks*views[i].RowStride:]
		}
		views[i].RowStride /= expr.StackedRows
	}
	return left
}
