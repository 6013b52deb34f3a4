package vector

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

const notLowered Value = -1

// lowering emits each value when it is first needed, which keeps few alive at once.
type lowering struct {
	builder
	body    expr.Body
	layouts []expr.Layout
	uses    []int
	lowered []Value
	widths  []width
	row     uint8 // of a stack

	rowReductions []rowReduction
}

// Lower translates a body without slow ops for vectors of that many lanes, one vector at a time.
func Lower(body expr.Body, lanes int) Program {
	return Program{Operands: body.Operands, Instrs: lower(body, lanes).instrs, Ways: 1}
}

func newLowering(body expr.Body) *lowering {
	l := &lowering{
		builder: builder{known: make(map[Instr]Value, 2*len(body.Program))},
		body:    body,
		layouts: body.Layouts(),
		widths:  widthsOf(body),
		uses:    make([]int, len(body.Program)),
		lowered: make([]Value, len(body.Program)),
	}
	l.startRow(0)
	for _, in := range body.Program {
		for _, arg := range in.Args[:in.Op.Arity()] {
			l.uses[arg]++
		}
	}
	for _, out := range body.Outputs {
		l.uses[out.Value]++
	}
	return l
}

// startRow forgets what has been lowered. The builder finds again whatever does not depend on the row.
func (l *lowering) startRow(row uint8) {
	l.row = row
	for i := range l.lowered {
		l.lowered[i] = notLowered
	}
}

func lower(body expr.Body, lanes int) *lowering {
	l := newLowering(body)
	stored := make([]Value, len(body.Outputs))
	for i, out := range body.Outputs {
		switch x, format := l.value(out.Value), body.Operands[out.Operand]; format.Layout {
		case expr.PerRow:
			l.reduceRow(out, x, lanes)
		case expr.PerColumn:
			l.reduceColumn(out, x)
		default:
			stored[i] = l.narrow(out.Value, format.DType)
		}
	}
	l.store(stored)
	return l
}

// store writes the Full outputs. They come last, since one may overwrite an input that another output still needs.
func (l *lowering) store(values []Value) {
	for i, out := range l.body.Outputs {
		if l.body.Operands[out.Operand].Layout == expr.Full {
			l.add(Instr{Op: Store, Stage: Columns, Way: l.row, Imm: uint32(out.Operand), Args: [4]Value{values[i]}})
		}
	}
}

func (l *lowering) reduceColumn(out expr.Output, x Value) {
	total := l.at(Columns, Load, uint32(out.Operand))
	l.at(Columns, Store, uint32(out.Operand), l.combine(out.Reduction, x, total))
}

func (l *lowering) combine(reduction expr.Reduction, x, total Value) Value {
	switch reduction {
	case expr.ReduceMax:
		return l.extremum(Max, x, total)
	case expr.ReduceMin:
		return l.extremum(Min, x, total)
	}
	return l.op(Add, x, total)
}

func (l *lowering) reduceRow(out expr.Output, x Value, lanes int) {
	identity := l.float(out.Reduction.Identity())
	total := l.at(RowStart, Variable, uint32(out.Operand), identity)
	active := l.at(Columns, Active, uint32(out.Operand), x, identity)
	assign := l.op(Assign, total, l.combine(out.Reduction, active, total))
	l.rowReductions = append(l.rowReductions, rowReduction{kind: out.Reduction, x: x, total: total, first: active, last: assign})
	for distance := lanes / 2; distance > 0; distance /= 2 {
		total = l.combine(out.Reduction, l.at(RowEnd, Swap, uint32(distance), total), total)
	}
	l.at(RowEnd, StoreLane, uint32(out.Operand), total)
}

func (l *lowering) read(operand int) Value {
	var x Value
	format := l.body.Operands[operand]
	switch format.Layout {
	case expr.Scalar:
		x = l.at(Once, Broadcast, uint32(operand))
	case expr.PerRow:
		x = l.at(RowStart, Broadcast, uint32(operand))
	case expr.PerColumn:
		x = l.at(Columns, Load, uint32(operand))
	default:
		x = l.add(Instr{Op: Load, Stage: Columns, Way: l.row, Imm: uint32(operand)})
	}
	switch format.DType {
	case tensor.BFloat16:
		return l.with(ShiftLeft, x, 16)
	case tensor.Bool:
		return l.op(IntToFloat, x)
	}
	return x
}

// narrow returns the lanes that Store turns into v as dtype.
func (l *lowering) narrow(v expr.Value, dtype tensor.DType) Value {
	x := l.value(v)
	switch dtype {
	case tensor.BFloat16:
		return l.with(ShiftRight, l.bfloat16(v), 16)
	case tensor.Bool:
		return l.choose(x, NotEqual, l.float(0), l.bits(1), l.bits(0))
	}
	return x
}

func (l *lowering) value(v expr.Value) Value {
	if l.lowered[v] == notLowered {
		l.lowered[v] = l.instruction(v)
	}
	return l.lowered[v]
}

var comparisons = map[expr.Op]Comparison{expr.Equal: Equal, expr.NotEqual: NotEqual, expr.Less: Less, expr.LessEqual: LessEqual}

func (l *lowering) instruction(v expr.Value) Value {
	in := l.body.Program[v]
	if _, ok := comparisons[in.Op]; ok {
		return l.where(v, l.float(1), l.float(0))
	}
	switch in.Op {
	case expr.Input:
		return l.read(in.Input)
	case expr.Const:
		return l.float(in.Const)
	case expr.Select:
		return l.where(in.Args[0], l.value(in.Args[1]), l.value(in.Args[2]))
	case expr.RoundBFloat16:
		return l.op(And, l.bfloat16(in.Args[0]), l.bits(upperHalf))
	case expr.Add:
		return l.sum(v, Add, MulAdd, MulAdd)
	case expr.Sub:
		return l.sum(v, Sub, MulSub, NegMulAdd)
	}
	if in.Op.Arity() == 1 {
		return l.unary(in.Op, l.value(in.Args[0]))
	}
	return l.binary(in.Op, l.value(in.Args[0]), l.value(in.Args[1]))
}

// where selects by a condition. A comparison goes straight into the choice, and is never a bool.
func (l *lowering) where(condition expr.Value, then, otherwise Value) Value {
	in := l.body.Program[condition]
	if test, ok := comparisons[in.Op]; ok {
		left, right := l.body.Program[in.Args[0]], l.body.Program[in.Args[1]]
		if test == Less && left.Op == expr.Const && left.Const == 0 && right.Op == expr.Relu {
			in.Args[1] = right.Args[0] // the same test, which spares a gradient the relu
		}
		return l.choose(l.value(in.Args[0]), test, l.value(in.Args[1]), then, otherwise)
	}
	return l.choose(l.value(condition), NotEqual, l.float(0), then, otherwise)
}

// sum emits plain, or the fused op for a product on its left or right. A product that has another
// use is not fused, so that every use sees one value, nor is one that can be hoisted.
func (l *lowering) sum(v expr.Value, plain, left, right Op) Value {
	args := l.body.Program[v].Args
	for side, fused := range [...]Op{left, right} {
		product := args[side]
		hoisted := l.layouts[product]&expr.PerColumn == 0 && l.layouts[product] != l.layouts[v]
		if in := l.body.Program[product]; in.Op == expr.Mul && l.uses[product] == 1 && !hoisted {
			return l.op(fused, l.value(in.Args[0]), l.value(in.Args[1]), l.value(args[1-side]))
		}
	}
	return l.op(plain, l.value(args[0]), l.value(args[1]))
}

func (b *builder) unary(op expr.Op, x Value) Value {
	switch op {
	case expr.Neg:
		return b.neg(x)
	case expr.Abs:
		return b.abs(x)
	case expr.Sign:
		return b.sign(x)
	case expr.Sqrt:
		return b.op(Sqrt, x)
	case expr.Rsqrt:
		return b.op(Div, b.float(1), b.op(Sqrt, x))
	case expr.Exp:
		return b.exp(x)
	case expr.Log:
		return b.log(x)
	case expr.Log1p:
		return b.log1p(x)
	case expr.Tanh:
		return b.tanh(x)
	case expr.Sigmoid:
		return b.sigmoid(x)
	case expr.Erf:
		return b.erf(x)
	case expr.Floor:
		return b.with(Round, x, Down)
	case expr.Ceil:
		return b.with(Round, x, Up)
	case expr.Round:
		return b.with(Round, x, ToEven)
	case expr.Relu:
		return b.op(Max, b.float(0), x)
	case expr.IsFinite:
		return b.choose(b.abs(x), Less, b.bits(infinityBits), b.float(1), b.float(0))
	case expr.Not:
		return b.choose(x, Equal, b.float(0), b.float(1), b.float(0))
	default: // expr.RoundFloat16
		return b.op(RoundFloat16, x)
	}
}

func (b *builder) binary(op expr.Op, x, y Value) Value {
	switch op {
	case expr.Mul, expr.And:
		return b.op(Mul, x, y)
	case expr.Div:
		return b.op(Div, x, y)
	case expr.Maximum:
		return b.extremum(Max, x, y)
	case expr.Minimum:
		return b.extremum(Min, x, y)
	default: // expr.Or
		return b.op(Max, x, y)
	}
}
