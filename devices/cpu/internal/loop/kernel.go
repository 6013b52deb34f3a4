package loop

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Kernel is a compiled loop. It serves one Run at a time; separate kernels may run at once.
type Kernel struct {
	geometry
	inputs   int
	outputs  int       // the caller's, where a concatenation counts once
	operands []operand // the inputs, then the outputs

	// The first two stages may be nil. They fill the hoisted operands, which follow the outputs.
	scalarStage, columnStage, mainStage expr.Engine
	stackStage                          expr.Engine // may be nil; see stack.go
	hoisted                             []span
	reductions                          []reduction // gathered in scratch
	inPlace                             []reduction // gathered per column in the output itself

	tasks         []task
	taskBytes     int
	engineScratch span
	scratch       []byte // during Run

	prepared, closed bool
}

type operand struct {
	location
	dtype        tensor.DType
	elementBytes int
	bytes        int
	rowStride    int    // in bytes, between the rows that the main stage sees
	inScratch    bool   // the main stage writes a partial result instead
	data         []byte // during Run
}

// task is the state of one thread's share of the blocks.
type task struct {
	views   []expr.Operand
	offsets []int
}

// span is a part of a task's scratch.
type span struct{ begin, end int }

func (s span) of(scratch []byte) []byte { return scratch[s.begin:s.end] }

// ScratchBytes returns the size of the working memory that Run needs. Its contents do not matter,
// and kernels that do not run at once may share it.
func (k *Kernel) ScratchBytes() int {
	if k.taskBytes == 0 {
		return 0
	}
	return len(k.tasks)*k.taskBytes + cacheLine - 1
}

// Run computes the outputs and allocates nothing. Buffers are aligned for their dtype, and may be
// longer than needed. A stored output may be the very memory of an input of the same shape and
// element size; no other output may overlap anything. With a nil pool the caller does all the
// work, in the same order.
func (k *Kernel) Run(pool *parallel.Pool, inputs, outputs [][]byte, scratch []byte) error {
	if err := k.Begin(inputs, outputs, scratch); err != nil {
		return err
	}
	if pool != nil && len(k.tasks) > 1 {
		pool.Run(len(k.tasks), (*job)(k))
	} else {
		for i := range k.tasks {
			k.RunTask(i)
		}
	}
	k.Finish()
	return nil
}

// Begin starts a Run whose tasks the caller shares out itself: it calls RunTask for each, in any order or at once, and then Finish.
func (k *Kernel) Begin(inputs, outputs [][]byte, scratch []byte) error {
	if !k.prepared {
		if err := k.prepare(); err != nil {
			return fmt.Errorf("loop: %w", err)
		}
	}
	if err := k.bind(inputs, outputs, scratch); err != nil {
		return fmt.Errorf("loop: %w", err)
	}
	return nil
}

// Tasks returns how many tasks a run has.
func (k *Kernel) Tasks() int { return len(k.tasks) }

// Finish completes the reductions.
func (k *Kernel) Finish() {
	for i := range k.reductions {
		k.finish(&k.reductions[i])
	}
}

// Close releases the kernel's code, and its hold on the buffers of the last Run. It must not be
// called during Run. Closing twice is harmless.
func (k *Kernel) Close() {
	for _, stage := range k.stages() {
		if stage != nil {
			stage.Close()
		}
	}
	*k = Kernel{closed: true}
}

func (k *Kernel) stages() [4]expr.Engine {
	return [4]expr.Engine{k.scalarStage, k.columnStage, k.stackStage, k.mainStage}
}

func (k *Kernel) prepare() error {
	if k.closed {
		return errors.New("the kernel is closed")
	}
	for _, stage := range k.stages() {
		if stage == nil {
			continue
		}
		if err := stage.Prepare(); err != nil {
			return err
		}
	}
	k.prepared = true
	return nil
}

// bind checks the buffers, which generated code cannot, and keeps them for the tasks.
func (k *Kernel) bind(inputs, outputs [][]byte, scratch []byte) error {
	if len(inputs) != k.inputs || len(outputs) != k.outputs {
		return fmt.Errorf("got %d inputs and %d outputs, want %d and %d", len(inputs), len(outputs), k.inputs, k.outputs)
	}
	for i := range k.operands {
		op := &k.operands[i]
		if i < len(inputs) {
			op.data = inputs[i]
		} else {
			op.data = outputs[op.buffer-len(inputs)]
		}
		if len(op.data) < op.bytes {
			return fmt.Errorf("%s has %d bytes, want %d", operandName(op.buffer, k.inputs), len(op.data), op.bytes)
		}
	}
	if len(scratch) < k.ScratchBytes() {
		return fmt.Errorf("the scratch has %d bytes, want %d", len(scratch), k.ScratchBytes())
	}
	if k.taskBytes > 0 {
		k.scratch = scratch[-uintptr(unsafe.Pointer(&scratch[0]))%cacheLine:]
	}
	return nil
}

// job keeps Do out of Kernel's methods.
type job Kernel

func (j *job) Do(task, _ int) { (*Kernel)(j).RunTask(task) }

func (k *Kernel) taskScratch(task int) []byte { return k.scratch[task*k.taskBytes:] }

// RunTask runs one share of the blocks, after Begin.
func (k *Kernel) RunTask(index int) {
	t, scratch := &k.tasks[index], k.taskScratch(index)
	for i := range k.reductions {
		r := &k.reductions[i]
		fill(tensor.View[float64](r.total.of(scratch)), float64(r.kind.Identity()))
	}
	if k.blocks == 1 { // most loops of a step; spare them the divisions
		k.runBlock(t, k.rows.length, k.columns.length, scratch)
		return
	}
	for b, end := index*k.blocks/len(k.tasks), (index+1)*k.blocks/len(k.tasks); b < end; b++ {
		rows, columns := k.locate(b, t.offsets)
		k.runBlock(t, rows, columns, scratch)
	}
}

func (k *Kernel) runBlock(t *task, rows, columns int, scratch []byte) {
	for i := range k.operands {
		if op := &k.operands[i]; !op.inScratch {
			t.views[i] = expr.Operand{Data: op.data[(op.Offset+t.offsets[i])*op.elementBytes:], RowStride: op.rowStride}
		}
	}
	for i, s := range k.hoisted {
		t.views[len(k.operands)+i] = expr.Operand{Data: s.of(scratch), RowStride: 4 * columns}
	}
	for i := range k.inPlace {
		r := &k.inPlace[i]
		fill(tensor.View[float32](t.views[r.operand].Data[:4*columns]), r.kind.Identity())
	}
	for i := range k.reductions {
		r := &k.reductions[i]
		t.views[r.operand] = expr.Operand{Data: r.partial.of(scratch), RowStride: k.operands[r.operand].rowStride}
		if r.layout == expr.PerColumn {
			fill(tensor.View[float32](r.partial.of(scratch)), r.kind.Identity())
		}
	}

	work := k.engineScratch.of(scratch)
	if k.scalarStage != nil {
		k.scalarStage.Run(1, 1, t.views, work)
	}
	if k.columnStage != nil {
		k.columnStage.Run(k.fold, columns, t.views, work)
	}
	switch left := k.runStacked(t, rows, columns, work); {
	case left == 0:
	case k.fold == 1:
		k.mainStage.Run(left, columns, t.views, work)
	default:
		k.runFolded(t, left, columns, work)
	}

	for i := range k.reductions {
		k.gather(&k.reductions[i], t, rows, columns, scratch)
	}
}

// runFolded runs the rows in groups, and those left over as one shorter row.
func (k *Kernel) runFolded(t *task, rows, columns int, work []byte) {
	groups, rest := rows/k.fold, rows%k.fold
	if groups > 0 {
		k.mainStage.Run(groups, k.fold*columns, t.views, work)
	}
	if rest == 0 {
		return
	}
	for i := range k.operands {
		view := &t.views[i]
		view.Data = view.Data[groups*view.RowStride:]
	}
	k.mainStage.Run(1, rest*columns, t.views, work)
}
