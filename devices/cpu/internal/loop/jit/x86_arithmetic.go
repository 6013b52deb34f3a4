package jit

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
)

var (
	binaryOps = [...]struct {
		opcode   avxOpcode
		commutes bool
	}{
		vector.Add:    {VADDPS, true},
		vector.Sub:    {VSUBPS, false},
		vector.Mul:    {VMULPS, true},
		vector.Div:    {VDIVPS, false},
		vector.Max:    {VMAXPS, false},
		vector.Min:    {VMINPS, false},
		vector.And:    {VANDPS, true},
		vector.Or:     {VORPS, true},
		vector.Xor:    {VXORPS, true},
		vector.AddInt: {VPADDD, true},
		vector.SubInt: {VPSUBD, false},
	}
	fusedOps = [...]struct{ overFactor, overAddend avxOpcode }{
		vector.MulAdd:    {VFMADD213PS, VFMADD231PS},
		vector.MulSub:    {VFMSUB213PS, VFMSUB231PS},
		vector.NegMulAdd: {VFNMADD213PS, VFNMADD231PS},
	}
	shifts     = [...]avxShift{vector.ShiftLeft: VPSLLD, vector.ShiftRight: VPSRLD, vector.ShiftSigned: VPSRAD}
	predicates = [...]byte{vector.Equal: 0, vector.Less: 1, vector.LessEqual: 2, vector.NotEqual: 4}
	roundings  = [...]byte{vector.ToEven: 8, vector.Down: 9, vector.Up: 10}
)

func (g *generator) instruction(v vector.Value, in *vector.Instr) {
	regs, x, y := g.regs, in.Args[0], in.Args[1]
	switch in.Op {
	case vector.Const:
		g.Set(AX, in.Imm)
		g.Vector(avxInstr{Op: VMOVD, Reg: temporary, Right: AX.Direct()})
		g.unary(VBROADCASTSS, regs.result(v), temporary.Direct())
	case vector.Load:
		g.load(regs.result(v), int(in.Imm), int(in.Way))
	case vector.Broadcast:
		g.broadcast(regs.result(v), int(in.Imm))
	case vector.Store:
		g.store(int(in.Imm), int(in.Way), regs.register(x))
	case vector.StoreLane:
		g.Vector(avxInstr{Op: VMOVSSStore, Reg: regs.register(x), Right: g.row(int(in.Imm))})
	case vector.Variable:
		regs.inherit(v, x)
	case vector.Assign:
		regs.assign(x, y)
	case vector.Active:
		g.active(v, x, y)
	case vector.Choose:
		g.choose(v, in)
	case vector.MulAdd, vector.MulSub, vector.NegMulAdd:
		g.fused(v, in)
	default:
		if in.Op.Arity() == 1 {
			src := regs.register(x)
			g.lanewise(in, regs.result(v), src)
			return
		}
		op := binaryOps[in.Op]
		if op.commutes && !regs.inRegister(x) {
			x, y = y, x
		}
		left, right := regs.register(x), regs.operand(y)
		g.binary(op.opcode, regs.result(v), left, right)
	}
}

// lanewise emits an instruction of one argument.
func (g *generator) lanewise(in *vector.Instr, dst, src vectorReg) {
	switch in.Op {
	case vector.Sqrt:
		g.unary(VSQRTPS, dst, src.Direct())
	case vector.IntToFloat:
		g.unary(VCVTDQ2PS, dst, src.Direct())
	case vector.Round:
		g.Vector(avxInstr{Op: VROUNDPS, Width: g.width, Reg: dst, Right: src.Direct(), Byte: roundings[in.Imm]})
	case vector.RoundFloat16:
		g.unary(VCVTPS2PHStore, src, temporary.Direct())
		g.unary(VCVTPH2PS, dst, temporary.Direct())
	case vector.Swap:
		g.swap(dst, src, in.Imm)
	default:
		g.VectorShift(shifts[in.Op], g.width, dst, src, byte(in.Imm))
	}
}

func (g *generator) swap(dst, src vectorReg, distance uint32) {
	const neighbours, halves = 0b10_11_00_01, 0b01_00_11_10 // orders of four parts
	in := avxInstr{Op: VPERMILPS, Width: g.width, Reg: dst, Right: src.Direct(), Byte: neighbours}
	if distance == 2 || distance == 8 {
		in.Byte = halves
	}
	switch {
	case distance < 4:
	case g.width == ZMM:
		in.Op, in.Left = VSHUFF32X4, src
	default:
		in.Op, in.Left, in.Byte = VPERM2F128, src, 1
	}
	g.Vector(in)
}

// fused picks the form that overwrites an argument which is not needed again, if there is one.
func (g *generator) fused(v vector.Value, in *vector.Instr) {
	regs, op := g.regs, fusedOps[in.Op]
	x, y, addend := in.Args[0], in.Args[1], in.Args[2]
	spare := func(arg vector.Value) bool { return regs.inRegister(arg) && regs.expendable(arg) }
	if spare(y) || !regs.inRegister(x) {
		x, y = y, x
	}
	if spare(x) {
		left, right := regs.register(y), regs.operand(addend)
		g.binary(op.overFactor, regs.inherit(v, x), left, right)
		return
	}
	left, right := regs.register(x), regs.operand(y)
	g.binary(op.overAddend, regs.inherit(v, addend), left, right)
}

func (g *generator) isZero(v vector.Value) bool {
	return g.Instrs[v].Op == vector.Const && g.Instrs[v].Imm == 0
}

func (g *generator) choose(v vector.Value, in *vector.Instr) {
	mask := temporary
	if g.width == ZMM {
		mask = testMask
	}
	left, right := g.regs.register(in.Args[0]), g.regs.operand(in.Args[1])
	g.Vector(avxInstr{Op: VCMPPS, Width: g.width, Reg: mask, Left: left, Right: right, Byte: predicates[in.Imm]})
	g.blend(v, mask, in.Args[2], in.Args[3])
}

func (g *generator) active(v, x, otherwise vector.Value) {
	switch {
	case !g.inTail:
		g.regs.inherit(v, x)
	case g.width == ZMM:
		g.blend(v, tailMask, x, otherwise)
	default:
		g.move(temporary, tailVector)
		g.blend(v, temporary, x, otherwise)
	}
}

// blend makes v of then where the mask is set, and of otherwise elsewhere.
func (g *generator) blend(v vector.Value, mask vectorReg, then, otherwise vector.Value) {
	regs := g.regs
	in := avxInstr{Width: g.width}
	switch {
	case g.isZero(otherwise) && g.width == ZMM:
		in.Op, in.Right, in.Mask, in.Zero = VMOVUPS, regs.operand(then), mask, true
	case g.width == ZMM:
		in.Op, in.Left, in.Right, in.Mask = VBLENDMPS, regs.register(otherwise), regs.operand(then), mask
	case g.isZero(otherwise):
		in.Op, in.Left, in.Right = VANDPS, mask, regs.operand(then)
	case g.isZero(then):
		in.Op, in.Left, in.Right = VANDNPS, mask, regs.operand(otherwise)
	default:
		in.Op, in.Left, in.Right, in.Byte = VBLENDVPS, regs.register(otherwise), regs.operand(then), byte(mask)<<4
	}
	in.Reg = regs.result(v)
	g.Vector(in)
}
