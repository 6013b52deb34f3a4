// Package x86 turns a vector program into AVX2 or AVX-512 machine code.
//
// The code is one position-independent function. It takes the address of its block.Operands in DI,
// of its frame in SI, the columns in CX and the rows in DX. It touches no stack, keeps BP and R14
// for Go's profiler and runtime, and may change every other register.
package x86

import (
	"unsafe"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/block"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/x86/asm"
)

// AX, DX and DI hold nothing from one vector instruction to the next.
const (
	frame  = asm.SI
	column = asm.CX

	temporary asm.Vec = 0
	tailMask  asm.Vec = 1 // a mask register, as is testMask
	testMask  asm.Vec = 2
)

var pointerRegisters = []asm.Reg{asm.BX, asm.R8, asm.R9, asm.R10, asm.R11, asm.R12, asm.R13, asm.R15}

// The frame starts with these. Then come a pointer and a row stride per operand, and vectors.
var (
	rowsLeft     = frame.At(0)
	allColumns   = frame.At(8)
	wholeColumns = frame.At(16) // those that fill vectors
	tailColumns  = frame.At(24)
	tailVector   = frame.At(32) // AVX2: the tail's mask
	bounce       = frame.At(64) // AVX2: a tail of elements too small for a masked move
)

const frameHeader = 80

// pointer is where an operand's current row is.
type pointer struct {
	inRegister bool
	register   asm.Reg
	at, stride asm.Operand
}

type generator struct {
	asm.Assembler
	vector.Program
	width    asm.Width
	stages   [vector.StageCount][]vector.Value
	pointers []*pointer // by operand; nil for those unused
	regs     *allocator
	inTail   bool
}

// Generate returns the code of a program that was lowered for vectors of that width, and the size
// of the frame that it needs.
func Generate(program vector.Program, width asm.Width) (code []byte, frameBytes int) {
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
	g.OpConst(asm.SubConst, rowsLeft, 1)
	g.JumpBack(asm.NotZero, row)
	g.Return()
	return g.Code, g.regs.frameBytes
}

func (g *generator) lanes() int { return g.width.Bytes() / 4 }

// loadPointers gives registers to the operands, those of the inner loop first. It returns the
// bytes of the frame that are taken.
func (g *generator) loadPointers() int {
	var operand block.Operand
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
			data := asm.DI.At(source + int(unsafe.Offsetof(operand.Data)))
			if len(free) > 0 {
				p.inRegister, p.register, free = true, free[0], free[1:]
				g.Op(asm.Load, p.register, data)
			} else {
				g.copy(p.at, data)
			}
			if g.Operands[in.Imm].Layout&block.PerRow != 0 {
				g.copy(p.stride, asm.DI.At(source+int(unsafe.Offsetof(operand.RowStride))))
			}
		}
	}
	return used
}

func (g *generator) copy(dst, src asm.Operand) {
	g.Op(asm.Load, asm.AX, src)
	g.Op(asm.Store, asm.AX, dst)
}

// splitColumns divides a row into whole vectors and a tail, and makes the tail's mask.
func (g *generator) splitColumns() {
	g.Op(asm.Store, asm.DX, rowsLeft)
	g.Op(asm.Store, asm.CX, allColumns)
	g.Op(asm.Load, asm.AX, asm.CX.Direct())
	g.OpConst(asm.AndConst, asm.AX.Direct(), int8(-g.lanes()))
	g.Op(asm.Store, asm.AX, wholeColumns)
	g.OpConst(asm.AndConst, asm.CX.Direct(), int8(g.lanes()-1))
	g.Op(asm.Store, asm.CX, tailColumns)

	if g.width == asm.YMM {
		g.OpConst(asm.ShiftLeft, asm.CX.Direct(), 3) // a byte for each lane, not a bit
	}
	g.Set(asm.AX, 1)
	g.ShiftLeftByCX(asm.AX)
	g.OpConst(asm.SubConst, asm.AX.Direct(), 1)
	if g.width == asm.ZMM {
		g.Vector(asm.Instr{Op: asm.KMOVW, Reg: tailMask, Right: asm.AX.Direct()})
		return
	}
	g.Op(asm.Store, asm.AX, bounce)
	g.unary(asm.VPMOVSXBD, temporary, bounce)
	g.unary(asm.VMOVUPSStore, temporary, tailVector)
}

func (g *generator) columns() {
	g.Set(column, 0)
	g.Op(asm.Compare, column, wholeColumns)
	g.SkipIf(asm.NotBelow, func() {
		top := g.Here()
		g.stage(vector.Columns)
		g.OpConst(asm.AddConst, column.Direct(), int8(g.lanes()))
		g.Op(asm.Compare, column, wholeColumns)
		g.JumpBack(asm.Below, top)
	})
	g.Op(asm.Compare, column, allColumns)
	g.SkipIf(asm.NotBelow, func() {
		g.inTail = true
		g.stage(vector.Columns)
		g.inTail = false
	})
}

func (g *generator) nextRow() {
	for operand, p := range g.pointers {
		switch {
		case p == nil || g.Operands[operand].Layout&block.PerRow == 0:
		case p.inRegister:
			g.Op(asm.Add, p.register, p.stride)
		default:
			g.Op(asm.Load, asm.AX, p.at)
			g.Op(asm.Add, asm.AX, p.stride)
			g.Op(asm.Store, asm.AX, p.at)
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
func (g *generator) unary(op asm.Opcode, reg asm.Vec, other asm.Operand) { g.binary(op, reg, 0, other) }

func (g *generator) binary(op asm.Opcode, dst, left asm.Vec, right asm.Operand) {
	g.Vector(asm.Instr{Op: op, Width: g.width, Reg: dst, Left: left, Right: right})
}

func (g *generator) move(dst asm.Vec, src asm.Operand) {
	if src != dst.Direct() {
		g.unary(asm.VMOVUPS, dst, src)
	}
}
