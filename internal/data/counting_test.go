package data

import (
	"math"
	"slices"
	"testing"
)

func TestEntropyIsThatOfEvenChances(t *testing.T) {
	for _, kinds := range []int{1, 3, 400, 5000, 240_000} {
		values := make([]uint32, 240_000)
		for i := range values {
			values[i] = math.Float32bits(float32(i%kinds) / 8)
		}
		if got, want := entropy(values), math.Log(float64(kinds)); math.Abs(got-want) > 0.01*want {
			t.Errorf("%d kinds of values have %v nats, want %v", kinds, got, want)
		}
	}
}

func TestRadixSortKeepsTheOrderOfTies(t *testing.T) {
	got := radixSort([]uint64{1<<63 | 1, 5<<32 | 9, 1 << 63, 5<<32 | 2, 7})
	if want := []uint64{7, 5<<32 | 9, 5<<32 | 2, 1<<63 | 1, 1 << 63}; !slices.Equal(got, want) {
		t.Errorf("got %x", got)
	}
}
