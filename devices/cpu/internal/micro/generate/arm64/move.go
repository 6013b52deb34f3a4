package main

import (
	"math/bits"

	"github.com/trainhost/trainhost/devices/cpu/internal/neon"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The kinds of move that are told from widening, as in package micro.
const add, narrow = 1, 2

// The general registers of moves, some of which transforms share.
const (
	src neon.R = iota + 1
	dst
	srcStride
	dstStride
	from
	to
	rows
	lastRow
	column
	lastColumn
)

// The vector registers of moves, after the four that hold values.
const (
	spare neon.V = iota + 4
	mask
	one
	belowHalf
	quiet
)

var dtypes = []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16}

type mover struct{ *neon.File }

func beginMove(f *neon.File, name, formula string) mover {
	begin(f, name, formula, 0)
	f.Op("MOVD move_src(R0), %v", src)
	f.Op("MOVD move_dst(R0), %v", dst)
	f.Op("MOVD move_srcStride(R0), %v", srcStride)
	f.Op("MOVD move_dstStride(R0), %v", dstStride)
	f.Op("MOVD move_rows(R0), %v", rows)
	f.Op("MOVD move_columns(R0), %v", lastColumn)
	f.Op("SUB $%d, %v", neon.Lanes, lastColumn)
	return mover{f}
}

func move(f *neon.File) {
	m := beginMove(f, "move", "dst[i, j] (+)= src[i, j], converted, for rows of at least one vector.")
	for _, dtype := range dtypes {
		f.When("move_dtype(R0)", int(dtype), func() {
			f.When("move_kind(R0)", add, func() { m.moveRows(dtype, tensor.Float32, true) })
			if dtype.IsHalf() {
				f.When("move_kind(R0)", narrow, func() { m.moveRows(tensor.Float32, dtype, false) })
			}
			m.moveRows(dtype, tensor.Float32, false)
		})
	}
	f.Op("RET")
}

// moveRows ends each row with a vector that may overlap the one before. It is read first and
// written last, so that the overlap is not added twice.
func (m mover) moveRows(srcType, dstType tensor.DType, accumulate bool) {
	const value, end neon.V = 0, 1
	m.Op("// From %v to %v.", srcType, dstType)
	if dstType == tensor.BFloat16 {
		m.Constant(one, 1)
		m.Constant(belowHalf, 0x7fff)
		m.Constant(quiet, 0x400000)
	}
	read := func(v neon.V, j neon.R) {
		m.element(from, src, j, srcType)
		m.element(to, dst, j, dstType)
		m.load(v, srcType)
		if accumulate {
			m.Load(spare, to, 0)
			m.Emit(neon.FADD, v, v, spare)
		}
	}
	m.Repeat("row", rows, 1, func() {
		again := m.Label("column")
		read(end, lastColumn)
		m.Op("MOVD ZR, %v", column)
		m.Place(again)
		read(value, column)
		m.store(value, dstType)
		m.Op("ADD $%d, %v", neon.Lanes, column)
		m.Op("CMP %v, %v", lastColumn, column)
		m.Op("BLT %s", again)
		m.element(to, dst, lastColumn, dstType)
		m.store(end, dstType)
		m.Op("ADD %v, %v", srcStride, src)
		m.Op("ADD %v, %v", dstStride, dst)
	})
	m.Op("RET")
}

func (m mover) element(address, base, index neon.R, dtype tensor.DType) {
	m.Op("ADD %v<<%d, %v, %v", index, bits.TrailingZeros(uint(dtype.Size())), base, address)
}

// load widens the elements at the register from.
func (m mover) load(v neon.V, dtype tensor.DType) {
	if dtype == tensor.Float32 {
		m.Load(v, from, 0)
		return
	}
	m.Op("FMOVD (%v), F%d", from, v)
	if dtype == tensor.Float16 {
		m.Emit(neon.FCVTL, v, v)
	} else {
		m.Emit(neon.SHLL16, v, v)
	}
}

// store narrows v to the elements at the register to.
func (m mover) store(v neon.V, dtype tensor.DType) {
	switch dtype {
	case tensor.Float32:
		m.Store(v, to, 0)
		return
	case tensor.Float16:
		m.Emit(neon.FCVTN, v, v)
	default:
		m.Emit(neon.USHR(16), spare, v)
		m.Emit(neon.AND, spare, spare, one)
		m.Emit(neon.ADD, spare, spare, belowHalf)
		m.Emit(neon.ADD, spare, spare, v)
		m.Emit(neon.FCMEQ, mask, v, v)
		m.Emit(neon.ORR, v, v, quiet)
		m.Emit(neon.BIT, v, spare, mask)
		m.Emit(neon.SHRN16, v, v)
	}
	m.Op("FMOVD F%d, (%v)", v, to)
}

func transpose(f *neon.File) {
	const row = rows
	m := beginMove(f, "transpose", "dst[j, i] = src[i, j], widened, in blocks of 4x4. The last ones may overlap.")
	f.Op("SUB $%d, %v, %v", neon.Lanes, rows, lastRow)
	for _, dtype := range dtypes {
		f.When("move_dtype(R0)", int(dtype), func() {
			m.blocks(row, lastRow, func() {
				m.blocks(column, lastColumn, func() { m.transposeBlock(dtype, row) })
			})
		})
	}
	f.Op("RET")
}

// blocks loops over start = 0, 4, 8, ... and ends with last.
func (m mover) blocks(start, last neon.R, body func()) {
	again, done := m.Label("block"), m.Label("done")
	m.Op("MOVD ZR, %v", start)
	m.Place(again)
	body()
	m.Op("CMP %v, %v", last, start)
	m.Op("BEQ %s", done)
	m.Op("ADD $%d, %v", neon.Lanes, start)
	m.Op("CMP %v, %v", last, start)
	m.Op("CSEL GT, %v, %v, %v", last, start, start)
	m.Op("B %s", again)
	m.Place(done)
}

func (m mover) transposeBlock(dtype tensor.DType, row neon.R) {
	const pairs neon.V = neon.Lanes
	m.Op("MADD %v, %v, %v, %v", row, src, srcStride, from)
	m.element(from, from, column, dtype)
	m.Op("MADD %v, %v, %v, %v", column, dst, dstStride, to)
	m.element(to, to, row, tensor.Float32)
	for v := range neon.V(neon.Lanes) {
		m.load(v, dtype)
		m.Op("ADD %v, %v", srcStride, from)
	}
	for _, v := range []neon.V{0, 2} {
		m.Emit(neon.TRN1, pairs+v, v, v+1)
		m.Emit(neon.TRN2, pairs+v+1, v, v+1)
	}
	for _, halves := range []neon.Instruction{neon.ZIP1D, neon.ZIP2D} {
		for v := range neon.V(2) {
			m.Emit(halves, v, pairs+v, pairs+v+2)
			m.Store(v, to, 0)
			m.Op("ADD %v, %v", dstStride, to)
		}
	}
}
