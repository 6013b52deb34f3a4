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
	half := asm.GP64()
	asm.LEAQ(asm.AllocLocal((winograd.MaxSide*winograd.MaxSide+1)*t.bytes()).Offset(t.bytes()), half)
	asm.ANDQ(op.I8(-t.bytes()), half)
	for kind := range winograd.Transforms {
		f.when("Transform", int(kind), func() { f.transformTiles(newAVXLinearMap(t, kind.Matrix()), half) })
	}
	asm.RET()
}

func (f *avxFunction) transformTiles(m *avxLinearMap, half reg.Register) {
	table, tiles := spill(loadWord(f.field("At"))), spill(loadWord(f.length("At")))
	srcRow, srcColumn := floatBytes(f.field("SrcRow")), floatBytes(f.field("SrcColumn"))
	dstRow, dstColumn := floatBytes(f.field("DstRow")), floatBytes(f.field("DstColumn"))
	inputs, outputs := len(m.rows[0]), len(m.rows)
	f.repeat("tile", tiles, func() {
		entry := loadWord(table)
		src, dst := floatAt(f.field("Src"), at(entry, 0)), floatAt(f.field("Dst"), at(entry, secondWord))
		channels, again := spill(loadWord(f.field("Channels"))), f.label("channels")
		placeLabel(again)
		column, slot := loadWord(src), loadWord(half)
		f.repeat("column", loadWord(op.U32(inputs)), func() {
			from := &cursor{address: loadWord(column), stride: srcRow}
			m.apply(func(int) op.Mem { return from.next() }, func(i int) op.Mem { return at(slot, i*inputs*f.bytes()) })
			asm.ADDQ(srcColumn, column)
			asm.ADDQ(op.U8(f.bytes()), slot)
		})
		row, slot := loadWord(dst), loadWord(half)
		f.repeat("row", loadWord(op.U32(outputs)), func() {
			to := &cursor{address: loadWord(row), stride: dstColumn}
			m.apply(func(j int) op.Mem { return at(slot, j*f.bytes()) }, func(int) op.Mem { return to.next() })
			asm.ADDQ(dstRow, row)
			asm.ADDQ(op.U32(inputs*f.bytes()), slot)
		})
		asm.ADDQ(op.U8(f.bytes()), src)
		asm.ADDQ(op.U8(f.bytes()), dst)
		asm.SUBQ(op.U8(f.lanes), channels)
		asm.JG(again)
		asm.ADDQ(op.U8(entryBytes), table)
	})
	finishAVX()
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
