package loop

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// bandElements is the size of a band of a chain's widest loop. Several such fit a core's own cache.
const bandElements = 1 << 14

// scratchGap keeps what an engine prefetches past the end of a band out of the next task's scratch.
const scratchGap = 2 << 10

const (
	// busyCost is the cost of a loop that leaves the way to memory idle.
	busyCost      = 30
	maxAheadBytes = 1 << 20
)

// ChainSpec describes loops whose spaces all start with axes that count the same rows. Their operands are
// numbered values: first the chain's inputs, then its outputs, and then those that only pass between the loops.
type ChainSpec struct {
	Rows            int
	Inputs, Outputs int
	Links           []Link
}

// Link is a loop of a chain. RowLayout must accept its operands. It reads of an earlier loop's results only those of the same row.
// A window must be one row wide, and no output may have parts.
type Link struct {
	Spec
	// Values has the number of each of the loop's inputs, and then of each output.
	Values []int
}

// RowLayout views space as that many rows, and returns how an operand of that shape varies along them and along the columns. It reports
// false if space has no such rows, or if the operand is repeated along some axes of the rows or the columns, but not along all.
func RowLayout(space, shape tensor.Shape, rows int) (layout expr.Layout, ok bool) {
	var repeated expr.Layout
	counted := 1
	for axis, length := range space {
		side := expr.PerColumn
		if counted < rows {
			side = expr.PerRow
			counted *= length
		}
		switch own := axis - len(space) + len(shape); {
		case length == 1:
		case own >= 0 && shape[own] != 1:
			layout |= side
		default:
			repeated |= side
		}
	}
	return layout, counted == rows && space.Size() > 0 && layout&repeated == 0
}

// CompileChain is Compile for a chain.
func CompileChain(spec ChainSpec, level isa.Level, threads int) (*Chain, error) {
	target, err := newTarget(level)
	if err != nil {
		return nil, err
	}
	work, widest, operands := 0, 1, 0
	for i, l := range spec.Links {
		if err := l.check(spec.Rows); err != nil {
			return nil, fmt.Errorf("loop %d of a chain: %w", i, err)
		}
		work += l.Shape.Size() * cost(l.Spec)
		widest = max(widest, l.Shape.Size()/spec.Rows)
		operands = max(operands, len(l.Values))
	}
	tasks := max(1, min(threads, spec.Rows, work/workPerTask))
	c := &Chain{rows: spec.Rows, inputs: spec.Inputs, outputs: spec.Outputs}
	c.band = max(1, min(bandElements/widest, maxSummedRows, ceilDiv(spec.Rows, tasks)))
	if c.band > lineLanes { // whole vectors for the narrow loops
		c.band -= c.band % lineLanes
	}
	engineBytes := 0
	for _, l := range spec.Links {
		planned := c.planLink(l, target)
		engineBytes = max(engineBytes, planned.engine.ScratchBytes())
		c.links = append(c.links, planned)
	}
	c.engineScratch = c.reserve(engineBytes + scratchGap)
	for range tasks {
		// Whole cache lines keep the tasks from writing to the same ones.
		c.views = append(c.views, make([]expr.Operand, operands, roundUp(operands, 2)))
	}
	return c, nil
}

func (l Link) check(rows int) error {
	types := l.operandTypes()
	if len(l.Values) != len(types) {
		return fmt.Errorf("it has %d operands, but names %d values", len(types), len(l.Values))
	}
	dense, locations := l.splitParts()
	if len(dense.Outputs) != len(l.Outputs) {
		return errors.New("an output has parts")
	}
	for i, t := range types {
		if w := l.Windows[i]; w != (Window{}) && w.Width*rows != t.Shape.Size() {
			return fmt.Errorf("the window of input %d is not one row wide", i)
		}
		if _, ok := RowLayout(l.Shape, t.Shape, rows); !ok {
			return fmt.Errorf("%s has shape %v, which does not suit %d rows of %v", operandName(i, len(l.Inputs)), t.Shape, rows, l.Shape)
		}
	}
	return l.Spec.check(types, locations)
}

// reserve sets aside part of each task's scratch.
func (c *Chain) reserve(bytes int) span {
	s := span{c.taskBytes, c.taskBytes + bytes}
	c.taskBytes += roundUp(bytes, cacheLine)
	return s
}

func (c *Chain) planLink(spec Link, target target) link {
	l := link{columns: spec.Shape.Size() / c.rows, inputs: len(spec.Inputs)}
	body := expr.Body{Program: spec.Program}
	for i, t := range spec.operandTypes() {
		layout, _ := RowLayout(spec.Shape, t.Shape, c.rows)
		op, format := linkOperand{value: spec.Values[i]}, expr.Format{DType: t.DType, Layout: layout}
		if layout&expr.PerRow != 0 {
			op.rowBytes = t.Bytes() / c.rows
		}
		window := spec.Windows[i]
		if window != (Window{}) {
			op.offset, op.rowBytes, op.isWindow = window.Offset*t.DType.Size(), window.Stride*t.DType.Size(), true
		}
		if l.columns == 1 && layout == expr.PerRow {
			format.Layout = expr.Full
		}
		if format.Layout&expr.PerColumn != 0 {
			op.columnBytes = t.DType.Size()
		}
		for len(c.values) <= op.value {
			c.values = append(c.values, chainValue{})
		}
		c.values[op.value].bytes = max(c.values[op.value].bytes, window.extent(t.Shape.Size())*t.DType.Size())
		if i >= l.inputs {
			out := spec.Outputs[i-l.inputs]
			if op.value >= c.inputs+c.outputs {
				c.values[op.value].band = c.reserve(c.band * op.rowBytes)
			}
			format = c.planOutput(&l, &op, format, out.Reduction)
			body.Outputs = append(body.Outputs, expr.Output{Value: out.Value, Operand: i, Reduction: out.Reduction})
		}
		l.operands = append(l.operands, op)
		body.Operands = append(body.Operands, format)
	}
	body = body.Simplify()
	body.Ahead = c.fetchNextBand(l, spec.Spec)
	l.engine = target.engine(body)
	return l
}

// fetchNextBand returns the distances of a link's prefetches. If it is busy computing, as with the exponentials of a softmax, and reads an
// input that an earlier link has brought into the cache, it fetches that input's next band. The earlier link then has no need to wait.
func (c *Chain) fetchNextBand(l link, spec Spec) []int {
	if l.columns == 1 || cost(spec) < busyCost {
		return nil
	}
	ahead := make([]int, len(l.operands))
	for i, op := range l.operands[:l.inputs] {
		if op.value < c.inputs && slices.ContainsFunc(c.links, func(earlier link) bool { return slices.Contains(earlier.operands, op) }) {
			ahead[i] = min(c.band*op.rowBytes, maxAheadBytes)
		}
	}
	return ahead
}

// planOutput has the engine write a partial result where it cannot write the output itself, and returns the format of what it writes.
func (c *Chain) planOutput(l *link, op *linkOperand, format expr.Format, kind Reduction) expr.Format {
	r := chainReduction{kind: kind, value: op.value, dtype: format.DType}
	switch {
	case format.Layout == expr.Full:
		op.stored = true
		return format
	case format.Layout == expr.PerRow && format.DType == tensor.Float32 && l.columns <= maxSummedColumns:
		return format
	case format.Layout == expr.PerRow:
		r.partial, r.total = c.reserve(4*c.band), c.reserve(8*c.band)
		l.gathered = append(l.gathered, r)
		op.partial, op.rowBytes = r.partial, 4
		return expr.Format{DType: tensor.Float32, Layout: expr.PerRow}
	}
	width := l.columns
	if width == 1 {
		width = c.band
	}
	r.partial, r.total = c.reserve(4*width), c.reserve(8*c.values[op.value].bytes/format.DType.Size())
	c.totals = append(c.totals, r)
	op.partial, op.columnBytes = r.partial, 4
	return expr.Format{DType: tensor.Float32, Layout: expr.PerColumn}
}
