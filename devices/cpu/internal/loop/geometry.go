package loop

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	cacheLine = 64
	lineLanes = cacheLine / 4 // a row of a multiple of this has no tail at any vector width

	// blockElements bounds the time of one call into an engine, which cannot be preempted.
	blockElements = 1 << 16
	// A block's sums are float32, so these bound their rounding error. Blocks add up in float64.
	maxSummedRows    = 256
	maxSummedColumns = 4096
	// maxTableColumns keeps per-column values and sums in the first-level cache.
	maxTableColumns = 1024
	// minFoldedColumns hides the latency of per-column sums, and the cost of starting a row.
	minFoldedColumns = 128
)

// axis is one or more neighbouring axes along which the same operands vary.
type axis struct {
	length  int
	strides []int // per operand, in elements; 0 where it does not vary
}

// geometry is a space that is not empty, collapsed and cut into blocks.
type geometry struct {
	outer         []axis // innermost first
	rows, columns axis
	// fold is how many rows an engine sees as one. Narrow rows become wide ones of whole vectors,
	// with the per-column values repeated to match.
	fold                    int
	blockRows, blockColumns int
	rowBlocks, columnBlocks int
	blocks                  int
}

// collapse returns the axes of space, innermost first, merged where possible.
func collapse(space tensor.Shape, operands []tensor.Type, locations []location) []axis {
	var axes []axis
	inner := slices.Repeat([]int{1}, len(operands))
	for back := 1; back <= len(space); back++ {
		length := space[len(space)-back]
		if length == 1 {
			continue
		}
		strides := make([]int, len(operands))
		for i, t := range operands {
			if back <= len(t.Shape) && t.Shape[len(t.Shape)-back] != 1 {
				strides[i] = inner[i]
				inner[i] *= length
				if inner[i] == locations[i].Width {
					inner[i] = locations[i].Stride
				}
			}
		}
		last := len(axes) - 1
		continues := func(before, stride int) bool { return stride == before*axes[last].length }
		if last >= 0 && slices.EqualFunc(axes[last].strides, strides, continues) {
			axes[last].length *= length
		} else {
			axes = append(axes, axis{length, strides})
		}
	}
	return axes
}

// newGeometry plans a space for that many tasks. The operands from firstOutput on are outputs.
func newGeometry(space tensor.Shape, operands []tensor.Type, locations []location, firstOutput, tasks int) geometry {
	g := geometry{fold: 1}
	axes := collapse(space, operands, locations)
	if len(axes) == 0 {
		axes = []axis{{1, make([]int, len(operands))}}
		for i := firstOutput; i < len(operands); i++ {
			axes[0].strides[i] = 1
		}
	}
	switch line := axes[0]; {
	case len(axes) > 1:
		g.columns, g.rows, g.outer = line, axes[1], axes[2:]
	case line.length > maxSummedColumns && slices.Contains(line.strides[firstOutput:], 0):
		// A long reduction is one column, so that folding gives it many independent sums.
		g.columns, g.rows = axis{1, line.strides}, line
	default:
		// In a single row, what is reduced is reduced per row.
		g.columns, g.rows = line, axis{1, slices.Clone(line.strides)}
		for i := firstOutput; i < len(operands); i++ {
			g.rows.strides[i] = 1
		}
	}

	var used, written [expr.Full + 1]bool
	hasGaps := false // between the rows of a window
	for i := range operands {
		hasGaps = hasGaps || (locations[i].Stride > 0 && g.rows.strides[i] > g.columns.length)
		used[g.layout(i)] = true
		written[g.layout(i)] = written[g.layout(i)] || i >= firstOutput
	}
	if !used[expr.PerRow] && !hasGaps {
		g.chooseFold()
	}
	g.cut(written[expr.PerRow], written[expr.PerColumn] || written[expr.Scalar], tasks)
	return g
}

func (g *geometry) layout(operand int) expr.Layout {
	layout := expr.Scalar
	if g.columns.strides[operand] != 0 {
		layout |= expr.PerColumn
	}
	if g.rows.strides[operand] != 0 {
		layout |= expr.PerRow
	}
	return layout
}

func (g *geometry) chooseFold() {
	columns, fold := g.columns.length, 1
	for fold*columns%lineLanes != 0 {
		fold *= 2
	}
	fold *= ceilDiv(minFoldedColumns, fold*columns)
	// Repeating the per-column values must cost little beside the rows themselves.
	if fold*columns <= maxTableColumns && g.rows.length >= 4*fold {
		g.fold = fold
	}
}

// cut chooses the size of a block, so that the tasks get about equal shares.
func (g *geometry) cut(reducesRows, reducesColumns bool, tasks int) {
	rows, columns := ceilDiv(g.rows.length, g.fold), g.columns.length
	maxColumns := maxSummedColumns
	switch {
	case reducesRows:
	case reducesColumns:
		maxColumns = maxTableColumns
	case rows == 1:
		maxColumns = blockElements
	}
	maxRows := blockElements / (min(columns, maxColumns) * g.fold)
	if reducesColumns {
		maxRows = maxSummedRows
	}
	rowBlocks, columnBlocks := ceilDiv(rows, maxRows), ceilDiv(columns, maxColumns)

	planes := 1
	for _, a := range g.outer {
		planes *= a.length
	}
	if blocks := planes * rowBlocks * columnBlocks; blocks%tasks != 0 && blocks < 16*tasks {
		if rows >= 4*tasks || g.fold > 1 {
			rowBlocks = roundUp(rowBlocks, tasks)
		} else {
			columnBlocks = roundUp(columnBlocks, tasks)
		}
	}
	g.blockRows = ceilDiv(rows, rowBlocks) * g.fold
	g.blockColumns = min(columns, roundUp(ceilDiv(columns, columnBlocks), lineLanes))
	g.rowBlocks = ceilDiv(g.rows.length, g.blockRows)
	g.columnBlocks = ceilDiv(columns, g.blockColumns)
	g.blocks = planes * g.rowBlocks * g.columnBlocks
}

// locate returns the size of a block, and sets where it starts in each operand, in elements.
// The offsets of block 0 are all zero.
func (g *geometry) locate(index int, offsets []int) (rows, columns int) {
	column := index % g.columnBlocks * g.blockColumns
	index /= g.columnBlocks
	row := index % g.rowBlocks * g.blockRows
	index /= g.rowBlocks
	for i := range offsets {
		offsets[i] = row*g.rows.strides[i] + column*g.columns.strides[i]
	}
	for _, a := range g.outer {
		position := index % a.length
		index /= a.length
		for i := range offsets {
			offsets[i] += position * a.strides[i]
		}
	}
	return min(g.blockRows, g.rows.length-row), min(g.blockColumns, g.columns.length-column)
}

// withinBlock reports whether each element of an output depends on one block alone.
func (g *geometry) withinBlock(operand int) bool {
	return (g.rowBlocks == 1 || g.rows.strides[operand] != 0) &&
		(g.columnBlocks == 1 || g.columns.strides[operand] != 0) &&
		!slices.ContainsFunc(g.outer, func(a axis) bool { return a.strides[operand] == 0 })
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(a, multiple int) int { return ceilDiv(a, multiple) * multiple }
