package loop

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// reduction is an output gathered in three steps, each in a fixed order: the engine reduces a
// block in float32, a task adds up its blocks in float64, and the caller adds up the tasks.
type reduction struct {
	kind    Reduction
	operand int
	layout  expr.Layout // of partial
	partial span        // float32, one block's result
	total   span        // float64, shaped like the output
}

// gather merges a block's result into its task's total.
func (k *Kernel) gather(r *reduction, t *task, rows, columns int, scratch []byte) {
	partial := tensor.View[float32](r.partial.of(scratch))
	total := tensor.View[float64](r.total.of(scratch))[t.offsets[r.operand]:]
	switch k.layout(r.operand) {
	case expr.Scalar:
		total[0] = reduceAll(r.kind, total[0], partial)
	case expr.PerRow:
		merge(r.kind, total, partial[:rows])
	case expr.PerColumn:
		for group := range k.fold {
			merge(r.kind, total, partial[group*columns:][:columns])
		}
	case expr.Full:
		for row := range rows {
			merge(r.kind, total[row*k.rows.strides[r.operand]:], partial[row*k.blockColumns:][:columns])
		}
	}
}

// finish merges the tasks' totals into the output.
func (k *Kernel) finish(r *reduction) {
	op := &k.operands[r.operand]
	out := tensor.Tensor{DType: op.dtype, Data: op.data[:op.bytes]}
	if len(k.tasks) == 0 {
		identity := float64(r.kind.Identity())
		if op.dtype == tensor.Bool {
			identity = max(identity, 0) // the least bool is false
		}
		for i := range op.bytes / op.elementBytes {
			out.Set(i, identity)
		}
		return
	}
	total := tensor.View[float64](r.total.of(k.scratch))
	for task := 1; task < len(k.tasks); task++ {
		merge(r.kind, total, tensor.View[float64](r.total.of(k.taskScratch(task))))
	}
	setAll(op.dtype, out.Data, total)
}

// setAll writes total to the start of data.
func setAll(dtype tensor.DType, data []byte, total []float64) {
	if dtype == tensor.Float32 {
		values := tensor.View[float32](data)
		for i, x := range total {
			values[i] = float32(x)
		}
		return
	}
	if dtype == tensor.BFloat16 {
		values := tensor.View[uint16](data)
		for i, x := range total {
			values[i] = tensor.ToBFloat16(float32(x))
		}
		return
	}
	out := tensor.Tensor{DType: dtype, Data: data}
	for i, x := range total {
		out.Set(i, x)
	}
}

func merge[T float32 | float64](kind Reduction, total []float64, values []T) {
	total = total[:len(values)]
	switch kind {
	case Sum:
		for i, x := range values {
			total[i] += float64(x)
		}
	case Max:
		for i, x := range values {
			total[i] = max(total[i], float64(x))
		}
	case Min:
		for i, x := range values {
			total[i] = min(total[i], float64(x))
		}
	}
}

func reduceAll(kind Reduction, total float64, values []float32) float64 {
	for _, x := range values {
		switch kind {
		case Sum:
			total += float64(x)
		case Max:
			total = max(total, float64(x))
		case Min:
			total = min(total, float64(x))
		}
	}
	return total
}

func fill[T float32 | float64](values []T, x T) {
	if x == 0 {
		clear(values)
		return
	}
	for i := range values {
		values[i] = x
	}
}
