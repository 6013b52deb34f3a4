package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/neon"
	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
)

// The general registers of transforms, besides src, dst, their strides between rows, from and to.
const (
	srcColumn neon.R = iota + to + 1
	dstColumn
	tileTable
	tilesLeft
	channelsLeft
	linesLeft
	line
	slot
)

// The vector registers of transforms, after those of the inputs. The weights fill lanes from firstWeight on.
const (
	even neon.V = iota + winograd.MaxSide
	odd
	result
	firstWeight
)

const halfBytes = winograd.MaxSide * winograd.MaxSide * neon.Bytes

// linearMap emits products with one of Winograd's matrices. Its rows or columns 1 and 2, 3 and 4, and
// so on, belong to opposite points, and share their even and odd parts.
type linearMap struct {
	*neon.File
	rows    [][]float32
	weights []float32
}

func transform(f *neon.File) {
	begin(f, "transform", "Dst = M Src M' for every tile and vector of channels; M Src goes through the stack.", halfBytes)
	f.Op("LDP Tiles_At(R0), (%v, %v)", tileTable, tilesLeft)
	f.FloatBytes(srcStride, "Tiles_SrcRow(R0)")
	f.FloatBytes(dstStride, "Tiles_DstRow(R0)")
	f.FloatBytes(srcColumn, "Tiles_SrcColumn(R0)")
	f.FloatBytes(dstColumn, "Tiles_DstColumn(R0)")
	for kind := range winograd.Transforms {
		f.When("Tiles_Transform(R0)", int(kind), func() {
			m := linearMap{File: f, rows: kind.Matrix()}
			m.loadWeights()
			f.Repeat("tile", tilesLeft, 1, m.transformTile)
		})
	}
	f.Op("RET")
}

func (m *linearMap) expands() bool { return len(m.rows) >= len(m.rows[0]) }

func (m *linearMap) loadWeights() {
	for i, row := range m.rows {
		for j, w := range row {
			point, last := j, len(row)-1
			if m.expands() {
				point, last = i, len(m.rows)-1
			}
			mirrored := point%2 == 0 && point > 0 && point < last
			if n := len(m.weights); w != 0 && !mirrored && !slices.Contains(m.weights, w) {
				m.Op("MOVD $%#x, %v // %v", math.Float32bits(w), neon.Scratch, w)
				m.Op("VMOV %v, V%d.S[%d]", neon.Scratch, firstWeight+neon.V(n/neon.Lanes), n%neon.Lanes)
				m.weights = append(m.weights, w)
			}
		}
	}
}

func (m *linearMap) transformTile() {
	inputs := len(m.rows[0])
	m.Op("MOVD Tiles_Src(R0), %v", src)
	m.FloatAt(src, src, fmt.Sprintf("(%v)", tileTable))
	m.Op("MOVD Tiles_Dst(R0), %v", dst)
	m.FloatAt(dst, dst, fmt.Sprintf("%d(%v)", secondWord, tileTable))
	m.Op("ADD $%d, %v", entryBytes, tileTable)
	m.Op("MOVD Tiles_Channels(R0), %v", channelsLeft)
	m.Repeat("channels", channelsLeft, neon.Lanes, func() {
		m.eachLine(src, srcColumn, from, inputs, neon.Bytes, func() {
			for x := range inputs {
				m.Op("VLD1.P (%v)(%v), [V%d.S4]", from, srcStride, x)
			}
			m.apply(func(i int) { m.Store(result, slot, i*inputs*neon.Bytes) })
		})
		m.eachLine(dst, dstStride, to, len(m.rows), inputs*neon.Bytes, func() {
			for x := range inputs {
				m.Load(neon.V(x), slot, x*neon.Bytes)
			}
			m.apply(func(int) { m.Op("VST1.P [V%d.S4], (%v)(%v)", result, to, dstColumn) })
		})
		m.Op("ADD $%d, %v", neon.Bytes, src)
		m.Op("ADD $%d, %v", neon.Bytes, dst)
	})
}

// eachLine runs body with cursor at each column or row of a tile, and slot at its place in M Src.
func (m *linearMap) eachLine(first, stride, cursor neon.R, count, slotBytes int, body func()) {
	m.Op("MOVD %v, %v", first, line)
	m.Op("MOVD $half-%d(SP), %v", halfBytes, slot)
	m.Op("MOVD $%d, %v", count, linesLeft)
	m.Repeat("line", linesLeft, 1, func() {
		m.Op("MOVD %v, %v", line, cursor)
		body()
		m.Op("ADD %v, %v", stride, line)
		m.Op("ADD $%d, %v", slotBytes, slot)
	})
}

// apply maps the inputs in the first registers. It calls store for each output in order, with it in result.
func (m *linearMap) apply(store func(i int)) {
	if m.expands() {
		m.expand(store)
	} else {
		m.contract(store)
	}
}

func (m *linearMap) expand(store func(i int)) {
	for i, row := range m.rows {
		switch {
		case i == 0 || i == len(m.rows)-1:
			m.dot(result, terms(row, 0, 1))
		case i%2 == 1:
			m.dot(even, terms(row, 0, 2))
			m.dot(odd, terms(row, 1, 2))
			m.Emit(neon.FADD, result, even, odd)
		default:
			m.Emit(neon.FSUB, result, even, odd)
		}
		store(i)
	}
}

func (m *linearMap) contract(store func(i int)) {
	last := len(m.rows[0]) - 1
	for x := neon.V(1); x < neon.V(last); x += 2 {
		m.Emit(neon.FSUB, odd, x, x+1)
		m.Emit(neon.FADD, x, x, x+1)
		m.Move(x+1, odd)
	}
	for i, row := range m.rows {
		sum := []term{{row[0], 0}, {row[last], neon.V(last)}}
		for j := 1; j < last; j += 2 {
			sum = append(sum, term{row[j], neon.V(j + i%2)})
		}
		m.dot(result, sum)
		store(i)
	}
}

type term struct {
	weight float32
	x      neon.V
}

func terms(row []float32, first, step int) (picked []term) {
	for j := first; j < len(row); j += step {
		picked = append(picked, term{row[j], neon.V(j)})
	}
	return picked
}

func (m *linearMap) dot(sum neon.V, terms []term) {
	multiply := neon.FMULLane
	for _, t := range terms {
		if t.weight != 0 {
			n := slices.Index(m.weights, t.weight)
			m.Emit(multiply(n%neon.Lanes), sum, t.x, firstWeight+neon.V(n/neon.Lanes))
			multiply = neon.FMLALane
		}
	}
}
