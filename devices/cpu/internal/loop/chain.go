package loop

// A chain runs several loops over the same rows, such as the passes of a normalization or of a softmax. A task takes a band of a few
// rows through all the loops before it starts on the next band. So a row comes from memory once, and what only passes between the
// loops is never more than a band in the task's scratch. chain_plan.go prepares a chain, and this file runs it.

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Chain is compiled loops over the same rows. It serves one Run at a time, and its methods are like those of Kernel.
type Chain struct {
	rows, band      int
	inputs, outputs int
	values          []chainValue // the inputs, the outputs, and then those in scratch
	links           []link
	totals          []chainReduction

	views         [][]expr.Operand // by task
	taskBytes     int
	engineScratch span
	scratch       []byte // during Run

	prepared bool
}

type chainValue struct {
	bytes int
	band  span   // of a value in scratch
	data  []byte // of any other, during Run
}

// link is one loop of a chain.
type link struct {
	engine expr.Engine
	// columns is 1 for a narrow loop, which has one element a row. Its engine sees a band as one row.
	columns  int
	inputs   int
	operands []linkOperand // the inputs, then the outputs
	// gathered are the reductions of rows that the engine cannot write in one go.
	gathered []chainReduction
}

type linkOperand struct {
	value int
	// rowBytes and columnBytes are the distances between neighbours, or 0 where the operand does not vary.
	rowBytes, columnBytes int
	offset                int // of a window's first row, in bytes
	// partial is set if the engine writes there in place of the value.
	partial          span
	isWindow, stored bool
}

// chainReduction is an output that an engine reduces in float32, and that is added up from there in float64.
type chainReduction struct {
	kind           Reduction
	value          int
	dtype          tensor.DType
	partial, total span
}

// ScratchBytes returns the size of the working memory that Run needs.
func (c *Chain) ScratchBytes() int { return len(c.views)*c.taskBytes + cacheLine - 1 }

// Tasks returns how many tasks a run has.
func (c *Chain) Tasks() int { return len(c.views) }

// Close releases the chain's code. Closing twice is harmless.
func (c *Chain) Close() {
	for _, l := range c.links {
		l.engine.Close()
	}
	*c = Chain{}
}

// InPlace reports whether an output may be the very memory of an input of its size.
func (c *Chain) InPlace(output, input int) bool {
	written := false
	for _, l := range c.links {
		var target *linkOperand
		for i := range l.operands {
			if l.operands[i].value == c.inputs+output && i >= l.inputs {
				target = &l.operands[i]
			}
		}
		for _, op := range l.operands[:l.inputs] {
			readsElsewhere := op.isWindow || op.rowBytes == 0 || target != nil && op.columnBytes != target.columnBytes
			if op.value == input && (written || readsElsewhere) {
				return false
			}
		}
		if target != nil && !target.stored {
			return false
		}
		written = written || target != nil
	}
	return true
}

// Run computes the outputs and allocates nothing. With a nil pool the caller does all the work, in the same order.
func (c *Chain) Run(pool *parallel.Pool, inputs, outputs [][]byte, scratch []byte) error {
	if err := c.Begin(inputs, outputs, scratch); err != nil {
		return err
	}
	if pool != nil && c.Tasks() > 1 {
		pool.Run(c.Tasks(), (*chainJob)(c))
	} else {
		for task := range c.Tasks() {
			c.RunTask(task)
		}
	}
	c.Finish()
	return nil
}

type chainJob Chain

func (j *chainJob) Do(task, _ int) { (*Chain)(j).RunTask(task) }

// Begin starts a Run whose tasks the caller shares out itself.
func (c *Chain) Begin(inputs, outputs [][]byte, scratch []byte) error {
	if c.links == nil {
		return errors.New("loop: the chain is closed")
	}
	for i := 0; i < len(c.links) && !c.prepared; i++ {
		if err := c.links[i].engine.Prepare(); err != nil {
			return fmt.Errorf("loop: %w", err)
		}
	}
	c.prepared = true
	if len(inputs) != c.inputs || len(outputs) != c.outputs {
		return fmt.Errorf("loop: got %d inputs and %d outputs, want %d and %d", len(inputs), len(outputs), c.inputs, c.outputs)
	}
	for i := range c.inputs + c.outputs {
		v := &c.values[i]
		if i < c.inputs {
			v.data = inputs[i]
		} else {
			v.data = outputs[i-c.inputs]
		}
		if len(v.data) < v.bytes {
			return fmt.Errorf("loop: %s has %d bytes, want %d", operandName(i, c.inputs), len(v.data), v.bytes)
		}
	}
	if len(scratch) < c.ScratchBytes() {
		return fmt.Errorf("loop: the scratch has %d bytes, want %d", len(scratch), c.ScratchBytes())
	}
	c.scratch = scratch[-uintptr(unsafe.Pointer(&scratch[0]))%cacheLine:]
	return nil
}

// RunTask runs one share of the rows, after Begin.
func (c *Chain) RunTask(task int) {
	scratch := c.scratch[task*c.taskBytes:]
	for i := range c.totals {
		c.totals[i].start(scratch)
		c.totals[i].clearPartial(scratch)
	}
	pending := 0 // the rows in the totals' partial results
	for row, end := task*c.rows/c.Tasks(), (task+1)*c.rows/c.Tasks(); row < end; {
		rows := min(c.band, end-row)
		for i := range c.links {
			c.runLink(&c.links[i], row, rows, c.views[task], scratch)
		}
		row += rows
		pending += rows
		if row == end || pending+c.band > maxSummedRows {
			for i := range c.totals {
				c.totals[i].gather(scratch)
				c.totals[i].clearPartial(scratch)
			}
			pending = 0
		}
	}
}

// bandOf returns a value's memory from that row on.
func (c *Chain) bandOf(value, row, rowBytes int, scratch []byte) []byte {
	v := &c.values[value]
	if value >= c.inputs+c.outputs {
		return v.band.of(scratch)
	}
	return v.data[row*rowBytes:]
}

func (c *Chain) runLink(l *link, row, rows int, views []expr.Operand, scratch []byte) {
	for i := range l.operands {
		op := &l.operands[i]
		if op.partial != (span{}) {
			views[i] = expr.Operand{Data: op.partial.of(scratch), RowStride: op.rowBytes}
		} else {
			views[i] = expr.Operand{Data: c.bandOf(op.value, row, op.rowBytes, scratch)[op.offset:], RowStride: op.rowBytes}
		}
	}
	work := c.engineScratch.of(scratch)
	if l.columns == 1 {
		l.engine.Run(1, rows, views, work)
		return
	}
	for i := range l.gathered {
		l.gathered[i].start(scratch)
	}
	for left := l.columns; ; left -= maxSummedColumns {
		l.engine.Run(rows, min(left, maxSummedColumns), views, work)
		for i := range l.gathered {
			r := &l.gathered[i]
			merge(r.kind, tensor.View[float64](r.total.of(scratch)), tensor.View[float32](r.partial.of(scratch))[:rows])
		}
		if left <= maxSummedColumns {
			break
		}
		for i := range l.operands {
			views[i].Data = views[i].Data[maxSummedColumns*l.operands[i].columnBytes:]
		}
	}
	for i := range l.gathered {
		r := &l.gathered[i]
		setAll(r.dtype, c.bandOf(r.value, row, r.dtype.Size(), scratch), tensor.View[float64](r.total.of(scratch))[:rows])
	}
}

// Finish completes the reductions over all rows.
func (c *Chain) Finish() {
	for i := range c.totals {
		r := &c.totals[i]
		total := tensor.View[float64](r.total.of(c.scratch))
		for task := 1; task < c.Tasks(); task++ {
			merge(r.kind, total, tensor.View[float64](r.total.of(c.scratch[task*c.taskBytes:])))
		}
		setAll(r.dtype, c.values[r.value].data, total)
	}
}

func (r *chainReduction) start(scratch []byte) {
	fill(tensor.View[float64](r.total.of(scratch)), float64(r.kind.Identity()))
}

func (r *chainReduction) clearPartial(scratch []byte) {
	fill(tensor.View[float32](r.partial.of(scratch)), r.kind.Identity())
}

// gather merges the partial result of some rows into the total, which has an element for each column, or one for all.
func (r *chainReduction) gather(scratch []byte) {
	partial, total := tensor.View[float32](r.partial.of(scratch)), tensor.View[float64](r.total.of(scratch))
	if len(total) == 1 {
		total[0] = reduceAll(r.kind, total[0], partial)
	} else {
		merge(r.kind, total, partial)
	}
}
