//go:build asmgen

package main

import (
	"math/bits"

	"github.com/trainhost/trainhost/internal/tensor"
)

// The general registers of moves, some of which transforms share.
const (
	rSrc neonReg = iota + 1
	rDst
	rSrcStride
	rDstStride
	rFrom
	rTo
	rRows
	rLastRow
	rColumn
	rLastColumn
)

// The vector registers of moves, after the four that hold values.
const (
	vSpare neonVec = iota + 4
	vMask
	vOne
	vBelowHalf
	vQuiet
)

type neonMover struct{ *neonFile }

func beginNEONMove(f *neonFile, name, formula string) neonMover {
	beginNEON(f, name, formula, 0)
	f.Op("MOVD move_src(R0), %v", rSrc)
	f.Op("MOVD move_dst(R0), %v", rDst)
	f.Op("MOVD move_srcStride(R0), %v", rSrcStride)
	f.Op("MOVD move_dstStride(R0), %v", rDstStride)
	f.Op("MOVD move_rows(R0), %v", rRows)
	f.Op("MOVD move_columns(R0), %v", rLastColumn)
	f.Op("SUB $%d, %v", neonLanes, rLastColumn)
	return neonMover{f}
}

func neonMove(f *neonFile) {
	m := beginNEONMove(f, "move", "dst[i, j] (+)= src[i, j], converted, for rows of at least one vector.")
	for _, dtype := range dtypes {
		f.When("move_dtype(R0)", int(dtype), func() {
			f.When("move_kind(R0)", moveAdd, func() { m.moveRows(dtype, tensor.Float32, true) })
			if dtype.IsHalf() {
				f.When("move_kind(R0)", moveNarrow, func() { m.moveRows(tensor.Float32, dtype, false) })
			}
			m.moveRows(dtype, tensor.Float32, false)
		})
	}
	f.Op("RET")
}

// moveRows ends each row with a vector that may overlap the one before. It is read first and
// written last, so that the overlap is not added twice.
func (m neonMover) moveRows(srcType, dstType tensor.DType, accumulate bool) {
	const value, end neonVec = 0, 1
	m.Op("// From %v to %v.", srcType, dstType)
	if dstType == tensor.BFloat16 {
		m.Constant(vOne, 1)
		m.Constant(vBelowHalf, 0x7fff)
		m.Constant(vQuiet, 0x400000)
	}
	read := func(v neonVec, j neonReg) {
		m.element(rFrom, rSrc, j, srcType)
		m.element(rTo, rDst, j, dstType)
		m.load(v, srcType)
		if accumulate {
			m.Load(vSpare, rTo, 0)
			m.Emit(FADD, v, v, vSpare)
		}
	}
	m.Repeat("row", rRows, 1, func() {
		again := m.Label("column")
		read(end, rLastColumn)
		m.Op("MOVD ZR, %v", rColumn)
		m.Place(again)
		read(value, rColumn)
		m.store(value, dstType)
		m.Op("ADD $%d, %v", neonLanes, rColumn)
		m.Op("CMP %v, %v", rLastColumn, rColumn)
		m.Op("BLT %s", again)
		m.element(rTo, rDst, rLastColumn, dstType)
		m.store(end, dstType)
		m.Op("ADD %v, %v", rSrcStride, rSrc)
		m.Op("ADD %v, %v", rDstStride, rDst)
	})
	m.Op("RET")
}

func (m neonMover) element(address, base, index neonReg, dtype tensor.DType) {
	m.Op("ADD %v<<%d, %v, %v", index, bits.TrailingZeros(uint(dtype.Size())), base, address)
}

// load widens the elements at rFrom.
func (m neonMover) load(v neonVec, dtype tensor.DType) {
	if dtype == tensor.Float32 {
		m.Load(v, rFrom, 0)
		return
	}
	m.Op("FMOVD (%v), F%d", rFrom, v)
	if dtype == tensor.Float16 {
		m.Emit(FCVTL, v, v)
	} else {
		m.Emit(SHLL16, v, v)
	}
}

// store narrows v to the elements at rTo.
func (m neonMover) store(v neonVec, dtype tensor.DType) {
	switch dtype {
	case tensor.Float32:
		m.Store(v, rTo, 0)
		return
	case tensor.Float16:
		m.Emit(FCVTN, v, v)
	default:
		m.Emit(USHR(16), vSpare, v)
		m.Emit(AND, vSpare, vSpare, vOne)
		m.Emit(ADD, vSpare, vSpare, vBelowHalf)
		m.Emit(ADD, vSpare, vSpare, v)
		m.Emit(FCMEQ, vMask, v, v)
		m.Emit(ORR, v, v, vQuiet)
		m.Emit(BIT, v, vSpare, vMask)
		m.Emit(SHRN16, v, v)
	}
	m.Op("FMOVD F%d, (%v)", v, rTo)
}

func neonTranspose(f *neonFile) {
	const row = rRows
	m := beginNEONMove(f, "transpose", "dst[j, i] = src[i, j], widened, in blocks of 4x4. The last ones may overlap.")
	f.Op("SUB $%d, %v, %v", neonLanes, rRows, rLastRow)
	for _, dtype := range dtypes {
		f.When("move_dtype(R0)", int(dtype), func() {
			m.blocks(row, rLastRow, func() {
				m.blocks(rColumn, rLastColumn, func() { m.transposeBlock(dtype, row) })
			})
		})
	}
	f.Op("RET")
}

// blocks loops over start = 0, 4, 8, ... and ends with last.
func (m neonMover) blocks(start, last neonReg, body func()) {
	again, done := m.Label("block"), m.Label("done")
	m.Op("MOVD ZR, %v", start)
	m.Place(again)
	body()
	m.Op("CMP %v, %v", last, start)
	m.Op("BEQ %s", done)
	m.Op("ADD $%d, %v", neonLanes, start)
	m.Op("CMP %v, %v", last, start)
	m.Op("CSEL GT, %v, %v, %v", last, start, start)
	m.Op("B %s", again)
	m.Place(done)
}

func (m neonMover) transposeBlock(dtype tensor.DType, row neonReg) {
	const pairs neonVec = neonLanes
	m.Op("MADD %v, %v, %v, %v", row, rSrc, rSrcStride, rFrom)
	m.element(rFrom, rFrom, rColumn, dtype)
	m.Op("MADD %v, %v, %v, %v", rColumn, rDst, rDstStride, rTo)
	m.element(rTo, rTo, row, tensor.Float32)
	for v := range neonVec(neonLanes) {
		m.load(v, dtype)
		m.Op("ADD %v, %v", rSrcStride, rFrom)
	}
	for _, v := range []neonVec{0, 2} {
		m.Emit(TRN1, pairs+v, v, v+1)
		m.Emit(TRN2, pairs+v+1, v, v+1)
	}
	for _, halves := range []neonInstruction{ZIP1D, ZIP2D} {
		for v := range neonVec(2) {
			m.Emit(halves, v, pairs+v, pairs+v+2)
			m.Store(v, rTo, 0)
			m.Op("ADD %v, %v", rDstStride, rTo)
		}
	}
}
