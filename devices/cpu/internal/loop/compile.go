package loop

import (
	"fmt"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// workPerTask is the least work, in the units of cost, that repays handing it to a thread.
	workPerTask = 1 << 17
	// minHoistedRows is the fewest rows that repay computing per-column values beforehand.
	minHoistedRows = 8
)

// Compile returns a kernel that runs spec on up to that many threads, with the instructions of
// level. It keeps no part of spec. Kernels with the same program share their code, whatever their
// sizes. Close the kernel to release it.
func Compile(spec Spec, level isa.Level, threads int) (*Kernel, error) {
	target, err := newTarget(level)
	if err != nil {
		return nil, err
	}
	outputs := len(spec.Outputs)
	spec, locations := spec.splitParts()
	types := spec.operandTypes()
	if err := spec.check(types, locations); err != nil {
		return nil, fmt.Errorf("loop: %w", err)
	}
	k := &Kernel{inputs: len(spec.Inputs), outputs: outputs, operands: make([]operand, len(types))}
	for i, t := range types {
		at, size := locations[i], t.DType.Size()
		k.operands[i] = operand{dtype: t.DType, elementBytes: size, bytes: at.extent(t.Shape.Size()) * size, location: at}
	}
	if spec.Shape.Size() == 0 || len(spec.Outputs) == 0 {
		k.planEmpty(spec)
		return k, nil
	}

	tasks := max(1, min(threads, spec.Shape.Size()*cost(spec)/workPerTask))
	k.geometry = newGeometry(spec.Shape, types, locations, k.inputs, tasks)
	k.planStages(k.planBody(spec), target)
	k.tasks = make([]task, min(tasks, k.blocks))
	for i := range k.tasks {
		// Whole cache lines keep the tasks from writing to the same ones.
		views := len(types) + len(k.hoisted)
		k.tasks[i].views = make([]expr.Operand, views, roundUp(views, 2))
		k.tasks[i].offsets = make([]int, len(types), roundUp(len(types), 8))
	}
	return k, nil
}

// cost estimates the time of one element, in simple instructions.
func cost(spec Spec) int {
	total := 4 * len(spec.Outputs)
	for _, in := range spec.Program {
		switch in.Op {
		case expr.Const:
		case expr.Input:
			if spec.Inputs[in.Input].Shape.Size() == spec.Shape.Size() {
				total += 4
			}
		case expr.Div, expr.Sqrt, expr.Rsqrt:
			total += 6
		case expr.Exp, expr.Log, expr.Log1p, expr.Tanh, expr.Sigmoid, expr.Erf:
			total += 20
		case expr.Pow, expr.Sin, expr.Cos:
			total += 200
		default:
			total++
		}
	}
	return total
}

// reserve sets aside part of each task's scratch.
func (k *Kernel) reserve(bytes int) span {
	s := span{k.taskBytes, k.taskBytes + bytes}
	k.taskBytes += roundUp(bytes, cacheLine)
	return s
}

// planEmpty leaves only the reductions, which give their identity.
func (k *Kernel) planEmpty(spec Spec) {
	for i, out := range spec.Outputs {
		if out.Reduction != Store {
			k.reductions = append(k.reductions, reduction{kind: out.Reduction, operand: k.inputs + i})
		}
	}
}

// planBody returns what runs on a block, and plans the reductions that span blocks.
func (k *Kernel) planBody(spec Spec) expr.Body {
	body := expr.Body{Program: spec.Program, Operands: make([]expr.Format, len(k.operands))}
	for i := range k.operands {
		op := &k.operands[i]
		body.Operands[i] = expr.Format{DType: op.dtype, Layout: k.layout(i)}
		op.rowStride = k.rows.strides[i] * op.elementBytes * k.fold
	}
	for i, out := range spec.Outputs {
		index := k.inputs + i
		if out.Reduction != Store {
			body.Operands[index] = k.planReduction(out.Reduction, index)
		}
		body.Outputs = append(body.Outputs, expr.Output{Value: out.Value, Operand: index, Reduction: out.Reduction})
	}
	return body.Simplify()
}

// planReduction returns the format in which the engine writes a reduction.
func (k *Kernel) planReduction(kind Reduction, index int) expr.Format {
	op, layout := &k.operands[index], k.layout(index)
	if k.withinBlock(index) {
		switch {
		case layout == expr.Full, layout == expr.PerRow && op.dtype == tensor.Float32:
			return expr.Format{DType: op.dtype, Layout: layout}
		case layout == expr.PerColumn && op.dtype == tensor.Float32 && k.fold == 1:
			k.inPlace = append(k.inPlace, reduction{kind: kind, operand: index})
			return expr.Format{DType: op.dtype, Layout: layout}
		}
	}
	width := k.fold * k.blockColumns
	r := reduction{kind: kind, operand: index, layout: layout}
	switch layout {
	case expr.Full:
		r.partial, op.rowStride = k.reserve(4*k.blockRows*k.blockColumns), 4*width
	case expr.PerRow:
		r.partial, op.rowStride = k.reserve(4*k.blockRows), 4
	default:
		r.partial, r.layout = k.reserve(4*width), expr.PerColumn
	}
	r.total = k.reserve(8 * op.bytes / op.elementBytes)
	op.inScratch = true
	k.reductions = append(k.reductions, r)
	return expr.Format{DType: tensor.Float32, Layout: r.layout}
}

// planStages moves work that repeats out of the body, and finds an engine for each part.
func (k *Kernel) planStages(body expr.Body, target target) {
	engineBytes := 0
	engine := func(b expr.Body) expr.Engine {
		e := target.engine(b)
		engineBytes = max(engineBytes, e.ScratchBytes())
		return e
	}
	hoist := func(layout expr.Layout, elements int, pick func(op expr.Op) bool) expr.Engine {
		layouts, program := body.Layouts(), body.Program
		first, rest, ok := body.Hoist(layout, func(v int) bool { return layouts[v] == layout && pick(program[v].Op) })
		if !ok {
			return nil
		}
		for range first.Outputs {
			k.hoisted = append(k.hoisted, k.reserve(4*elements))
		}
		body = rest
		return engine(first)
	}
	// Engines hoist scalars themselves, but a slow one would have the whole body interpreted.
	k.scalarStage = hoist(expr.Scalar, 1, expr.Op.Slow)
	if k.fold > 1 || k.blockRows >= minHoistedRows {
		k.columnStage = hoist(expr.PerColumn, k.fold*k.blockColumns, func(op expr.Op) bool { return k.fold > 1 || op != expr.Input })
	}
	k.mainStage = engine(body)
	if k.stackStage = k.planStack(body, target); k.stackStage != nil {
		engineBytes = max(engineBytes, k.stackStage.ScratchBytes())
	}
	k.engineScratch = k.reserve(engineBytes)
}
