package expr

import (
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// rewrite rebuilds the program. For each instruction, with its arguments already renumbered, emit
// returns the value of the new program that stands for it.
func (b Body) rewrite(emit func(p *Program, old int, in Instr) Value) Body {
	program := make(Program, 0, len(b.Program))
	renamed := make([]Value, len(b.Program))
	for i, in := range b.Program {
		for n, arg := range in.Args[:in.Op.Arity()] {
			in.Args[n] = renamed[arg]
		}
		renamed[i] = emit(&program, i, in)
	}
	outputs := slices.Clone(b.Outputs)
	for i := range outputs {
		outputs[i].Value = renamed[outputs[i].Value]
	}
	return Body{Operands: b.Operands, Program: program, Outputs: outputs}
}

// live marks the values that the outputs need, without looking behind those that stop picks.
func (b Body) live(stop func(value int) bool) []bool {
	live := make([]bool, len(b.Program))
	for _, out := range b.Outputs {
		live[out.Value] = true
	}
	for i, in := range slices.Backward(b.Program) {
		if live[i] && !stop(i) {
			for _, arg := range in.Args[:in.Op.Arity()] {
				live[arg] = true
			}
		}
	}
	return live
}

// Simplify turns small constant powers into products and drops what no output needs.
func (b Body) Simplify() Body {
	live := b.live(func(int) bool { return false })
	return b.rewrite(func(p *Program, old int, in Instr) Value {
		if !live[old] {
			return -1
		}
		if in.Op == Pow && (*p)[in.Args[1]].Op == Const {
			switch x := in.Args[0]; (*p)[in.Args[1]].Const {
			case -1:
				return p.Apply(Div, p.Const(1), x)
			case 1:
				return x
			case 2:
				return p.Apply(Mul, x, x)
			case 3:
				return p.Apply(Mul, p.Apply(Mul, x, x), x)
			}
		}
		return p.Append(in)
	})
}

// Hoist splits b in two. The first body stores the values that pick chooses in new float32
// operands, appended to b's; the second reads them back with the given layout. It reports false,
// and splits nothing, if the outputs need no such value.
func (b Body) Hoist(layout Layout, pick func(value int) bool) (first, rest Body, ok bool) {
	live := b.live(pick)
	first = Body{Operands: slices.Clip(b.Operands), Program: b.Program}
	formats := slices.Clip(b.Operands)
	rest = b.rewrite(func(p *Program, old int, in Instr) Value {
		switch {
		case !live[old]:
			return -1
		case !pick(old):
			return p.Append(in)
		}
		operand := len(formats)
		first.Outputs = append(first.Outputs, Output{Value: Value(old), Operand: operand})
		first.Operands = append(first.Operands, Format{tensor.Float32, Full})
		formats = append(formats, Format{tensor.Float32, layout})
		return p.Input(operand)
	})
	if len(first.Outputs) == 0 {
		return Body{}, b, false
	}
	rest.Operands = formats
	return first.Simplify(), rest, true
}
