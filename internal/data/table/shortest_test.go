package table

import (
	"math"
	"strconv"
	"testing"
)

func TestTheShortestDecimalIsThatOfStrconv(t *testing.T) {
	check := func(bits uint32) {
		value := math.Float32frombits(bits)
		want, _ := strconv.ParseFloat(strconv.FormatFloat(float64(value), 'e', -1, 32), 64)
		got := shortestDecimal(value)
		if math.Float64bits(got) != math.Float64bits(want) && !math.IsNaN(want) {
			t.Fatalf("bits %#x: got %v, want %v", bits, got, want)
		}
	}
	for bits := uint64(0); bits < 1<<32; bits += 20011 {
		check(uint32(bits))
	}
	// Values with few bits lie halfway between two decimals, or beside a power of two.
	for high := range uint32(1 << 16) {
		check(high << 16)
		check(high<<16 - 1)
	}
}
