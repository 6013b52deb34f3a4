package data

import (
	"iter"
	"maps"
	"slices"
)

// radixSort orders values by their 32 bits from one on, and keeps the order of those that tie. It overwrites values.
// Unlike a sort by comparisons, it takes the same time for a row however many there are.
func radixSort[T uint32 | uint64](values []T, lowestBit int) []T {
	const digitBits, digits = 11, 1 << 11
	sorted := make([]T, len(values))
	for shift := lowestBit; shift < lowestBit+32; shift += digitBits {
		var starts [digits]int
		for _, value := range values {
			starts[value>>(shift&63)%digits]++
		}
		total := 0
		for digit, count := range starts {
			starts[digit] = total
			total += count
		}
		for _, value := range values {
			start := &starts[value>>(shift&63)%digits]
			sorted[*start] = value
			*start++
		}
		values, sorted = sorted, values
	}
	return values
}

// countEach yields how often each value occurs, from the lowest value up. It may overwrite values.
func countEach(values []uint32) iter.Seq[int] {
	return func(yield func(int) bool) {
		counts, areFew := countFew(values)
		if areFew {
			for _, value := range slices.Sorted(maps.Keys(counts)) {
				if !yield(counts[value]) {
					return
				}
			}
			return
		}
		for rest := radixSort(values, 0); len(rest) > 0; {
			count := 1
			for count < len(rest) && rest[count] == rest[0] {
				count++
			}
			if !yield(count) {
				return
			}
			rest = rest[count:]
		}
	}
}

// countFew gives up on values that keep displacing each other from a small cache.
func countFew(values []uint32) (counts map[uint32]int, areFew bool) {
	const goldenRatio, slotBits = 0x9e3779b9, 12
	var recent [1 << slotBits]struct {
		value uint32
		count int
	}
	counts = map[uint32]int{}
	for _, value := range values {
		slot := &recent[value*goldenRatio>>(32-slotBits)]
		if slot.value != value && slot.count > 0 {
			counts[slot.value] += slot.count
			slot.count = 0
			if len(counts) > len(recent)/8 {
				return nil, false
			}
		}
		slot.value = value
		slot.count++
	}
	for _, slot := range recent {
		if slot.count > 0 {
			counts[slot.value] += slot.count
		}
	}
	return counts, true
}
