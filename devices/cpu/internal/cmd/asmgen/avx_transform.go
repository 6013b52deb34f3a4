//go:build asmgen

package main

import (
	"math"
	"slices"

	asm "github.com/mmcloughlin/avo/build"
	op "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
	"github.com/trainhost/trainhost/internal/tensor"
)

func avxTransform(t avxTarget) {
	f := beginAVX(t, "transform", "Tiles", "Dst = M Src M' for every tile and vector of channels; M Src goes through the stack.")
	aligned := asm.GP64()
	asm.LEAQ(asm.AllocLocal((winograd.MaxSide*winograd.MaxSide+1)*t.bytes()).Offset(t.bytes()), aligned)
	asm.ANDQ(op.I8(-t.bytes()), aligned)
	half := spill(aligned)
	for kind := range winograd.Transforms {
		f.when("Transform", int(kind), func() { f.transformTiles(newAVXLinearMap(t, kind.Matrix()), half) })
	}
	asm.RET()
}

func (f *avxFunction) transformTiles(m *avxLinearMap, half op.Mem) {
	const clipBytes = 2
	table, tiles, clips := spill(loadWord(f.field("At"))), spill(loadWord(f.length("At"))), spill(loadWord(f.field("Clips")))
	srcRow, srcColumn := spill(floatBytes(f.field("SrcRow"))), spill(floatBytes(f.field("SrcColumn")))
	dstRow, dstColumn := spill(floatBytes(f.field("DstRow"))), spill(floatBytes(f.field("DstColumn")))
	src, end := spill(floatAt(f.field("Src"), f.field("SrcStart"))), spill(floatBytes(f.field("Channels")))
	inputs, outputs := len(m.rows[0]), len(m.rows)
	f.repeat("tile", tiles, func() {
		entry, clip, whole := loadWord(table), loadWord(op.U32(0)), f.label("whole")
		asm.CMPQ(f.length("Clips"), op.U8(0))
		asm.JEQ(whole)
		asm.MOVWQZX(at(loadWord(clips), 0), clip)
		placeLabel(whole)
		rows := f.tileRowPointers(floatAt(src, at(entry, 0)), srcRow, clip, inputs)
		asm.SHRQ(op.U8(8), clip)
		asm.ORQ(op.U32(1<<inputs), clip) // a mark that ends the loop over the columns
		columns, dst := spill(clip), spill(floatAt(f.field("Dst"), at(entry, secondWord)))
		channel, again := spill(loadWord(op.U32(0))), f.label("channels")
		placeLabel(again)
		f.transformColumns(m, rows, srcColumn, loadWord(channel), loadWord(columns), loadWord(half))

		row, slot, step := loadWord(dst), loadWord(half), loadWord(dstColumn)
		asm.ADDQ(channel, row)
		f.repeat("row", loadWord(op.U32(outputs)), func() {
			to := loadWord(row)
			m.apply(func(j int) op.Mem { return at(slot, j*f.bytes()) }, func(j int) op.Mem {
				if j > 0 {
					asm.ADDQ(step, to)
				}
				return at(to, 0)
			})
			asm.ADDQ(dstRow, row)
			asm.ADDQ(op.U32(inputs*f.bytes()), slot)
		})
		next := loadWord(channel)
		asm.ADDQ(op.U8(f.bytes()), next)
		asm.MOVQ(next, channel)
		asm.CMPQ(next, end)
		asm.JL(again)
		asm.ADDQ(op.U8(entryBytes), table)
		asm.ADDQ(op.U8(clipBytes), clips)
	})
	finishAVX()
}

// tileRowPointers returns where each row of a tile starts, which is in Zeros if its bit of clip is set.
func (f *avxFunction) tileRowPointers(row reg.Register, stride op.Op, clip reg.Register, count int) (rows []reg.GPVirtual) {
	for i := range count {
		rows = append(rows, loadWord(row))
		asm.TESTQ(op.U32(1<<i), clip)
		asm.CMOVQNE(f.field("Zeros"), rows[i])
		asm.ADDQ(stride, row)
	}
	return rows
}

// transformColumns writes M Src from slot on. clipped has a bit for each column, and then a set one.
func (f *avxFunction) transformColumns(m *avxLinearMap, rows []reg.GPVirtual, stride op.Op, offset, clipped, slot reg.Register) {
	again, inside, next := f.label("column"), f.label("inside"), f.label("next")
	output := func(i int) op.Mem { return at(slot, i*len(rows)*f.bytes()) }
	placeLabel(again)
	asm.SHRQ(op.U8(1), clipped)
	asm.JCC(inside)
	zero := f.vector()
	asm.VXORPS(zero, zero, zero)
	for i := range m.rows {
		asm.VMOVUPS(zero, output(i))
	}
	asm.JMP(next)
	placeLabel(inside)
	m.apply(func(i int) op.Mem { return op.Mem{Base: rows[i], Index: offset, Scale: 1} }, output)
	placeLabel(next)
	asm.ADDQ(stride, offset)
	asm.ADDQ(op.U8(f.bytes()), slot)
	asm.CMPQ(clipped, op.U8(1))
	asm.JNE(again)
}

// avxLinearMap emits the product of one of Winograd's matrices with a column of vectors. Pairs of
// its rows or columns belong to opposite points, and share their even and odd parts.
type avxLinearMap struct {
	avxTarget
	rows      [][]float32
	constants map[float32]op.Op
}

func newAVXLinearMap(t avxTarget, rows [][]float32) *avxLinearMap {
	m := &avxLinearMap{t, rows, map[float32]op.Op{}}
	var weights []float32
	for i, row := range rows {
		if m.expands() && i >= winograd.FirstPair(len(rows)) && i < len(rows)-1 {
			even, odd, scale := evenAndOdd(row)
			row = slices.Concat(even, odd, []float32{scale})
		}
		for _, w := range row {
			if w = abs(w); w != 0 && w != 1 && !slices.Contains(weights, w) {
				weights = append(weights, w)
			}
		}
	}
	inRegisters := 13 - max(len(rows), len(rows[0])) // as many as AVX2 can spare
	for i, w := range weights {
		v := t.constant(math.Float32bits(w))
		m.constants[w] = v
		if i >= inRegisters {
			m.constants[w] = asm.AllocLocal(t.bytes())
			asm.VMOVUPS(v, m.constants[w])
		}
	}
	return m
}

func abs(x float32) float32 { return max(x, -x) }

func (m *avxLinearMap) expands() bool { return len(m.rows) >= len(m.rows[0]) }

// evenAndOdd splits a row into even + scale*odd, where the last weight of odd is 1.
func evenAndOdd(row []float32) (even, odd []float32, scale float32) {
	even, odd = slices.Clone(row), make([]float32, len(row))
	for j := len(row) - 1; j > 0; j-- {
		if j%2 == 1 && row[j] != 0 {
			if scale == 0 {
				scale = row[j]
			}
			even[j], odd[j] = 0, row[j]/scale
		}
	}
	return even, odd, scale
}

// apply asks for the inputs' addresses, and then for the outputs', in order.
func (m *avxLinearMap) apply(input, output func(int) op.Mem) {
	x := make([]reg.VecVirtual, len(m.rows[0]))
	for j := range x {
		x[j] = m.load(tensor.Float32, input(j))
	}
	first := winograd.FirstPair(max(len(m.rows), len(x)))
	if m.expands() {
		for i := range first {
			asm.VMOVUPS(m.dot(m.rows[i], x), output(i))
		}
		last := len(m.rows) - 1
		for i := first; i < last; i += 2 {
			even, odd, scale := evenAndOdd(m.rows[i])
			parts := []reg.VecVirtual{m.dot(even, x), m.dot(odd, x)}
			asm.VMOVUPS(m.dot([]float32{1, scale}, parts), output(i))
			asm.VMOVUPS(m.dot([]float32{1, -scale}, parts), output(i+1))
		}
		asm.VMOVUPS(m.dot(m.rows[last], x), output(last))
		return
	}
	last := len(x) - 1
	for j := first; j < last; j += 2 {
		sum := m.vector()
		asm.VADDPS(x[j+1], x[j], sum)
		asm.VSUBPS(x[j+1], x[j], x[j+1])
		x[j] = sum
	}
	for i, w := range m.rows {
		weights, terms := slices.Clone(w[:first]), slices.Clone(x[:first])
		for j := first; j < last; j += 2 {
			weights, terms = append(weights, w[j]), append(terms, x[j+i%2])
		}
		asm.VMOVUPS(m.dot(append(weights, w[last]), append(terms, x[last])), output(i))
	}
}

// dot returns the weighted sum of x, which it leaves as it is.
func (m *avxLinearMap) dot(weights []float32, x []reg.VecVirtual) reg.VecVirtual {
	first := slices.Index(weights, 1)
	sum := m.vector()
	if first >= 0 {
		asm.VMOVAPS(x[first], sum)
	} else {
		first = slices.IndexFunc(weights, func(w float32) bool { return w != 0 })
		if weights[first] > 0 {
			asm.VMULPS(m.constants[weights[first]], x[first], sum)
		} else {
			asm.VXORPS(sum, sum, sum)
			first = -1
		}
	}
	for j, w := range weights {
		switch {
		case j == first || w == 0:
		case w == 1:
			asm.VADDPS(x[j], sum, sum)
		case w == -1:
			asm.VSUBPS(x[j], sum, sum)
		case w > 0:
			asm.VFMADD231PS(m.constants[w], x[j], sum)
		default:
			asm.VFNMADD231PS(m.constants[-w], x[j], sum)
		}
	}
	return sum
}
