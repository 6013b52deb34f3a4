package x86

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/x86/asm"
)

var (
	binaryOps = [...]struct {
		opcode   asm.Opcode
		commutes bool
	}{
		vector.Add:    {asm.VADDPS, true},
		vector.Sub:    {asm.VSUBPS, false},
		vector.Mul:    {asm.VMULPS, true},
		vector.Div:    {asm.VDIVPS, false},
		vector.Max:    {asm.VMAXPS, false},
		vector.Min:    {asm.VMINPS, false},
		vector.And:    {asm.VANDPS, true},
		vector.Or:     {asm.VORPS, true},
		vector.Xor:    {asm.VXORPS, true},
		vector.AddInt: {asm.VPADDD, true},
		vector.SubInt: {asm.VPSUBD, false},
	}
	fusedOps = [...]struct{ overFactor, overAddend asm.Opcode }{
		vector.MulAdd:    {asm.VFMADD213PS, asm.VFMADD231PS},
		vector.MulSub:    {asm.VFMSUB213PS, asm.VFMSUB231PS},
		vector.NegMulAdd: {asm.VFNMADD213PS, asm.VFNMADD231PS},
	}
	shifts     = [...]asm.Shift{vector.ShiftLeft: asm.VPSLLD, vector.ShiftRight: asm.VPSRLD, vector.ShiftSigned: asm.VPSRAD}
	predicates = [...]byte{vector.Equal: 0, vector.Less: 1, vector.LessEqual: 2, vector.NotEqual: 4}
	roundings  = [...]byte{vector.ToEven: 8, vector.Down: 9, vector.Up: 10}
)

func (g *generator) instruction(v vector.Value, in *vector.Instr) {
	regs, x, y := g.regs, in.Args[0], in.Args[1]
	switch in.Op {
	case vector.Const:
		g.Set(asm.AX, in.Imm)
		g.Vector(asm.Instr{Op: asm.VMOVD, Reg: temporary, Right: asm.AX.Direct()})
		g.unary(asm.VBROADCASTSS, regs.result(v), temporary.Direct())
	case vector.Load:
		g.load(regs.result(v), int(in.Imm))
	case vector.Broadcast:
		g.broadcast(regs.result(v), int(in.Imm))
	case vector.Store:
		g.store(int(in.Imm), regs.register(x))
	case vector.StoreLane:
		g.Vector(asm.Instr{Op: asm.VMOVSSStore, Reg: regs.register(x), Right: g.row(int(in.Imm))})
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
func (g *generator) lanewise(in *vector.Instr, dst, src asm.Vec) {
	switch in.Op {
	case vector.Sqrt:
		g.unary(asm.VSQRTPS, dst, src.Direct())
	case vector.IntToFloat:
		g.unary(asm.VCVTDQ2PS, dst, src.Direct())
	case vector.Round:
		g.Vector(asm.Instr{Op: asm.VROUNDPS, Width: g.width, Reg: dst, Right: src.Direct(), Byte: roundings[in.Imm]})
	case vector.RoundFloat16:
		g.unary(asm.VCVTPS2PHStore, src, temporary.Direct())
		g.unary(asm.VCVTPH2PS, dst, temporary.Direct())
	case vector.Swap:
		g.swap(dst, src, in.Imm)
	default:
		g.VectorShift(shifts[in.Op], g.width, dst, src, byte(in.Imm))
	}
}

func (g *generator) swap(dst, src asm.Vec, distance uint32) {
	const neighbours, halves = 0b10_11_00_01, 0b01_00_11_10 // orders of four parts
	in := asm.Instr{Op: asm.VPERMILPS, Width: g.width, Reg: dst, Right: src.Direct(), Byte: neighbours}
	if distance == 2 || distance == 8 {
		in.Byte = halves
	}
	switch {
	case distance < 4:
	case g.width == asm.ZMM:
		in.Op, in.Left = asm.VSHUFF32X4, src
	default:
		in.Op, in.Left, in.Byte = asm.VPERM2F128, src, 1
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
	if g.width == asm.ZMM {
		mask = testMask
	}
	left, right := g.regs.register(in.Args[0]), g.regs.operand(in.Args[1])
	g.Vector(asm.Instr{Op: asm.VCMPPS, Width: g.width, Reg: mask, Left: left, Right: right, Byte: predicates[in.Imm]})
	g.blend(v, mask, in.Args[2], in.Args[3])
}

func (g *generator) active(v, x, otherwise vector.Value) {
	switch {
	case !g.inTail:
		g.regs.inherit(v, x)
	case g.width == asm.ZMM:
		g.blend(v, tailMask, x, otherwise)
	default:
		g.move(temporary, tailVector)
		g.blend(v, temporary, x, otherwise)
	}
}

// blend makes v of then where the mask is set, and of otherwise elsewhere.
func (g *generator) blend(v vector.Value, mask asm.Vec, then, otherwise vector.Value) {
	regs := g.regs
	in := asm.Instr{Width: g.width}
	switch {
	case g.isZero(otherwise) && g.width == asm.ZMM:
		in.Op, in.Right, in.Mask, in.Zero = asm.VMOVUPS, regs.operand(then), mask, true
	case g.width == asm.ZMM:
		in.Op, in.Left, in.Right, in.Mask = asm.VBLENDMPS, regs.register(otherwise), regs.operand(then), mask
	case g.isZero(otherwise):
		in.Op, in.Left, in.Right = asm.VANDPS, mask, regs.operand(then)
	case g.isZero(then):
		in.Op, in.Left, in.Right = asm.VANDNPS, mask, regs.operand(otherwise)
	default:
		in.Op, in.Left, in.Right, in.Byte = asm.VBLENDVPS, regs.register(otherwise), regs.operand(then), byte(mask)<<4
	}
	in.Reg = regs.result(v)
	g.Vector(in)
}
