//go:build asmgen

package main

// The general registers of pools. Steps and offsets count bytes.
const (
	poolX neonReg = iota + 1
	poolDX
	poolY
	poolPixelStep
	poolRowStep
	poolWindowStep
	poolWindowsLeft
	poolChannelsLeft
	poolRowsLeft
	poolColumnsLeft
	poolChannel // an offset
	poolRow
	poolPixel
	poolPooled
)

// The vector registers of pools.
const (
	poolValue neonVec = iota
	poolTotal
	poolBest
	poolWins
	poolIsNumber
	poolWinner
	poolCount
	poolGradient
	poolZero
	poolOne
	poolShare
)

type neonPooler struct{ *neonFile }

// neonPool writes the kernel of micro.PoolPlan, which keeps the strip in R0.
func neonPool(f *neonFile) {
	k := neonPooler{f}
	k.Function("poolNEON", "One pass over a strip whose channels are whole vectors.", 0, 9)
	k.Op("MOVD s+0(FP), R0")
	k.Op("MOVD strip_x(R0), %v", poolX)
	k.Op("MOVD strip_dx(R0), %v", poolDX)
	k.Op("MOVD strip_y(R0), %v", poolY)
	k.Op("MOVD strip_windows(R0), %v", poolWindowsLeft)
	k.FloatBytes(poolPixelStep, "strip_pixel(R0)")
	k.FloatBytes(poolRowStep, "strip_row(R0)")
	k.FloatBytes(poolWindowStep, "strip_window(R0)")
	k.Op("FMOVS strip_share(R0), F%d", poolShare)
	k.Constant(poolZero, 0)
	k.Constant(poolOne, 1)
	// In the order of micro.PoolPass.
	for number, pass := range []struct {
		formula string
		body    func()
	}{
		{"y = max(x)", k.max},
		{"dx[argmax(x)] += y", func() { k.maxGradient(true) }},
		{"y = sum(x) * share", k.average},
		{"dx += y * share", func() { k.averageGradient(true) }},
		{"dx = y at argmax(x), else 0", func() { k.maxGradient(false) }},
		{"dx = y * share", func() { k.averageGradient(false) }},
	} {
		k.When("pass+8(FP)", number, func() {
			k.Op("// %s", pass.formula)
			k.eachPlace(pass.body)
		})
	}
	k.Op("RET")
}

// max can use FMAX, which is NaN if either argument is.
func (k *neonPooler) max() {
	k.LoadIndexed(poolBest, poolX, poolChannel)
	k.eachPixel(poolX, func() {
		k.Load(poolValue, poolPixel, 0)
		k.Emit(FMAX, poolBest, poolBest, poolValue)
	})
	k.Store(poolBest, poolPooled, 0)
}

// maxGradient tells the pixels of a window apart by counting them.
func (k *neonPooler) maxGradient(add bool) {
	k.LoadIndexed(poolBest, poolX, poolChannel)
	k.Constant(poolWinner, 0)
	k.Constant(poolCount, 0)
	k.eachPixel(poolX, func() {
		k.Load(poolValue, poolPixel, 0)
		k.Emit(FCMGT, poolWins, poolValue, poolBest)
		k.Emit(FCMEQ, poolIsNumber, poolValue, poolValue)
		k.Emit(ORN, poolWins, poolWins, poolIsNumber)
		k.Emit(BIT, poolBest, poolValue, poolWins)
		k.Emit(BIT, poolWinner, poolCount, poolWins)
		k.Emit(ADD, poolCount, poolCount, poolOne)
	})
	k.Load(poolValue, poolPooled, 0)
	k.eachPixel(poolDX, func() {
		k.Emit(CMEQ, poolWins, poolWinner, poolZero)
		k.Emit(AND, poolGradient, poolValue, poolWins)
		k.storeGradient(add)
		k.Emit(SUB, poolWinner, poolWinner, poolOne)
	})
}

func (k *neonPooler) average() {
	k.Constant(poolTotal, 0)
	k.eachPixel(poolX, func() {
		k.Load(poolValue, poolPixel, 0)
		k.Emit(FADD, poolTotal, poolTotal, poolValue)
	})
	k.Emit(FMULLane(0), poolTotal, poolTotal, poolShare)
	k.Store(poolTotal, poolPooled, 0)
}

func (k *neonPooler) averageGradient(add bool) {
	k.Load(poolValue, poolPooled, 0)
	k.Emit(FMULLane(0), poolGradient, poolValue, poolShare)
	k.eachPixel(poolDX, func() { k.storeGradient(add) })
}

func (k *neonPooler) storeGradient(add bool) {
	if !add {
		k.Store(poolGradient, poolPixel, 0)
		return
	}
	k.Load(poolTotal, poolPixel, 0)
	k.Emit(FADD, poolTotal, poolTotal, poolGradient)
	k.Store(poolTotal, poolPixel, 0)
}

// eachPlace runs body on every vector of channels of every window.
func (k *neonPooler) eachPlace(body func()) {
	k.Repeat("window", poolWindowsLeft, 1, func() {
		k.Op("MOVD strip_channels(R0), %v", poolChannelsLeft)
		k.Op("MOVD ZR, %v", poolChannel)
		k.Repeat("channels", poolChannelsLeft, neonLanes, func() {
			k.Op("ADD %v, %v, %v", poolChannel, poolY, poolPooled)
			body()
			k.Op("ADD $%d, %v", neonBytes, poolChannel)
		})
		k.Op("ADD %v, %v", poolWindowStep, poolX)
		k.Op("ADD %v, %v", poolWindowStep, poolDX)
		k.Op("ADD %v, %v", poolPixelStep, poolY)
	})
}

func (k *neonPooler) eachPixel(corner neonReg, body func()) {
	k.Op("ADD %v, %v, %v", poolChannel, corner, poolRow)
	k.Op("MOVD strip_rows(R0), %v", poolRowsLeft)
	k.Repeat("row", poolRowsLeft, 1, func() {
		k.Op("MOVD %v, %v", poolRow, poolPixel)
		k.Op("MOVD strip_columns(R0), %v", poolColumnsLeft)
		k.Repeat("column", poolColumnsLeft, 1, func() {
			body()
			k.Op("ADD %v, %v", poolPixelStep, poolPixel)
		})
		k.Op("ADD %v, %v", poolRowStep, poolRow)
	})
}
