// Command arm64 writes package pooling's NEON assembly. It keeps the strip in R0, and finds its fields
// by the names in go_asm.h.
package main

import (
	"log"

	"github.com/trainhost/trainhost/devices/cpu/internal/neon"
)

// The general registers. Steps and offsets count bytes.
const (
	x neon.R = iota + 1
	dx
	y
	pixelStep
	rowStep
	windowStep
	windowsLeft
	channelsLeft
	rowsLeft
	columnsLeft
	channel // an offset
	row
	pixel
	pooled
)

// The vector registers.
const (
	value neon.V = iota
	total
	best
	wins
	isNumber
	winner
	count
	gradient
	zero
	one
	share
)

type kernel struct{ neon.File }

func main() {
	var k kernel
	k.Function("poolNEON", "One pass over a strip whose channels are whole vectors.", 0, 9)
	k.Op("MOVD s+0(FP), R0")
	k.Op("MOVD strip_x(R0), %v", x)
	k.Op("MOVD strip_dx(R0), %v", dx)
	k.Op("MOVD strip_y(R0), %v", y)
	k.Op("MOVD strip_windows(R0), %v", windowsLeft)
	k.FloatBytes(pixelStep, "strip_pixel(R0)")
	k.FloatBytes(rowStep, "strip_row(R0)")
	k.FloatBytes(windowStep, "strip_window(R0)")
	k.Op("FMOVS strip_share(R0), F%d", share)
	k.Constant(zero, 0)
	k.Constant(one, 1)
	// In the order of pooling's Pass.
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
	if err := k.Save("vectors_arm64.s"); err != nil {
		log.Fatal(err)
	}
}

// max can use FMAX, which is NaN if either argument is.
func (k *kernel) max() {
	k.LoadIndexed(best, x, channel)
	k.eachPixel(x, func() {
		k.Load(value, pixel, 0)
		k.Emit(neon.FMAX, best, best, value)
	})
	k.Store(best, pooled, 0)
}

// maxGradient tells the pixels of a window apart by counting them.
func (k *kernel) maxGradient(add bool) {
	k.LoadIndexed(best, x, channel)
	k.Constant(winner, 0)
	k.Constant(count, 0)
	k.eachPixel(x, func() {
		k.Load(value, pixel, 0)
		k.Emit(neon.FCMGT, wins, value, best)
		k.Emit(neon.FCMEQ, isNumber, value, value)
		k.Emit(neon.ORN, wins, wins, isNumber)
		k.Emit(neon.BIT, best, value, wins)
		k.Emit(neon.BIT, winner, count, wins)
		k.Emit(neon.ADD, count, count, one)
	})
	k.Load(value, pooled, 0)
	k.eachPixel(dx, func() {
		k.Emit(neon.CMEQ, wins, winner, zero)
		k.Emit(neon.AND, gradient, value, wins)
		k.storeGradient(add)
		k.Emit(neon.SUB, winner, winner, one)
	})
}

func (k *kernel) average() {
	k.Constant(total, 0)
	k.eachPixel(x, func() {
		k.Load(value, pixel, 0)
		k.Emit(neon.FADD, total, total, value)
	})
	k.Emit(neon.FMULLane(0), total, total, share)
	k.Store(total, pooled, 0)
}

func (k *kernel) averageGradient(add bool) {
	k.Load(value, pooled, 0)
	k.Emit(neon.FMULLane(0), gradient, value, share)
	k.eachPixel(dx, func() { k.storeGradient(add) })
}

func (k *kernel) storeGradient(add bool) {
	if !add {
		k.Store(gradient, pixel, 0)
		return
	}
	k.Load(total, pixel, 0)
	k.Emit(neon.FADD, total, total, gradient)
	k.Store(total, pixel, 0)
}

// eachPlace runs body on every vector of channels of every window.
func (k *kernel) eachPlace(body func()) {
	k.Repeat("window", windowsLeft, 1, func() {
		k.Op("MOVD strip_channels(R0), %v", channelsLeft)
		k.Op("MOVD ZR, %v", channel)
		k.Repeat("channels", channelsLeft, neon.Lanes, func() {
			k.Op("ADD %v, %v, %v", channel, y, pooled)
			body()
			k.Op("ADD $%d, %v", neon.Bytes, channel)
		})
		k.Op("ADD %v, %v", windowStep, x)
		k.Op("ADD %v, %v", windowStep, dx)
		k.Op("ADD %v, %v", pixelStep, y)
	})
}

func (k *kernel) eachPixel(corner neon.R, body func()) {
	k.Op("ADD %v, %v, %v", channel, corner, row)
	k.Op("MOVD strip_rows(R0), %v", rowsLeft)
	k.Repeat("row", rowsLeft, 1, func() {
		k.Op("MOVD %v, %v", row, pixel)
		k.Op("MOVD strip_columns(R0), %v", columnsLeft)
		k.Repeat("column", columnsLeft, 1, func() {
			body()
			k.Op("ADD %v, %v", pixelStep, pixel)
		})
		k.Op("ADD %v, %v", rowStep, row)
	})
}
