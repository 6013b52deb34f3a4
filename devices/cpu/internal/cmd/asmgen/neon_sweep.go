//go:build asmgen

package main

import "github.com/trainhost/trainhost/internal/tensor"

// rSweepRow is the first of the sweepRows registers that walk along the rows.
const rSweepRow neonReg = 1

// The other general registers of sweeps.
const (
	rSweepW = rSweepRow + sweepRows + iota
	rSweepStride
	rSweepApart
	rSweepTurn
	rSweepVectors
	rSweepColumns
	rSweepX
	rSweepSums
	rSweepAlong // moves along x in dots, and along sums in addRows
	// rSweepAcross moves along the other of the two. R18 is the platform's.
	rSweepAcross neonReg = 19
)

// The vector registers of sweeps, after the sweepRows that hold a sum or a factor of each row.
const (
	vSweepAlong neonVec = sweepRows
	vSweepRow           = vSweepAlong + 2
)

type neonSweeper struct{ *neonFile }

func neonSweep(f *neonFile) {
	s := neonSweeper{f}
	beginNEON(f, "dots", dotsFormula, 0)
	for _, dtype := range dtypes {
		f.When("sweep_dtype(R0)", int(dtype), func() { s.turns(rSweepSums, func() { s.dots(dtype) }) })
	}
	f.Op("RET")
	beginNEON(f, "addRows", addRowsFormula, 0)
	for _, dtype := range dtypes {
		f.When("sweep_dtype(R0)", int(dtype), func() { s.turns(rSweepX, func() { s.addRows(dtype) }) })
	}
	f.Op("RET")
}

// turns runs body for each turn and vector. byRow is the one of x and sums that has an element for each row of w.
func (s neonSweeper) turns(byRow neonReg, body func()) {
	s.Op("MOVD sweep_w(R0), %v", rSweepW)
	s.Op("MOVD sweep_stride(R0), %v", rSweepStride)
	s.FloatBytes(rSweepApart, "sweep_apart(R0)")
	s.Op("MOVD ZR, %v", rSweepTurn)
	again := s.Label("turn")
	s.Place(again)
	s.Op("MOVD sweep_x(R0), %v", rSweepX)
	s.Op("MOVD sweep_sums(R0), %v", rSweepSums)
	s.Op("ADD %v<<2, %v, %v", rSweepTurn, byRow, byRow)
	s.Op("MOVD sweep_vectors(R0), %v", rSweepVectors)
	s.Repeat("vector", rSweepVectors, 1, func() {
		s.Op("MOVD %v, %v", byRow, rSweepAcross)
		s.Op("MOVD sweep_columns(R0), %v", rSweepColumns)
		s.Op("MOVD %v, %v", rSweepW, rSweepRow)
		for i := range neonReg(sweepRows - 1) {
			s.Op("ADD %v, %v, %v", rSweepStride, rSweepRow+i, rSweepRow+i+1)
		}
		body()
		s.FloatAt(rSweepX, rSweepX, "sweep_xStride(R0)")
		s.FloatAt(rSweepSums, rSweepSums, "sweep_sumsStride(R0)")
	})
	s.Op("MOVD sweep_step(R0), %v", rScratch)
	s.Op("ADD %v, %v", rScratch, rSweepW)
	s.Op("ADD $1, %v", rSweepTurn)
	s.Op("MOVD sweep_turns(R0), %v", rScratch)
	s.Op("CMP %v, %v", rScratch, rSweepTurn)
	s.Op("BLT %s", again)
	s.Op("RET")
}

// loadRow widens the next two vectors of a row into vSweepRow and the register after it.
func (s neonSweeper) loadRow(row neonVec, dtype tensor.DType) {
	from := rSweepRow + neonReg(row)
	if dtype == tensor.Float32 {
		s.Op("FLDPQ.P %d(%v), (F%d, F%d)", 2*neonBytes, from, vSweepRow, vSweepRow+1)
		return
	}
	widen := SHLL16
	if dtype == tensor.Float16 {
		widen = FCVTL
	}
	s.Op("FLDPD.P %d(%v), (F%d, F%d)", neonBytes, from, vSweepRow, vSweepRow+1)
	s.Emit(widen, vSweepRow, vSweepRow)
	s.Emit(widen, vSweepRow+1, vSweepRow+1)
}

func (s neonSweeper) dots(dtype tensor.DType) {
	for sum := range neonVec(sweepRows) {
		s.Constant(sum, 0)
	}
	s.Op("MOVD %v, %v", rSweepX, rSweepAlong)
	s.Repeat("column", rSweepColumns, 2*neonLanes, func() {
		s.Op("FLDPQ.P %d(%v), (F%d, F%d)", 2*neonBytes, rSweepAlong, vSweepAlong, vSweepAlong+1)
		for sum := range neonVec(sweepRows) {
			s.loadRow(sum, dtype)
			s.Emit(FMLA, sum, vSweepRow, vSweepAlong)
			s.Emit(FMLA, sum, vSweepRow+1, vSweepAlong+1)
		}
	})
	for sum := range neonVec(sweepRows) {
		s.Emit(FADDP, sum, sum, sum)
		s.Emit(FADDP, sum, sum, sum)
		s.Op("FMOVS F%d, (%v)", sum, rSweepAcross)
		s.Op("ADD %v, %v", rSweepApart, rSweepAcross)
	}
}

func (s neonSweeper) addRows(dtype tensor.DType) {
	for factor := range neonVec(sweepRows) {
		s.Op("FMOVS (%v), F%d", rSweepAcross, factor)
		s.Op("ADD %v, %v", rSweepApart, rSweepAcross)
	}
	s.Op("MOVD %v, %v", rSweepSums, rSweepAlong)
	s.Repeat("column", rSweepColumns, 2*neonLanes, func() {
		s.Op("FLDPQ (%v), (F%d, F%d)", rSweepAlong, vSweepAlong, vSweepAlong+1)
		for factor := range neonVec(sweepRows) {
			s.loadRow(factor, dtype)
			s.Emit(FMLALane(0), vSweepAlong, vSweepRow, factor)
			s.Emit(FMLALane(0), vSweepAlong+1, vSweepRow+1, factor)
		}
		s.Op("FSTPQ.P (F%d, F%d), %d(%v)", vSweepAlong, vSweepAlong+1, 2*neonBytes, rSweepAlong)
	})
}
