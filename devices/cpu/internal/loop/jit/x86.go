package jit

import (
	"unsafe"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
)

// The x86 files turn a vector program into AVX2 or AVX-512 machine code.
//
// The code is one position-independent function. It takes the address of its expr.Operands in DI,
// of its frame in SI, the columns in CX and the rows in DX. It touches no stack, keeps BP and R14
// for Go's profiler and runtime, and may change every other register.

// AX, DX and DI hold nothing from one vector instruction to the next.
const (
	frame  = SI
	column = CX

	temporary vectorReg = 0
	tailMask  vectorReg = 1 // a mask register, as is testMask
	testMask  vectorReg = 2
)

var pointerRegisters = []generalReg{BX, R8, R9, R10, R11, R12, R13, R15}

// The frame starts with these. Then come a pointer and a row stride per operand, and vectors.
var (
	rowsLeft       = frame.At(0)
	allColumns     = frame.At(8)
	wholeColumns   = frame.At(16) // those that fill vectors
	tailColumns    = frame.At(24)
	tailVector     = frame.At(32) // AVX2: the tail's mask
	bounce         = frame.At(64) // AVX2: a tail of elements too small for a masked move
	groupedColumns = frame.At(80) // those that fill groups of vectors
)

const frameHeader = 96

// pointer is where an operand's current row is.
type pointer struct {
	inRegister bool
	register   generalReg
	at, stride x86Operand
}

type generator struct {
	assembler
	vector.Program
	width    vectorWidth
	stages   [vector.StageCount][]vector.Value
	pointers []*pointer // by operand; nil for those unused
	regs     *allocator
	inTail   bool
}

// generateX86 returns the code of a program that was lowered for vectors of that width, and the size
// of the frame that it needs.
func generateX86(program vector.Program, width vectorWidth) (code []byte, frameBytes int) {
	g := &generator{Program: program, width: width, pointers: make([]*pointer, len(program.Operands))}
	g.Code = make([]byte, 0, 512+16*len(program.Instrs))
	for v, in := range program.Instrs {
		g.stages[in.Stage] = append(g.stages[in.Stage], vector.Value(v))
	}
	g.regs = newAllocator(g, g.loadPointers())
	g.splitColumns()
	g.stage(vector.Once)

	row := g.Here()
	g.stage(vector.RowStart)
	g.columns()
	g.stage(vector.RowEnd)
	g.nextRow()
	g.OpConst(opSubConst, rowsLeft, 1)
	g.JumpBack(notZero, row)
	g.Return()
	return g.Code, g.regs.frameBytes
}

func (g *generator) lanes() int { return g.width.Bytes() / 4 }

// loadPointers gives registers to the operands, those of the inner loop first. It returns the
// bytes of the frame that are taken.
func (g *generator) loadPointers() int {
	var operand expr.Operand
	used, free := frameHeader, pointerRegisters
	for _, stage := range []vector.Stage{vector.Columns, vector.RowStart, vector.RowEnd, vector.Once} {
		for _, v := range g.stages[stage] {
			in := g.Instrs[v]
			if in.Op == vector.Const || in.Op > vector.StoreLane || g.pointers[in.Imm] != nil {
				continue
			}
			p := &pointer{at: frame.At(used), stride: frame.At(used + 8)}
			g.pointers[in.Imm], used = p, used+16
			source := int(in.Imm) * int(unsafe.Sizeof(operand))
			data := DI.At(source + int(unsafe.Offsetof(operand.Data)))
			if len(free) > 0 {
				p.inRegister, p.register, free = true, free[0], free[1:]
				g.Op(opLoad, p.register, data)
			} else {
				g.copy(p.at, data)
			}
			if g.Operands[in.Imm].Layout&expr.PerRow != 0 {
				g.copy(p.stride, DI.At(source+int(unsafe.Offsetof(operand.RowStride))))
			}
		}
	}
	return used
}

func (g *generator) copy(dst, src x86Operand) {
	g.Op(opLoad, AX, src)
	g.Op(opStore, AX, dst)
}

// splitColumns divides a row into whole vectors and a tail, and makes the tail's mask.
func (g *generator) splitColumns() {
	g.Op(opStore, DX, rowsLeft)
	g.Op(opStore, CX, allColumns)
	g.Op(opLoad, AX, CX.Direct())
	g.OpConst(opAndConst, AX.Direct(), int8(-g.lanes()))
	g.Op(opStore, AX, wholeColumns)
	g.OpConst(opAndConst, AX.Direct(), int8(-g.Ways*g.lanes()))
	g.Op(opStore, AX, groupedColumns)
	g.OpConst(opAndConst, CX.Direct(), int8(g.lanes()-1))
	g.Op(opStore, CX, tailColumns)

	if g.width == YMM {
		g.OpConst(opShiftLeft, CX.Direct(), 3) // a byte for each lane, not a bit
	}
	g.Set(AX, 1)
	g.ShiftLeftByCX(AX)
	g.OpConst(opSubConst, AX.Direct(), 1)
	if g.width == ZMM {
		g.Vector(avxInstr{Op: KMOVW, Reg: tailMask, Right: AX.Direct()})
		return
	}
	g.Op(opStore, AX, bounce)
	g.unary(VPMOVSXBD, temporary, bounce)
	g.unary(VMOVUPSStore, temporary, tailVector)
}

func (g *generator) columns() {
	g.Set(column, 0)
	if g.Ways > 1 {
		g.repeat(vector.Groups, g.Ways*g.lanes(), groupedColumns)
	}
	g.repeat(vector.Columns, g.lanes(), wholeColumns)
	g.Op(opCompare, column, allColumns)
	g.SkipIf(notBelow, func() {
		g.inTail = true
		g.stage(vector.Columns)
		g.inTail = false
	})
}

// repeat emits a loop that runs a stage for each step of columns up to end.
func (g *generator) repeat(stage vector.Stage, step int, end x86Operand) {
	g.Op(opCompare, column, end)
	g.SkipIf(notBelow, func() {
		top := g.Here()
		g.stage(stage)
		g.OpConst(opAddConst, column.Direct(), int8(step))
		g.Op(opCompare, column, end)
		g.JumpBack(below, top)
	})
}

func (g *generator) nextRow() {
	for operand, p := range g.pointers {
		switch {
		case p == nil || g.Operands[operand].Layout&expr.PerRow == 0:
		case p.inRegister:
			g.Op(opAdd, p.register, p.stride)
		default:
			g.Op(opLoad, AX, p.at)
			g.Op(opAdd, AX, p.stride)
			g.Op(opStore, AX, p.at)
		}
	}
}

func (g *generator) stage(stage vector.Stage) {
	g.regs.begin(g.stages[stage])
	for _, v := range g.stages[stage] {
		g.instruction(v, &g.Instrs[v])
		g.regs.retire(v)
	}
}

// unary emits an instruction on a whole vector register and one more operand.
func (g *generator) unary(op avxOpcode, reg vectorReg, other x86Operand) {
	g.binary(op, reg, 0, other)
}

func (g *generator) binary(op avxOpcode, dst, left vectorReg, right x86Operand) {
	g.Vector(avxInstr{Op: op, Width: g.width, Reg: dst, Left: left, Right: right})
}

func (g *generator) move(dst vectorReg, src x86Operand) {
	if src != dst.Direct() {
		g.unary(VMOVUPS, dst, src)
	}
}
