package main

import (
	"fmt"

	"github.com/trainhost/trainhost/devices/cpu/internal/neon"
)

// tileRows is the height of the register tile, by its width in vectors. It agrees with the table of
// that name in package micro. A tile takes a register for each sum, one for each row of A, and two for B.
var tileRows = []int{1: 8, 2: 8, 3: 6, 4: 6}

const (
	shortTileRows = 4
	// Rows and segments are pairs of words.
	entryBytes, secondWord = 16, 8

	firstOfB neon.V = 30
)

// The general registers of a product. Steps and offsets count bytes.
const (
	aBase neon.R = iota + 1
	bBase
	cBase
	batches
	rowTable
	rowsLeft
	segment
	segmentsEnd
	aStep
	bStep
	aOffset
	bRow
	depth
)

// tileRow holds where each row of a tile starts: in A while it is summed, and then in C.
var tileRow = [...]neon.R{14, 15, 16, 17, 19, 20, 21, 22}

// tile emits the code of one shape of register tile.
type tile struct {
	*neon.File
	height, width int
	lanewise      bool
}

func multiply(f *neon.File) {
	begin(f, "multiply", "C[r.C + j] (+)= sum over s, d of A[r.A + s.A + d*AStep] * B[s.B + d*BStep + j], for one panel.", 0)
	f.Op("MOVD Product_A(R0), %v", aBase)
	f.Op("MOVD Product_B(R0), %v", bBase)
	f.FloatAt(bBase, bBase, "Product_bStart(R0)")
	f.Op("MOVD Product_C(R0), %v", cBase)
	f.FloatAt(cBase, cBase, "Product_cStart(R0)")
	f.Op("MOVD Product_Batch(R0), %v", batches)
	f.FloatBytes(aStep, "Product_AStep(R0)")
	f.FloatBytes(bStep, "Product_BStep(R0)")
	f.Op("LDP Product_Segments(R0), (%v, %v)", segment, segmentsEnd)
	f.Op("ADD %v<<4, %v, %v", segmentsEnd, segment, segmentsEnd)
	f.When("Product_Lanewise(R0)", 1, tile{f, tileRows[1], 1, true}.panel)
	widest := len(tileRows) - 1
	for width := 1; width < widest; width++ {
		f.When("Product_vectors(R0)", width, tile{f, tileRows[width], width, false}.panel)
	}
	tile{f, tileRows[widest], widest, false}.panel()
}

// panel loops over the batch and over the tiles of a panel, and returns.
func (t tile) panel() {
	t.Repeat("batch", batches, 1, func() {
		whole, done := t.Label("whole"), t.Label("done")
		t.Op("LDP Product_Rows(R0), (%v, %v)", rowTable, rowsLeft)
		t.Repeat("tile", rowsLeft, t.height, func() {
			t.Op("CMP $%d, %v", t.height, rowsLeft)
			t.Op("BGE %s", whole)
			t.Op("ADD $Product_tail, R0, %v", rowTable)
			t.Op("CMP $%d, %v", shortTileRows, rowsLeft)
			t.Op("BGT %s", whole)
			tile{t.File, shortTileRows, t.width, t.lanewise}.compute()
			t.Op("B %s", done)
			t.Place(whole)
			t.compute()
			t.Op("ADD $%d, %v", t.height*entryBytes, rowTable)
		})
		t.Place(done)
		t.FloatAt(aBase, aBase, "Product_ABatch(R0)")
		t.FloatAt(bBase, bBase, "Product_BBatch(R0)")
		t.FloatAt(cBase, cBase, "Product_CBatch(R0)")
	})
	t.Op("RET")
}

func (t tile) sum(i, j int) neon.V { return neon.V(i*t.width + j) }
func (t tile) ofA(i int) neon.V    { return t.sum(t.height, i) }

func (t tile) eachSum(do func(sum neon.V, row neon.R, offset int)) {
	for i := range t.height {
		for j := range t.width {
			do(t.sum(i, j), tileRow[i], j*neon.Bytes)
		}
	}
}

func (t tile) locateRows(base neon.R, word int) {
	for i := range t.height {
		t.FloatAt(tileRow[i], base, fmt.Sprintf("%d(%v)", i*entryBytes+word, rowTable))
	}
}

func (t tile) compute() {
	t.Op("// A tile of %d rows by %d vectors.", t.height, t.width)
	t.locateRows(aBase, 0)
	t.eachSum(func(sum neon.V, _ neon.R, _ int) { t.Constant(sum, 0) })
	again, summed := t.Label("segment"), t.Label("summed")
	t.Op("MOVD Product_Segments(R0), %v", segment)
	t.Place(again)
	t.Op("CMP %v, %v", segmentsEnd, segment)
	t.Op("BEQ %s", summed)
	t.prefetch()
	t.FloatBytes(aOffset, fmt.Sprintf("(%v)", segment))
	t.FloatAt(bRow, bBase, fmt.Sprintf("%d(%v)", secondWord, segment))
	t.Op("ADD $%d, %v", entryBytes, segment)
	t.Op("MOVD Product_Depth(R0), %v", depth)
	if !t.lanewise {
		t.stepsOfFour()
		t.Op("CBZ %v, %s", depth, again)
	}
	t.Repeat("depth", depth, 1, func() {
		for i := range t.height {
			if t.lanewise {
				t.LoadIndexed(t.ofA(i), tileRow[i], aOffset)
			} else {
				t.Op("FMOVS (%v)(%v), F%d", tileRow[i], aOffset, t.ofA(i))
			}
		}
		t.Op("ADD %v, %v", aStep, aOffset)
		if t.lanewise {
			t.step(neon.FMLA)
		} else {
			t.step(neon.FMLALane(0))
		}
	})
	t.Op("B %s", again)
	t.Place(summed)

	t.locateRows(cBase, secondWord)
	t.When("Product_Accumulate(R0)", 1, func() {
		t.eachSum(func(sum neon.V, row neon.R, offset int) {
			t.Load(firstOfB, row, offset)
			t.Emit(neon.FADD, sum, sum, firstOfB)
		})
	})
	t.eachSum(t.Store)
}

// stepsOfFour takes four steps on one load of each row, if the rows of A are contiguous.
func (t tile) stepsOfFour() {
	again, done := t.Label("four"), t.Label("rest")
	t.Op("CMP $4, %v", aStep)
	t.Op("BNE %s", done)
	t.Op("CMP $%d, %v", neon.Lanes, depth)
	t.Op("BLT %s", done)
	t.Place(again)
	for i := range t.height {
		t.LoadIndexed(t.ofA(i), tileRow[i], aOffset)
	}
	t.Op("ADD $%d, %v", neon.Bytes, aOffset)
	for lane := range neon.Lanes {
		t.step(neon.FMLALane(lane))
	}
	t.Op("SUB $%d, %v", neon.Lanes, depth)
	t.Op("CMP $%d, %v", neon.Lanes, depth)
	t.Op("BGE %s", again)
	t.Place(done)
}

// step adds the outer product of a column of A and the next row of B.
func (t tile) step(multiplyAdd neon.Instruction) {
	for j := range t.width {
		switch {
		case j%2 == 1:
		case j+1 < t.width:
			t.Op("FLDPQ %d(%v), (F%d, F%d)", j*neon.Bytes, bRow, firstOfB, firstOfB+1)
		default:
			t.Load(firstOfB, bRow, j*neon.Bytes)
		}
		for i := range t.height {
			t.Emit(multiplyAdd, t.sum(i, j), firstOfB+neon.V(j%2), t.ofA(i))
		}
	}
	t.Op("ADD %v, %v", bStep, bRow)
}

// prefetch moves the stream on, and replaces it with the later one at its end.
func (t tile) prefetch() {
	const count, address, end neon.R = 23, 24, 25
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
