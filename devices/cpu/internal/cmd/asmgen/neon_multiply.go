//go:build asmgen

package main

import (
	"fmt"
)

// neonTileRows is the height of the register tile, by its width in vectors. It agrees with the table of
// that name in package micro. A tile takes a register for each sum, one for each row of A, and two for B.
var neonTileRows = []int{1: 8, 2: 8, 3: 6, 4: 6}

const vFirstOfB neonVec = 30

// The general registers of a product. Steps and offsets count bytes.
const (
	rABase neonReg = iota + 1
	rBBase
	rCBase
	rBatches
	rRowTable
	rRowsLeft
	rSegment
	rSegmentsEnd
	rAStep
	rBStep
	rAOffset
	rBRow
	rDepth
)

// rTileRow holds where each row of a tile starts: in A while it is summed, and then in C.
var rTileRow = [...]neonReg{14, 15, 16, 17, 19, 20, 21, 22}

// neonTile emits the code of one shape of register tile.
type neonTile struct {
	*neonFile
	height, width int
	lanewise      bool
}

func neonMultiply(f *neonFile) {
	beginNEON(f, "multiply", "C[r.C + j] (+)= sum over s, d of A[r.A + s.A + d*AStep] * B[s.B + d*BStep + j], for one panel.", 0)
	f.Op("MOVD Product_A(R0), %v", rABase)
	f.Op("MOVD Product_B(R0), %v", rBBase)
	f.FloatAt(rBBase, rBBase, "Product_bStart(R0)")
	f.Op("MOVD Product_C(R0), %v", rCBase)
	f.FloatAt(rCBase, rCBase, "Product_cStart(R0)")
	f.Op("MOVD Product_Batch(R0), %v", rBatches)
	f.FloatBytes(rAStep, "Product_AStep(R0)")
	f.FloatBytes(rBStep, "Product_BStep(R0)")
	f.Op("LDP Product_Segments(R0), (%v, %v)", rSegment, rSegmentsEnd)
	f.Op("ADD %v<<4, %v, %v", rSegmentsEnd, rSegment, rSegmentsEnd)
	f.When("Product_Lanewise(R0)", 1, neonTile{f, neonTileRows[1], 1, true}.panel)
	widest := len(neonTileRows) - 1
	for width := 1; width < widest; width++ {
		f.When("Product_vectors(R0)", width, neonTile{f, neonTileRows[width], width, false}.panel)
	}
	neonTile{f, neonTileRows[widest], widest, false}.panel()
}

// panel loops over the batch and over the tiles of a panel, and returns.
func (t neonTile) panel() {
	t.Repeat("batch", rBatches, 1, func() {
		whole, done := t.Label("whole"), t.Label("done")
		t.Op("LDP Product_Rows(R0), (%v, %v)", rRowTable, rRowsLeft)
		t.Repeat("tile", rRowsLeft, t.height, func() {
			t.Op("CMP $%d, %v", t.height, rRowsLeft)
			t.Op("BGE %s", whole)
			t.Op("ADD $Product_tail, R0, %v", rRowTable)
			t.Op("CMP $%d, %v", shortTileRows, rRowsLeft)
			t.Op("BGT %s", whole)
			neonTile{t.neonFile, shortTileRows, t.width, t.lanewise}.compute()
			t.Op("B %s", done)
			t.Place(whole)
			t.compute()
			t.Op("ADD $%d, %v", t.height*entryBytes, rRowTable)
		})
		t.Place(done)
		t.FloatAt(rABase, rABase, "Product_ABatch(R0)")
		t.FloatAt(rBBase, rBBase, "Product_BBatch(R0)")
		t.FloatAt(rCBase, rCBase, "Product_CBatch(R0)")
	})
	t.Op("RET")
}

func (t neonTile) sum(i, j int) neonVec { return neonVec(i*t.width + j) }
func (t neonTile) ofA(i int) neonVec    { return t.sum(t.height, i) }

func (t neonTile) eachSum(do func(sum neonVec, row neonReg, offset int)) {
	for i := range t.height {
		for j := range t.width {
			do(t.sum(i, j), rTileRow[i], j*neonBytes)
		}
	}
}

func (t neonTile) locateRows(base neonReg, word int) {
	for i := range t.height {
		t.FloatAt(rTileRow[i], base, fmt.Sprintf("%d(%v)", i*entryBytes+word, rRowTable))
	}
}

func (t neonTile) compute() {
	t.Op("// A tile of %d rows by %d vectors.", t.height, t.width)
	t.locateRows(rABase, 0)
	t.eachSum(func(sum neonVec, _ neonReg, _ int) { t.Constant(sum, 0) })
	again, summed := t.Label("segment"), t.Label("summed")
	t.Op("MOVD Product_Segments(R0), %v", rSegment)
	t.Place(again)
	t.Op("CMP %v, %v", rSegmentsEnd, rSegment)
	t.Op("BEQ %s", summed)
	t.prefetch()
	t.FloatBytes(rAOffset, fmt.Sprintf("(%v)", rSegment))
	t.FloatAt(rBRow, rBBase, fmt.Sprintf("%d(%v)", secondWord, rSegment))
	t.Op("ADD $%d, %v", entryBytes, rSegment)
	t.Op("MOVD Product_Depth(R0), %v", rDepth)
	if !t.lanewise {
		t.stepsOfFour()
		t.Op("CBZ %v, %s", rDepth, again)
	}
	t.Repeat("depth", rDepth, 1, func() {
		for i := range t.height {
			if t.lanewise {
				t.LoadIndexed(t.ofA(i), rTileRow[i], rAOffset)
			} else {
				t.Op("FMOVS (%v)(%v), F%d", rTileRow[i], rAOffset, t.ofA(i))
			}
		}
		t.Op("ADD %v, %v", rAStep, rAOffset)
		if t.lanewise {
			t.step(FMLA)
		} else {
			t.step(FMLALane(0))
		}
	})
	t.Op("B %s", again)
	t.Place(summed)

	t.locateRows(rCBase, secondWord)
	t.When("Product_Accumulate(R0)", 1, func() {
		t.eachSum(func(sum neonVec, row neonReg, offset int) {
			t.Load(vFirstOfB, row, offset)
			t.Emit(FADD, sum, sum, vFirstOfB)
		})
	})
	t.eachSum(t.Store)
}

// stepsOfFour takes four steps on one load of each row, if the rows of A are contiguous.
func (t neonTile) stepsOfFour() {
	again, done := t.Label("four"), t.Label("rest")
	t.Op("CMP $4, %v", rAStep)
	t.Op("BNE %s", done)
	t.Op("CMP $%d, %v", neonLanes, rDepth)
	t.Op("BLT %s", done)
	t.Place(again)
	for i := range t.height {
		t.LoadIndexed(t.ofA(i), rTileRow[i], rAOffset)
	}
	t.Op("ADD $%d, %v", neonBytes, rAOffset)
	for lane := range neonLanes {
		t.step(FMLALane(lane))
	}
	t.Op("SUB $%d, %v", neonLanes, rDepth)
	t.Op("CMP $%d, %v", neonLanes, rDepth)
	t.Op("BGE %s", again)
	t.Place(done)
}

// step adds the outer product of a column of A and the next row of B.
func (t neonTile) step(multiplyAdd neonInstruction) {
	for j := range t.width {
		switch {
		case j%2 == 1:
		case j+1 < t.width:
			t.Op("FLDPQ %d(%v), (F%d, F%d)", j*neonBytes, rBRow, vFirstOfB, vFirstOfB+1)
		default:
			t.Load(vFirstOfB, rBRow, j*neonBytes)
		}
		for i := range t.height {
			t.Emit(multiplyAdd, t.sum(i, j), vFirstOfB+neonVec(j%2), t.ofA(i))
		}
	}
	t.Op("ADD %v, %v", rBStep, rBRow)
}

// prefetch moves the stream on, and replaces it with the later one at its end.
func (t neonTile) prefetch() {
	const count, address, end neonReg = 23, 24, 25
	done := t.Label("fetched")
	t.Op("MOVD Product_ahead+stream_lines(R0), %v", count)
	t.Op("CBZ %v, %s", count, done)
	t.Op("LDP Product_ahead+stream_next(R0), (%v, %v)", address, end)
	t.Repeat("line", count, 1, func() {
		t.Op("PRFM (%v), PLDL2KEEP", address)
		t.Op("ADD $const_lineBytes, %v", address)
	})
	t.Op("MOVD %v, Product_ahead+stream_next(R0)", address)
	t.Op("CMP %v, %v", end, address)
	t.Op("BLO %s", done)
	for _, word := range []string{"next", "end", "lines"} {
		t.Op("MOVD Product_later+stream_%s(R0), %v", word, address)
		t.Op("MOVD %v, Product_ahead+stream_%s(R0)", address, word)
	}
	t.Op("MOVD ZR, Product_later+stream_lines(R0)")
	t.Place(done)
}
