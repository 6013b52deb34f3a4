package tensor

import (
	"math"
	"testing"
)

func TestStoredValuesRoundAndSaturate(t *testing.T) {
	for _, c := range []struct {
		dtype       DType
		given, want float64
	}{
		{Float16, 2049, 2048}, {Float16, 2051, 2052}, {Float16, 65520, math.Inf(1)}, {Float16, 0x1p-24, 0x1p-24},
		{BFloat16, 257, 256}, {BFloat16, 259, 260}, {BFloat16, 0x1p100, 0x1p100},
		{Float32, 1<<24 + 1, 1 << 24},
		{Int32, -2.9, -2}, {Int32, 1e10, math.MaxInt32}, {Int32, -1e10, math.MinInt32}, {Int32, math.NaN(), 0},
		{Int64, 1 << 53, 1 << 53}, {Int64, math.Inf(-1), math.MinInt64},
		{Uint8, 300, 255}, {Uint8, -1, 0}, {Int8, -200, -128}, {Int16, -7, -7}, {Uint32, 4e9, 4e9},
		{Bool, -0.5, 1}, {Bool, 0, 0},
	} {
		if got := Scalar(c.dtype, c.given).At(0); got != c.want {
			t.Errorf("%v stored as %v reads %v, want %v", c.given, c.dtype, got, c.want)
		}
		if got := c.dtype.Convert(c.given); got != c.want {
			t.Errorf("%v.Convert(%v) = %v, want %v", c.dtype, c.given, got, c.want)
		}
	}
	if got := FromBFloat16(ToBFloat16(math.Float32frombits(0x7f800001))); !math.IsNaN(float64(got)) {
		t.Errorf("a NaN with only low bits became %v", got)
	}
}

func TestCheckRefusesShapesThatCouldOverflow(t *testing.T) {
	for _, shape := range []Shape{{-1}, {1 << 32, 1 << 32}, {0, 1 << 30, 1 << 30}, make(Shape, MaxRank+1)} {
		if shape.Check() == nil {
			t.Errorf("%v passed", shape)
		}
	}
	if err := (Shape{0, 1 << 20, 1 << 20}).Check(); err != nil {
		t.Error(err)
	}
}

func TestBroadcast(t *testing.T) {
	if got, ok := Broadcast(Shape{3, 1}, Shape{2, 1, 0}); !ok || !got.Equal(Shape{2, 3, 0}) {
		t.Errorf("got %v, %v", got, ok)
	}
	if got, ok := Broadcast(Shape{3}, Shape{2}); ok {
		t.Errorf("[3] and [2] gave %v", got)
	}
}
