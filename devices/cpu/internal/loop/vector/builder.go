package vector

import "math"

// builder appends instructions, each distinct one once and in the earliest stage that it can run.
type builder struct {
	instrs   []Instr
	known    map[Instr]Value
	earliest Stage // for new instructions
}

// at appends an instruction that runs in stage, or later if an argument does.
func (b *builder) at(stage Stage, op Op, imm uint32, args ...Value) Value {
	in := Instr{Op: op, Stage: max(stage, b.earliest), Imm: imm}
	for i, arg := range args {
		in.Args[i], in.Stage = arg, max(in.Stage, b.instrs[arg].Stage)
	}
	return b.add(in)
}

func (b *builder) add(in Instr) Value {
	v, ok := b.known[in]
	if !ok {
		v = Value(len(b.instrs))
		b.instrs, b.known[in] = append(b.instrs, in), v
	}
	return v
}

func (b *builder) op(op Op, args ...Value) Value { return b.at(Once, op, 0, args...) }

func (b *builder) with(op Op, x Value, imm uint32) Value { return b.at(Once, op, imm, x) }

func (b *builder) bits(bits uint32) Value { return b.at(Once, Const, bits) }

func (b *builder) float(x float32) Value { return b.bits(math.Float32bits(x)) }

func (b *builder) choose(x Value, test Comparison, y, then, otherwise Value) Value {
	return b.at(Once, Choose, test, x, y, then, otherwise)
}

// extremum is Max or Min that is NaN when either argument is.
func (b *builder) extremum(op Op, x, y Value) Value {
	switch {
	case b.isNumber(x):
		return b.op(op, x, y)
	case b.isNumber(y):
		return b.op(op, y, x)
	}
	return b.choose(x, NotEqual, x, x, b.op(op, x, y))
}

func (b *builder) isNumber(v Value) bool {
	return b.instrs[v].Op == Const && b.instrs[v].Imm&^signBit <= infinityBits
}
