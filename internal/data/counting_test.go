package data

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestValuesAreCountedInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, kinds := range []int{1, 3, 400, 20_000} {
		choices := make([]uint32, kinds)
		for i := range choices {
			choices[i] = random.Uint32() >> random.IntN(33)
		}
		values, counts := make([]uint32, 30_000), map[uint32]int{}
		for i := range values {
			values[i] = choices[random.IntN(kinds)]
			counts[values[i]]++
		}
		var want []int
		for _, value := range slices.Sorted(maps.Keys(counts)) {
			want = append(want, counts[value])
		}
		if !slices.Equal(slices.Collect(countEach(values)), want) {
			t.Errorf("%d kinds of values are counted wrongly", kinds)
		}
	}
}

func TestRadixSortKeepsTheOrderOfTies(t *testing.T) {
	got := radixSort([]uint64{1<<63 | 1, 5<<32 | 9, 1 << 63, 5<<32 | 2, 7}, 32)
	if want := []uint64{7, 5<<32 | 9, 5<<32 | 2, 1<<63 | 1, 1 << 63}; !slices.Equal(got, want) {
		t.Errorf("got %x", got)
	}
}
