package data

import "math"

// radixSort orders values by their upper 32 bits, and keeps the order of those that tie. It overwrites values.
// Unlike a sort by comparisons, it takes the same time for a row however many there are.
func radixSort(values []uint64) []uint64 {
	const digitBits, digits = 11, 1 << 11
	sorted := make([]uint64, len(values))
	for shift := 32; shift < 64; shift += digitBits {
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

// entropy returns that of the values in nats, as far as 16 bits of a hash tell them apart, which takes one pass.
// Values that all but fill those bits count as all different, which errs toward keeping copies of a row together.
func entropy(values []uint32) (nats float64) {
	const goldenRatio, hashBits = 0x9e3779b97f4a7c15, 16
	counts := make([]int32, 1<<hashBits)
	for _, value := range values {
		counts[uint64(value)*goldenRatio>>(64-hashBits)]++
	}
	for _, count := range counts {
		if count > 0 {
			share := float64(count) / float64(len(values))
			nats -= float64(share * math.Log(share)) // the conversion forbids fusing, which differs by CPU
		}
	}
	if nats > (hashBits-1)*math.Ln2 {
		return math.Log(float64(len(values)))
	}
	return nats
}
