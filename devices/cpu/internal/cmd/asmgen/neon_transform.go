//go:build asmgen

package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
)

// The general registers of transforms, besides rSrc, rDst, their strides between rows, rFrom and rTo.
const (
	rSrcColumn neonReg = iota + rTo + 1
	rDstColumn
	rTileTable
	rTilesLeft
	rChannelsLeft
	rLinesLeft
	rLine
	rSlot
)

// The vector registers of transforms, after those of the inputs. The weights fill lanes from vFirstWeight on.
const (
	vEven neonVec = iota + winograd.MaxSide
	vOdd
	vResult
	vFirstWeight
)

const halfBytes = winograd.MaxSide * winograd.MaxSide * neonBytes

// neonLinearMap emits products with one of Winograd's matrices. Pairs of its rows or columns
// belong to opposite points, and share their even and odd parts.
type neonLinearMap struct {
	*neonFile
	rows    [][]float32
	weights []float32
}

func neonTransform(f *neonFile) {
	beginNEON(f, "transform", "Dst = M Src M' for every tile and vector of channels; M Src goes through the stack.", halfBytes)
	f.Op("LDP Tiles_At(R0), (%v, %v)", rTileTable, rTilesLeft)
	f.FloatBytes(rSrcStride, "Tiles_SrcRow(R0)")
	f.FloatBytes(rDstStride, "Tiles_DstRow(R0)")
	f.FloatBytes(rSrcColumn, "Tiles_SrcColumn(R0)")
	f.FloatBytes(rDstColumn, "Tiles_DstColumn(R0)")
	for kind := range winograd.Transforms {
		f.When("Tiles_Transform(R0)", int(kind), func() {
			m := neonLinearMap{neonFile: f, rows: kind.Matrix()}
			m.loadWeights()
			f.Repeat("tile", rTilesLeft, 1, m.transformTile)
		})
	}
	f.Op("RET")
}

func (m *neonLinearMap) expands() bool { return len(m.rows) >= len(m.rows[0]) }

func (m *neonLinearMap) firstPair() int { return winograd.FirstPair(max(len(m.rows), len(m.rows[0]))) }

func (m *neonLinearMap) loadWeights() {
	for i, row := range m.rows {
		for j, w := range row {
			point, last := j, len(row)-1
			if m.expands() {
				point, last = i, len(m.rows)-1
			}
			mirrored := (point-m.firstPair())%2 == 1 && point < last
			if n := len(m.weights); w != 0 && !mirrored && !slices.Contains(m.weights, w) {
				m.Op("MOVD $%#x, %v // %v", math.Float32bits(w), rScratch, w)
				m.Op("VMOV %v, V%d.S[%d]", rScratch, vFirstWeight+neonVec(n/neonLanes), n%neonLanes)
				m.weights = append(m.weights, w)
			}
		}
	}
}

func (m *neonLinearMap) transformTile() {
	inputs := len(m.rows[0])
	m.Op("MOVD Tiles_Src(R0), %v", rSrc)
	m.FloatAt(rSrc, rSrc, fmt.Sprintf("(%v)", rTileTable))
	m.Op("MOVD Tiles_Dst(R0), %v", rDst)
	m.FloatAt(rDst, rDst, fmt.Sprintf("%d(%v)", secondWord, rTileTable))
	m.Op("ADD $%d, %v", entryBytes, rTileTable)
	m.Op("MOVD Tiles_Channels(R0), %v", rChannelsLeft)
	m.Repeat("channels", rChannelsLeft, neonLanes, func() {
		m.eachLine(rSrc, rSrcColumn, rFrom, inputs, neonBytes, func() {
			for x := range inputs {
				m.Op("VLD1.P (%v)(%v), [V%d.S4]", rFrom, rSrcStride, x)
			}
			m.apply(func(i int) { m.Store(vResult, rSlot, i*inputs*neonBytes) })
		})
		m.eachLine(rDst, rDstStride, rTo, len(m.rows), inputs*neonBytes, func() {
			for x := range inputs {
				m.Load(neonVec(x), rSlot, x*neonBytes)
			}
			m.apply(func(int) { m.Op("VST1.P [V%d.S4], (%v)(%v)", vResult, rTo, rDstColumn) })
		})
		m.Op("ADD $%d, %v", neonBytes, rSrc)
		m.Op("ADD $%d, %v", neonBytes, rDst)
	})
}

// eachLine runs body with cursor at each column or row of a tile, and slot at its place in M Src.
func (m *neonLinearMap) eachLine(first, stride, cursor neonReg, count, slotBytes int, body func()) {
	m.Op("MOVD %v, %v", first, rLine)
	m.Op("MOVD $half-%d(SP), %v", halfBytes, rSlot)
	m.Op("MOVD $%d, %v", count, rLinesLeft)
	m.Repeat("line", rLinesLeft, 1, func() {
		m.Op("MOVD %v, %v", rLine, cursor)
		body()
		m.Op("ADD %v, %v", stride, rLine)
		m.Op("ADD $%d, %v", slotBytes, rSlot)
	})
}

// apply maps the inputs in the first registers. It calls store for each output in order, with it in result.
func (m *neonLinearMap) apply(store func(i int)) {
	if m.expands() {
		m.expand(store)
	} else {
		m.contract(store)
	}
}

func (m *neonLinearMap) expand(store func(i int)) {
	for i, row := range m.rows {
		switch {
		case i < m.firstPair() || i == len(m.rows)-1:
			m.dot(vResult, terms(row, 0, 1))
		case (i-m.firstPair())%2 == 0:
			m.dot(vEven, terms(row, 0, 2))
			m.dot(vOdd, terms(row, 1, 2))
			m.Emit(FADD, vResult, vEven, vOdd)
		default:
			m.Emit(FSUB, vResult, vEven, vOdd)
		}
		store(i)
	}
}

func (m *neonLinearMap) contract(store func(i int)) {
	last := len(m.rows[0]) - 1
	for x := neonVec(m.firstPair()); x < neonVec(last); x += 2 {
		m.Emit(FSUB, vOdd, x, x+1)
		m.Emit(FADD, x, x, x+1)
		m.Move(x+1, vOdd)
	}
	for i, row := range m.rows {
		sum := append(terms(row[:m.firstPair()], 0, 1), term{row[last], neonVec(last)})
		for j := m.firstPair(); j < last; j += 2 {
			sum = append(sum, term{row[j], neonVec(j + i%2)})
		}
		m.dot(vResult, sum)
		store(i)
	}
}

type term struct {
	weight float32
	x      neonVec
}

func terms(row []float32, first, step int) (picked []term) {
	for j := first; j < len(row); j += step {
		picked = append(picked, term{row[j], neonVec(j)})
	}
	return picked
}

func (m *neonLinearMap) dot(sum neonVec, terms []term) {
	multiply := FMULLane
	for _, t := range terms {
		if t.weight != 0 {
			n := slices.Index(m.weights, t.weight)
			m.Emit(multiply(n%neonLanes), sum, t.x, vFirstWeight+neonVec(n/neonLanes))
			multiply = FMLALane
		}
	}
}
